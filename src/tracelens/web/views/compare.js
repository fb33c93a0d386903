/** A candidate against a baseline: the verdict, its causes, and everything that changed. */
import { choose, pageLink, runLink } from "../core/address.js";
import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { bandwidth, count, duration, inUnit, percent, signed, size, timeUnit } from "../core/format.js";
import { colour } from "../core/theme.js";
import { chart, hover, wholeAxis } from "../ui/chart.js";
import { runOptions, select, textBox } from "../ui/controls.js";
import { findingList, NOTICE_COLUMNS } from "../ui/findings.js";
import { METRICS } from "../ui/metrics.js";
import { operatorPanel } from "../ui/operator_changes.js";
import { badge, columns, empty, figures, link, note, panel, row } from "../ui/parts.js";
import { table } from "../ui/table.js";

const ROWS_SHOWN = 20;
const RUN_PREFIX = "run:";

/** @type {(run: Api["RunInfo"]) => boolean} */
const mayHaveTiming = (run) =>
  run.formats.some((format) => !/summary|tensorboard|lineage|explain|mint|dump|msprobe|flight-recorder/.test(format));

/** @type {(runId: string) => string} For the parameter `baseline`, in which a bare name is first of all a named baseline. */
export const asBaseline = (runId) => RUN_PREFIX + runId;

/** @type {(baseline: string) => {baseline: string, baseline_is_run: boolean}} */
function baselineQuery(baseline) {
  const isRun = baseline.startsWith(RUN_PREFIX);
  return { baseline: isRun ? baseline.slice(RUN_PREFIX.length) : baseline, baseline_is_run: isRun };
}

/** @param {Scope} scope */
export async function page(scope) {
  const [baseline, candidate] = [scope.text("baseline"), scope.text("candidate")];
  const { items: named } = await scope.get("baselines", { limit: 1000 });
  const isNamed = named.some(({ name }) => name === baseline);
  const baselineId = isNamed ? "" : baselineQuery(baseline).baseline;
  const runs = await runOptions(scope, [baselineId, candidate], mayHaveTiming);
  const asBaselines = runs.map(
    ([id, name]) => /** @type {const} */ ([id === baselineId ? baseline : asBaseline(id), name]),
  );
  const baselines = named.map(
    ({ name, run_name: run }) => /** @type {const} */ ([name, `baseline ${name} (now ${run ?? "gone"})`]),
  );
  const swap = () => choose({ baseline: candidate && asBaseline(candidate), candidate: baselineId });
  const controls = row(
    select(scope, "Baseline", "baseline", [["", "choose…"], ...baselines, ...asBaselines]),
    h("button", { onclick: swap, disabled: isNamed, "data-key": "swap" }, "Swap"),
    select(scope, "Candidate", "candidate", [["", "choose…"], ...runs]),
    textBox(scope, "Slowdown allowed", "max_slowdown", "5%", 4),
  );
  if (!baseline || !candidate)
    return [controls, empty("Choose two runs to see whether the candidate is slower, and why.")];
  return [controls, scope.live((scope) => comparison(scope, baseline, candidate))];
}

