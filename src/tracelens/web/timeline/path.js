/** A step's critical path, drawn over the lanes. */
import { choose, numberParameter } from "../core/address.js";
import { ApiError } from "../core/api.js";
import { duration, percent, rankRanges } from "../core/format.js";
import { select } from "../ui/controls.js";
import { action, note, row, swatch } from "../ui/parts.js";

/** @typedef {import("./scene.js").Scene} Scene */

/** The parameter `path` holds a step's number, or this for a run that marks no steps. */
export const WHOLE_RECORDING = "all";

/** The path that the address asks for, or why there is none. @param {Scope} scope @param {Run} run */
export async function chosenPath(scope, run) {
  if (!scope.text("path")) return {};
  try {
    const query = { step: numberParameter("path"), rank: scope.number("path_end"), limit: 1 };
    return { path: await scope.analyse(run, "critical-path", query) };
  } catch (error) {
    if (error instanceof ApiError) return { problem: note(`There is no critical path to show. ${error.message}`) };
    throw error;
  }
}

/** Puts the path into the scene, and returns its legend. @type {(scene: Scene, path: Api["CriticalPath"]) => Child} */
export function showPath(scene, path) {
  scene.path = path.stretches.flatMap((stretch) => {
    const track = scene.tracks.find(({ key }) => key === `${stretch.rank}.${stretch.recording}`);
    if (!track) return [];
    const recorded = { start_ns: stretch.start_ns + track.offset, duration_ns: stretch.duration_ns };
    return [{ track, lane: stretch.lane, ...scene.rangeOf(track, recorded) }];
  });
  if (scene.path.length && numberParameter("from") == null) {
    const [starts, ends] = [scene.path.map(({ start }) => start), scene.path.map(({ end }) => end)];
    scene.fit({ start: Math.min(...starts), end: Math.max(...ends) }, 0.03);
  }
  const shown = new Set(scene.tracks.map(({ address }) => address.rank));
  const drawn = scene.tracks[0].run.overview.available.timeline;
  const ranks = path.ranks.map(({ rank }) => rank);
  const hidden = ranks.filter((rank) => !shown.has(rank) && drawn.includes(rank)).sort((a, b) => a - b);
  const share = scene.path.reduce((sum, { start, end }) => sum + end - start, 0) / path.length_ns;
  const [first] = path.ranks;
  const showHidden = () => choose({ ranks: [...shown, ...hidden].join(", "), from: null, to: null });
  return row(
    swatch("var(--mark)", `The critical path takes ${duration(path.length_ns)}.`),
    first && ranks.length > 1 && note(`Rank ${first.rank} has the most of it, ${duration(first.total_ns)}.`),
    share < 0.999 && note(`${percent(share)} of it is drawn.`),
    hidden.length > 0 && action(`Show its other ranks, ${rankRanges(hidden)}`, showHidden),
  );
}

/** @type {(scope: Scope, steps: number[]) => Child} */
export function pathSelect(scope, steps) {
  const ofSteps = steps.map((step) => /** @type {const} */ ([step, `of step ${step}`]));
  const options = steps.length ? ofSteps : [/** @type {const} */ ([WHOLE_RECORDING, "of the recording"])];
  return select(scope, "Critical path", "path", [["", "hidden"], ...options], { from: null, to: null, path_end: null });
}
