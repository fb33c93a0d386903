/** The boxes on the page, by the API parameter that each one feeds, so that messages can speak of boxes. */

/** @typedef {{label: string, refuse: (reason: string) => void}} Box */
/** @type {Map<string, Box>} */
const boxes = new Map();

/** @type {(signal: AbortSignal, parameter: string, box: Box) => void} */
export function registerBox(signal, parameter, box) {
  if (signal.aborted) return;
  boxes.set(parameter, box);
  signal.addEventListener("abort", () => boxes.get(parameter) === box && boxes.delete(parameter));
}

/** @type {(message: string) => {parameter?: string, reason: string}} The server writes "parameter: reason". */
export function splitRefusal(message) {
  const [, parameter, reason = message] = /^([a-z_]+)(?:\.[^:]*)?: (.*)$/s.exec(message) ?? [];
  return { parameter, reason: parameter ? reason.replace(/^[a-z]+\b(?![_,/])/, capitalised) : reason };
}

/** @param {string} word */
const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

/** @type {(message: string) => string} Shows the server's refusal beside its box, and returns what is left to say. */
export function passToBox(message) {
  const { parameter, reason } = splitRefusal(message);
  if (!parameter) return inPageTerms(message);
  const box = boxes.get(parameter);
  if (!box) return `This page's address holds a value that cannot be used. ${reason}`;
  box.refuse(reason);
  return `Correct the box “${box.label}” to see this.`;
}

/** @type {(text: string) => string} With boxes in place of `--some-flag` and `some_parameter`. */
export const inPageTerms = (text) =>
  text.replace(/--[a-z-]+|\b[a-z]+(_[a-z]+)+\b/g, (name) => {
    const box = boxes.get(name.replace("--", "").replaceAll("-", "_"));
    return box ? `the box “${box.label}”` : name;
  });