/** @type {(scope: Scope, baseline: string, candidate: string) => Promise<Child>} */
async function comparison(scope, baseline, candidate) {
  const query = { ...baselineQuery(baseline), candidate, top: ROWS_SHOWN, max_slowdown: scope.text("max_slowdown") };
  const found = await scope.get("comparisons", query).catch((error) => {
    if (error instanceof ApiError && error.code === "not_comparable") return error;
    throw error;
  });
  if (found instanceof ApiError) return differences(scope, baseline, candidate, found);
  const run = await scope.runInfo(candidate).catch(() => null);
  const id = run?.id ?? candidate;
  const label = Object.entries(run?.labels ?? {})
    .find(([key]) => key === "branch")
    ?.join("=");
  /** @param {string} key */
  const omitted = (key) => found.rows_omitted[key] > 0 && note(`and ${count(found.rows_omitted[key])} smaller ones`);
  const hasSteps = found.step_time.basis !== "not_timed" && !found.step_time.basis.startsWith("whole_");
  return [
    verdict(found),
    found.causes.length > 0 &&
      panel(
        "Causes",
        note("The likeliest first"),
        changeTable(id, found.causes, hasSteps),
        omitted("causes"),
        victims(found.victims),
      ),
    found.new_findings.length > 0 && panel("New findings", null, findingList(id, found.new_findings)),
    columns(
      hasSteps && panel("Step times", note("On the slowest rank of each step"), stepChart(found)),
      panel("Metrics", link(pageLink("history", { label }), "See a metric's history"), metricTable(found.metrics)),
    ),
    operatorPanel(found, hasSteps),
    found.changes.length > 0 &&
      panel("Changes", note("The largest first"), changeTable(id, found.changes, hasSteps), omitted("changes")),
    !!found.owners?.length &&
      panel(
        "Owners of memory",
        note("At the peak, the largest growth first"),
        ownerTable(found.owners),
        omitted("owners"),
      ),
    found.links.length > 0 && panel("Links", null, linkTable(found.links), omitted("links")),
    found.notices.length > 0 && panel("Notices", null, table(found.notices, NOTICE_COLUMNS)),
  ];
}

/** @type {(scope: Scope, baseline: string, candidate: string, reason: ApiError) => Promise<Child>} */
async function differences(scope, baseline, candidate, reason) {
  // A run without any timing has nothing to show.
  const found = await scope
    .get("differences", { ...baselineQuery(baseline), candidate, top: ROWS_SHOWN })
    .catch(() => null);
  if (!found) throw reason;
  const hasSteps = found.per === "step";
  return [
    panel(
      "Verdict",
      null,
      h("p", { class: "verdict" }, badge("No verdict", "warning"), " ", reason.message),
      warningsOf(found.notices),
    ),
    panel("Metrics", note(hasSteps ? "In a step" : "Over the recording"), metricTable(found.metrics)),
    operatorPanel(found, hasSteps),
    found.notices.length > 0 && panel("Notices", null, table(found.notices, NOTICE_COLUMNS)),
  ];
}

/** @param {Api["Notice"][]} notices What casts doubt on a verdict stands beside it. Those about single files are listed below. */
const warningsOf = (notices) =>
  notices
    .filter(({ severity, file }) => severity !== "info" && !file)
    .map(({ severity, message }) => h("p", {}, badge(severity, severity), " ", message));

/** @param {Api["Comparison"]} found */
function verdict({ verdict, summary, step_time: time, caveats, notices, by_phase: phases = [] }) {
  const mark = verdict === "pass" ? badge("✓ Pass", "good") : badge("✕ Regression", "error");
  const { change_low: low, change_high: high } = time;
  return panel(
    "Verdict",
    null,
    h("p", { class: "verdict" }, mark, " ", !!caveats?.length && [badge("partial data", "warning"), " "], summary),
    warningsOf(notices),
    time.basis !== "not_timed" &&
      figures([
        ["Baseline", duration(time.baseline_ns)],
        ["Candidate", duration(time.candidate_ns)],
        ["Estimated change", signed(time.change, percent)],
        low != null && ["Its bounds, each at 99% confidence", `${signed(low, percent)} to ${signed(high, percent)}`],
      ]),
    phases.length > 1 &&
      table(phases, [
        { title: "Steps of like tokens", style: "text", cell: ({ phase }) => phase },
        { title: "Baseline", cell: (time) => duration(time.baseline_ns) },
        { title: "Candidate", cell: (time) => duration(time.candidate_ns) },
        { title: "Change", cell: ({ change }) => signed(change, percent) },
        {
          title: "Result",
          cell: (time) => (time.is_regression ? badge("regression", "error") : badge("pass", "good")),
        },
      ]),
  );
}

