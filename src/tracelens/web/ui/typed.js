/** The one control for typed input. What is typed is read rightly, or refused beside the box. */
import { ApiError } from "../core/api.js";
import { splitRefusal } from "../core/boxes.js";
import { fill, h } from "../core/dom.js";
import { Refusal } from "../core/reading.js";

let boxesMade = 0;

/**
 * @typedef {object} Typing
 * @property {(value: string) => unknown} use Gets what was read. It may refuse too, and so may the server that it asks.
 * @property {import("../core/reading.js").Reader} [read] An empty box is not read.
 * @property {string} [placeholder]
 * @property {number} [size]
 * @property {string} [key]
 * @property {string} [button] With one, only it and Enter use the text. Without, leaving the box does too.
 */

/** @param {string} label @param {Typing} typing */
export function typedField(label, { use, read = String, placeholder, size = 8, key = label, button }) {
  const problem = h("span", { class: "refusal", id: `refusal-${boxesMade++}` });
  const input = h("input", { type: "text", placeholder, size, "data-key": key, "aria-describedby": problem.id });

  /** @param {string} reason Empty takes the refusal back. */
  const refuse = (reason) => {
    input.setAttribute("aria-invalid", String(Boolean(reason)));
    fill(problem, reason && h("span", { role: "alert" }, reason));
  };
  /** Puts the text into the box as it was read. @param {string} text @returns {boolean} Whether it could be. */
  const show = (text) => {
    try {
      input.value = text && read(text);
      refuse("");
      return true;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      input.value = text;
      refuse(`“${text}” is not used. ${error.message}`);
      return false;
    }
  };
  const submit = async () => {
    try {
      if (show(input.value.trim())) await use(input.value);
    } catch (error) {
      if (!(error instanceof Refusal || error instanceof ApiError)) throw error;
      refuse(splitRefusal(error.message).reason);
    }
  };

  if (button) input.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && submit());
  else input.addEventListener("change", submit);
  const element = h(
    "div",
    { class: "typed" },
    h("label", { class: "field" }, h("span", {}, label), input),
    button && h("button", { onclick: submit }, button),
    problem,
  );
  return { element, show, refuse };
}
