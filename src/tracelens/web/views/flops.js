/** Floating-point operations and their rates. */
import { inPageTerms } from "../core/boxes.js";
import { count, duration, fixed, flopRate, flops, inputShapes, percent, UNKNOWN } from "../core/format.js";
import { aboveZero } from "../core/reading.js";
import { rankSelect, searchBox, select, textBox } from "../ui/controls.js";
import { empty, figures, note, panel } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";

const METHODS = { counters: "hardware counters", shapes: "input shapes", reported: "the profiler's own figures" };

/** @type {(scope: Scope) => Child} */
export const peakBoxes = (scope) => [
  textBox(scope, "Peak TFLOP/s", "peak", "built in", 8, { read: aboveZero, feeds: "peak_tflops" }),
  textBox(scope, "Peak memory GB/s", "memory_peak", "built in", 8, { read: aboveZero, feeds: "peak_memory_gb_per_s" }),
];

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const peaks = [rankSelect(scope, run.overview.available.flops), peakBoxes(scope)];
  const controls = [
    searchBox(scope, "search", "Filter by name"),
    select(scope, "Group by", "by", ["operator", ["kernel", "name and shapes"], "scope"]),
  ];
  const rows = scope.live((scope) => {
    const by = scope.oneOf("by", /** @type {const} */ (["operator", "kernel", "scope"]));
    return rates(scope, run, scope.rank(run.overview.available.flops), by);
  });
  const totals = scope.live((scope) => summary(scope, run));
  return [panel("FLOPs", peaks, totals), panel("FLOP rates", controls, rows)];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function summary(scope, run) {
  const ranks = run.overview.available.flops;
  const rank = scope.rank(ranks);
  // Ranks without a count are not listed, so this one is at its own position or before it.
  const offset = Math.max(ranks.indexOf(rank) - 999, 0);
  const { items } = await scope.analyse(run, "flops", { peak_tflops: scope.number("peak"), offset, limit: 1000 });
  const own = items.find((each) => each.rank === rank);
  if (!own) return empty("No operations could be counted for this rank.");
  return [
    figures([
      [own.per_step === own.total ? "In the recording" : "In a step", flops(own.per_step)],
      ["Rate while computing", flopRate(own.tflops_per_s)],
      own.utilisation != null && ["Of the peak, while computing", percent(own.utilisation)],
      own.mfu != null && ["MFU, idle time included", percent(own.mfu)],
      own.coverage != null && ["Compute time that was counted", percent(own.coverage)],
    ]),
    note([`Counted from ${METHODS[own.method]}.`, ...(own.assumptions ?? []).map(inPageTerms)].join(" ")),
  ];
}

/** @type {(scope: Scope, run: Run, ranks: number[], by: "operator" | "kernel") => Child} `ranks` are the view's. */
export function ratesPanel(scope, run, ranks, by) {
  if (!run.overview.available["flops/groups"]) return null;
  const rows = scope.live((scope) => rates(scope, run, scope.rank(ranks), by));
  return panel(
    by === "kernel" ? "FLOP rates by shape" : "FLOP rates by operator",
    note("Over the whole recording"),
    rows,
  );
}

/** @type {(scope: Scope, run: Run, rank: number, by: "operator" | "kernel" | "scope") => Promise<Child>} */
async function rates(scope, run, rank, by) {
  if (!run.overview.available["flops/groups"]?.includes(rank))
    return empty(`Operations were not recorded by operator for rank ${rank}.`);
  const state = paging(scope, "flops_", "flops");
  const found = await scope.analyse(run, "flops/groups", {
    rank,
    by,
    search: scope.text("search"),
    peak_tflops: scope.number("peak"),
    peak_memory_gb_per_s: scope.number("memory_peak"),
    ...state.query,
  });
  return pagedTable(state, found, [
    { title: "Name", style: "name", sort: "name", cell: (group) => group.name || "(outside any scope)" },
    { title: "Input shapes", style: "name", cell: (group) => inputShapes(group.input_shapes), optional: true },
    quantity("Calls", "count", count),
    quantity("Operations", "flops", flops, { bar: true }),
    quantity("Time", "time_ns", duration),
    quantity("Rate", "tflops_per_s", flopRate, { bar: true }),
    quantity("Of the peak", "utilisation", percent, { sortable: false }),
    quantity("FLOP a byte", "flops_per_byte", (value) => (value == null ? UNKNOWN : fixed(value, 1))),
    { title: "Bound by", style: "narrow", cell: (group) => group.bound ?? UNKNOWN, optional: true },
  ]);
}
