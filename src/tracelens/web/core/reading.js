/** Reading what people type. A reader returns the text in its plain form, or throws a Refusal: it never guesses. */

export class Refusal extends Error {}

/** @typedef {(text: string) => string} Reader */

const PLAIN = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// As the pages themselves write numbers.
const WITH_THOUSANDS = /^[+-]?[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?$/;
const WITH_DECIMAL_COMMA = /^[+-]?\d*,\d+(e[+-]?\d+)?$/i;

/** @type {(text: string) => string} Without the wide digits of East Asian keyboards, and with one kind of dash. */
const plain = (text) => text.normalize("NFKC").replace(/[−–]/g, "-").trim();

/** @type {(text: string) => number | undefined} The number that the whole text stands for. */
export function numberIn(text) {
  let digits = plain(text);
  if (WITH_THOUSANDS.test(digits)) digits = digits.replace(/[, ]/g, "");
  else if (WITH_DECIMAL_COMMA.test(digits)) digits = digits.replace(",", ".");
  return PLAIN.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : undefined;
}

/** @type {(wanted: string, suits: (value: number) => boolean) => Reader} `wanted` completes "Write …". */
export const numberReader = (wanted, suits) => (text) => {
  const value = numberIn(text);
  if (value == null || !suits(value)) throw new Refusal(`Write ${wanted}.`);
  return String(value);
};

/** @type {(least: number) => Reader} */
export const wholeFrom = (least) =>
  numberReader(`one whole number, ${least} or more`, (value) => Number.isSafeInteger(value) && value >= least);

export const anyNumber = numberReader("one number, such as -0.5 or 1e-3", () => true);
export const aboveZero = numberReader("one number above 0, such as 312.5", (value) => value > 0);
export const notNegative = numberReader("one number, 0 or more, such as 0.5 or 1e-3", (value) => value >= 0);

/** @type {Reader} Ranks and ranges of them. */
export function rankList(text) {
  const joined = plain(text).replace(/\s*-\s*/g, "-");
  const parts = joined.split(/[\s,;、]+/).filter(Boolean);
  /** @param {string} part */
  const isRange = (part) => {
    const [, low, high = low] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    return Number(low) <= Number(high);
  };
  if (!parts.length || !parts.every(isRange)) throw new Refusal("Write ranks and rising ranges, such as 0-3, 8.");
  return parts.join(", ");
}
