/** Findings and notices. */
import { runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, duration, UNKNOWN } from "../core/format.js";
import { badge, link, note } from "./parts.js";

/**
 * The view that shows a finding's evidence: its name, its words and its parameters.
 * @type {(finding: Api["Finding"], hasTimeline: boolean) => [string, string, Values] | undefined}
 */
function evidenceOf({ code, analysis, ranks, evidence }, hasTimeline) {
  const rank = evidence.worst_rank ?? ranks[0];
  const mark = ranks.length <= 2 ? ranks : [];
  /** @type {Record<string, [string, string, Values]>} */
  const places = {
    cluster: ["cluster", "the ranks", { mark, sort: "busy_ns", order: "desc" }],
    links: ["cluster", "the links", { show: "Links", transport: evidence.transport, mark }],
    collectives: ["cluster", "the collectives", { show: "Collectives" }],
    steps: ["overview", "the steps", { show: "Device time of each step", rank }],
    timeline: ["timeline", "the timeline", { ranks: rank }],
    kernels: ["kernels", "the kernels", { rank, by: "type" }],
    flops: ["flops", "the FLOP rates", { rank }],
    "critical-path": ["critical-path", "the critical path", {}],
    idle: ["idle", "the idle time", { rank }],
    attribution: ["attribution", "the modules", { rank }],
    roofline: ["roofline", "the roofline", { rank }],
    memory: ["memory", "the memory", { rank, pool: evidence.pool, at: evidence.at_ns }],
    hang: ["hang", "the groups", {}],
    pipeline: ["input", "the input", { rank }],
    scalars: ["scalars", "the curve", { search: evidence.tag }],
    dumps: ["dumps", "the dump", {}],
  };
  if (code === "input_bound") return places.pipeline;
  return places[analysis === "timeline" && !hasTimeline ? "steps" : analysis.split("/")[0]];
}

/**
 * Without a run, there are no links to the evidence.
 * @type {(runId: string | null, findings: Api["Finding"][], hasTimeline?: boolean) => Child}
 */
export const findingList = (runId, findings, hasTimeline = false) =>
  findings.map((finding) => {
    const place = evidenceOf(finding, hasTimeline);
    const gain = finding.estimated_gain_ns;
    const per = finding.gain_per === "recording" ? " in the recording" : " a step";
    return h(
      "article",
      { class: "finding" },
      badge(finding.severity, finding.severity),
      h("div", {}, h("p", { class: "message" }, finding.message), note(finding.advice)),
      h(
        "aside",
        {},
        gain
          ? h(
              "div",
              {},
              finding.gain_basis === "replay" ? "Gain about " : "Gain up to ",
              h("strong", {}, duration(gain)),
              per,
            )
          : null,
        place && runId && link(runLink(runId, place[0], place[2]), `See ${place[1]} →`),
      ),
    );
  });

/** @type {import("./table.js").Column<Api["Notice"]>[]} */
export const NOTICE_COLUMNS = [
  { title: "Severity", style: "narrow", cell: (notice) => badge(notice.severity, notice.severity) },
  { title: "Message", style: "prose", cell: (notice) => notice.message },
  { title: "File", style: "name", cell: (notice) => notice.file ?? UNKNOWN, optional: true },
  { title: "Count", cell: (notice) => count(notice.count) },
];