/** @param {Api["Victim"][]} waiting */
function victims(waiting) {
  const names = waiting.map(({ rank, delta_ns_per_step: delta }) => `rank ${rank} (${signed(delta, duration)})`);
  return names.length > 0 && note(`These only wait longer, in collectives: ${names.join(", ")}.`);
}

/** @type {(candidate: string, rows: (Api["Cause"] & {status?: string})[], hasSteps: boolean) => Child} */
const changeTable = (candidate, rows, hasSteps) =>
  table(rows, [
    { title: "Rank", style: "narrow", cell: ({ rank }) => link(runLink(candidate, "overview", { rank }), rank) },
    {
      title: "Name",
      style: "name",
      cell: ({ name, status }) => [status && status !== "changed" && [badge(status), " "], name],
    },
    { title: "Kind", style: "narrow", cell: ({ kind }) => kind },
    { title: "Baseline", cell: (change) => duration(change.baseline_ns_per_step) },
    { title: "Candidate", cell: (change) => duration(change.candidate_ns_per_step) },
    {
      title: hasSteps ? "Change in a step" : "Change",
      cell: (change) => signed(change.delta_ns_per_step, duration),
      bar: (change) => change.delta_ns_per_step,
    },
  ]);

/** @param {Api["MetricChange"][]} metrics */
const metricTable = (metrics) =>
  table(
    metrics.filter(({ baseline, candidate }) => baseline != null || candidate != null),
    [
      { title: "Metric", style: "text", cell: ({ name }) => METRICS[name].title },
      { title: "Baseline", cell: ({ name, baseline }) => METRICS[name].format(baseline) },
      { title: "Candidate", cell: ({ name, candidate }) => METRICS[name].format(candidate) },
      { title: "Change", cell: ({ change }) => signed(change, percent) },
    ],
  );

/** @param {Api["OwnerChange"][]} owners */
const ownerTable = (owners) =>
  table(owners, [
    { title: "Rank", style: "narrow", cell: ({ rank }) => rank },
    { title: "Owner", style: "name", cell: ({ owner }) => owner ?? "(no known owner)" },
    { title: "Baseline", cell: (change) => size(change.baseline_bytes) },
    { title: "Candidate", cell: (change) => size(change.candidate_bytes) },
    { title: "Change", cell: (change) => signed(change.delta_bytes, size), bar: (change) => change.delta_bytes },
  ]);

/** @param {Api["LinkChange"][]} links */
const linkTable = (links) =>
  table(links, [
    { title: "Link", style: "text", cell: ({ src, dst, transport }) => `Rank ${src} to ${dst}, ${transport}` },
    { title: "Baseline", cell: (change) => bandwidth(change.baseline_gb_per_s) },
    { title: "Candidate", cell: (change) => bandwidth(change.candidate_gb_per_s) },
    { title: "Change", cell: ({ change }) => signed(change, percent) },
  ]);

/** @param {Api["Comparison"]} found */
function stepChart({ baseline, candidate }) {
  const unit = timeUnit([...baseline.step_times_ns, ...candidate.step_times_ns]);
  /** @type {(name: string, times: number[], shade: string, symbol: string) => {x: number[]}} */
  const curve = (name, times, shade, symbol) => {
    const hovertext = times.map((time) => hover(name, duration(time)));
    const look = { mode: "lines+markers", line: { color: colour(shade), width: 1.5 }, marker: { symbol, size: 6 } };
    return { ...look, ...{ name, hovertext, y: inUnit(times, unit) }, x: times.map((_, index) => index + 1) };
  };
  const traces = [
    curve("Baseline", baseline.step_times_ns, "compute", "circle"),
    curve("Candidate", candidate.step_times_ns, "mark", "diamond"),
  ];
  const layout = { xaxis: wholeAxis(traces.flatMap(({ x }) => x)), yaxis: { rangemode: "tozero" } };
  return chart({ label: "Step times of both runs", traces, x: "Recorded step", y: `Time (${unit.name})`, layout });
}
