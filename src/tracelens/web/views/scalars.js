/** Scalar curves of one run or of several. They follow a training that is still running. */
import { choose, pageLink, runLink } from "../core/address.js";
import { allPages } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, counted, finite, plainValue } from "../core/format.js";
import { seriesLine } from "../core/theme.js";
import { chart, hover, wholeAxis, zoomIntoAddress } from "../ui/chart.js";
import { checkbox, field, runOptions, searchBox, slider } from "../ui/controls.js";
import { action, badge, downloadButton, empty, link, note, panel, row, swatch } from "../ui/parts.js";
import { pager, paging } from "../ui/table.js";

const SMOOTHINGS = [0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99];
const RUNS_AT_FIRST = 7;
const CHARTS_ON_A_PAGE = 12;

/** @type {(run: Api["RunInfo"]) => boolean} */
const hasSummaries = (run) => run.formats.some((format) => /summary|tensorboard/.test(format));

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const others = link(pageLink("scalars", { run: run.id }), "Add other runs");
  const curves = scope.live((scope) => {
    scope.follow(run);
    return cards(scope, [run.id]);
  });
  return [row(controls(scope), others), curves];
}

/** @param {Scope} scope */
export async function page(scope) {
  const given = scope.list("run");
  const options = await runOptions(scope, given, hasSummaries);
  if (!options.length) return empty("No run has scalars yet. They come from TensorBoard or MindSpore summary files.");
  const ids = given.length ? given : options.slice(0, RUNS_AT_FIRST).map(([id]) => id);
  const names = new Map(options);
  const chips = ids.map((id, index) => {
    const remove = action("×", () => choose({ run: ids.filter((other) => other !== id) }));
    remove.setAttribute("aria-label", `Remove ${names.get(id)}`);
    return badge([swatch(seriesLine(index).color, link(runLink(id), names.get(id))), " ", ids.length > 1 && remove]);
  });
  const rest = options.filter(([id]) => !ids.includes(id)).map(([id, name]) => h("option", { value: id }, name));
  const onchange = () => choose({ run: [...ids, adder.value] });
  const adder = h("select", { "data-key": "add", onchange }, h("option", {}, "…"), rest);
  return [
    row(chips, rest.length > 0 && field("Add a run", adder)),
    row(controls(scope)),
    scope.live((scope) => cards(scope, ids)),
  ];
}

/** @param {Scope} scope */
const controls = (scope) => [
  searchBox(scope, "search", "Filter tags"),
  slider(scope, "Smoothing", "smoothing", SMOOTHINGS, 0),
  checkbox(scope, "Log scale", "log"),
  scope.live((scope) =>
    scope.text("from")
      ? action(`Steps ${scope.text("from")} to ${scope.text("to")}: zoom out`, () => choose({ from: null, to: null }))
      : note("Drag on a chart to zoom all"),
  ),
];

/** @type {(scope: Scope, ids: string[]) => Promise<Child>} */
async function cards(scope, ids) {
  const search = scope.text("search");
  const state = paging(scope, "", "", "asc", CHARTS_ON_A_PAGE);
  /** @param {string} id */
  const tagsOf = (id) => allPages((rows) => scope.analyse({ id }, "summaries", { kind: "scalar", search, ...rows }));
  /** One run that cannot be read does not cost the others. @param {import("../core/api.js").ApiError} error */
  const passOver = (error) => (["unreadable", "not_found"].includes(error.code) ? null : Promise.reject(error));
  const lists = await scope.watch(() => Promise.all(ids.map((id) => tagsOf(id).catch(passOver))));
  if (lists.every((list) => !list)) await tagsOf(ids[0]);
  const tags = [...new Set(lists.flatMap((list) => list?.items.map(({ tag }) => tag) ?? []))].sort();
  const shown = tags.slice(state.rows.offset, state.rows.offset + state.rows.limit);
  if (!shown.length)
    return [empty(search ? "No tag matches." : "These runs have no scalars."), pager(state, tags.length)];
  const [from, to] = [scope.number("from"), scope.number("to")];
  const query = { run: ids.filter((_, index) => lists[index]), tag: shown, start_step: from, end_step: to };
  const unread = ids.filter((_, index) => !lists[index]);
  const smoothing = scope.number("smoothing");
  const { series } = await scope.get("scalars", { ...query, smoothing, max_points: ids.length > 3 ? 1000 : 2000 });
  const charts = scope.live((scope) => {
    const isLog = Boolean(scope.text("log"));
    const curvesOf = (/** @type {string} */ tag) => series.filter((each) => each.tag === tag);
    return h(
      "div",
      { class: "cards" },
      shown.map((tag) => card(tag, curvesOf(tag), ids, isLog)),
    );
  });
  return [
    unread.length > 0 && note(`These runs could not be read: ${unread.join(", ")}.`),
    charts,
    pager(state, tags.length),
  ];
}

