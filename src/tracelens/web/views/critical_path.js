/** The chain of work that decided a step's length. */
import { runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, duration, percent, rankRanges } from "../core/format.js";
import { seriesColour } from "../core/theme.js";
import { WHOLE_RECORDING } from "../timeline/path.js";
import { assumptionList } from "../ui/assumptions.js";
import { select, stepBox } from "../ui/controls.js";
import { columns, figures, link, note, panel, swatch } from "../ui/parts.js";
import { pagedTable, paging, quantity, table } from "../ui/table.js";
import { whatIfLink } from "./what_if.js";

const RANKS_LISTED = 8;
const KINDS = {
  compute: { colour: "var(--compute)", meaning: "Kernels" },
  communication: { colour: "var(--communication)", meaning: "Transfers, once every rank has arrived" },
  copy: { colour: "var(--copy)", meaning: "Memory copies" },
  host: { colour: seriesColour(3), meaning: "Code on the CPU" },
  launch: { colour: seriesColour(5), meaning: "From a launch to its kernel" },
  wait: { colour: "var(--idle)", meaning: "Waiting for something that was not recorded" },
};

/** @param {{kind: keyof typeof KINDS}} part */
const kindCell = ({ kind }) => swatch(KINDS[kind].colour, kind);

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const ranks = run.overview.available["critical-path"];
  const controls = [
    stepBox(scope, "median"),
    ranks.length > 1 && select(scope, "Ends on rank", "rank", [["", "the slowest"], ...ranks]),
  ];
  return [
    panel(
      "Critical path",
      controls,
      scope.live((scope) => summary(scope, run)),
    ),
    panel(
      "Work on the path",
      null,
      scope.live((scope) => nameTable(scope, run)),
    ),
  ];
}

/** @param {Scope} scope @param {Run} run */
function pathOf(scope, run) {
  const rank = scope.text("rank") ? scope.rank(run.overview.available["critical-path"]) : undefined;
  return scope.analyse(run, "critical-path", { step: scope.number("step"), rank, limit: 1 });
}

/** @type {(path: Api["CriticalPath"]) => import("../ui/table.js").Column<{total_ns: number}>[]} */
const timeColumns = (path) => [
  quantity("Time", "total_ns", duration, { bar: true, sortable: false }),
  { title: "Share", help: "Of the path", cell: (part) => percent(part.total_ns / path.length_ns) },
];

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function summary(scope, run) {
  const path = await pathOf(scope, run);
  const pieces = path.parts.map(({ kind, total_ns: total }) =>
    h("span", { style: `flex:${total};background:${KINDS[kind].colour}`, title: `${kind}: ${duration(total)}` }),
  );
  const [listed, others] = [path.ranks.slice(0, RANKS_LISTED), path.ranks.slice(RANKS_LISTED)];
  const rest = { rank: `${count(others.length)} others`, total_ns: others.reduce((sum, r) => sum + r.total_ns, 0) };
  return [
    figures([
      [`${path.step == null ? "The recording" : `Step ${path.step}`} on rank ${path.rank}`, duration(path.length_ns)],
      ["Replayed unchanged", duration(path.replayed_ns)],
    ]),
    note(
      "Each piece of this chain waited for the one before it. Only work on it can shorten the step. ",
      shownLink(run, path),
    ),
    h("div", { class: "split" }, pieces),
    columns(
      table(path.parts, [
        { title: "Kind", style: "narrow", cell: kindCell },
        { title: "Meaning", style: "prose", cell: ({ kind }) => KINDS[kind].meaning },
        ...timeColumns(path),
      ]),
      run.overview.ranks.length > 1 &&
        table(
          [...listed, ...(others.length ? [rest] : [])],
          [{ title: "Rank", style: "text", cell: ({ rank }) => rank }, ...timeColumns(path)],
        ),
    ),
    assumptionList(path.assumptions),
  ];
}

/** @type {(run: Run, path: Api["CriticalPath"]) => Child} */
function shownLink(run, path) {
  const drawn = run.overview.available.timeline ?? [];
  const ranks = path.ranks.map(({ rank }) => rank).filter((rank) => drawn.includes(rank));
  if (!ranks.length) return null;
  const largest = rankRanges(ranks.slice(0, RANKS_LISTED).sort((a, b) => a - b));
  const place = { ranks: largest, path: path.step ?? WHOLE_RECORDING, path_end: path.rank };
  return link(runLink(run.id, "timeline", place), "See it on the timeline →");
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function nameTable(scope, run) {
  const state = paging(scope, "names_", "", "desc", 15);
  const path = await pathOf(scope, run);
  const { limit, offset } = state.rows;
  const page = { items: path.names.slice(offset, offset + limit), total: path.names.length };
  return [
    pagedTable(state, page, [
      {
        title: "Name",
        style: "name",
        cell: ({ name, kind }) => name ?? (kind === "host" ? "(outside any span)" : "(a gap)"),
      },
      { title: "Kind", style: "narrow", cell: kindCell },
      quantity("Pieces", "count", count, { sortable: false }),
      ...timeColumns(path),
      { title: "Try", style: "narrow", cell: ({ name }) => name && link(whatIfLink(run, name), "What if?") },
    ]),
    path.other_names_ns > 0 && note(`Smaller names take another ${duration(path.other_names_ns)}.`),
  ];
}
