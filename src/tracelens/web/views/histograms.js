/** Histograms over steps. */
import { drillDown } from "../core/address.js";
import { count, counted, plainValue } from "../core/format.js";
import { anyNumber } from "../core/reading.js";
import { colour, sequentialScale } from "../core/theme.js";
import { chart, colourBar, hover, wholeAxis } from "../ui/chart.js";
import { searchBox, select, textBox } from "../ui/controls.js";
import { action, empty, note, panel, row } from "../ui/parts.js";
import { tagCards } from "../ui/tag_cards.js";

const STEPS_AS_CURVES = 12;
// A step whose values reach this many times further than the median step's would flatten all the others.
const EXPLODED = 10;

/** @type {(scope: Scope, run: Run) => Child} */
export const view = (scope, run) => [
  row(searchBox(scope, "search", "Filter tags"), select(scope, "Draw as", "as", [["map", "heat map"], "curves"])),
  tagCards(scope, run, "histogram", (scope, tag) => card(scope, run, tag)),
];

/** @type {(scope: Scope, run: Run, tag: string) => Child} */
function card(scope, run, tag) {
  const boxes = [
    textBox(scope, "Min", `min:${tag}`, "auto", 6, { read: anyNumber }),
    textBox(scope, "Max", `max:${tag}`, "auto", 6, { read: anyNumber }),
  ];
  return panel(
    tag,
    boxes,
    scope.live((scope) => histograms(scope, run, tag)),
  );
}

/** @type {(found: Api["Histograms"]) => {min: number, max: number} | undefined} Without the exploded steps, if any are. */
function usualRange({ edges, steps }) {
  const ranges = steps.flatMap(({ min, max }) => (min == null || max == null || min === max ? [] : [{ min, max }]));
  const median = ranges.map(({ min, max }) => max - min).sort((a, b) => a - b)[(ranges.length - 1) >> 1];
  const usual = ranges.filter(({ min, max }) => max - min <= EXPLODED * median);
  const range = { min: Math.min(...usual.map(({ min }) => min)), max: Math.max(...usual.map(({ max }) => max)) };
  const isFlattened = usual.length > 0 && edges[edges.length - 1] - edges[0] > EXPLODED * (range.max - range.min);
  return isFlattened ? range : undefined;
}

/** @type {(scope: Scope, run: Run, tag: string) => Promise<Child>} */
async function histograms(scope, run, tag) {
  scope.follow(run);
  const asCurves = scope.text("as") === "curves";
  const query = { tag, max_steps: asCurves ? STEPS_AS_CURVES : 200 };
  const whole = await scope.analyse(run, "histograms", query);
  if (!whole.edges.length) return empty("No value of this tag is finite.");
  const extremes = { min: whole.edges[0], max: whole.edges[whole.edges.length - 1] };
  const usual = usualRange(whole) ?? extremes;
  const [min, max] = [scope.number(`min:${tag}`) ?? usual.min, scope.number(`max:${tag}`) ?? usual.max];
  if (max <= min) return empty(`Max must be above Min, and they are ${plainValue(max)} and ${plainValue(min)}.`);
  const isCut = min !== extremes.min || max !== extremes.max;
  const found = isCut ? await scope.analyse(run, "histograms", { ...query, min, max }) : whole;
  const showAll = () => drillDown({ [`min:${tag}`]: extremes.min, [`max:${tag}`]: extremes.max });
  const outside = found.steps.reduce((sum, { below, above }) => sum + below + above, 0);
  const cut =
    (min > extremes.min || max < extremes.max) &&
    note(
      `The values reach from ${plainValue(extremes.min)} to ${plainValue(extremes.max)}. `,
      `The range leaves out ${counted(Math.round(outside), "value")} of the steps drawn. `,
      action("Show the whole range", showAll),
    );
  return [figureOf(found, asCurves), cut];
}

/** @type {(found: Api["Histograms"], asCurves: boolean) => Child} */
function figureOf(found, asCurves) {
  const { tag, edges, steps } = found;
  const middles = edges.slice(1).map((edge, bin) => (edge + edges[bin]) / 2);
  /** @type {(step: Api["StepHistogram"], bin: number) => string} */
  const text = ({ step, counts }, bin) =>
    hover(
      `Step ${count(step)}`,
      `${plainValue(edges[bin])} to ${plainValue(edges[bin + 1])}`,
      `${count(counts[bin])} values`,
    );
  const x = steps.map(({ step }) => step);
  const curves = steps.map((step, index) => ({
    x: middles,
    y: step.counts,
    mode: "lines",
    line: { color: colour(index === steps.length - 1 ? "mark" : "compute"), width: 1.5 },
    opacity: 0.25 + (0.75 * (index + 1)) / steps.length,
    hovertext: middles.map((_, bin) => text(step, bin)),
  }));
  const map = {
    type: "heatmap",
    x,
    y: edges,
    z: middles.map((_, bin) => steps.map(({ counts }) => counts[bin] || null)),
    hovertext: middles.map((_, bin) => steps.map((step) => text(step, bin))),
    hoverongaps: false,
    colorscale: sequentialScale(),
    colorbar: colourBar("Values"),
  };
  const label = `Histograms of ${tag}`;
  const figure = asCurves
    ? chart({
        label,
        traces: curves,
        x: "Value (later steps are stronger)",
        y: "Values",
        layout: { showlegend: false },
      })
    : chart({ label, traces: [map], x: "Step", y: "Value", layout: { xaxis: wholeAxis(x) } });
  const broken = steps.find((step) => step.nan_count || step.positive_infinity_count || step.negative_infinity_count);
  const shown = found.thinned && note(`${count(steps.length)} of ${count(found.total)} steps`);
  return [figure, shown, broken && note(`Step ${count(broken.step)} is the first drawn with NaN or infinite values.`)];
}
