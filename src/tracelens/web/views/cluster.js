/** All ranks at once: who is slow, who is late, and which link holds them up. */
import { drillDown, runLink } from "../core/address.js";
import { allPages } from "../core/api.js";
import {
  bandwidth,
  count,
  duration,
  flopRate,
  flops,
  largest,
  rankRanges,
  size,
  sizeUnit,
  timeUnit,
  UNKNOWN,
} from "../core/format.js";
import { colour, divergingScale } from "../core/theme.js";
import { chart, colourBar, hover, wholeAxis } from "../ui/chart.js";
import { select } from "../ui/controls.js";
import { barGap } from "../ui/device_time.js";
import { columns, link, note, panel } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";
import { linksPanel, markedRanks } from "./links.js";

const CELLS_IN_A_ROW = 128;
const CELLS_WITH_NUMBERS = 16;
const RATE = { name: "TFLOP/s", size: 1 };
const MEASURES = /** @type {const} */ ([
  { key: "busy_ns", title: "Compute", format: duration, unit: timeUnit },
  { key: "step_ns", title: "Step time", format: duration, unit: timeUnit },
  { key: "exposed_communication_ns", title: "Exposed communication", format: duration, unit: timeUnit },
  { key: "idle_ns", title: "Idle", format: duration, unit: timeUnit },
  { key: "peak_memory_bytes", title: "Peak memory", format: size, unit: sizeUnit },
  { key: "tflops_per_s", title: "FLOP rate", format: flopRate, unit: () => RATE },
]);

/** @typedef {Api["ClusterRank"]} Rank */

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const { available } = run.overview;
  const { items: ranks, missing_ranks: missing } = await allPages((rows) => scope.analyse(run, "cluster", rows));
  const measures = MEASURES.filter(({ key }) => ranks.some((rank) => rank[key] != null));
  const options = measures.map(({ key, title }) => /** @type {const} */ ([key, title]));
  const isCompared = measures.length > 0 && ranks.length > 1;
  /** @param {Scope} scope */
  const map = (scope) => rankMap(ranks, measures.find(({ key }) => key === scope.text("measure")) ?? measures[0]);
  return [
    panel(
      ranks.some((rank) => rank.stage != null) ? "Ranks by stage" : "Ranks",
      isCompared && [
        note("Orange is worse than the median rank, blue better"),
        select(scope, "Colour by", "measure", options),
      ],
      isCompared && scope.live(map),
      missing.length > 0 && note(`These ranks of the job have no profile here: ${rankRanges(missing)}.`),
      scope.live((scope) => rankTable(scope, run)),
    ),
    ranks.length > 1 && scope.live((scope) => rankCharts(ranks, markedRanks(scope))),
    available.links && scope.live((scope) => linksPanel(scope, run)),
    available.collectives &&
      panel(
        "Collectives",
        null,
        scope.live((scope) => collectives(scope, run)),
      ),
  ];
}

/** One row of cells for each stage; a long stage takes several. @param {Rank[]} ranks */
function rowsOfStages(ranks) {
  const stages = [...new Set(ranks.map(({ stage }) => stage ?? -1))].sort((a, b) => a - b);
  return stages.flatMap((stage) => {
    const members = ranks.filter((rank) => (rank.stage ?? -1) === stage);
    return Array.from({ length: Math.ceil(members.length / CELLS_IN_A_ROW) }, (_, part) => {
      const cells = members.slice(part * CELLS_IN_A_ROW, (part + 1) * CELLS_IN_A_ROW);
      const label = stage < 0 ? `From rank ${cells[0].rank}` : `Stage ${stage}${part ? `, from ${cells[0].rank}` : ""}`;
      return { label, cells };
    });
  });
}

