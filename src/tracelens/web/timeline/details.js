/** The pane below the timeline: a span, a range's totals or instants, the matches of a search, or the keys. */
import { h } from "../core/dom.js";
import { count, counted, duration, instant, percent } from "../core/format.js";
import { select } from "../ui/controls.js";
import { splitBar, splitLegend } from "../ui/device_time.js";
import { action, badge, columns, empty, facts, note, row, stack, swatch } from "../ui/parts.js";
import { pagedTable, paging, quantity, table } from "../ui/table.js";
import { KIND_NAMES, palette } from "./colours.js";
import { instantList } from "./instants.js";
import { parseRange } from "./scene.js";
import { findAllNamed, isSearching, searchResults } from "./search.js";
import { kernelStack } from "./stack.js";

const LAUNCHED_SHOWN = 100;

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./track.js").Track} Track */

/** @type {(scope: Scope, scene: Scene) => Child | Promise<Child>} */
export function details(scope, scene) {
  const [, key, id] = /^(\d+\.\d+)\.(\d+)$/.exec(scope.text("event")) ?? [];
  const track = scene.tracks.find((each) => each.key === key);
  scene.matches = [];
  scene.changed();
  if (track) return spanDetails(scope, scene, track, Number(id));
  if (scope.text("range") && scene.range) return rangeDetails(scope, scene, scene.range);
  const instants = parseRange(scope.text("instants"));
  if (instants) {
    const tracks = scene.tracks.filter((each) => each.instants);
    return tracks.length ? instantList(scope, tracks, instants) : empty("These ranks recorded no instants.");
  }
  return scope.text("search") || scope.text("name") ? searchResults(scope, scene) : help();
}

/** @type {(scope: Scope, scene: Scene, track: Track, id: number) => Promise<Child>} */
async function spanDetails(scope, scene, track, id) {
  const event = await scope.analyse(track.run, "timeline/event", { ...track.address, id });
  const { span, launch, operator, launched, launched_count: launches } = event;
  scene.selection = { track, event };
  scene.uncoverSelection();
  scene.changed();
  /** @param {Api["Span"]} other */
  const jump = (other) => action(other.name, () => scene.reveal(track, other));
  const about = facts([
    ["Duration", duration(span.duration_ns)],
    ["Start", instant(span.start_ns - track.shift)],
    ["Where", `${track.title} · ${track.laneName(span.lane)}`],
    span.category ? ["Category", span.category] : null,
    launch && ["Launched by", [jump(launch), `, ${duration(span.start_ns - launch.start_ns)} earlier`]],
    operator && operator.id !== launch?.id ? ["Operator", jump(operator)] : null,
  ]);
  const pairs = Object.entries(event.args);
  const args = facts(pairs.map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]));
  const work = table(launched.slice(0, LAUNCHED_SHOWN), [
    { title: `Launched ${counted(launches, "kernel")}`, style: "name", cell: jump },
    { title: "Duration", cell: (kernel) => duration(kernel.duration_ns) },
  ]);
  const findAll = () => {
    findAllNamed(span.name);
    scene.selectRange(null);
  };
  return [
    row(
      h("h2", { class: "two-lines", title: span.name }, span.name),
      badge(span.kind),
      action("Zoom to it", () => scene.fit(scene.rangeOf(track, span))),
      action("Find all of this name", findAll),
      isSearching() && action("Back to the matches", () => scene.selectRange(null)),
    ),
    columns(
      about,
      launch && scope.live((scope) => kernelStack(scope, scene, track, id)),
      pairs.length ? args : note("It has no arguments."),
      launches > 0 && stack(work, launches > LAUNCHED_SHOWN && note(`The first ${LAUNCHED_SHOWN}.`)),
    ),
  ];
}

/** @type {(scope: Scope, scene: Scene, range: import("./track.js").Range) => Child} */
function rangeDetails(scope, scene, range) {
  const { tracks } = scene;
  const length = range.end - range.start;
  const totals = scope.live(async (scope) => {
    const track = tracks.find(({ key }) => key === scope.text("track")) ?? tracks[0];
    const state = paging(scope, "totals_", "total_ns");
    const kind = scope.oneOf("kind", /** @type {const} */ (["", ...KIND_NAMES])) || undefined;
    const within = { start_ns: range.start + track.shift, end_ns: range.end + track.shift };
    const found = await scope.analyse(track.run, "timeline/totals", {
      ...track.address,
      ...within,
      ...state.query,
      kind,
    });
    const colourOf = palette();
    const time = found.device_time;
    return [
      time && time.window_ns > 0 && [splitBar(time), splitLegend(time)],
      pagedTable(
        state,
        found,
        [
          { title: "Name", style: "name", sort: "name", cell: (total) => total.name },
          { title: "Kind", style: "narrow", cell: (total) => swatch(colourOf(total.kind), total.kind) },
          quantity("Count", "count", count),
          quantity("Longest", "max_ns", duration),
          quantity("Total", "total_ns", duration, { bar: true, help: "Only the parts inside the range" }),
          { title: "Of the range", cell: (total) => percent(total.total_ns / length) },
        ],
        { none: "No span lies in this range." },
      ),
    ];
  });
  const names = tracks.map(({ key, title }) => /** @type {const} */ ([key, title]));
  return [
    row(
      h("h2", {}, `${duration(length)} from ${instant(range.start, length / 1000)}`),
      tracks.length > 1 ? select(scope, "Totals of", "track", names) : note(tracks[0].title),
      select(scope, "Kind", "kind", [["", "all"], ...KIND_NAMES]),
      action("Zoom to it", () => scene.fit(range)),
    ),
    totals,
  ];
}

function help() {
  /** @type {(...names: string[]) => Child} */
  const keys = (...names) => names.map((name) => [h("kbd", {}, name), " "]);
  const colourOf = palette();
  return [
    h(
      "div",
      { class: "row keys" },
      KIND_NAMES.map((kind) => swatch(colourOf(kind), kind)),
    ),
    columns(
      facts([
        ["Zoom", ["Wheel, or ", keys("W", "S"), "and ", keys("0"), "for everything"]],
        ["Pan", ["Drag, or ", keys("A", "D")]],
        ["Scroll", ["Drag, the wheel over the names, or ", keys("Shift"), "+ wheel"]],
        ["Unfold a deep lane", ["Click its name, or ", keys("E")]],
      ]),
      facts([
        ["Select a span", ["Click, or ", keys("Enter"), "and then the arrow keys"]],
        ["Total a range", ["Drag on the ruler, ", keys("Shift"), "+ drag, click a step, or ", keys("M")]],
        ["List instants", ["Click one, or ", keys("I")]],
        ["Zoom to the selection", ["Double-click, or ", keys("F")]],
      ]),
    ),
  ];
}
