/** A slice of a tensor, or of a difference, as a heat map with its statistics. */
import { count, finite, largest, percent, plainValue, shapeText } from "../core/format.js";
import { divergingScale, sequentialScale } from "../core/theme.js";
import { chart, colourBar, hover } from "./chart.js";
import { slider } from "./controls.js";
import { empty, figures, note, swatch } from "./parts.js";

const CELLS_WITH_NUMBERS = { columns: 14, rows: 24 };
const NOT_FINITE = "#a8327d";
const TOLERANCES = Array.from({ length: 101 }, (_, step) => step / 100);

/** The slice that was typed. The API wants it in brackets, which are easily left out. @param {Scope} scope */
export const chosenDims = (scope) => scope.text("dims").replace(/^\[?(.+?)\]?$/, "[$1]");

/** @type {(scope: Scope) => Child} */
export const toleranceSlider = (scope) =>
  slider(
    scope,
    "Hide differences up to",
    "tolerance",
    TOLERANCES,
    0,
    (share) => `${Math.round(share * 100)}% of the largest`,
  );

/** @param {Api["TensorSlice"] | Api["TensorDifference"]} slice */
export function sliceView(slice) {
  const { statistics: numbers } = slice;
  const infinities = numbers.positive_infinity_count + numbers.negative_infinity_count;
  const headline = figures([
    ["Tensor", `${shapeText(slice.tensor_shape)}, ${slice.dtype}`],
    ["Slice", slice.dims],
    ["Minimum", plainValue(numbers.min)],
    ["Mean", plainValue(numbers.mean)],
    ["Maximum", plainValue(numbers.max)],
    ["Zeros", `${count(numbers.zero_count)} of ${count(numbers.count)}`],
    numbers.nan_count > 0 && ["NaN", count(numbers.nan_count)],
    infinities > 0 && ["Infinite", count(infinities)],
  ]);
  return [
    headline,
    numbers.count ? heatMap(slice) : empty("This slice has no elements."),
    "metrics" in slice && measures(slice),
  ];
}

/** @param {Api["TensorDifference"]} difference */
function measures({ metrics, threshold, beyond_tolerance_count: differing }) {
  return [
    figures([
      ["Elements that differ", `${count(differing)} (${percent(differing / metrics.count)})`],
      ["Largest difference", plainValue(metrics.max_finite_difference)],
      ["Cosine similarity", plainValue(metrics.cosine)],
      ["Euclidean distance", plainValue(metrics.euclidean_distance)],
    ]),
    note(
      "These four are of the whole tensors.",
      differing < metrics.differing_count &&
        ` ${count(metrics.differing_count - differing)} more differ within the tolerance, and are drawn as 0.`,
      threshold > 0 && ` The slider hides differences up to ${plainValue(threshold)}.`,
    ),
  ];
}

/**
 * The tensor's own indices along the ranged axes, so that the slice `4:8` is labelled 4 to 7.
 * @param {Api["TensorSlice"]} slice
 */
function axesOf({ dims, shape, tensor_shape: lengths }) {
  const ranged = dims
    .replace(/[[\]\s]/g, "")
    .split(",")
    .flatMap((part, axis) => (part.includes(":") ? [{ axis, parts: part.split(":") }] : []));
  return ranged.map(({ axis, parts: [first, , stride] }, position) => {
    const [length, step] = [lengths[axis], Number(stride || 1)];
    const given = first ? Number(first) : step < 0 ? -1 : 0;
    const start = Math.min(Math.max(given < 0 ? given + length : given, 0), length - 1);
    return { title: `Axis ${axis}`, indices: Array.from({ length: shape[position] }, (_, at) => start + at * step) };
  });
}

/** @param {Api["TensorSlice"]} slice */
function heatMap(slice) {
  const rows = /** @type {unknown[][]} */ (slice.shape.length === 2 ? slice.data : [[slice.data].flat()]);
  const axes = axesOf(slice);
  const [across, down] = [axes.at(-1), axes.at(-2)];
  const z = rows.map((row) => row.map((value) => (typeof value === "boolean" ? Number(value) : finite(value))));
  const hasNumbers = rows.length <= CELLS_WITH_NUMBERS.rows && rows[0].length <= CELLS_WITH_NUMBERS.columns;
  const limit = largest([slice.statistics.min, slice.statistics.max]) || 1;
  const isSigned = "metrics" in slice || (slice.statistics.min ?? 0) < 0;
  const cells = {
    type: "heatmap",
    x: across?.indices,
    y: down?.indices,
    text: rows.map((row) => row.map((value) => hover(plainValue(value)))),
    hovertemplate: `[${down ? "%{y}, " : ""}%{x}] %{text}<extra></extra>`,
    hoverongaps: false,
    ...(hasNumbers && { xgap: 1, ygap: 1, texttemplate: "%{text}", textfont: { size: 11 } }),
  };
  /** @type {(isShown: (value: number | null) => boolean) => string[][]} */
  const textWhere = (isShown) => cells.text.map((row, y) => row.map((text, x) => (isShown(z[y][x]) ? text : "")));
  const scale = isSigned
    ? { colorscale: divergingScale(), zmin: -limit, zmax: limit }
    : { colorscale: sequentialScale() };
  const others = z.map((row) => row.map((value) => (value == null ? 1 : null)));
  const hasOthers = others.some((row) => row.includes(1));
  const solid = [0, 1].map((at) => [at, NOT_FINITE]);
  const traces = [
    { ...cells, ...scale, z, text: textWhere((value) => value != null), colorbar: colourBar("") },
    ...(hasOthers
      ? [{ ...cells, z: others, text: textWhere((value) => value == null), colorscale: solid, showscale: false }]
      : []),
  ];
  /** @param {typeof across} axis */
  const ticks = (axis) => ({
    visible: Boolean(axis),
    showgrid: false,
    showline: false,
    ticks: "",
    tickformat: "d",
    ...(axis && axis.indices.length <= 24 && { tickvals: axis.indices }),
  });
  const figure = chart({
    label: "The slice's values",
    traces,
    x: across?.title,
    y: down?.title,
    height: Math.min(Math.max(rows.length * 34 + 60, 130), 520),
    layout: { xaxis: ticks(across), yaxis: { ...ticks(down), autorange: "reversed" } },
  });
  return [figure, hasOthers && note(swatch(NOT_FINITE, "NaN, infinite or complex"))];
}
