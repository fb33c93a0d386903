/** Caffe2's mint files, one chart for each. */
import { h } from "../core/dom.js";
import { count, plainValue } from "../core/format.js";
import { wholeFrom } from "../core/reading.js";
import { seriesLine } from "../core/theme.js";
import { chart, hover } from "../ui/chart.js";
import { textBox } from "../ui/controls.js";
import { empty, note, panel, row } from "../ui/parts.js";
import { pager, paging } from "../ui/table.js";

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const cards = scope.live(async (scope) => {
    scope.follow(run);
    const state = paging(scope, "", "", "asc", 12);
    const { items, total } = await scope.analyse(run, "charts/files", state.rows);
    const points = scope.number("points");
    const query = { sample: points && -points, keep_extremes: true, max_curves: scope.number("curves") };
    const charts = await Promise.all(items.map(({ file }) => scope.analyse(run, "charts", { file, ...query })));
    return [h("div", { class: "cards" }, charts.map(card)), pager(state, total)];
  });
  const boxes = [
    textBox(scope, "Points", "points", "default", 8, { read: wholeFrom(1), feeds: "sample" }),
    textBox(scope, "Curves", "curves", "default", 8, { read: wholeFrom(1), feeds: "max_curves" }),
  ];
  return [row(boxes), cards];
}

/** @param {Api["Chart"]} found */
function card({ file, kind, rows, series, columns, thinned, chart_height: height }) {
  if (!rows) return panel(file, null, empty("This file has no rows yet."));
  const traces = series.map(({ name, x, y }, index) => ({
    name,
    x,
    y,
    mode: x.length > 1 ? "lines" : "markers",
    line: seriesLine(index),
    hovertext: x.map((line, at) => hover(name, `Line ${count(line)}: ${plainValue(y[at])}`)),
  }));
  const cut = kind === "log" && columns > series.length ? `, ${series.length} of ${columns} columns` : "";
  const figure = chart({ label: file, traces, x: "Line", height: Math.max(height, 160) });
  return panel(
    file,
    note(`${count(rows)} lines${thinned ? ", thinned with spikes and the newest kept" : ""}${cut}`),
    figure,
  );
}