/** @type {(tag: string, series: Api["RunScalars"][], ids: string[], isLog: boolean) => Child} */
function card(tag, series, ids, isLog) {
  /** @param {Api["RunScalars"]} curve */
  const lineOf = (curve) => seriesLine(Math.max(ids.indexOf(curve.run_id), 0));
  const traces = series.flatMap((curve) => {
    const { run, steps: x, values, smoothed } = curve;
    const [y, line] = [values.map(finite), lineOf(curve)];
    const hovertext = x.map((step, index) => hover(run, `Step ${count(step)}: ${plainValue(values[index])}`));
    const broken = x.flatMap((_, index) => (y[index] == null && (!index || y[index - 1] != null) ? [index] : []));
    const mode = x.length < 30 ? "lines+markers" : "lines";
    const lines = smoothed
      ? [
          { x, y, mode: "lines", line: { ...line, width: 1 }, opacity: 0.22, hoverinfo: "skip" },
          {
            x: smoothed.steps,
            y: smoothed.values,
            mode,
            line,
            hovertext: smoothed.steps.map((step, index) =>
              hover(run, `Step ${count(step)}, smoothed: ${plainValue(smoothed.values[index])}`),
            ),
          },
        ]
      : [{ x, y, mode, line, hovertext }];
    return [
      ...lines,
      // A cross marks where values stop being finite.
      {
        x: broken.map((index) => x[index]),
        y: broken.map((index) => y[index - 1] ?? y.find((value) => value != null) ?? 0),
        hovertext: broken.map((index) => hovertext[index]),
        mode: "markers",
        marker: { symbol: "x", size: 10, color: line.color },
      },
    ];
  });
  // plotly gives a constant an axis of ±1, on which a learning rate looks like 0.
  const isConstant = new Set(series.flatMap(({ values }) => values.flatMap((value) => finite(value) ?? []))).size === 1;
  const figure = chart({
    label: `${tag} by step`,
    traces,
    x: "Step",
    height: 250,
    layout: {
      showlegend: false,
      xaxis: wholeAxis(series.flatMap(({ steps }) => steps)),
      yaxis: {
        type: isLog ? "log" : "linear",
        minorloglabels: "complete",
        rangemode: isConstant ? "tozero" : "normal",
      },
    },
    onZoom: zoomIntoAddress(),
  });
  const lasts = series.map((curve) => {
    const item = swatch(lineOf(curve).color, plainValue(curve.values.at(-1)));
    item.title = curve.run;
    return item;
  });
  const csv = downloadButton("CSV", "scalars.csv", { run: series.map((curve) => curve.run_id), tag }, `${tag}.csv`);
  const thinned = series.some((curve) => curve.thinned) && note("Thinned, with spikes kept");
  const unshown = isLog ? series.reduce((sum, curve) => sum + curve.non_positive, 0) : 0;
  const warning =
    unshown > 0 &&
    h("p", {}, badge("log scale", "warning"), ` It cannot show ${counted(unshown, "value")} of 0 or less.`);
  return panel(tag, [thinned, csv], figure, row(note("Last"), lasts), warning);
}
