/** One recording on the timeline: its lanes, and the blocks that were fetched for them. */
import { allPages } from "../core/api.js";
import { Instants } from "./instants.js";

const COUNTERS_SHOWN = 20;
// These come first, so that deep host stacks do not push them off the screen.
const DEVICE_LANE = /\b(stream|hccl|communication)\b/i;
const LANES_A_REQUEST = 100;
// Fetched beyond each side of the screen, as a share of it, so that a short pan needs no request.
const MARGIN = 0.25;

/** @typedef {{start: number, end: number}} Range In nanoseconds. */
/** @typedef {Api["ViewportRow"] & {names: string[], kinds: string[]}} Row */
/** @typedef {Range & {nsPerPixel: number, depth: number, rows: Row[]}} Tile `rows` is indexed by depth. */
/** @typedef {{lane: number, depth: number}} Wanted */

/** @param {Api["Lane"]} lane */
function nameOf({ process, thread, pid, tid }) {
  /** @type {(name: string | null, noun: string) => string | null} */
  const named = (name, noun) => (name && /^-?\d+$/.test(name) ? `${noun} ${name}` : name);
  return [named(process ?? pid, "process"), named(thread ?? tid, "thread")].filter(Boolean).join(" · ");
}

export class Track {
  /** Subtracted from this recording's times, to put them on the chosen clock. */
  shift = 0;
  /** How far its host's clock is ahead of the first rank's. */
  offset = 0;
  /** @type {Api["Lane"][]} Those that have spans, in the order in which they are drawn. */
  lanes = [];
  /** @type {Map<number, string>} Of all lanes, since one may have only instants. */
  laneNames = new Map();
  /** @type {Api["Step"][]} */
  steps = [];
  /** @type {Instants | null} */
  instants = null;
  /** @type {Api["Counter"][]} */
  counters = [];
  /** @type {Map<Api["Counter"], Api["CounterSeries"][]>} */
  curves = new Map();
  /** @type {Map<number, Tile>} For the screen, by lane. */
  tiles = new Map();
  /** @type {Map<number, Tile>} The widest that each lane has had; drawn where the other does not reach. */
  backdrops = new Map();
  isFetching = false;

  /** @param {Scope} scope @param {Run} run @param {number} rank @param {Api["RecordingSummary"]} recording @param {string} title */
  constructor(scope, run, rank, recording, title) {
    this.scope = scope;
    this.run = run;
    this.title = title;
    this.recording = recording;
    this.address = { rank, recording: recording.recording };
    this.key = `${rank}.${recording.recording}`;
    this.start = recording.start_ns ?? 0;
    this.end = this.start + (recording.duration_ns ?? 0);
  }

  /** @param {Api["Step"][]} stepsOfRank */
  async open(stepsOfRank) {
    const { scope, run, address } = this;
    const lanes = await allPages((rows) => scope.analyse(run, "timeline/lanes", { ...address, ...rows }));
    /** @param {Api["Lane"]} lane */
    const place = (lane) => (DEVICE_LANE.test(`${lane.process} ${lane.thread}`) ? 0 : 1);
    this.lanes = lanes.items.filter((lane) => lane.spans).sort((a, b) => place(a) - place(b));
    this.laneNames = new Map(lanes.items.map((lane) => [lane.lane, nameOf(lane)]));
    this.steps = stepsOfRank.filter((step) => step.recording === address.recording && step.start_ns != null);
    this.instants = await Instants.of(this);
    if (this.recording.table_rows.counters) {
      this.counters = (await scope.analyse(run, "timeline/counters", { ...address, limit: COUNTERS_SHOWN })).items;
    }
    return this;
  }

  /** @param {Api["Counter"]} counter */
  async fetchCounter(counter) {
    this.curves.set(counter, []);
    const query = { ...this.address, name: counter.name, lane: counter.lane, max_points: 4000 };
    this.curves.set(counter, (await this.scope.analyse(this.run, "timeline/counter", query)).series);
  }

