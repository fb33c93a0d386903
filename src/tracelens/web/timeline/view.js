/** The timeline. It asks the server only for what is on screen, so the size of a trace does not matter. */
import { numberParameter } from "../core/address.js";
import { h } from "../core/dom.js";
import { rankRanges } from "../core/format.js";
import { rankList } from "../core/reading.js";
import { field, textBox } from "../ui/controls.js";
import { empty, note, row } from "../ui/parts.js";
import { putOnClock } from "./clocks.js";
import { details } from "./details.js";
import { listenToKeys } from "./keyboard.js";
import { listenToMouse } from "./mouse.js";
import { chosenPath, pathSelect, showPath } from "./path.js";
import { Scene } from "./scene.js";
import { searchControls } from "./search.js";
import { surface } from "./surface.js";
import { tracksOf } from "./track.js";

const RANKS_AT_FIRST = 4;
const MOST_RANKS = 64;

/** @type {(text: string, ranks: number[]) => number[]} Those of `ranks` that a text such as `0-3, 8` names. */
function ranksIn(text, ranks) {
  const ranges = [...text.matchAll(/(\d+)(?:\s*[-–]\s*(\d+))?/g)].map(([, low, high]) => [+low, +(high ?? low)]);
  return [...new Set(ranges.flatMap(([low, high]) => ranks.filter((rank) => low <= rank && rank <= high)))];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const available = run.overview.available.timeline;
  const named = scope.text("ranks");
  const usual = !named && scope.text("rank") ? [scope.rank(available)] : available.slice(0, RANKS_AT_FIRST);
  const ranks = named ? ranksIn(named, available) : usual;
  const rankBox = [
    textBox(scope, "Ranks", "ranks", rankRanges(usual), 8, { read: rankList }),
    note(ranks.length > MOST_RANKS ? `the first ${MOST_RANKS} are shown` : `of ${rankRanges(available)}`),
  ];
  if (!ranks.length) return [row(rankBox), empty("None of these ranks has a timeline. Write ranks as in 0-3, 8.")];
  const tracks = (await Promise.all(ranks.slice(0, MOST_RANKS).map((rank) => tracksOf(scope, run, rank)))).flat();
  const [{ clock, control: clockSelect }, { path, problem: noPath }] = await Promise.all([
    putOnClock(scope, run, tracks),
    chosenPath(scope, run),
  ]);

  const scene = new Scene(tracks, clock);
  showStep(scene, numberParameter("step"));
  const legend = path ? showPath(scene, path) : noPath;
  const steps = [...new Set(tracks.flatMap((track) => track.steps.map(({ step }) => step)))];
  const { element, canvas, problem } = surface(scope, scene);
  const search = searchControls(scope, scene);
  listenToKeys(scope.signal, scene, element, search.input);
  const pane = h(
    "section",
    { class: "details", "aria-label": "Details" },
    scope.live((scope) => details(scope, scene)),
  );
  const toolbar = row(
    available.length > 1 && rankBox,
    clockSelect,
    stepSelect(scene, steps),
    "critical-path" in run.overview.available && pathSelect(scope, steps),
    search.element,
    h(
      "div",
      { class: "row tight push" },
      h("button", { "aria-label": "Zoom out", title: "S", onclick: () => scene.zoom(2) }, "−"),
      h("button", { "aria-label": "Zoom in", title: "W", onclick: () => scene.zoom(0.5) }, "+"),
      h("button", { title: "0", onclick: () => scene.showAll() }, "See everything"),
    ),
  );
  const tip = listenToMouse(scope.signal, scene, canvas);
  return h("div", { class: "timeline" }, toolbar, legend, problem, element, grip(pane), pane, tip);
}

/** @type {(scene: Scene, number: number | undefined) => void} */
function showStep(scene, number) {
  for (const track of scene.tracks) {
    const step = track.steps.find((each) => each.step === number);
    if (step) return scene.fit(scene.rangeOf(track, step), 0.03);
  }
}

/** @param {Scene} scene @param {number[]} steps */
function stepSelect(scene, steps) {
  const onchange = () => element.value && showStep(scene, Number(element.value));
  const onblur = () => {
    element.value = "";
  };
  const options = steps.map((step) => h("option", { value: step }, step));
  const element = h("select", { onchange, onblur }, h("option", { value: "" }, "…"), options);
  // After a choice by mouse, W, A, S and D should work at once.
  element.addEventListener("change", () => element.matches(":hover") && element.blur());
  return steps.length > 0 && field("Go to step", element);
}

/** The bar that is dragged to make the pane taller or shorter. @param {HTMLElement} pane */
function grip(pane) {
  const element = h("div", { class: "grip" });
  element.addEventListener("pointerdown", (event) => element.setPointerCapture(event.pointerId));
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) pane.style.height = `${innerHeight - event.clientY - 4}px`;
  });
  return element;
}
