/** What the timeline shows, and where: the time range, the bands from top to bottom, and the selection. */
import { numberParameter, parameter, parameterList, setParameters } from "../core/address.js";

// The lanes' names. On a phone they must leave room for the spans.
export const GUTTER = innerWidth < 600 ? 120 : 230;
export const MAP_HEIGHT = 14;
export const TOP = MAP_HEIGHT + 24;
export const ROW = 18;
// Half the width of an instant's mark.
export const MARK_PIXELS = 4;
const FOLDED_ROWS = 5;
const FOLD_ABOVE_ROWS = 8;
const MOST_ROWS = 1000;
const SHORTEST_NS = 10;
const HIT_PIXELS = 3;

/** @typedef {import("./track.js").Track} Track */
/** @typedef {import("./track.js").Range} Range */
/**
 * A track's heading, one of its lanes, its instants, or one of its counters.
 * @typedef {{track: Track, key: string, label: string, top: number, height: number, rows: number,
 *   lane?: Api["Lane"], instants?: import("./instants.js").Instants, counter?: Api["Counter"],
 *   fold?: "open" | "shut"}} Band
 */
/** @typedef {{band: Band, row: import("./track.js").Row, index: number}} Block */

/** @param {Band} band */
export const isHeading = (band) => !band.lane && !band.instants && !band.counter;

/** @param {string} text Such as `10_20`. @returns {Range | null} */
export function parseRange(text) {
  const [start, end] = text.split("_").map(Number);
  return end > start ? { start, end } : null;
}

export class Scene {
  width = GUTTER + 1;
  height = 0;
  scrollTop = 0;
  /** @type {Band[]} */
  bands = [];
  /** @type {{track: Track, event: Api["Event"]} | null} */
  selection = null;
  /** @type {Range | null} */
  range = null;
  /** @type {{track: Track, span: Api["Span"]}[]} Those that are listed. They are outlined, however small. */
  matches = [];
  /** @type {(Range & {track: Track, lane: Maybe})[]} The critical path, in order of time. */
  path = [];
  /** @type {Block | null} */
  hovered = null;
  /** @type {number | null} */
  pointerX = null;
  /** Set by whoever draws the scene. */
  changed = () => {};
  /** @type {(top: number) => void} */
  scrollTo = () => {};

  /** @param {Track[]} tracks @param {import("./clocks.js").Clock} clock */
  constructor(tracks, clock) {
    this.tracks = tracks;
    this.clock = clock;
    const edges = tracks.flatMap((track) =>
      [track, track.instants?.extent ?? track].flatMap(({ start, end }) => [start - track.shift, end - track.shift]),
    );
    const start = Math.min(...edges);
    const end = Math.max(...edges, start + SHORTEST_NS);
    this.recorded = { start, end };
    const margin = (end - start) * 0.005;
    this.bounds = { start: start - margin, end: end + margin };
    this.shown = this.clamped(numberParameter("from") ?? this.bounds.start, numberParameter("to") ?? this.bounds.end);
    this.range = parseRange(parameter("range"));
    this.arrange();
  }

  get pixels() {
    return Math.max(this.width - GUTTER, 1);
  }

  get span() {
    return this.shown.end - this.shown.start;
  }

  get contentHeight() {
    const last = this.bands.at(-1);
    return TOP + (last ? last.top + last.height : 0);
  }

  /** @param {number} time */
  xOf(time) {
    return GUTTER + ((time - this.shown.start) / this.span) * this.pixels;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.shown.start + ((x - GUTTER) / this.pixels) * this.span;
  }

  /** @param {Band} band @param {number} [depth] */
  yOf(band, depth = 0) {
    return TOP + band.top - this.scrollTop + 2 + depth * ROW;
  }

  /** @param {number} start @param {number} end */
  clamped(start, end) {
    const { bounds } = this;
    // Far from the origin, a double cannot tell neighbouring nanoseconds apart.
    const shortest = Math.max(SHORTEST_NS, Math.abs(start) * 2 ** -42);
    const span = Math.min(Math.max(end - start, shortest), bounds.end - bounds.start);
    const first = Math.min(Math.max((start + end - span) / 2, bounds.start), bounds.end - span);
    return { start: first, end: first + span };
  }

