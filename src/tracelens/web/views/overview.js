/** A run's findings, then its step times and where the device's time went. */
import { drillDown, runLink } from "../core/address.js";
import { allPages } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, counted, duration, inUnit, plainValue, size, timeUnit, UNKNOWN } from "../core/format.js";
import { colour, seriesColour } from "../core/theme.js";
import { accountBar } from "../ui/account.js";
import { chart, hover, wholeAxis } from "../ui/chart.js";
import { rankSelect } from "../ui/controls.js";
import { barGap, PARTS, shareOf, splitBar, splitChart } from "../ui/device_time.js";
import { findingList, NOTICE_COLUMNS } from "../ui/findings.js";
import { badge, columns, empty, link, note, panel, row, swatch } from "../ui/parts.js";
import { pagedTable, pager, paging, table } from "../ui/table.js";

const RANKS_AS_ROWS = 32;

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const { available, notice_count: notices } = run.overview;
  /** @type {(title: string, render: (scope: Scope, run: Run) => Promise<Child>, controls?: Child) => Child} */
  const part = (title, render, controls) =>
    panel(
      title,
      controls,
      scope.live((scope) => render(scope, run)),
    );
  const isLogged = ["scalars", "histograms", "images", "tensors", "texts"].some((name) => available[name]);
  const isJudged = ["steps", "kernels", "memory", "pipeline", "links", "scalars", "dumps", "hang"].some(
    (name) => available[name],
  );
  return [
    isJudged && part("Findings", findings),
    available.steps && scope.live((scope) => stepCharts(scope, run)),
    available.steps && scope.live((scope) => rankSplit(scope, run)),
    available.phases && part("Step phases", phases, rankSelect(scope, available.phases)),
    isLogged && part("Logged values", logged),
    notices > 0 && part("Notices", noticeTable),
    part("Recordings", recordings),
  ];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function findings(scope, run) {
  const {
    items,
    thresholds,
    caveats,
    account,
    has_lost_work: isLost,
  } = await scope.analyse(run, "findings", { limit: 1000 });
  const nothingFound = isLost
    ? "This run cannot be cleared: a fault could lie in what was lost."
    : `None of the ${Object.keys(thresholds).length} rules found a fault in what was recorded.`;
  return [
    !!account?.parts.length && accountBar(account),
    findingList(run.id, items, "timeline" in run.overview.available),
    !items.length && note(nothingFound),
    caveats.map((caveat) => h("p", {}, badge("partial data", "warning"), " ", caveat)),
  ];
}

