/** The keyboard on the timeline. */
import { GUTTER } from "./scene.js";

/** @typedef {import("./scene.js").Scene} Scene */

// A tap moves as far as this much holding; after that, movement follows the clock and not the key's repeat rate.
const TAP_MS = 90;
const LONGEST_FRAME_MS = 50;

/** @type {Record<string, (scene: Scene, ms: number) => void>} By position, so that they work on any layout. */
const MOVES = {
  KeyW: (scene, ms) => scene.zoom(2 ** (-ms / 220)),
  KeyS: (scene, ms) => scene.zoom(2 ** (ms / 220)),
  KeyA: (scene, ms) => scene.pan(-ms * 1.1),
  KeyD: (scene, ms) => scene.pan(ms * 1.1),
};

/** Every row on the page that has blocks, from the top. @param {Scene} scene */
const fetchedRows = (scene) =>
  scene.bands.flatMap((band) => {
    const rows = band.lane ? (band.track.tiles.get(band.lane.lane)?.rows ?? []) : [];
    return rows.slice(0, band.rows).flatMap((row) => [{ band, row }]);
  });

/** Select the span nearest to the present one in the row above or below. @param {Scene} scene @param {number} by */
function moveAcross(scene, by) {
  const rows = fetchedRows(scene);
  const { selection, shown } = scene;
  const current = selection?.track.rowOf(selection.event.span);
  const next = current ? rows[rows.findIndex(({ row }) => row === current) + by] : rows[0];
  if (!next) return;
  const { band, row } = next;
  const { start, end } = selection ? scene.rangeOf(selection.track, selection.event.span) : shown;
  const time = (Math.max(start, shown.start) + Math.min(end, shown.end)) / 2 + band.track.shift;
  const gaps = row.start_ns.map((first, index) => Math.max(first - time, time - first - row.duration_ns[index]));
  scene.select(band.track, row.id[gaps.indexOf(Math.min(...gaps))]);
  scene.scrollToRow(band, row.depth);
}

/** Select the next or the previous span of the same row. @param {Scene} scene @param {number} by */
function moveAlong(scene, by) {
  if (!scene.selection) return scene.pan(by * 100);
  const { track, event } = scene.selection;
  const row = track.rowOf(event.span);
  const id = event.span.id + by;
  const index = row?.id.findIndex((first, at) => first <= id && id < first + row.count[at]) ?? -1;
  // The neighbour has not been fetched, or there is none: look further that way.
  if (!row || index < 0) return scene.pan((by * scene.pixels) / 5);
  scene.select(track, id);
  const x = scene.xOf(row.start_ns[index] - track.shift);
  if (x < GUTTER || x > scene.width - 20) scene.pan(x - GUTTER - scene.pixels / 2);
}

/** @param {Scene} scene */
function chosenRange(scene) {
  return scene.range ?? (scene.selection && scene.rangeOf(scene.selection.track, scene.selection.event.span));
}

/** @param {Scene} scene */
function toggleSelectedLane(scene) {
  const band = scene.selection && scene.bandOf(scene.selection.track, scene.selection.event.span.lane);
  if (band?.fold) scene.toggle(band);
}

/** @type {Record<string, (scene: Scene) => void>} */
const COMMANDS = {
  0: (scene) => scene.showAll(),
  f: (scene) => scene.fit(chosenRange(scene) ?? scene.bounds),
  m: (scene) => scene.selectRange(chosenRange(scene) ?? scene.shown, scene.selection?.track),
  i: (scene) => scene.selectInstants(chosenRange(scene) ?? scene.shown, scene.selection?.track),
  e: toggleSelectedLane,
  escape: (scene) => scene.selectRange(null),
};

/** @type {Record<string, (scene: Scene) => void>} Only while the canvas has the focus. */
const CANVAS_COMMANDS = {
  enter: (scene) => moveAcross(scene, 0),
  arrowup: (scene) => moveAcross(scene, -1),
  arrowdown: (scene) => moveAcross(scene, 1),
  arrowleft: (scene) => moveAlong(scene, -1),
  arrowright: (scene) => moveAlong(scene, 1),
};

/** @type {(signal: AbortSignal, scene: Scene, tracks: HTMLElement, search: HTMLElement) => void} */
export function listenToKeys(signal, scene, tracks, search) {
  /** @type {Set<string>} */
  const held = new Set();
  let movedUntil = 0;
  let frame = 0;

  /** @param {number} now */
  function move(now) {
    if (now > movedUntil) {
      for (const code of held) MOVES[code](scene, Math.min(now - movedUntil, LONGEST_FRAME_MS));
      movedUntil = now;
    }
    frame = held.size && !signal.aborted ? requestAnimationFrame(move) : 0;
  }

  /** @param {KeyboardEvent} event */
  function press(event) {
    const isTyping = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    const command = COMMANDS[key] ?? (event.target === tracks ? CANVAS_COMMANDS[key] : undefined);
    if (event.code in MOVES) {
      if (held.has(event.code)) return;
      held.add(event.code);
      MOVES[event.code](scene, TAP_MS);
      movedUntil = performance.now() + TAP_MS;
      if (!frame) frame = requestAnimationFrame(move);
    } else if (key === "/") search.focus();
    else if (command) command(scene);
    else return;
    event.preventDefault();
  }

  addEventListener("keydown", press, { signal });
  addEventListener("keyup", (event) => held.delete(event.code), { signal });
  addEventListener("blur", () => held.clear(), { signal });
}
