/** The small pieces that views are made of. */
import { parameter } from "../core/address.js";
import { download } from "../core/api.js";
import { fill, h } from "../core/dom.js";

/** @type {(...children: Child[]) => HTMLElement} */
export const row = (...children) => h("div", { class: "row" }, children);

/** @type {(...children: Child[]) => HTMLElement} */
export const stack = (...children) => h("div", { class: "stack" }, children);

/** @type {(...children: Child[]) => HTMLElement} Side by side where there is room. */
export const columns = (...children) => h("div", { class: "columns" }, children);

/** @type {(...children: Child[]) => HTMLElement} */
export const note = (...children) => h("p", { class: "muted" }, children);

/** @type {(...children: Child[]) => HTMLElement} */
export const empty = (...children) => h("p", { class: "state" }, children);

/** @type {(href: string, ...children: Child[]) => HTMLElement} */
export const link = (href, ...children) => h("a", { href }, children);

/** @type {(text: Child, tone?: string) => HTMLElement} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @type {(colour: string, ...label: Child[]) => HTMLElement} */
export const swatch = (colour, ...label) =>
  h("span", {}, h("span", { class: "swatch", style: `background:${colour}` }), label);

/** @type {(label: string, onclick: () => void, key?: string) => HTMLElement} A button that looks like a link. */
export const action = (label, onclick, key = label) => h("button", { class: "plain", "data-key": key, onclick }, label);

/** @type {(share: number) => HTMLElement} */
export const meter = (share) =>
  h("span", { class: "meter" }, h("span", { style: `width:${Math.min(Math.abs(share) || 0, 1) * 100}%` }));

/**
 * A titled box. The parameter `show` names the one to scroll to, which is how a finding points at its evidence.
 * @type {(title: string, controls: Child, ...content: Child[]) => HTMLElement}
 */
export function panel(title, controls, ...content) {
  const header = h("header", {}, h("h2", {}, title), controls);
  const element = h("section", { class: "panel", "aria-label": title }, header, content);
  if (parameter("show") === title) {
    element.classList.add("pointed");
    scrollWhenSettled(element);
  }
  return element;
}

/** Until everything has loaded, the page's heights still change. @type {(element: Element, tries?: number) => void} */
function scrollWhenSettled(element, tries = 100) {
  setTimeout(() => {
    if (tries && document.querySelector("[aria-busy]")) scrollWhenSettled(element, tries - 1);
    else element.scrollIntoView({ block: "nearest" });
  }, 100);
}

/** @typedef {([string, Child] | false | null | undefined)[]} Pairs */

/** @param {Pairs} pairs The headline numbers. */
export function figures(pairs) {
  const items = pairs.map((pair) => pair && h("div", {}, h("dt", {}, pair[0]), h("dd", {}, pair[1])));
  return h("dl", { class: "figures" }, items);
}

/** @param {Pairs} pairs */
export function facts(pairs) {
  const items = pairs.map((pair) => pair && [h("dt", {}, pair[0]), h("dd", {}, pair[1])]);
  return h("dl", { class: "facts" }, items);
}

/** @type {(label: string, path: string, query: object, fileName: string, body?: object) => HTMLElement} */
export function downloadButton(label, path, query, fileName, body) {
  const problem = h("span", { role: "status" });
  const onclick = async () => {
    button.disabled = true;
    fill(problem);
    await download(path, query, fileName, body).catch((error) => fill(problem, " ", error.message));
    button.disabled = false;
  };
  const button = h("button", { onclick }, label);
  return h("span", {}, button, problem);
}
