/** Inputs that are bound to a parameter of the address. */
import { firstPages, numberParameter, onParameters, parameter, setParameters } from "../core/address.js";
import { registerBox } from "../core/boxes.js";
import { h } from "../core/dom.js";
import { wholeFrom } from "../core/reading.js";
import { typedField } from "./typed.js";

const TYPING_MS = 200;
/** @typedef {string | number | readonly [string | number, string]} Option A value, or a value and its label. */

/** @type {(label: string, ...input: Child[]) => HTMLElement} */
export const field = (label, ...input) => h("label", { class: "field" }, h("span", {}, label), input);

/** @type {(values: Values) => void} */
const filter = (values) => setParameters({ ...firstPages(), ...values });

/** @type {(scope: Scope, key: string, show: (value: string) => void) => void} */
function follow(scope, key, show) {
  show(parameter(key));
  onParameters(scope.signal, (keys) => keys.includes(key) && show(parameter(key)));
}

/**
 * The first option is the default.
 * @type {(scope: Scope, label: string, key: string, options: readonly Option[], alsoSet?: Values) => HTMLElement}
 */
export function select(scope, label, key, options, alsoSet = {}) {
  const pairs = options.map((option) => (typeof option === "object" ? option : [option, String(option)]));
  const element = h(
    "select",
    { "data-key": key, "aria-label": label, onchange: () => filter({ ...alsoSet, [key]: element.value }) },
    pairs.map(([value, text]) => h("option", { value }, text)),
  );
  follow(scope, key, (given) => {
    element.selectedIndex = Math.max(
      pairs.findIndex(([value]) => String(value) === given),
      0,
    );
  });
  return field(label, element);
}

/**
 * Always names the rank that `scope.rank(ranks)` gives, also where there is only one, and where it has no data.
 * @type {(scope: Scope, ranks: readonly Option[], alsoSet?: Values) => HTMLElement}
 */
export function rankSelect(scope, ranks, alsoSet = {}) {
  const element = select(scope, "Rank", "rank", ranks, alsoSet);
  const lacking = h("option", { disabled: true });
  follow(scope, "rank", () => {
    const rank = numberParameter("rank");
    if (rank == null || ranks.includes(rank)) return lacking.remove();
    lacking.text = `${rank} (no data)`;
    element.querySelector("select")?.append(lacking);
    lacking.selected = true;
  });
  return element;
}

/** @type {(scope: Scope, key: string, placeholder: string) => HTMLInputElement} Filters while one types. */
export function searchBox(scope, key, placeholder) {
  let timer = 0;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => scope.signal.aborted || filter({ [key]: input.value.trim() }), TYPING_MS);
  };
  const attributes = { type: "search", placeholder, "aria-label": placeholder, "data-key": key, maxlength: 1000 };
  const input = h("input", { ...attributes, size: 26, oninput });
  follow(scope, key, (value) => {
    // The space before a second word stays.
    if (input.value.trim() !== value) input.value = value;
  });
  return input;
}

/**
 * Without `read`, the server judges the text, and its refusal is shown beside the box all the same.
 * @param {Scope} scope
 * @param {string} label
 * @param {string} key
 * @param {string} placeholder
 * @param {number} [size]
 * @param {{read?: import("../core/reading.js").Reader, feeds?: string}} [options] `feeds`: the API's name for `key`.
 */
export function textBox(scope, label, key, placeholder, size = 8, { read, feeds = key } = {}) {
  const { element, show, refuse } = typedField(label, {
    key,
    placeholder,
    size,
    read,
    use: (value) => filter({ [key]: value }),
  });
  follow(scope, key, show);
  registerBox(scope.signal, feeds, { label, refuse });
  return element;
}

/** @type {(scope: Scope, placeholder?: string) => HTMLElement} */
export const stepBox = (scope, placeholder = "all") =>
  textBox(scope, "Step", "step", placeholder, 4, { read: wholeFrom(0) });

/** @type {(scope: Scope, label: string, key: string, alsoSet?: Values) => HTMLElement} */
export function checkbox(scope, label, key, alsoSet = {}) {
  const onchange = () => filter({ ...alsoSet, [key]: input.checked && 1 });
  const input = h("input", { type: "checkbox", "data-key": key, onchange });
  follow(scope, key, (value) => {
    input.checked = Boolean(value);
  });
  return h("label", { class: "field" }, input, label);
}

/**
 * A slider over a list of values.
 * @param {Scope} scope
 * @param {string} label
 * @param {string} key
 * @param {number[]} values
 * @param {number} initial
 * @param {(value: number) => string} [format]
 */
export function slider(scope, label, key, values, initial, format = String) {
  const oninput = () => setParameters({ [key]: values[input.valueAsNumber] });
  const attributes = { type: "range", min: 0, max: values.length - 1, "data-key": key, "aria-label": label };
  const input = h("input", { ...attributes, oninput });
  const output = h("output", { style: "min-width:4ch" });
  follow(scope, key, (given) => {
    const value = given === "" ? initial : Number(given);
    input.value = String(values.findLastIndex((each) => each <= value));
    output.value = format(value);
    input.setAttribute("aria-valuetext", output.value);
  });
  return field(label, input, output);
}

/**
 * The runs as options, by name. `chosen` ones are included even if they are past the first thousand.
 * @param {Scope} scope
 * @param {string[]} chosen
 * @param {(run: Api["RunInfo"]) => boolean} suits
 * @returns {Promise<[string, string][]>}
 */
export async function runOptions(scope, chosen, suits) {
  const { items } = await scope.get("runs", { limit: 1000 });
  const listed = items.filter((run) => suits(run) || chosen.includes(run.id));
  const others = chosen.filter((id) => id && !listed.some((run) => run.id === id)).map((id) => ({ id, name: id }));
  return [...listed, ...others].map((run) => [run.id, run.name]);
}
