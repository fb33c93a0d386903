/** Why the device waited. */
import { choose } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, counted, duration, instant, percent, UNKNOWN } from "../core/format.js";
import { seriesColour } from "../core/theme.js";
import { timelineLink } from "../timeline/links.js";
import { rankSelect, select, stepBox } from "../ui/controls.js";
import { action, empty, figures, link, note, panel, swatch } from "../ui/parts.js";
import { pagedTable, paging, quantity, table } from "../ui/table.js";

const MEANINGS = {
  launch: "The CPU is in an operator or a runtime call, or the kernel is on its way",
  input: "The job is waiting for the next batch",
  host: "The CPU is running code outside any operator",
  allocation: "The runtime is allocating or freeing memory",
  sync: "The CPU is blocked in a synchronising call or copy",
  dependency: "The next work is launched, but its stream waits for an event",
  unexplained: "The trace shows no reason",
};
const CAUSES = /** @type {(keyof typeof MEANINGS)[]} */ (Object.keys(MEANINGS));
// A place that holds less of a cause's time is not where that cause is.
const TELLING_SHARE = 0.1;

/** @param {keyof typeof MEANINGS} cause */
const colourOf = (cause) => seriesColour(CAUSES.indexOf(cause));

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const controls = [rankSelect(scope, run.overview.available.idle), stepBox(scope)];
  const filter = select(scope, "Cause", "cause", [["", "all"], ...CAUSES]);
  const causes = scope.live((scope) => causeTable(scope, run));
  const gaps = scope.live((scope) => gapTable(scope, run));
  return [panel("Idle time by cause", controls, causes), panel("Longest gaps", filter, gaps)];
}

/** @type {(scope: Scope, run: Run) => {rank: number, step?: number}} */
const chosen = (scope, run) => ({ rank: scope.rank(run.overview.available.idle), step: scope.number("step") });

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function causeTable(scope, run) {
  const found = await scope.analyse(run, "idle", { ...chosen(scope, run), limit: 1 });
  if (!found.idle_ns) return empty("The device was never idle.");
  const pieces = found.causes.map(({ cause, share, total_ns: total }) =>
    h("span", { style: `flex:${share};background:${colourOf(cause)}`, title: `${cause}: ${duration(total)}` }),
  );
  /** @param {Api["IdleCause"]} row */
  const causeCell = ({ cause }) =>
    swatch(
      colourOf(cause),
      action(cause, () => choose({ cause })),
    );
  return [
    figures([
      ["Idle", duration(found.idle_ns)],
      [found.steps ? `Length of ${counted(found.steps, "step")}` : "First kernel to last", duration(found.window_ns)],
      ["Share that is idle", percent(found.idle_ns / found.window_ns)],
    ]),
    h("div", { class: "split" }, pieces),
    table(found.causes, [
      { title: "Cause", style: "narrow", cell: causeCell },
      { title: "Meaning", style: "prose", cell: ({ cause }) => MEANINGS[cause] },
      { title: "Most of all in", style: "prose", cell: placesOf, optional: true },
      quantity("Time", "total_ns", duration),
      quantity("Share", "share", percent, { help: "Of the idle time" }),
      quantity("Gaps", "count", count, { help: "In which this cause is the largest" }),
    ]),
    found.missing && note(found.missing),
  ];
}

/** @param {Api["IdleCause"]} cause */
function placesOf({ frames, annotations, operators, calls, total_ns: total }) {
  const largest = [frames, annotations, operators, calls].flatMap((places) => places.slice(0, 1));
  const telling = largest.filter((place) => place.total_ns >= TELLING_SHARE * total);
  if (!telling.length) return UNKNOWN;
  return telling.map((place) =>
    h("div", {}, place.name, h("span", { class: "muted" }, ` ${duration(place.total_ns)}`)),
  );
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function gapTable(scope, run) {
  const state = paging(scope, "gaps_");
  const cause = scope.oneOf("cause", /** @type {const} */ (["", ...CAUSES])) || undefined;
  const found = await scope.analyse(run, "idle", { ...chosen(scope, run), cause, ...state.rows });
  /** @param {Api["Gap"]} gap */
  const startCell = (gap) => {
    const [href, text] = [timelineLink(run, found.rank, gap), instant(gap.start_ns, 1000)];
    return href ? link(href, text) : text;
  };
  /** @type {(title: string, key: "frame" | "annotation" | "operator" | "call" | "next_work") => import("../ui/table.js").Column<Api["Gap"]>} */
  const named = (title, key) => ({ title, style: "name", cell: (gap) => gap[key] ?? UNKNOWN, optional: true });
  return pagedTable(
    state,
    { items: found.gaps, total: found.total },
    [
      { title: "Start", cell: startCell },
      quantity("Length", "duration_ns", duration, { bar: true, sortable: false }),
      { title: "Cause", style: "narrow", cell: (gap) => swatch(colourOf(gap.cause), gap.cause) },
      { ...named("Python function", "frame"), style: "prose" },
      named("Annotation", "annotation"),
      named("Operator", "operator"),
      named("Runtime call", "call"),
      named("Next work", "next_work"),
    ],
    { none: "No gap has this cause." },
  );
}
