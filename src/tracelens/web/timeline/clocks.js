/** The clocks on which several recordings can be drawn. */
import { select } from "../ui/controls.js";

/** @typedef {import("./track.js").Track} Track */
/** @typedef {"recorded" | "collectives" | "aligned"} Clock */

/** @type {Record<Clock, {label: string, shiftOf: (track: Track) => number}>} */
const CLOCKS = {
  recorded: { label: "as recorded", shiftOf: () => 0 },
  collectives: { label: "aligned by collectives", shiftOf: (track) => track.offset },
  aligned: { label: "all start at 0", shiftOf: (track) => track.start },
};

/** Whether the recordings would be slivers with nothing between them. @param {Track[]} tracks */
function areFarApart(tracks) {
  const first = Math.min(...tracks.map(({ start, offset }) => start - offset));
  const last = Math.max(...tracks.map(({ end, offset }) => end - offset));
  return tracks.reduce((sum, { start, end }) => sum + end - start, 0) < (last - first) / 20;
}

/** The default comes first. @type {(tracks: Track[]) => Clock[]} */
function clocksFor(tracks) {
  const differ = tracks.some(({ offset }) => offset !== tracks[0].offset);
  /** @type {Clock[]} */
  const onOneClock = differ ? ["collectives", "recorded"] : ["recorded"];
  return areFarApart(tracks) ? ["aligned", ...onOneClock] : [...onOneClock, "aligned"];
}

/**
 * Shifts the tracks to the chosen clock. Gives that clock, and the control that changes it.
 * @param {Scope} scope @param {Run} run @param {Track[]} tracks
 */
export async function putOnClock(scope, run, tracks) {
  if (run.overview.ranks.length > 1 && "offsets" in run.overview.available) {
    const { items } = await scope.analyse(run, "offsets");
    for (const track of tracks) track.offset = items.find(({ rank }) => rank === track.address.rank)?.offset_ns ?? 0;
  }
  const clocks = clocksFor(tracks);
  const clock = scope.oneOf("clock", clocks);
  for (const track of tracks) track.shift = CLOCKS[clock].shiftOf(track);
  const options = clocks.map((name) => /** @type {const} */ ([name, CLOCKS[name].label]));
  const times = { from: null, to: null, range: null, instants: null, match: null };
  return { clock, control: tracks.length > 1 && select(scope, "Clocks", "clock", options, times) };
}
