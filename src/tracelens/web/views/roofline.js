/** Each operator's rate against what the device's arithmetic and memory allow. */
import { inPageTerms } from "../core/boxes.js";
import { bandwidth, count, duration, flopRate, inputShapes, percent, UNKNOWN } from "../core/format.js";
import { colour, seriesColour } from "../core/theme.js";
import { chart, hover } from "../ui/chart.js";
import { rankSelect } from "../ui/controls.js";
import { empty, facts, figures, note, panel } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";
import { peakBoxes } from "./flops.js";

const POINTS_DRAWN = 500;
const FAMILIES = ["matmul", "attention", "convolution"];

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const controls = [rankSelect(scope, run.overview.available.roofline), peakBoxes(scope)];
  const plot = scope.live((scope) => overview(scope, run));
  const rows = scope.live((scope) => operatorTable(scope, run));
  return [panel("Roofline", controls, plot), panel("Operators against their roof", null, rows)];
}

/** @type {(scope: Scope, run: Run) => {rank: number, peak_tflops?: number, peak_memory_gb_per_s?: number}} */
const chosen = (scope, run) => ({
  rank: scope.rank(run.overview.available.roofline),
  peak_tflops: scope.number("peak"),
  peak_memory_gb_per_s: scope.number("memory_peak"),
});

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function overview(scope, run) {
  const found = await scope.analyse(run, "roofline", { ...chosen(scope, run), limit: POINTS_DRAWN });
  const points = found.items.filter((item) => item.flops_per_byte && item.tflops_per_s);
  return [
    figures([
      ["Device", found.device ?? "not recorded"],
      [found.steps ? "MFU, over the whole step" : "MFU, over the recording", percent(found.mfu)],
      ["Of the peak, while counted kernels run", percent(found.utilisation)],
    ]),
    points.length ? plotOf(found, points) : empty("No operator has both a count of operations and a time."),
    facts([
      found.peak_source ? ["Peak rates from", found.peak_source] : null,
      found.memory_source ? ["Bandwidth from", found.memory_source] : null,
    ]),
    note(inPageTerms(found.assumptions.join(" "))),
  ];
}

/** @type {(found: Api["Roofline"], points: Api["RooflineItem"][]) => HTMLElement} */
function plotOf(found, points) {
  const longest = Math.max(...points.map((item) => item.time_ns ?? 0));
  const dots = FAMILIES.map((family, index) => {
    const own = points.filter((item) => item.category === family);
    const size = own.map((item) => 7 + 25 * Math.sqrt((item.time_ns ?? 0) / longest));
    return {
      type: "scatter",
      mode: "markers",
      name: family,
      x: own.map((item) => item.flops_per_byte),
      y: own.map((item) => item.tflops_per_s),
      marker: { size, color: seriesColour(index), opacity: 0.7, line: { width: 1, color: colour("surface") } },
      hovertext: own.map((item) =>
        hover(
          `${item.operator} ${item.precision ?? ""}`,
          inputShapes(item.input_shapes),
          `${duration(item.time_ns)} at ${flopRate(item.tflops_per_s)}`,
          item.bound && `${percent(item.efficiency)} of its ${item.bound} roof`,
        ),
      ),
    };
  });
  const intensities = points.map((item) => item.flops_per_byte ?? 1);
  const roofs = found.peaks.map((peak, index) => roofOf(peak, index, found.peak_memory_gb_per_s, intensities));
  const [xaxis, yaxis] = ["x", "y"].map((key) =>
    logAxis([...roofs, ...dots].flatMap((trace) => Reflect.get(trace, key))),
  );
  return chart({
    label: "Rate against arithmetic intensity",
    traces: [...roofs, ...dots.filter((trace) => trace.x.length)],
    x: "FLOP a byte moved (dot area: time)",
    y: "TFLOP/s",
    height: 400,
    layout: { showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" }, xaxis, yaxis },
  });
}

/** @type {(values: number[]) => object} Over less than two decades, the ticks at 2 and 5 are labelled too. */
function logAxis(values) {
  const isWide = Math.max(...values) > 100 * Math.min(...values);
  return { type: "log", dtick: isWide ? 1 : "D2", exponentformat: "none", minorloglabels: "complete" };
}

/** @type {(peak: Api["PeakRate"], index: number, gbPerS: Maybe, intensities: number[]) => object} */
function roofOf({ precision, tflops_per_s: top }, index, gbPerS, intensities) {
  const ridge = gbPerS ? [(top * 1000) / gbPerS] : [];
  const x = [Math.min(...intensities, ...ridge) / 2, ...ridge, Math.max(...intensities, ...ridge) * 2];
  return {
    type: "scatter",
    mode: "lines",
    name: `${precision ?? "Peak"}: ${flopRate(top)}${gbPerS ? `, ${count(gbPerS)} GB/s` : ""}`,
    x,
    y: x.map((intensity) => (gbPerS ? Math.min(top, (intensity * gbPerS) / 1000) : top)),
    line: { color: colour("text"), width: 1.5, dash: ["solid", "dash", "dot"][index % 3] },
    hoverinfo: "skip",
  };
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function operatorTable(scope, run) {
  const state = paging(scope, "", "time_ns");
  const found = await scope.analyse(run, "roofline", { ...chosen(scope, run), ...state.query });
  return pagedTable(state, found, [
    { title: "Operator", style: "name", sort: "operator", cell: (item) => item.operator },
    { title: "Input shapes", style: "name", cell: (item) => inputShapes(item.input_shapes) },
    { title: "Precision", style: "narrow", cell: (item) => item.precision ?? UNKNOWN, optional: true },
    quantity("Calls", "count", count),
    quantity("Time", "time_ns", duration, { bar: true }),
    quantity("Rate", "tflops_per_s", flopRate),
    quantity("Traffic", "gb_per_s", bandwidth),
    { title: "Bound by", style: "narrow", cell: (item) => item.bound ?? UNKNOWN, optional: true },
    quantity("Of its roof", "efficiency", percent),
    quantity("Time beyond it", "excess_ns", duration, { help: "What it would save at its roof" }),
  ]);
}
