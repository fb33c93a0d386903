/** Memory over time, and what is alive at the peak or at any other instant. */
import { choose } from "../core/address.js";
import { count, duration, instant, inUnit, signed, size, sizeUnit, timeUnit } from "../core/format.js";
import { colour } from "../core/theme.js";
import { chart, hover, zoomIntoAddress } from "../ui/chart.js";
import { rankSelect, searchBox, select, slider } from "../ui/controls.js";
import { action, empty, figures, note, panel, row } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";
import { graphMemory, marks } from "./graph_memory.js";
import { owners } from "./memory_owners.js";

/** @typedef {Answer<"runs/{run_id}/memory/summary">} Summary */

const RESET = { at: null, from: null, to: null, node: null, graph: null };

const EVENTS = { name: "events", size: 1 };

/** @type {(summary: Summary) => (at: number) => string} A snapshot without times has its allocator's events. */
const momentIn = (summary) => (at) => (summary.peak_at_event == null ? instant(at, 1000) : `event ${count(at)}`);

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const { available } = run.overview;
  const ranks = available.memory ?? available["graph-memory"];
  const rank = scope.rank(ranks);
  /** @param {string} name */
  const has = (name) => available[name]?.includes(rank);
  const rankChoice = rankSelect(scope, ranks, { ...RESET, pool: null });
  if (!has("memory")) return [rankChoice, await graphMemory(scope, run, rank)];
  const summary = await scope.analyse(run, "memory/summary", { rank, pool: scope.text("pool") });
  const { pool, pools, growth } = summary;
  const controls = [rankChoice, pools.length > 1 && select(scope, "Pool", "pool", pools, RESET)];
  const headline = figures([
    ["Peak allocated", size(summary.peak_allocated_bytes)],
    summary.peak_reserved_bytes != null && ["Peak reserved", size(summary.peak_reserved_bytes)],
    summary.capacity_bytes != null && ["Device capacity", size(summary.capacity_bytes)],
    summary.allocations != null && ["Allocations", count(summary.allocations)],
    growth && ["Growth in a step", signed(growth.bytes_per_step, size)],
  ]);
  return [
    panel(
      `Memory: ${pool}`,
      controls,
      headline,
      has("memory/curve") && scope.live((scope) => curve(scope, run, summary)),
    ),
    has("memory/owners") &&
      summary.allocations != null &&
      panel(
        "Owners",
        null,
        scope.live((scope) => owners(scope, run, rank, pool, momentIn(summary))),
      ),
    has("memory/allocations") &&
      panel(
        "What is alive",
        searchBox(scope, "search", "Filter by operator"),
        scope.live((scope) => alive(scope, run, summary)),
      ),
    has("graph-memory/curve") && (await graphMemory(scope, run, rank)),
    (ranks.length > 1 || pools.length > 1) &&
      panel(
        "All peaks",
        null,
        scope.live((scope) => peaks(scope, run, summary)),
      ),
  ];
}

/**
 * A level holds until the next sample, so the curve spans the whole zoom, even where nothing changes.
 * @type {(curve: Api["MemoryCurve"], from: number, to: number) => void}
 */
function holdAcross({ times_ns: times, allocated_bytes: allocated, reserved_bytes: reserved }, from, to) {
  times[0] = Math.max(times[0], from);
  times.push(to);
  for (const levels of [allocated, reserved]) levels.push(levels[levels.length - 1]);
}

