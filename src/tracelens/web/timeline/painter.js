/** Drawing a scene on a canvas. */
import { parameter } from "../core/address.js";
import { count, duration, instant, largest, plainValue } from "../core/format.js";
import { colour } from "../core/theme.js";
import { palette } from "./colours.js";
import { GUTTER, isHeading, MAP_HEIGHT, MARK_PIXELS, parseRange, ROW, TOP } from "./scene.js";

const TICK_PIXELS = 130;
const LABEL_PIXELS = 26;
const ARROWS_SHOWN = 50;

/** @typedef {import("./scene.js").Band} Band */
/** @typedef {import("./track.js").Track} Track */

export class Painter {
  /** @param {HTMLCanvasElement} canvas @param {import("./scene.js").Scene} scene */
  constructor(canvas, scene) {
    this.canvas = canvas;
    this.scene = scene;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.colourOf = palette();
    const names = ["surface", "raised", "line", "text", "muted", "accent", "accent-wash", "mark", "compute"];
    this.colours = Object.fromEntries(names.map((name) => [name, colour(name)]));
    this.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  }

  paint() {
    const { canvas, scene, pen } = this;
    const [width, height] = [scene.width, scene.height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.font = this.font;
    pen.textBaseline = "middle";
    this.box("surface", 0, 0, scene.width, scene.height);
    const ticks = this.ticks();
    for (const time of ticks.times) this.box("raised", Math.round(scene.xOf(time)), TOP, 1, scene.height);
    const bands = scene.visibleBands();
    for (const band of bands) {
      if (band.lane) this.lane(band, band.lane.lane);
      else if (band.instants) this.instants(band, band.instants);
      else if (band.counter) this.counter(band, band.counter);
      else this.steps(band);
    }
    this.path();
    this.selection();
    this.range(TOP, scene.height);
    this.box("surface", 0, 0, GUTTER, scene.height);
    for (const band of bands) this.label(band);
    this.ruler(ticks);
    this.box("line", GUTTER - 1, 0, 1, scene.height);
  }

  /** @param {string} shade @param {number} x @param {number} y @param {number} width @param {number} height */
  box(shade, x, y, width, height) {
    this.pen.fillStyle = this.colours[shade] ?? shade;
    this.pen.fillRect(x, y, width, height);
  }

  /** @param {string} text @param {number} x @param {number} y @param {number} room @param {string} [shade] */
  write(text, x, y, room, shade = "text") {
    let shown = text.slice(0, Math.ceil(room / 3));
    const width = this.pen.measureText(shown).width;
    if (width > room || shown.length < text.length) {
      let length = Math.floor(shown.length * Math.min(room / width, 1));
      while (length > 0 && this.pen.measureText(`${shown.slice(0, length)}…`).width > room) length--;
      shown = length > 1 ? `${shown.slice(0, length)}…` : "";
    }
    this.pen.fillStyle = this.colours[shade];
    this.pen.fillText(shown, x, y);
  }

  /** A stretch of time as its left edge and width, cut to the screen. @param {number} start @param {number} end */
  extent(start, end) {
    const left = Math.max(this.scene.xOf(start), GUTTER - 4);
    return [left, Math.min(this.scene.xOf(end), this.scene.width + 4) - left];
  }

  ticks() {
    const { shown, span, pixels } = this.scene;
    const least = Math.max((span / pixels) * TICK_PIXELS, 1);
    const decade = 10 ** Math.floor(Math.log10(least));
    const gap = decade * ([1, 2, 5].find((factor) => decade * factor >= least) ?? 10);
    const first = Math.ceil(shown.start / gap);
    const times = Array.from({ length: Math.ceil(span / gap) }, (_, index) => (first + index) * gap + 0);
    return { gap, times };
  }

  /** @param {{gap: number, times: number[]}} ticks */
  ruler({ gap, times }) {
    const { scene } = this;
    const middle = (MAP_HEIGHT + TOP) / 2;
    this.box("surface", 0, 0, scene.width, TOP);
    for (const time of times) {
      this.box("line", Math.round(scene.xOf(time)), MAP_HEIGHT + 4, 1, TOP - MAP_HEIGHT - 4);
      this.write(instant(time, gap), scene.xOf(time) + 5, middle, TICK_PIXELS - 8, "muted");
    }
    this.range(MAP_HEIGHT, TOP);
    if (scene.range) {
      const [left, width] = this.extent(scene.range.start, scene.range.end);
      const text = duration(scene.range.end - scene.range.start);
      const room = this.pen.measureText(text).width + 12;
      if (width > 0) {
        this.box("accent", left + (width - room) / 2, middle - 8, room, 16);
        this.write(text, left + (width - room) / 2 + 6, middle, room, "surface");
      }
    }
    this.box("surface", 0, 0, GUTTER, TOP);
    const whole = scene.bounds.end - scene.bounds.start;
    const left = GUTTER + ((scene.shown.start - scene.bounds.start) / whole) * scene.pixels;
    this.box("raised", GUTTER, 3, scene.pixels, MAP_HEIGHT - 6);
    this.pen.globalAlpha = 0.6;
    this.box("accent", left, 3, Math.max((scene.span / whole) * scene.pixels, 3), MAP_HEIGHT - 6);
    this.pen.globalAlpha = 1;
    this.write(`${duration(scene.span)} on screen`, 16, middle, GUTTER - 24, "muted");
    this.box("line", 0, TOP - 1, scene.width, 1);
  }

  /** @param {Band} band */
  label(band) {
    const y = this.scene.yOf(band);
    const heading = isHeading(band);
    if (heading) this.box("raised", 0, y - 2, GUTTER, band.height);
    if (band.fold) this.write(band.fold === "open" ? "▾" : "▸", heading ? 5 : 14, y + ROW / 2, 20, "muted");
    this.pen.font = heading ? `600 ${this.font}` : this.font;
    const left = heading ? 16 : 25;
    this.write(band.label, left, y + ROW / 2, GUTTER - left - 6);
    this.pen.font = this.font;
    const hidden = (band.lane?.depth ?? 0) - band.rows;
    if (hidden > 0) this.write(`${count(hidden)} deeper rows folded`, left, y + ROW * 1.4, GUTTER - 30, "muted");
    const series = band.counter && band.track.curves.get(band.counter)?.[0];
    if (series) {
      const text = `${series.name}, up to ${plainValue(largest(series.values))}`;
      this.write(text, left, y + ROW * 1.4, GUTTER - 30, "muted");
    }
    this.box(heading ? "line" : "raised", 0, y - 2 + (heading ? 0 : band.height - 1), this.scene.width, 1);
  }

  /** @param {Band} band */
  steps(band) {
    const y = this.scene.yOf(band);
    this.box("raised", 0, y - 2, this.scene.width, band.height);
    for (const step of band.track.steps) {
      const { start, end } = this.scene.rangeOf(band.track, step);
      const [left, width] = this.extent(start, end);
      if (width < 4) continue;
      this.box("muted", Math.round(left), y + 1, 1, ROW - 2);
      const name = width > 130 ? `Step ${step.step} · ${duration(step.duration_ns)}` : `Step ${step.step}`;
      if (width > LABEL_PIXELS)
        this.write(width > 60 ? name : `${step.step}`, left + 8, y + ROW / 2, width - 10, "muted");
    }
  }

  /** @param {Band} band @param {number} lane */
  lane(band, lane) {
    const { scene } = this;
    const { tiles, backdrops, shift } = band.track;
    const [tile, backdrop] = [tiles.get(lane), backdrops.get(lane)];
    const [from, to] = [scene.shown.start + shift, scene.shown.end + shift];
    for (let depth = 0; tile && depth < band.rows; depth++) {
      const y = scene.yOf(band, depth);
      if (y < TOP - ROW || y > scene.height) continue;
      if (backdrop !== tile) {
        this.row(backdrop?.rows[depth], shift, y, from, Math.min(tile.start, to));
        this.row(backdrop?.rows[depth], shift, y, Math.max(tile.end, from), to);
      }
      this.row(tile.rows[depth], shift, y, from, to);
    }
  }

  /**
   * @param {import("./track.js").Row | undefined} row
   * @param {number} shift @param {number} y @param {number} from @param {number} to
   */
  row(row, shift, y, from, to) {
    if (!row || to <= from) return;
    const search = (parameter("search") || parameter("name")).toLowerCase();
    for (let index = 0; index < row.id.length && row.start_ns[index] <= to; index++) {
      const [start, length] = [row.start_ns[index], row.duration_ns[index]];
      if (start + length < from) continue;
      const [left, width] = this.extent(Math.max(start, from) - shift, Math.min(start + length, to) - shift);
      const name = row.names[row.name[index]] ?? "";
      const isOne = row.count[index] === 1;
      const isDimmed = search && !name.toLowerCase().includes(search);
      // Merged spans are drawn as solid as they are dense.
      this.pen.globalAlpha = isDimmed ? 0.18 : isOne ? 1 : 0.65 + (0.35 * row.busy_ns[index]) / (length || 1);
      const shade = this.colourOf(row.kinds[row.kind[index]], isOne ? name : undefined);
      this.box(shade, left, y, width > 3 ? width - 0.7 : Math.max(width, 1), ROW - 1);
      this.pen.globalAlpha = isDimmed ? 0.4 : 1;
      const inset = Math.max(left, GUTTER) + 4;
      if (isOne && width > LABEL_PIXELS) this.write(name, inset, y + ROW / 2, left + width - inset - 3);
    }
    this.pen.globalAlpha = 1;
  }

  /** @param {Band} band @param {import("./instants.js").Instants} instants */
  instants(band, instants) {
    const { scene, pen } = this;
    const y = scene.yOf(band);
    const listed = parseRange(parameter("instants"));
    const isListed = new Set(listed && parameter("track") === band.track.key ? instants.within(listed) : []);
    const drawn = instants.within(scene.shown);
    const places = drawn.map(({ time_ns: time }) => scene.xOf(time - band.track.shift));
    const { notDrawn } = instants;
    drawn.forEach((event, index) => {
      const x = places[index];
      pen.fillStyle = this.colours[isListed.has(event) ? "mark" : "muted"];
      pen.fill(new Path2D(`M${x},${y + 3}l${MARK_PIXELS},${ROW - 7}h${-2 * MARK_PIXELS}z`));
      const room = (places[index + 1] ?? (notDrawn ? x : scene.width)) - x - 2 * MARK_PIXELS - 6;
      if (room > LABEL_PIXELS) this.write(event.name, x + MARK_PIXELS + 3, y + ROW / 2, room, "muted");
    });
    if (!notDrawn) return;
    const [left, width] = this.extent(notDrawn.start, notDrawn.end);
    if (width <= 0) return;
    this.box("line", left, y, width, ROW - 1);
    const text = `${count(instants.omitted)} more: zoom in, or search by name`;
    this.write(text, Math.max(left, GUTTER) + 8, y + ROW / 2, width - 16);
  }

  /** @param {Band} band @param {Api["Counter"]} counter */
  counter(band, counter) {
    const { scene, pen } = this;
    const series = band.track.curves.get(counter)?.[0];
    if (!series) return;
    const low = Math.min(0, ...series.values);
    const scale = (band.rows * ROW - 2) / (Math.max(...series.values) - low || 1);
    pen.globalAlpha = 0.45;
    series.times_ns.forEach((time, index) => {
      const end = series.times_ns[index + 1] ?? band.track.end;
      const [left, width] = this.extent(time - band.track.shift, end - band.track.shift);
      const height = (series.values[index] - low) * scale;
      if (width >= 0) this.box("compute", left, scene.yOf(band, band.rows) - height, Math.max(width, 1), height);
    });
    pen.globalAlpha = 1;
  }

  /** Where a span is drawn, if its lane is. @param {Track} track @param {Api["Span"]} span */
  placeOf(track, span) {
    const band = this.scene.bandOf(track, span.lane);
    if (!band) return null;
    const { start, end } = this.scene.rangeOf(track, span);
    const depth = Math.min(track.rowOf(span)?.depth ?? 0, band.rows - 1);
    const [left, width] = this.extent(start, end);
    const x = Math.min(Math.max(this.scene.xOf(start), -1e5), 1e5);
    return { x, left, width, y: this.scene.yOf(band, depth) };
  }

  /** @param {{left: number, width: number, y: number} | null} place @param {string} shade @param {number} weight */
  outline(place, shade, weight) {
    if (!place || place.width < 0) return;
    Object.assign(this.pen, { strokeStyle: this.colours[shade], lineWidth: weight });
    this.pen.strokeRect(place.left, place.y, Math.max(place.width, 1), ROW - 1);
  }

  /** A line under each stretch of the critical path, which goes up or down where the path changes lanes. */
  path() {
    const { scene, pen } = this;
    const line = new Path2D();
    let before = null;
    for (const { track, lane, start, end } of scene.path) {
      const heading = scene.bands.find(({ key }) => key === track.key);
      const band = (lane != null && scene.bandOf(track, lane)) || heading;
      const [left, width] = this.extent(start, end);
      if (!band || width < 0) continue;
      const y = scene.yOf(band, band.rows) - 0.5;
      if (before != null && Math.abs(left - before) < 1) line.lineTo(left, y);
      else line.moveTo(left, y);
      line.lineTo(left + width, y);
      before = left + width;
    }
    Object.assign(pen, { strokeStyle: this.colours.mark, lineWidth: 3, lineJoin: "round" });
    pen.stroke(line);
  }

  selection() {
    const { scene, pen } = this;
    if (scene.hovered) {
      const { band, row, index } = scene.hovered;
      const start = row.start_ns[index] - band.track.shift;
      const [left, width] = this.extent(start, start + row.duration_ns[index]);
      this.outline({ left, width, y: scene.yOf(band, row.depth) }, "text", 1);
    }
    for (const { track, span } of scene.matches) this.outline(this.placeOf(track, span), "mark", 1.5);
    if (!scene.selection) return;
    const { track, event } = scene.selection;
    const own = this.placeOf(track, event.span);
    for (const span of event.launch ? [event.launch] : event.launched.slice(0, ARROWS_SHOWN)) {
      const other = this.placeOf(track, span);
      if (!own || !other) continue;
      const [from, to] = event.launch ? [other, own] : [own, other];
      const [fromY, toY, bend] = [from.y + ROW / 2, to.y + ROW / 2, Math.max((to.x - from.x) / 2, 24)];
      this.outline(other, "mark", 1.5);
      Object.assign(pen, { strokeStyle: this.colours.mark, fillStyle: this.colours.mark, lineWidth: 1.5 });
      pen.stroke(new Path2D(`M${from.x},${fromY}C${from.x + bend},${fromY} ${to.x - bend},${toY} ${to.x},${toY}`));
      pen.fill(new Path2D(`M${to.x},${toY}l-7,-4v8z`));
    }
    this.outline(own, "text", 2);
  }

  /** @param {number} top @param {number} bottom */
  range(top, bottom) {
    if (!this.scene.range) return;
    const [left, width] = this.extent(this.scene.range.start, this.scene.range.end);
    if (width < 0) return;
    this.pen.globalAlpha = 0.13;
    this.box("accent", left, top, width, bottom - top);
    this.pen.globalAlpha = 1;
    for (const x of [left, left + width]) this.box("accent", Math.round(x), top, 1, bottom - top);
  }
}
