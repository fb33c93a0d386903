/** Links from other views to the timeline. */
import { runLink } from "../core/address.js";
import { link } from "../ui/parts.js";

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

/**
 * A name that leads to exactly the calls that its row counts, if the rank has a timeline.
 * @param {Run} run
 * @param {number} rank
 * @param {{name: string, kind: string}} row
 * @param {{step?: number, type?: string, shapes?: string}} filters Those of the table.
 */
export function spanLink(run, rank, { name, kind }, { step, type, shapes }) {
  if (!run.overview.available.timeline?.includes(rank)) return name;
  const calls = { name, of_kind: kind, in_step: step, type, shapes };
  return link(runLink(run.id, "timeline", { rank, ...calls, longest: 1 }), name);
}
