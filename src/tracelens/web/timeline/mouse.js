/** The mouse on the timeline: zooming, panning, selecting, and the tip under the pointer. */
import { fill, h } from "../core/dom.js";
import { count, counted, duration, plainValue } from "../core/format.js";
import { shortened } from "../ui/chart.js";
import { note } from "../ui/parts.js";
import { GUTTER, MAP_HEIGHT, TOP } from "./scene.js";

const DRAG_PIXELS = 4;
const WHEEL_LINE_PIXELS = 30;

/** @typedef {import("./scene.js").Scene} Scene */

/** @type {(scene: Scene, x: number, y: number) => Child} */
function tipAt(scene, x, y) {
  const band = scene.bandAt(y);
  if (x < GUTTER) return band && [band.label, band.lane && note(`${count(band.lane.spans)} spans`)];
  if (scene.hovered) {
    const { row, index } = scene.hovered;
    const name = shortened(row.names[row.name[index]] ?? "", 240);
    if (row.count[index] === 1)
      return [name, note(`${duration(row.duration_ns[index])} · ${row.kinds[row.kind[index]]}`)];
    const busy = `Busy for ${duration(row.busy_ns[index])}. Zoom in to tell them apart.`;
    return [`${count(row.count[index])} spans, first ${name}`, note(busy)];
  }
  const near = scene.instantsAt(x, y);
  if (near) {
    const names = [...new Set(near.items.map(({ name }) => name))].join(", ");
    if (!near.isAll) return ["Too many instants to draw", note("Click to list those that lie here.")];
    return [shortened(names, 240), note(`${counted(near.items.length, "instant")}. Click for the arguments.`)];
  }
  if (band?.counter) {
    const time = scene.timeAt(x) + band.track.shift;
    const lines = (band.track.curves.get(band.counter) ?? []).map(({ name, values, times_ns: times }) =>
      note(`${name}: ${plainValue(values[times.findLastIndex((each) => each <= time)])}`),
    );
    return [band.label, lines];
  }
  const step = scene.stepAt(x, y)?.step;
  return step && [`Step ${step.step}`, note(`${duration(step.duration_ns)}. Click for its totals.`)];
}

/** @type {(scene: Scene, x: number, y: number) => string} */
function cursorAt(scene, x, y) {
  if (x < GUTTER) return scene.bandAt(y)?.fold ? "pointer" : "default";
  if (y < TOP) return y < MAP_HEIGHT ? "ew-resize" : "text";
  return scene.hovered || scene.instantsAt(x, y) || scene.stepAt(x, y) ? "pointer" : "grab";
}

/** @type {(scene: Scene, x: number, y: number) => void} */
function click(scene, x, y) {
  const [band, block, near] = [scene.bandAt(y), scene.blockAt(x, y), scene.instantsAt(x, y)];
  const step = scene.stepAt(x, y);
  if (block) scene.select(block.band.track, block.row.id[block.index]);
  else if (near) scene.selectInstants(near.range, near.track);
  else if (x >= GUTTER) scene.selectRange(step ?? null, step?.track);
  else if (band?.fold) scene.toggle(band);
}

/** @type {(scene: Scene, x: number, y: number) => void} */
function doubleClick(scene, x, y) {
  const block = scene.blockAt(x, y);
  const span = block && { start_ns: block.row.start_ns[block.index], duration_ns: block.row.duration_ns[block.index] };
  const range = span ? scene.rangeOf(block.band.track, span) : scene.stepAt(x, y);
  if (range) scene.fit(range);
}

/** @type {(signal: AbortSignal, scene: Scene, canvas: HTMLCanvasElement) => HTMLElement} Returns the tip, to be put on the page. */
export function listenToMouse(signal, scene, canvas) {
  const tip = h("div", { class: "tip", hidden: true });
  /** @type {{mode: "pan" | "range" | "map", x: number, y: number, time: number, hasMoved: boolean} | null} */
  let drag = null;

  /** @param {number} x */
  const centreOnMap = (x) => {
    const time = scene.bounds.start + ((x - GUTTER) / scene.pixels) * (scene.bounds.end - scene.bounds.start);
    scene.show(time - scene.span / 2, time + scene.span / 2);
  };
  const hideTip = () => {
    tip.hidden = true;
    scene.hovered = null;
    scene.changed();
  };

  /** @param {PointerEvent} event */
  function hover({ offsetX: x, offsetY: y, clientX, clientY }) {
    const [before, now] = [scene.hovered, scene.blockAt(x, y)];
    scene.hovered = now;
    if (before?.row !== now?.row || before?.index !== now?.index) scene.changed();
    const content = tipAt(scene, x, y);
    fill(tip, content);
    tip.hidden = !content;
    tip.style.left = "0";
    tip.style.left = `${Math.min(clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${clientY + 16}px`;
    canvas.style.cursor = cursorAt(scene, x, y);
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    const { offsetX: x, offsetY: y } = event;
    const mode = x < GUTTER ? "pan" : y < MAP_HEIGHT ? "map" : y < TOP || event.shiftKey ? "range" : "pan";
    drag = { mode, x, y, time: scene.timeAt(x), hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
    if (mode === "map") centreOnMap(x);
  });

  canvas.addEventListener("pointermove", (event) => {
    const { offsetX: x, offsetY: y } = event;
    scene.pointerX = x >= GUTTER ? x : null;
    if (!drag) return hover(event);
    drag.hasMoved ||= Math.hypot(x - drag.x, y - drag.y) > DRAG_PIXELS;
    if (!drag.hasMoved) return;
    hideTip();
    if (drag.mode === "map") centreOnMap(x);
    else if (drag.mode === "range") {
      const time = scene.timeAt(Math.min(Math.max(x, GUTTER), scene.width));
      scene.range = { start: Math.min(time, drag.time), end: Math.max(time, drag.time) };
    } else {
      canvas.style.cursor = "grabbing";
      scene.pan(drag.x - x);
      scene.scrollTo(scene.scrollTop + drag.y - y);
      Object.assign(drag, { x, y });
    }
  });

  canvas.addEventListener("pointerup", (event) => {
    if (drag?.hasMoved && drag.mode === "range") scene.selectRange(scene.range, scene.bandAt(drag.y)?.track);
    else if (drag && !drag.hasMoved && drag.mode !== "map") click(scene, event.offsetX, event.offsetY);
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => {
    drag = null;
  });
  canvas.addEventListener("pointerleave", () => {
    scene.pointerX = null;
    hideTip();
  });
  canvas.addEventListener("dblclick", (event) => doubleClick(scene, event.offsetX, event.offsetY));

  /** @param {WheelEvent} event */
  function wheel(event) {
    hideTip();
    // Over the names, the wheel scrolls as it does anywhere.
    if (event.offsetX < GUTTER && !event.ctrlKey) return;
    event.preventDefault();
    const [dx, dy] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? WHEEL_LINE_PIXELS : 1));
    if (event.shiftKey) scene.scrollTo(scene.scrollTop + (dy || dx));
    else if (Math.abs(dx) > Math.abs(dy)) scene.pan(dx);
    // A pinch arrives as small steps with the control key.
    else scene.zoom(2 ** Math.min(Math.max(dy / (event.ctrlKey ? 80 : 250), -1), 1), event.offsetX);
  }
  canvas.addEventListener("wheel", wheel, { passive: false });
  // A key may move the spans away from under the pointer.
  addEventListener("keydown", hideTip, { signal });
  return tip;
}
