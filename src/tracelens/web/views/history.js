/** One metric over all runs that share a label, such as branch=main. */
import { choose, pageLink, runLink } from "../core/address.js";
import { count, dateTime, inUnit, percent, signed, UNKNOWN } from "../core/format.js";
import { colour } from "../core/theme.js";
import { chart, escaped, hover, shortened } from "../ui/chart.js";
import { select, textBox } from "../ui/controls.js";
import { labelReader, labelsOf } from "../ui/marks.js";
import { METRICS } from "../ui/metrics.js";
import { action, badge, empty, link, note, panel, row } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { asBaseline } from "./compare.js";

const RUNS_SHOWN = 100;
const LABELS_OFFERED = 12;
const NAMES = /** @type {(keyof typeof METRICS)[]} */ (Object.keys(METRICS));

/** @param {Scope} scope */
export async function page(scope) {
  const known = await knownLabels(scope);
  const usual = known.slice(0, LABELS_OFFERED);
  const controls = [
    textBox(scope, "Runs labelled", "label", usual[0] ?? "branch=main", 22, {
      read: (text) => labelsIn(text, known).join(", "),
    }),
    select(
      scope,
      "Metric",
      "metric",
      NAMES.map((name) => /** @type {const} */ ([name, METRICS[name].title])),
    ),
  ];
  const offers = usual.length > 1 && row(usual.map((label) => badge(action(label, () => choose({ label })))));
  const content = scope.live((scope) => {
    const labels = scope.text("label") || usual[0];
    if (labels) return history(scope, labelsIn(labels, known));
    return empty(
      "A history follows the runs that share a label, and no run has one yet. ",
      link("#/", "Edit a run"),
      " to label it.",
    );
  });
  return panel("History", controls, offers, content);
}

/**
 * Commas part labels, but a value may hold commas too. So the longest stretch that some run has as a label is one.
 * @type {(text: string, known: string[]) => string[]}
 */
function labelsIn(text, known) {
  const ends = [...text.matchAll(/,(?=\s*[\w./-]+\s*=)|$/g)].map(({ index }) => index);
  const knownEnd = ends.findLast((end) => known.includes(text.slice(0, end)));
  const end = knownEnd ?? ends[0];
  const first = knownEnd == null ? labelReader(text.slice(0, end).trim()) : text.slice(0, end);
  return end < text.length ? [first, ...labelsIn(text.slice(end + 1).trimStart(), known)] : [first];
}

/** Those that most runs have come first. @param {Scope} scope */
async function knownLabels(scope) {
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const run of (await scope.get("runs", { limit: 1000 })).items) {
    for (const label of labelsOf(run)) uses.set(label, (uses.get(label) ?? 0) + 1);
  }
  return [...uses].sort((a, b) => b[1] - a[1]).map(([label]) => label);
}

/** @type {(scope: Scope, label: string[]) => Promise<Child>} */
async function history(scope, label) {
  const metric = scope.oneOf("metric", NAMES);
  const { title, format, unit: unitOf } = METRICS[metric];
  const { items: newest, total } = await scope.get("history", { metric, label, order: "desc", limit: RUNS_SHOWN });
  if (!total) return empty("No run has these labels.");
  const points = newest.toReversed();
  const values = points.map(({ value }) => value);
  const unit = unitOf(values);
  const x = points.map((_, index) => index);
  const trace = {
    x,
    y: inUnit(values, unit),
    mode: "lines+markers",
    line: { color: colour("compute"), width: 1.5 },
    hovertext: points.map((point) => hover(point.run_name, dateTime(point.modified_at), format(point.value))),
  };
  const tickvals = x.filter((index) => index % Math.ceil(x.length / 10) === 0);
  const ticktext = tickvals.map((index) => escaped(shortened(points[index].run_name, 24)));
  const figure = chart({
    label: `${title} of each run`,
    traces: [trace],
    x: "Run, oldest first",
    y: `${title} (${unit.name})`,
    layout: { xaxis: { tickvals, ticktext, showgrid: false }, yaxis: { rangemode: "tozero" } },
    onClick: ({ pointIndex }) => location.assign(runLink(points[pointIndex].run_id)),
  });
  /** @param {Api["HistoryPoint"]} point */
  const change = (point) => {
    const before = newest[newest.indexOf(point) + 1];
    if (!before?.value || point.value == null) return UNKNOWN;
    const href = pageLink("compare", { baseline: asBaseline(before.run_id), candidate: point.run_id });
    return link(href, signed(point.value / before.value - 1, percent));
  };
  const rows = table(newest, [
    { title: "Run", style: "name", cell: (point) => link(runLink(point.run_id), point.run_name) },
    { title: "Changed", cell: (point) => dateTime(point.modified_at) },
    { title, cell: (point) => point.missing?.replaceAll("_", " ") ?? format(point.value), bar: (point) => point.value },
    { title: "Against the run before", cell: change },
  ]);
  return [figure, rows, total > newest.length && note(`The newest ${newest.length} of ${count(total)} runs.`)];
}