/** @type {(scope: Scope, run: Run, summary: Summary) => Promise<Child>} */
async function curve(scope, run, summary) {
  const { rank, pool, peak_allocated_bytes: peak } = summary;
  const [peakAt, moment] = [summary.peak_at_ns ?? summary.peak_at_event, momentIn(summary)];
  const [from, to] = [scope.number("from"), scope.number("to")];
  const found = await scope.analyse(run, "memory/curve", {
    rank,
    pool,
    start_ns: from,
    end_ns: to,
    with_earlier: true,
  });
  const zoomOut = from != null && action("Zoom out", () => choose({ from: null, to: null }));
  if (!found.total) return empty("Nothing of this pool was recorded so early. ", zoomOut);
  const drawn = found.times_ns.length;
  if (from != null && to != null) holdAcross(found, from, to);
  const time = found.is_timed ? timeUnit(found.times_ns) : EVENTS;
  const bytes = sizeUnit([...found.allocated_bytes, ...found.reserved_bytes]);
  const x = inUnit(found.times_ns, time);
  const hovertext = found.times_ns.map((ns, index) =>
    hover(
      moment(ns),
      `Allocated ${size(found.allocated_bytes[index])}`,
      `Reserved ${size(found.reserved_bytes[index])}`,
    ),
  );
  const common = { x, mode: x.length > 1 ? "lines" : "markers" };
  const reserved = { shape: "hv", color: colour("muted"), width: 1, dash: "dot" };
  const allocated = { shape: "hv", color: colour("compute"), width: 1.3 };
  /** @param {Maybe} ns */
  const onScreen = (ns) => (ns != null && ns >= (from ?? ns) && ns <= (to ?? ns) ? ns / time.size : null);
  const figure = scope.live((scope) =>
    chart({
      label: "Memory over time",
      height: 300,
      traces: [
        {
          ...common,
          name: "Allocated",
          y: inUnit(found.allocated_bytes, bytes),
          hovertext,
          line: allocated,
          fill: "tozeroy",
          fillcolor: `${colour("compute")}30`,
        },
        { ...common, name: "Reserved", y: inUnit(found.reserved_bytes, bytes), hoverinfo: "skip", line: reserved },
      ],
      x: found.is_timed ? `Time (${time.name})` : "The allocator's events, in order (no times were recorded)",
      y: `Memory (${bytes.name})`,
      layout: {
        hovermode: "x",
        hoverdistance: -1,
        yaxis: { rangemode: "tozero" },
        ...marks(onScreen(peakAt), (peak ?? 0) / bytes.size, `Peak ${size(peak)}`, onScreen(scope.number("at"))),
      },
      onClick: ({ pointIndex }) => choose({ at: found.times_ns[pointIndex] }),
      onZoom: zoomIntoAddress(time.size),
    }),
  );
  const thinned = found.thinned && `${count(drawn)} of ${count(found.total)} samples are drawn, with the extremes. `;
  const canClick = run.overview.available["memory/allocations"]?.includes(rank);
  const instants = [...new Set(found.times_ns)];
  const chooser = canClick && slider(scope, "Instant", "at", instants, peakAt ?? instants[0], moment);
  const hint = note(thinned, canClick && "Click the curve to see what is alive there. ", "Drag to zoom. ", zoomOut);
  return [figure, row(chooser, hint)];
}

/** @type {(scope: Scope, run: Run, summary: Summary) => Promise<Child>} */
async function alive(scope, run, summary) {
  const { rank, pool, allocations } = summary;
  const moment = momentIn(summary);
  if (allocations == null) return empty("Single allocations were not recorded for this pool.");
  const state = paging(scope, "", "size_bytes", "desc", 15);
  const query = { rank, pool, at_ns: scope.number("at"), search: scope.text("search"), ...state.query };
  const found = await scope.analyse(run, "memory/alive", query);
  const headline = figures([
    [found.is_peak ? "At the peak" : "At", moment(found.at_ns)],
    ["In recorded allocations", size(found.alive_bytes)],
    (found.untracked_bytes ?? 0) > 0 && ["From before the recording, such as weights", size(found.untracked_bytes)],
  ]);
  const rows = pagedTable(
    state,
    found,
    [
      { title: "Operator", style: "name", sort: "name", cell: ({ name }) => name ?? "(no known operator)" },
      quantity("Size", "size_bytes", size, { bar: true }),
      quantity("Allocated at", "allocated_ns", (ns) => (ns == null ? "before the recording" : moment(ns))),
      found.is_timed &&
        quantity("Lifetime", "lifetime_ns", (ns) => (ns == null ? "beyond the recording" : duration(ns))),
    ],
    { none: "No recorded allocation is alive here." },
  );
  return [headline, rows, !found.is_peak && note(action("Back to the peak", () => choose({ at: null })))];
}

/** @type {(scope: Scope, run: Run, shown: Summary) => Promise<Child>} */
async function peaks(scope, run, shown) {
  const state = paging(scope, "peaks_", "peak_allocated_bytes", "desc", 16);
  return pagedTable(
    state,
    await scope.analyse(run, "memory", state.query),
    [
      { title: "Rank", style: "narrow", sort: "rank", cell: ({ rank }) => rank },
      { title: "Pool", style: "name", cell: ({ rank, pool }) => action(pool, () => choose({ ...RESET, rank, pool })) },
      quantity("Peak allocated", "peak_allocated_bytes", size, { bar: true }),
      quantity("Peak reserved", "peak_reserved_bytes", size, { bar: true }),
    ],
    { marked: ({ rank, pool }) => rank === shown.rank && pool === shown.pool },
  );
}
