/** Links from other views to a moment on the timeline. */
import { runLink } from "../core/address.js";

/**
 * The timeline around a stretch of time, with a span or else that stretch selected. Null if the rank has no timeline.
 * @param {Run} run
 * @param {number} rank
 * @param {{recording: number, start_ns: number, duration_ns: number, span?: number}} place
 */
export function timelineLink(run, rank, { recording, start_ns: start, duration_ns: length, span }) {
  if (!run.overview.available.timeline?.includes(rank)) return null;
  const margin = Math.ceil(length * (span == null ? 0.25 : 2));
  const selection = span == null ? { range: `${start}_${start + length}` } : { event: `${rank}.${recording}.${span}` };
  const shown = { from: start - margin, to: start + length + margin };
  return runLink(run.id, "timeline", { ranks: rank, clock: "recorded", ...shown, ...selection });
}
