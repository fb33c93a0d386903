/** What a replay took for granted. */
import { h } from "../core/dom.js";

/** @type {(assumptions: string[]) => Child} */
export const assumptionList = (assumptions) =>
  assumptions.length > 0 && [
    h("h3", {}, "What the replay assumed"),
    h(
      "ul",
      { class: "muted" },
      assumptions.map((text) => h("li", {}, text)),
    ),
  ];
