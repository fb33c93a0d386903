/** The dumped tensors that meet a condition. */

import { choose, runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, counted, UNKNOWN } from "../core/format.js";
import { textBox } from "../ui/controls.js";
import { action, badge, facts, link, note, panel } from "../ui/parts.js";
import { pagedTable, paging, table } from "../ui/table.js";
import { caveatsOf, placeText } from "./dumps.js";

/** @type {[string, string][]} */
const CONDITIONS = [
  ["tensor_overflow, weight_overflow, gradient_exploding", "Any NaN or infinity"],
  ["operator_overflow", "An overflow that the device recorded"],
  ["tensor_too_large, weight_too_large, gradient_too_large", "abs_mean_gt, max_gt, min_gt, mean_gt"],
  ["tensor_too_small, weight_too_small, gradient_vanishing", "abs_mean_lt, max_lt, min_lt, mean_lt"],
  ["tensor_all_zero", "zero_percentage_ge"],
  ["weight_initialization", "zero_percentage_ge, max_gt, min_lt"],
  [
    "tensor_range, activation_range",
    "range_start_inclusive, range_end_inclusive, range_percentage_lt or _gt; max_min_lt or _gt",
  ],
  ["weight_not_changed", "rtol, atol"],
  ["weight_change_too_large", "abs_mean_update_ratio_gt"],
  ["weight_change_too_small", "abs_mean_update_ratio_lt"],
  ["To narrow any of them", "operator, op_type, slot, rank, iteration"],
];
const REASONS = {
  nan: "with NaN",
  inf: "with an infinity",
  no_prev_tensor: "without an earlier iteration",
  no_values: "without values",
  unreadable: "unreadable",
  padding: "with the device's padding",
};

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const box = textBox(scope, "Watch", "watch", "the recommended set", 56);
  const help = note(
    "Write a condition and its limits, such as ",
    h("code", {}, "tensor_too_large,max_gt=100,operator=conv"),
    ". Put a semicolon between two.",
  );
  return [
    panel(
      "Watchpoints",
      box,
      help,
      h("details", {}, h("summary", {}, "The conditions"), facts(CONDITIONS)),
      scope.live((scope) => outcomes(scope, run)),
    ),
    scope.live((scope) => hits(scope, run)),
  ];
}

/** @type {(scope: Scope) => string[]} */
const watched = (scope) =>
  scope
    .text("watch")
    .split(";")
    .filter((text) => text.trim());

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function outcomes(scope, run) {
  const found = await scope.analyse(run, "watchpoints", { watch: watched(scope), limit: 1 });
  const verdicts = {
    hit: badge(counted(found.total, "hit"), "error"),
    clear: badge("No hit", found.caveats.length ? "warning" : "good"),
    nothing_checked: badge("Nothing was checked", "warning"),
  };
  /** @param {Api["WatchpointOutcome"]} outcome */
  const name = ({ watchpoint: text, hits }) => {
    const spaced = text.replaceAll(",", ", ");
    return hits ? action(spaced, () => choose({ only: text })) : spaced;
  };
  return [
    h("p", { class: "verdict" }, verdicts[found.verdict]),
    caveatsOf(found),
    table(found.watchpoints, [
      { title: "Watchpoint", style: "prose", cell: name },
      { title: "Hits", cell: ({ hits }) => count(hits) },
      { title: "Checked", cell: ({ checked }) => count(checked) },
      { title: "Not checked", style: "prose", cell: uncheckedText, optional: true },
    ]),
  ];
}

/** @param {Api["WatchpointOutcome"]} outcome */
function uncheckedText({ unchecked }) {
  const known = Object.entries(REASONS).filter(([reason]) => unchecked[reason]);
  return known.map(([reason, words]) => `${count(unchecked[reason])} ${words}`).join(", ") || UNKNOWN;
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function hits(scope, run) {
  const [watch, only, state] = [watched(scope), scope.text("only"), paging(scope, "")];
  // The panel above says what is wrong with a watchpoint.
  const all = await scope.analyse(run, "watchpoints", { watch, limit: 1 }).catch(() => null);
  if (!all?.total) return null;
  const place = all.watchpoints.findIndex((each) => each.watchpoint === only);
  const watchpoint = place < 0 ? undefined : place;
  const found = await scope.analyse(run, "watchpoints", { watch, watchpoint, ...state.rows });
  /** @type {(id: string, more?: Values) => string} */
  const values = (id, more = {}) => runLink(run.id, "dumps", { tensor: id, show: "Values", ...more });
  /** @param {Api["Hit"]} hit */
  const name = ({ tensor }) =>
    tensor ? link(values(tensor.id, { search: tensor.op_name, iteration: tensor.iteration }), tensor.op_name) : UNKNOWN;
  /** @param {Api["Hit"]} hit */
  const change = ({ tensor, previous }) =>
    tensor && previous ? link(values(tensor.id, { other: previous.id }), `since ${previous.iteration}`) : UNKNOWN;
  return panel(
    "Hits, in order of execution",
    place >= 0 && action("Show the hits of all watchpoints", () => choose({ only: null })),
    pagedTable(state, found, [
      { title: "Operator", style: "name", cell: name },
      { title: "Tensor", style: "narrow", cell: ({ tensor }) => (tensor ? placeText(tensor) : UNKNOWN) },
      { title: "Condition", style: "narrow", cell: ({ condition }) => condition },
      { title: "Why", style: "prose", cell: ({ detail }) => detail },
      { title: "Change", style: "narrow", cell: change, optional: true },
    ]),
  );
}
