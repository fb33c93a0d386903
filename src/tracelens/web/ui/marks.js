/** What users have said about a run: its tag, baselines, labels and remark. */
import { pageLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { Refusal } from "../core/reading.js";
import { badge, link, note } from "./parts.js";

/** @type {(run: {labels: Record<string, string>}) => string[]} */
export const labelsOf = (run) => Object.entries(run.labels).map((pair) => pair.join("="));

/** @type {import("../core/reading.js").Reader} */
export function labelReader(text) {
  const [, key, value] = /^([\w./-]{1,64})\s*=\s*(.*)$/.exec(text) ?? [];
  if (!key) throw new Refusal("Write a label such as branch=main, with A-Z, digits or _ . / - before the = sign.");
  return `${key}=${value}`;
}

/** @type {(run: Api["RunInfo"]) => HTMLElement | null} A label leads to the runs that have it. */
export function marksOf(run) {
  const marks = [
    run.tag != null && badge(`tag ${run.tag}`),
    ...run.baselines.map((name) => badge(`baseline ${name}`, "good")),
    ...labelsOf(run).map((label) => badge(link(pageLink("runs", { label }), label))),
    !!run.remark && note(run.remark),
  ];
  return marks.some(Boolean) ? h("div", { class: "row tight" }, marks) : null;
}