  /** @param {number} start @param {number} end */
  show(start, end) {
    this.shown = this.clamped(start, end);
    const isPart = this.span < (this.bounds.end - this.bounds.start) * 0.9999;
    setParameters({
      from: isPart && Math.round(this.shown.start),
      to: isPart && Math.round(this.shown.end),
      step: null,
    });
    this.changed();
  }

  showAll() {
    this.show(this.bounds.start, this.bounds.end);
  }

  /** @param {number} factor Below 1 zooms in. @param {number} [x] The pixel that stays in place. */
  zoom(factor, x = this.pointerX ?? GUTTER + this.pixels / 2) {
    const pivot = this.timeAt(Math.max(x, GUTTER));
    const by = Math.max(factor, SHORTEST_NS / this.span);
    this.show(pivot - (pivot - this.shown.start) * by, pivot + (this.shown.end - pivot) * by);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const by = (pixels / this.pixels) * this.span;
    this.show(this.shown.start + by, this.shown.end + by);
  }

  /** @param {Range} range @param {number} [margin] On each side, as a share of the range. */
  fit({ start, end }, margin = 0.08) {
    this.show(start - (end - start) * margin, end + (end - start) * margin);
  }

  /** @param {Track} track @param {{start_ns?: Maybe, duration_ns: number}} span @returns {Range} */
  rangeOf(track, span) {
    const start = (span.start_ns ?? 0) - track.shift;
    return { start, end: start + span.duration_ns };
  }

  /** @param {Track} track @param {number} id */
  select(track, id) {
    this.range = null;
    setParameters({ event: `${track.key}.${id}`, range: null, instants: null });
    this.changed();
  }

  /** @param {Range | null} range @param {Track} [track] Whose totals to show. Without one, the choice stays. */
  selectRange(range, track) {
    const start = Math.floor(Math.max(range?.start ?? Infinity, this.recorded.start));
    const end = Math.ceil(Math.min(range?.end ?? -Infinity, this.recorded.end));
    this.range = end > start ? { start, end } : null;
    this.selection = null;
    const text = this.range && `${this.range.start}_${this.range.end}`;
    setParameters({ event: null, instants: null, range: text, totals_page: null, ...(track && { track: track.key }) });
    this.changed();
  }

  /** List the instants of a range in the pane. @param {Range} range @param {Track} [track] */
  selectInstants({ start, end }, track) {
    this.range = null;
    this.selection = null;
    const instants = `${Math.floor(start)}_${Math.ceil(end)}`;
    setParameters({ event: null, range: null, instants, instants_page: null, ...(track && { track: track.key }) });
    this.changed();
  }

  /** Select a span, and move no further than it takes to see it. @param {Track} track @param {Api["Span"]} span */
  reveal(track, span) {
    const { start, end } = this.rangeOf(track, span);
    if (this.xOf(end) - this.xOf(start) < HIT_PIXELS) this.fit({ start, end }, 10);
    else if (end < this.shown.start || start > this.shown.end) this.pan(this.xOf(start) - GUTTER - this.pixels / 3);
    this.select(track, span.id);
  }

  /** Unfold whatever hides the selected span, and scroll to it. */
  uncoverSelection() {
    if (!this.selection) return;
    const { track, event } = this.selection;
    const heading = this.bands.find((band) => band.key === track.key);
    if (heading?.fold === "shut") this.toggle(heading);
    const band = this.bandOf(track, event.span.lane);
    if (band?.fold === "shut" && event.depth >= band.rows) this.toggle(band);
    this.scrollToSelection();
  }

  /** @param {Band} band @param {number} [depth] */
  scrollToRow(band, depth) {
    const y = this.yOf(band, depth);
    if (y < TOP || y > this.height - ROW) this.scrollTo(this.scrollTop + y - (TOP + this.height) / 2);
  }

