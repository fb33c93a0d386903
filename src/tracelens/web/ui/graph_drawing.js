/** The boxes and arrows of a model graph, where the server has placed them. Each box is a button. */
import { h } from "../core/dom.js";
import { counted, duration, largest, shapeText } from "../core/format.js";

/** @typedef {Api["GraphBox"]} Box */

/** @type {(node: Api["ModelNode"]) => boolean} */
export const isScope = ({ kind }) => kind === "scope" || kind === "fold" || kind === "range";

/** @type {(shapes: number[][], type: string | null) => string} Empty for a value that is no tensor. */
export function shapesText(shapes, type) {
  if (!type?.includes("DT_TENSOR") && !shapes.flat().length) return "";
  return shapes.map((shape) => shapeText(shape).replace(/-\d+/g, "?")).join("; ");
}

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Element[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {Api["GraphDrawing"]} drawing */
function arrows({ width, height, arrows }) {
  const size = { markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse", refX: 7, refY: 3.5 };
  const head = svg("marker", { id: "graph-arrow", orient: "auto", ...size }, svg("path", { d: "M0 0 7 3.5 0 7Z" }));
  const lines = arrows.map(({ points, data_edges: count }) =>
    svg("polyline", {
      points: points.join(" "),
      class: count ? "data" : "control",
      "stroke-width": Math.min(1 + Math.log2(count || 1) / 2, 3),
      "marker-end": "url(#graph-arrow)",
    }),
  );
  return svg("svg", { width, height, "aria-hidden": "true" }, head, ...lines);
}

/** @param {Box} box */
function secondLine(box) {
  if (box.kind === "parameter" || box.kind === "constant") return "";
  const time = box.time_ns != null && duration(box.time_ns);
  const operators = isScope(box) && box.operators > 0 && counted(box.operators, "op");
  return [time, operators, shapesText(box.output_shapes, box.output_type)].filter(Boolean).join(" · ");
}

/**
 * A closed box is shaded by its time, against the slowest closed box.
 * @type {(drawing: Api["GraphDrawing"], chosen: string, onChoose: (box: Box) => void) => HTMLElement}
 */
export function graphDrawing(drawing, chosen, onChoose) {
  const slowest = largest(drawing.boxes.map((box) => (box.is_open ? null : box.time_ns)));
  const boxes = drawing.boxes.map((box) => {
    const heat = box.is_open || !box.time_ns ? 0 : box.time_ns / slowest;
    const attributes = {
      title: box.name,
      "data-key": `node-${box.name}`,
      "aria-expanded": isScope(box) && String(box.is_open),
      "aria-current": box.name === chosen && "true",
      onclick: () => onChoose(box),
    };
    const place = `left:${box.x}px;top:${box.y}px;width:${box.width}px;height:${box.height}px`;
    return h(
      "div",
      { class: `graph-box kind-${box.kind}`, "data-name": box.name, style: `${place};--heat:${heat.toFixed(3)}` },
      h("button", attributes, h("span", {}, box.label), h("small", {}, secondLine(box))),
    );
  });
  const style = `width:${drawing.width}px;height:${drawing.height}px`;
  return h("div", { class: "graph-sheet", style }, boxes, arrows(drawing));
}