/** @type {(run: Run, rank: number, step?: number) => void} */
function openTimeline(run, rank, step) {
  if (run.overview.available.timeline?.includes(rank))
    location.hash = runLink(run.id, "timeline", { ranks: rank, step });
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function stepCharts(scope, run) {
  const { items, thinned, step_time: job } = await scope.analyse(run, "steps/spread");
  if (!job)
    return note("This run marks no steps. In PyTorch, give the profiler a schedule and call step() after each.");
  const isInferred = job.basis === "inferred";
  const noun = isInferred ? "Iteration" : "Step";
  const unit = timeUnit(items.map((step) => step.max_ns));
  const isOfSeveral = items.some((step) => step.count > 1);
  const x = items.map((step) => step.step);
  const hovertext = items.map((step) =>
    isOfSeveral
      ? hover(
          `${noun} ${step.step}`,
          `Slowest: ${duration(step.max_ns)} on rank ${step.slowest_rank}`,
          `Median: ${duration(step.median_ns)}`,
          `Fastest: ${duration(step.min_ns)}`,
        )
      : hover(`${noun} ${step.step}`, duration(step.max_ns)),
  );
  /** @type {(name: string, key: "min_ns" | "median_ns" | "max_ns", shade: string, dash?: string) => object} */
  const curve = (name, key, shade, dash) => ({
    name,
    x,
    y: items.map((step) => step[key] / unit.size),
    hovertext,
    mode: x.length > 100 ? "lines" : "lines+markers",
    line: { color: colour(shade), width: 1.5, dash },
    marker: { size: 5 },
  });
  const others = [curve("Median rank", "median_ns", "muted", "dash"), curve("Fastest rank", "min_ns", "idle")];
  const figure = chart({
    label: "Duration of each step",
    traces: [...(isOfSeveral ? others.reverse() : []), curve("Slowest rank", "max_ns", "compute")],
    x: noun,
    y: `${noun} time (${unit.name})`,
    layout: { xaxis: wholeAxis(x), yaxis: { rangemode: "tozero" } },
    onClick: ({ pointIndex }) => openTimeline(run, items[pointIndex].slowest_rank, items[pointIndex].step),
  });
  const used = job.steps_used < job.steps ? `${count(job.steps_used)} of ` : "";
  const over = `${used}${counted(job.steps, noun.toLowerCase())}${thinned ? ", thinned for drawing" : ""}`;
  const inferred = isInferred && note("No steps are marked. These iterations were inferred from work that repeats.");
  const median = job.phase ? `Median ${job.phase} step:` : "Median";
  return columns(
    panel(`${noun} time`, note(`${median} ${duration(job.median_ns)} over ${over}`), figure, inferred, phaseTable(job)),
    scope.live((scope) => stepSplit(scope, run)),
  );
}

/** An inference server's steps. @param {Api["StepTime"]} job */
const phaseTable = ({ by_phase: phases = [] }) =>
  phases.length > 0 &&
  table(phases, [
    { title: "Phase", style: "text", cell: ({ phase }) => phase },
    { title: "Steps", cell: ({ steps }) => count(steps) },
    { title: "Median", cell: (phase) => duration(phase.median_ns) },
    { title: "Tokens a step", cell: (phase) => count(phase.median_tokens) },
    { title: "Tokens/s", cell: ({ tokens_per_s: rate }) => count(rate && Math.round(rate)) },
  ]);

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function stepSplit(scope, run) {
  const ranks = run.overview.available.steps;
  const rank = scope.number("rank") ?? ranks[0];
  const hasSteps = ranks.includes(rank);
  const { items, total } = hasSteps
    ? await scope.analyse(run, "steps", { rank, limit: 1000 })
    : { items: [], total: 0 };
  const timed = items.flatMap(({ step, device_time: time }) => (time ? [{ step, time }] : []));
  if (!timed.length && !scope.text("rank")) return null;
  const content = timed.length
    ? splitChart(
        "Step",
        timed.map(({ step }) => step),
        timed.map(({ time }) => time),
        (step) => openTimeline(run, rank, step),
      )
    : empty(`No steps with device work were recorded for rank ${rank}.`);
  const cut = total > items.length && note(`The first ${count(items.length)} of ${count(total)} steps`);
  return panel("Device time of each step", [cut, rankSelect(scope, ranks)], content);
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function rankSplit(scope, run) {
  const { items } = await allPages((rows) => scope.analyse(run, "ranks", rows));
  const ranks = items.flatMap(({ rank, device_time: time }) => (time ? [{ rank, time }] : []));
  if (!ranks.length) return null;
  const title = "Device time of each rank";
  if (ranks.length > RANKS_AS_ROWS) {
    const [positions, times] = [ranks.map(({ rank }) => rank), ranks.map(({ time }) => time)];
    const figure = splitChart("Rank", positions, times, (rank) => drillDown({ rank }));
    return panel(title, note("Drag to zoom; click a rank to see its steps above"), figure);
  }
  /** @type {import("../ui/table.js").Column<(typeof ranks)[0]>[]} */
  const shares = PARTS.map(({ key, title }) => ({
    title,
    cell: ({ time }) => shareOf(time[key], time.window_ns),
    optional: true,
  }));
  const rows = table(ranks, [
    { title: "Rank", style: "narrow", cell: ({ rank }) => rank },
    { title: "Split", style: "text", cell: ({ time }) => splitBar(time) },
    ...shares,
    {
      title: "Communication hidden",
      help: "The share of all communication that ran during computation",
      cell: ({ time }) => shareOf(time.overlap_ns, time.communication_ns),
      optional: true,
    },
    { title: "Window", help: "From the first device work to the last", cell: ({ time }) => duration(time.window_ns) },
  ]);
  return panel(title, row(PARTS.map(({ title, shade }) => swatch(`var(--${shade})`, title))), rows);
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function phases(scope, run) {
  const rank = scope.rank(run.overview.available.phases);
  const { items, mean } = await allPages((rows) => scope.analyse(run, "phases", { rank, ...rows }), 5000);
  const parts = /** @type {const} */ ([
    ["interval_ns", "Before the step (mostly input)", 3],
    ["forward_backward_ns", "Forward and backward", 0],
    ["tail_ns", "Tail (gradients, optimiser)", 1],
  ]);
  const known = parts.filter(([key]) => items.some((step) => step[key] != null));
  if (!known.length) return empty("The steps of this rank were recorded without their phases.");
  const unit = timeUnit(items.map((step) => step.duration_ns));
  const x = items.map((step) => step.step);
  const traces = known.map(([key, name, shade]) => {
    const values = items.map((step) => step[key]);
    return {
      type: "bar",
      name: `${name}: mean ${duration(mean[key])}`,
      x,
      y: inUnit(values, unit),
      marker: { color: seriesColour(shade) },
      hovertext: items.map((step) => hover(`Step ${step.step}`, `${name}: ${duration(step[key])}`)),
    };
  });
  const layout = { barmode: "stack", showlegend: true, bargap: barGap(x.length), xaxis: wholeAxis(x) };
  return chart({ label: "Phases of each step", traces, x: "Step", y: `Time (${unit.name})`, layout });
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function logged(scope, run) {
  const state = paging(scope, "tags_");
  return pagedTable(state, await scope.watch(() => scope.analyse(run, "summaries", state.rows)), [
    {
      title: "Tag",
      style: "name",
      cell: ({ kind, tag }) =>
        link(runLink(run.id, `${kind}s`, kind === "tensor" || kind === "text" ? { tag } : { search: tag }), tag),
    },
    { title: "Kind", style: "text", cell: (tag) => tag.kind },
    { title: "Values", cell: (tag) => count(tag.count) },
    { title: "Steps", cell: (tag) => `${count(tag.first_step)}–${count(tag.last_step)}` },
    { title: "Last value", cell: (tag) => plainValue(tag.last_value), optional: true },
  ]);
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function noticeTable(scope, run) {
  const state = paging(scope, "notices_", "", "asc", 10);
  return pagedTable(state, await scope.analyse(run, "notices", state.rows), NOTICE_COLUMNS);
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function recordings(scope, run) {
  const state = paging(scope, "recordings_", "", "asc", 8);
  const { items, total } = await scope.analyse(run, "ranks", state.rows);
  if (!total) return empty("Nothing could be read from this run's files. The notices say why.");
  const rows = items.flatMap(({ rank, recordings }) => recordings.map((recording) => ({ rank, ...recording })));
  /** @param {Record<string, string>} facts */
  const described = (facts) => Object.entries(facts).map(([key, value]) => `${key.replaceAll("_", " ")}: ${value}`);
  return [
    table(rows, [
      { title: "Rank", style: "narrow", cell: (row) => row.rank },
      { title: "Source", style: "prose", cell: (row) => row.source },
      { title: "Format", style: "text", cell: (row) => row.format },
      { title: "About", style: "prose", cell: (row) => described(row.facts).join(" · ") || UNKNOWN, optional: true },
      { title: "Spans", cell: (row) => count(row.table_rows.spans), optional: true },
      { title: "Length", cell: (row) => duration(row.duration_ns), optional: true },
    ]),
    pager(state, total),
    note(`${size(run.info.size_bytes)} of files`),
  ];
}
