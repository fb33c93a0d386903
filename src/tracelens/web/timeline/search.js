/** Finding spans by name in all tracks, and stepping through them. */
import { choose, numberParameter, onParameters, parameter, setParameters } from "../core/address.js";
import { fill, h } from "../core/dom.js";
import { count, counted, duration, inputShapes, instant } from "../core/format.js";
import { failure } from "../core/scope.js";
import { searchBox } from "../ui/controls.js";
import { action, empty, note, row } from "../ui/parts.js";
import { pagedTable, paging } from "../ui/table.js";
import { KIND_NAMES } from "./colours.js";

/** @typedef {import("./scene.js").Scene} Scene */

const MATCHES_A_PAGE = 25;
// A link from a table sets these, in place of a text to search for.
const NO_ROW = { name: null, of_kind: null, in_step: null, type: null, shapes: null };
const QUESTION_KEYS = ["search", "longest", ...Object.keys(NO_ROW)];

export const isSearching = () => Boolean(parameter("search") || parameter("name"));

/** @param {string} name */
export const findAllNamed = (name) => choose({ ...NO_ROW, name, search: null, match: null, event: null });

/** @param {Scope} scope @param {Scene} scene @param {{limit: number, offset: number}} rows */
async function matches(scope, scene, rows) {
  const { tracks } = scene;
  const { items, total } = await scope.analyse(tracks[0].run, "timeline/matches", {
    ranks: [...new Set(tracks.map(({ address }) => address.rank))],
    search: parameter("search"),
    name: parameter("name"),
    kind: KIND_NAMES.find((kind) => kind === parameter("of_kind")),
    step: numberParameter("in_step"),
    type: parameter("type"),
    shapes: parameter("shapes"),
    sort: parameter("longest") ? "duration_ns" : "start_ns",
    clock: scene.clock,
    ...rows,
  });
  const placed = items.flatMap((span, row) => {
    const track = tracks.find(({ key }) => key === `${span.rank}.${span.recording}`);
    return track ? [{ track, span, index: rows.offset + row }] : [];
  });
  return { items: placed, total };
}

/** The address keeps the place, counted from 1. @param {number} index */
const keepPlace = (index) =>
  setParameters({ match: index + 1, matches_page: index >= MATCHES_A_PAGE && Math.floor(index / MATCHES_A_PAGE) + 1 });

/** @type {(scope: Scope, scene: Scene) => {input: HTMLInputElement, element: HTMLElement}} */
export function searchControls(scope, scene) {
  const input = searchBox(scope, "search", "Find spans by name");
  const position = h("span", { class: "muted", role: "status" });
  /** @type {Promise<void>} Steps take turns, so that quick presses all count. */
  let stepping = Promise.resolve();

  /** @param {() => Promise<void>} work */
  function inTurn(work) {
    stepping = stepping.then(work).catch((error) => {
      const retry = () => inTurn(work);
      if (!scope.signal.aborted) fill(position, failure(error, retry));
    });
  }

  const total = async () => (await matches(scope, scene, { limit: 1, offset: 0 })).total;

  async function showPosition() {
    const all = isSearching() && numberParameter("match") ? await total() : 0;
    const place = numberParameter("match");
    fill(position, all && place ? `${count(place)} of ${count(all)}` : null);
  }

  /** @param {1 | -1} by */
  async function step(by) {
    setParameters({ search: input.value.trim() });
    if (!isSearching()) return;
    const all = await total();
    if (!all) return void fill(position, "No match");
    const place = numberParameter("match") ?? (by > 0 ? 0 : 1);
    const [match] = (await matches(scope, scene, { limit: 1, offset: (place - 1 + by + all) % all })).items;
    if (!match) return;
    keepPlace(match.index);
    scene.reveal(match.track, match.span);
  }

  inTurn(showPosition);
  onParameters(scope.signal, (keys) => keys.includes("match") && inTurn(showPosition));
  input.addEventListener("input", () => {
    fill(position);
    setParameters({ ...NO_ROW, match: null });
    scene.selectRange(null);
  });
  input.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && inTurn(() => step(shiftKey ? -1 : 1)));
  /** @type {(label: string, title: string, by: 1 | -1, sign: string) => HTMLElement} */
  const button = (label, title, by, sign) =>
    h("button", { "aria-label": label, title, onclick: () => inTurn(() => step(by)) }, sign);
  const element = h(
    "div",
    { class: "row tight" },
    input,
    button("Previous match", "Shift+Enter", -1, "‹"),
    button("Next match", "Enter", 1, "›"),
    position,
  );
  return { input, element };
}

/** What narrows the calls of a name, in words. */
function narrowing() {
  const [step, type, shapes] = ["in_step", "type", "shapes"].map(parameter);
  const shaped = shapes === "none" ? "without shapes" : `with the shapes ${inputShapes(shapes)}`;
  const words = [step && `in step ${step}`, type && `of the type ${type}`, shapes && shaped].filter(Boolean);
  return words.length ? `, ${words.join(", ")}` : "";
}

/** @type {(scope: Scope, scene: Scene) => Promise<Child>} */
export async function searchResults(scope, scene) {
  for (const key of QUESTION_KEYS) scope.text(key);
  const state = paging(scope, "matches_", "", "desc", MATCHES_A_PAGE);
  const [name, isByLength] = [parameter("name"), parameter("longest")];
  const found = await matches(scope, scene, state.rows);
  scene.matches = found.items;
  scene.changed();
  const clear = action("Clear the search", () => choose({ ...NO_ROW, search: null, match: null }));
  if (!found.total) {
    const lack = name ? `These ranks' timelines have no span of that name${narrowing()}. ` : "";
    return empty(lack || "No span of these ranks has that in its name. ", clear);
  }
  const reorder = () => choose({ longest: !isByLength, match: null });
  /** @param {typeof found.items[0]} match */
  const nameCell = ({ track, span, index }) =>
    action(span.name, () => {
      keepPlace(index);
      scene.reveal(track, span);
    });
  return [
    row(
      h("h2", {}, counted(found.total, "matching span")),
      name && note(`With exactly this name${narrowing()}.`),
      action(isByLength ? "List the earliest first" : "List the longest first", reorder, "by"),
      clear,
    ),
    pagedTable(
      state,
      found,
      [
        { title: "Name", style: "name", cell: nameCell },
        { title: "Where", style: "name", cell: ({ track, span }) => `${track.title} · ${track.laneName(span.lane)}` },
        { title: "Start", cell: ({ track, span }) => instant(span.start_ns - track.shift, 1000) },
        { title: "Duration", cell: ({ span }) => duration(span.duration_ns), bar: ({ span }) => span.duration_ns },
      ],
      { marked: ({ index }) => index + 1 === numberParameter("match") },
    ),
  ];
}
