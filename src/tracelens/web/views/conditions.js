/** Conditions on experiments, written with the table's own headings. */
import { numberIn, Refusal } from "../core/reading.js";

/** @typedef {{field: string, title: string}} Heading */

/** @type {Record<string, string>} */
const SIGNS = {
  "<=": "le",
  "≤": "le",
  ">=": "ge",
  "≥": "ge",
  "!=": "ne",
  "≠": "ne",
  "==": "eq",
  "=": "eq",
  "<": "lt",
  ">": "gt",
};
const CONDITION = new RegExp(
  `^(.+?)(?:\\s*(${Object.keys(SIGNS).join("|")})\\s*|\\s+(eq|lt|le|gt|ge|in|not_in)\\s+)(.+)$`,
);

/** @param {string} name */
const loosely = (name) => name.toLowerCase().replaceAll("_", " ");

/** @type {(written: string, headings: Heading[]) => string} */
function fieldOf(written, headings) {
  const exact = headings.find(({ title }) => title === written) ?? headings.find(({ field }) => field === written);
  const found = exact ? [exact] : headings.filter(({ title }) => loosely(title) === loosely(written));
  if (found.length === 1) return found[0].field;
  throw new Refusal(`Begin with one of the headings: ${headings.map(({ title }) => title).join(", ")}.`);
}

/** @type {(text: string, headings: Heading[]) => string[]} As the API takes them. */
export function conditionsIn(text, headings) {
  const parts = text.split(";").filter((part) => part.trim());
  return parts.map((part) => {
    const [, heading, sign, word, written] = CONDITION.exec(part.trim()) ?? [];
    if (!heading) throw new Refusal("Write a heading, one of < <= = != >= >, and a value, such as loss < 0.5.");
    const [field, operator] = [fieldOf(heading, headings), word ?? SIGNS[sign]];
    const isText = ["run", "remark"].includes(field) || field.startsWith("label/");
    const number = isText ? undefined : numberIn(written);
    if (operator === "ne") return `${field} not_in ${JSON.stringify([number ?? written])}`;
    if (sign && operator !== "eq" && number == null) throw new Refusal(`Write one number after ${sign}.`);
    return `${field} ${operator} ${number ?? written}`;
  });
}
