/** A flame graph, drawn from the top down. Each box is a button, so it works by keyboard too. */
import { h } from "../core/dom.js";

// Narrower boxes could be neither seen nor hit.
const NARROWEST_SHARE = 0.002;

/**
 * @typedef {object} Box
 * @property {number | null} parent A position in the list.
 * @property {number} size
 * @property {string} text
 * @property {string} title
 * @property {string} colour
 */

/**
 * The box `focus` fills the width, below the boxes that lead to it.
 * @type {(label: string, boxes: Box[], focus: number, onChoose: (position: number) => void) => HTMLElement}
 */
export function flameGraph(label, boxes, focus, onChoose) {
  /** @type {number[][]} */
  const children = boxes.map(() => []);
  for (const [position, { parent }] of boxes.entries()) if (parent != null) children[parent].push(position);

  /** @param {number} position */
  const button = (position) => {
    const { text, title, colour } = boxes[position];
    const state = { "aria-current": position === focus && "true", "data-key": `box-${position}` };
    return h("button", { title, style: `--shade:${colour}`, ...state, onclick: () => onChoose(position) }, text);
  };
  /** @type {(position: number, whole: number) => HTMLElement} */
  const branch = (position, whole) => {
    const { size } = boxes[position];
    const wide = children[position].filter((child) => boxes[child].size >= NARROWEST_SHARE * boxes[focus].size);
    const below = wide.map((child) => branch(child, size));
    const style = `width:${whole ? (100 * size) / whole : 100}%`;
    return h("div", { style }, button(position), h("div", { class: "below" }, below));
  };

  const above = [];
  for (let at = boxes[focus].parent; at != null; at = boxes[at].parent) above.unshift(button(at));
  return h("div", { class: "flame", role: "group", "aria-label": label }, above, branch(focus, boxes[focus].size));
}
