/** Two runs' device time by operator, each with the shapes that changed most. */
import { h } from "../core/dom.js";
import { count, duration, signed } from "../core/format.js";
import { note, panel } from "./parts.js";
import { table } from "./table.js";

const SHAPES_SHOWN = 3;
// A shape is shown if it holds this part of its operator's change.
const OF_ITS_OPERATOR = 0.1;

/** @param {string | null} shapes */
function tensors(shapes) {
  const known = (shapes ?? "").split(";").filter(Boolean);
  return known.map((shape) => `[${shape}]`).join(" ") || "no shapes";
}

/** @param {Api["OperatorChange"]} operator */
function withShapes(operator) {
  const least = OF_ITS_OPERATOR * Math.abs(operator.delta_ns_per_step);
  const shapes = operator.shapes.slice(0, SHAPES_SHOWN).filter((shape) => Math.abs(shape.delta_ns_per_step) >= least);
  return [
    { ...operator, label: h("span", {}, operator.name) },
    ...shapes.map((shape) => ({ ...shape, label: h("span", { class: "muted" }, `↳ ${tensors(shape.input_shapes)}`) })),
  ];
}

/** @type {(found: Api["Comparison"] | Api["Differences"], hasSteps: boolean) => Child} */
export function operatorPanel({ by_operator: operators = [], rows_omitted: omitted }, hasSteps) {
  const rows = operators.filter((operator) => operator.delta_ns_per_step !== 0).flatMap(withShapes);
  if (!rows.length) return null;
  return panel(
    "Device time by operator and shape",
    note(hasSteps ? "In a step, the largest change first" : "Over the recording, the largest change first"),
    table(rows, [
      { title: "Operator", style: "name", cell: ({ label }) => label },
      { title: "Baseline", cell: (row) => duration(row.baseline_ns) },
      { title: "Candidate", cell: (row) => duration(row.candidate_ns) },
      {
        title: "Kernels",
        cell: (row) => [...new Set([row.baseline_kernels, row.candidate_kernels].map(count))].join(" to "),
      },
      { title: "Change", cell: (row) => signed(row.delta_ns_per_step, duration), bar: (row) => row.delta_ns_per_step },
    ]),
    omitted.by_operator > 0 && note(`and ${count(omitted.by_operator)} smaller ones`),
  );
}