/** @type {(ranks: Rank[], measure: (typeof MEASURES)[number]) => Child} */
function rankMap(ranks, { key, title, format, unit: unitOf }) {
  const rows = rowsOfStages(ranks);
  const width = Math.max(...rows.map(({ cells }) => cells.length));
  const known = ranks.flatMap((rank) => rank[key] ?? []);
  const unit = unitOf(known);
  /** @type {<Value>(cell: (rank: Rank) => Value) => (Value | null)[][]} */
  const grid = (cell) =>
    rows.map(({ cells }) => Array.from({ length: width }, (_, x) => (cells[x] ? cell(cells[x]) : null)));
  const hasNumbers = width <= CELLS_WITH_NUMBERS;
  const isRate = key === "tflops_per_s";
  // Of two middle ranks, the better one is the norm. Else one slow rank of two would be the one that looks normal.
  const median = known.toSorted((a, b) => (isRate ? b - a : a - b))[(known.length - 1) >> 1];
  // The colours span at least 30% each way, so that noise does not look like a fault.
  const reach = Math.max(largest(known.map((value) => value - median)), median * 0.3) || 1;
  const trace = {
    type: "heatmap",
    y: rows.map(({ label }) => label),
    z: grid((rank) => (rank[key] == null ? null : rank[key] / unit.size)),
    zmin: (median - reach) / unit.size,
    zmax: (median + reach) / unit.size,
    reversescale: isRate,
    text: grid((rank) => hover(`Rank ${rank.rank}`, format(rank[key]))).map((row) => row.map((text) => text ?? "")),
    texttemplate: hasNumbers ? "%{text}" : undefined,
    textfont: { size: 11 },
    hoverinfo: "text",
    hoverongaps: false,
    xgap: hasNumbers ? 3 : 1,
    ygap: 3,
    colorscale: divergingScale(),
    showscale: !hasNumbers,
    colorbar: colourBar(unit.name),
  };
  return chart({
    label: `${title} of each rank`,
    traces: [trace],
    height: Math.max(rows.length * (hasNumbers ? 42 : 24) + 8, hasNumbers ? 0 : 110),
    layout: {
      margin: { l: 4, r: 4, t: 4, b: 4 },
      xaxis: { visible: false },
      yaxis: {
        autorange: "reversed",
        showgrid: false,
        showline: false,
        ticks: "",
        ticksuffix: " ",
        fixedrange: true,
        visible: rows.length > 1,
      },
    },
    onClick: ({ pointIndex: [y, x] }) => drillDown({ mark: null, rank: rows[y].cells[x]?.rank }),
  });
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function rankTable(scope, run) {
  const isLong = run.overview.ranks.length > 8;
  const state = paging(scope, "", isLong ? "busy_ns" : "rank", isLong ? "desc" : "asc", 8);
  const marked = markedRanks(scope);
  return pagedTable(
    state,
    await scope.analyse(run, "cluster", state.query),
    [
      {
        title: "Rank",
        style: "narrow",
        sort: "rank",
        cell: ({ rank }) => link(runLink(run.id, "overview", { rank }), rank),
      },
      quantity("Stage", "stage", count),
      quantity("Step time", "step_ns", duration, { help: "The median over the rank's steps, like all times here" }),
      quantity("Recording", "recording_ns", duration, { help: "No steps are marked, so the times are parts of this" }),
      quantity("Compute", "busy_ns", duration, { bar: true, help: "Without a device: the host's work" }),
      quantity("Exposed communication", "exposed_communication_ns", duration),
      quantity("Idle", "idle_ns", duration),
      quantity("Waiting for input", "input_ns", duration),
      quantity("Peak memory", "peak_memory_bytes", size),
      quantity("FLOP rate", "tflops_per_s", flopRate),
      quantity("Kept others waiting", "delay_caused_ns", duration, { help: "In collectives, over all steps" }),
    ],
    { marked: ({ rank }) => marked.includes(rank) },
  );
}

/** @type {(ranks: Rank[], marked: number[]) => Child} */
function rankCharts(ranks, marked) {
  const x = ranks.map(({ rank }) => rank);
  const per = ranks.some((rank) => rank.recording_ns != null) ? "in the recording" : "in a step";
  /** @type {(label: string, axis: string, value: (rank: Rank) => number, lines: (rank: Rank) => string[]) => Child} */
  const bars = (label, axis, value, lines) => {
    const color = x.map((rank) => colour(marked.includes(rank) ? "mark" : "compute"));
    // A bar that is thinner than a pixel can vanish; a dot cannot.
    const shape = x.length > 128 ? { mode: "markers", marker: { color, size: 4 } } : { type: "bar", marker: { color } };
    const trace = {
      ...shape,
      x,
      y: ranks.map(value),
      hovertext: ranks.map((rank) => hover(`Rank ${rank.rank}`, ...lines(rank))),
    };
    const layout = { bargap: barGap(x.length), xaxis: wholeAxis(x), yaxis: { rangemode: "tozero" } };
    return chart({ label, traces: [trace], x: "Rank", y: axis, height: 200, layout });
  };
  const delay = timeUnit(ranks.map((rank) => rank.delay_caused_ns));
  const hasRates = ranks.some((rank) => rank.tflops_per_s != null);
  return columns(
    ranks.some((rank) => rank.delay_caused_ns != null) &&
      panel(
        "Late arrivals",
        note("How long each rank kept the others waiting"),
        bars(
          "Delay that each rank caused",
          `Delay caused (${delay.name})`,
          (rank) => (rank.delay_caused_ns ?? Number.NaN) / delay.size,
          (rank) => [`Kept others waiting ${duration(rank.delay_caused_ns)}`, `Waited ${duration(rank.waited_ns)}`],
        ),
      ),
    ranks.some((rank) => rank.flops_per_step != null) &&
      panel(
        "FLOPs of each rank",
        null,
        bars(
          "FLOPs of each rank",
          hasRates ? "Rate (TFLOP/s)" : `GFLOP ${per}`,
          (rank) => (hasRates ? (rank.tflops_per_s ?? Number.NaN) : (rank.flops_per_step ?? Number.NaN) / 1e9),
          (rank) => [flopRate(rank.tflops_per_s), `${flops(rank.flops_per_step)} ${per}`],
        ),
      ),
  );
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function collectives(scope, run) {
  const state = paging(scope, "collectives_", "lost_ns", "desc", 10);
  return pagedTable(state, await scope.analyse(run, "collectives", state.query), [
    { title: "Name", style: "name", cell: (each) => each.name ?? each.operator ?? UNKNOWN },
    quantity("Step", "step", count),
    { title: "Ranks seen", cell: (each) => `${each.ranks_seen}${each.group_size ? ` of ${each.group_size}` : ""}` },
    quantity("Size", "bytes", size),
    quantity("Shortest", "min_ns", duration),
    quantity("Longest", "max_ns", duration),
    quantity("Lost waiting", "lost_ns", duration, { bar: true }),
    quantity("Last rank", "last_rank", (rank) => String(rank ?? UNKNOWN), { sortable: false }),
    quantity("Bus bandwidth", "bus_gb_per_s", bandwidth),
  ]);
}