  scrollToSelection() {
    if (!this.selection) return;
    const { track, event } = this.selection;
    const band = this.bandOf(track, event.span.lane);
    if (band) this.scrollToRow(band, Math.min(event.depth, band.rows - 1));
  }

  /** @param {Track} track @param {number} lane */
  bandOf(track, lane) {
    return this.bands.find((band) => band.track === track && band.lane?.lane === lane);
  }

  /** Fold or unfold a track or a deep lane. @param {Band} band */
  toggle({ key }) {
    const toggled = parameterList("toggled");
    setParameters({ toggled: toggled.includes(key) ? toggled.filter((other) => other !== key) : [...toggled, key] });
    this.arrange();
    this.changed();
  }

  arrange() {
    const toggled = new Set(parameterList("toggled"));
    this.bands = [];
    let top = 0;
    /** @param {Omit<Band, "top" | "height">} band */
    const add = (band) => {
      this.bands.push({ ...band, top, height: band.rows * ROW + 4 });
      top += band.rows * ROW + 4;
    };
    for (const track of this.tracks) {
      add({ track, key: track.key, label: track.title, rows: 1, fold: toggled.has(track.key) ? "shut" : "open" });
      if (toggled.has(track.key)) continue;
      for (const lane of track.lanes) {
        const key = `${track.key}.${lane.lane}`;
        const fold = lane.depth <= FOLD_ABOVE_ROWS ? undefined : toggled.has(key) ? "open" : "shut";
        const rows = fold === "shut" ? FOLDED_ROWS : Math.min(lane.depth, MOST_ROWS);
        add({ track, key, label: track.laneName(lane.lane), lane, fold, rows });
      }
      if (track.instants) add({ track, key: "", label: "Instants", instants: track.instants, rows: 1 });
      for (const counter of track.counters) add({ track, key: "", label: counter.name, counter, rows: 2 });
    }
  }

  visibleBands() {
    return this.bands.filter((band) => band.top + band.height > this.scrollTop && this.yOf(band) < this.height);
  }

  /** @param {number} y */
  bandAt(y) {
    const at = y - TOP + this.scrollTop;
    return y < TOP ? undefined : this.bands.find((band) => at < band.top + band.height);
  }

  /** The block under a point, or one within a few pixels of it. @param {number} x @param {number} y */
  blockAt(x, y) {
    const band = this.bandAt(y);
    if (!band?.lane || x < GUTTER) return null;
    const depth = Math.min(Math.max(Math.floor((y - this.yOf(band)) / ROW), 0), band.rows - 1);
    const row = band.track.tiles.get(band.lane.lane)?.rows[depth];
    if (!row) return null;
    const time = this.timeAt(x) + band.track.shift;
    const before = row.start_ns.findLastIndex((start) => start <= time);
    const gapBefore = before < 0 ? Infinity : time - row.start_ns[before] - row.duration_ns[before];
    const gapAfter = (row.start_ns[before + 1] ?? Infinity) - time;
    if (Math.min(gapBefore, gapAfter) > (HIT_PIXELS * this.span) / this.pixels) return null;
    return { band, row, index: gapBefore <= gapAfter ? before : before + 1 };
  }

  /** The instants within a few pixels of a point, if it is near any. @param {number} x @param {number} y */
  instantsAt(x, y) {
    const instants = this.bandAt(y)?.instants;
    if (!instants || x < GUTTER) return null;
    const range = { start: this.timeAt(x - MARK_PIXELS), end: this.timeAt(x + MARK_PIXELS) };
    const { notDrawn, track } = instants;
    const items = instants.within(range);
    const isAll = !notDrawn || range.end < notDrawn.start;
    return items.length || !isAll ? { track, range, items, isAll } : null;
  }

  /** @param {number} x @param {number} y */
  stepAt(x, y) {
    const band = this.bandAt(y);
    if (!band || !isHeading(band) || x < GUTTER) return undefined;
    const time = this.timeAt(x);
    return band.track.steps
      .map((step) => ({ step, track: band.track, ...this.rangeOf(band.track, step) }))
      .find(({ start, end }) => start <= time && time <= end);
  }
}