  /**
   * The lanes whose tile does not cover the screen, or is too coarse for it.
   * @param {Wanted[]} wanted @param {Range} shown @param {number} pixels
   */
  stale(wanted, shown, pixels) {
    const start = Math.max(shown.start + this.shift, this.start);
    const end = Math.min(shown.end + this.shift, this.end);
    const nsPerPixel = (shown.end - shown.start) / pixels;
    if (end < start) return [];
    return wanted.filter(({ lane, depth }) => {
      const tile = this.tiles.get(lane);
      return !tile || tile.start > start || tile.end < end || tile.depth < depth || tile.nsPerPixel > nsPerPixel * 1.2;
    });
  }

  /** @param {Wanted[]} stale @param {Range} shown @param {number} pixels */
  async fetchTiles(stale, shown, pixels) {
    const wanted = stale.slice(0, LANES_A_REQUEST);
    const span = shown.end - shown.start;
    const start = Math.floor(Math.max(shown.start + this.shift - span * MARGIN, this.start));
    // At least one more than the last instant, also where a double is coarser than a nanosecond.
    const end = Math.ceil(Math.min(shown.end + this.shift + span * MARGIN, this.end) + 1 + Math.abs(start) * 2 ** -50);
    const width = Math.min(Math.ceil(((end - start) / span) * pixels), 8000);
    const rows = await this.fetchRows(wanted, { start_ns: start, end_ns: end, width }, 0);
    for (const { lane, depth } of wanted) {
      /** @type {Tile} */
      const tile = { start, end, depth, nsPerPixel: span / pixels, rows: [] };
      for (const row of rows) if (row.lane === lane) tile.rows[row.depth] = row;
      this.tiles.set(lane, tile);
      const widest = this.backdrops.get(lane);
      if (!widest || widest.end - widest.start <= end - start) this.backdrops.set(lane, tile);
    }
  }

  /**
   * An answer that was cut short is continued from its last row.
   * @param {Wanted[]} wanted @param {{start_ns: number, end_ns: number, width: number}} view @param {number} fromDepth
   * @returns {Promise<Row[]>}
   */
  async fetchRows(wanted, view, fromDepth) {
    if (!wanted.length) return [];
    const query = { ...this.address, ...view, lane: wanted.map(({ lane }) => lane), min_depth: fromDepth };
    const { rows, names, kinds, truncated } = await this.scope.analyse(this.run, "timeline/viewport", query);
    const named = rows.map((row) => ({ ...row, names, kinds }));
    const last = rows.at(-1);
    if (!truncated || !last) return named;
    const deeper = wanted.filter(({ lane, depth }) => lane === last.lane && depth > last.depth + 1);
    const later = wanted.filter(({ lane }) => lane > last.lane);
    return named.concat(await this.fetchRows(deeper, view, last.depth + 1), await this.fetchRows(later, view, 0));
  }

  /** The row that holds a span, if it has been fetched. Ids ascend within a row. @param {Api["Span"]} span */
  rowOf(span) {
    const rows = [this.tiles, this.backdrops].flatMap((tiles) => tiles.get(span.lane)?.rows ?? []);
    return rows.find((row) => row.id[0] <= span.id && span.id < (row.id.at(-1) ?? 0) + (row.count.at(-1) ?? 0));
  }

  /** @param {number} number */
  laneName(number) {
    return this.laneNames.get(number) ?? "";
  }
}

/**
 * The tracks of one rank: one for each of its recordings that has a timeline.
 * @type {(scope: Scope, run: Run, rank: number) => Promise<Track[]>}
 */
export async function tracksOf(scope, run, rank) {
  const [{ items }, steps] = await Promise.all([
    scope.analyse(run, "ranks", { offset: run.overview.ranks.indexOf(rank), limit: 1 }),
    scope.analyse(run, "steps", { rank, limit: 1000 }),
  ]);
  const drawn = items[0].recordings.filter((recording) => recording.table_rows.lanes);
  return Promise.all(
    drawn.map((recording) => {
      const title = drawn.length > 1 ? `Rank ${rank} · ${recording.source}` : `Rank ${rank}`;
      return new Track(scope, run, rank, recording, title).open(steps.items);
    }),
  );
}
