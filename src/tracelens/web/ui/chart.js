/** Charts, drawn by plotly.js, which is fetched when the first one is shown. */
import { drillDown } from "../core/address.js";
import { fill, h } from "../core/dom.js";
import { colour } from "../core/theme.js";

/** @typedef {Record<string, any>} Options plotly's own. */
/**
 * @typedef {object} Figure
 * @property {string} label What it shows, for screen readers.
 * @property {Options[]} traces `name` is plain text. Any other text from a file must go through `hover` or `escaped`.
 * @property {string} [x] The axis title.
 * @property {string} [y]
 * @property {number} [height]
 * @property {Options} [layout]
 * @property {(point: Options) => void} [onClick]
 * @property {(range: number[] | null) => void} [onZoom] Along x; null when it is undone.
 */

const DOUBLE_CLICK_MS = 250;
/** @type {Promise<any> | undefined} */
let library;

function plotly() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = undefined;
      reject(new Error("The chart library could not be fetched from the server."));
    };
    const onload = () => resolve(Reflect.get(window, "Plotly"));
    document.head.append(h("script", { src: "static/plotly.min.js", onload, onerror }));
  });
  return library;
}

/** @type {(text: string) => string} plotly reads tags and entities in every label. */
export const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** @type {(text: string, length: number) => string} */
export const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** @type {(...lines: (string | false | null | undefined)[]) => string} */
export const hover = (...lines) => lines.flatMap((line) => (line ? escaped(shortened(line, 100)) : [])).join("<br>");

/** @type {(values: number[]) => Options} An axis of whole numbers, such as steps or ranks. */
export function wholeAxis(values) {
  const [low, high] = values.reduce(([a, b], x) => [Math.min(a, x), Math.max(b, x)], [Infinity, -Infinity]);
  return { tickformat: ",d", showgrid: false, ...(high - low <= 16 && { dtick: 1 }) };
}

/** @type {(title: string) => Options} */
export const colourBar = (title) => ({
  title: { text: escaped(title), side: "right", font: { size: 12 } },
  thickness: 10,
  outlinewidth: 0,
});

/** @type {(size?: number) => (range: number[] | null) => void} Keeps a zoom in the parameters `from` and `to`. */
export const zoomIntoAddress =
  (size = 1) =>
  (range) =>
    drillDown({ from: range && Math.floor(range[0] * size), to: range && Math.ceil(range[1] * size) });

/** @param {Figure} figure */
function layoutOf({ x, y, height, layout = {}, onZoom }) {
  /** @param {string | undefined} title */
  const axis = (title) => ({
    title: { text: escaped(title ?? ""), standoff: 8, font: { size: 12 } },
    gridcolor: colour("raised"),
    linecolor: colour("line"),
    zeroline: false,
    automargin: true,
    exponentformat: "e",
  });
  return {
    height,
    margin: { l: 48, r: 12, t: 10, b: 36 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    hoverlabel: {
      bgcolor: colour("surface"),
      bordercolor: colour("line"),
      font: { color: colour("text") },
      align: "left",
    },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    ...layout,
    xaxis: { ...axis(x), ...layout.xaxis },
    yaxis: { ...axis(y), fixedrange: Boolean(onZoom), ...layout.yaxis },
  };
}

/**
 * plotly's own event is lost when the pointer moved just before the click, and comes for each half of a double click.
 * @type {(plot: Options, onClick: (point: Options) => void) => void}
 */
function listenToClicks(plot, onClick) {
  /** @type {Options | undefined} */
  let hovered;
  /** @type {Options | undefined} */
  let pressed;
  let waiting = 0;
  plot.on("plotly_hover", (/** @type {Options} */ event) => {
    hovered = event.points[0];
  });
  plot.on("plotly_unhover", () => {
    hovered = undefined;
  });
  plot.addEventListener("pointerdown", () => {
    pressed = hovered;
  });
  plot.addEventListener("click", () => {
    const point = hovered ?? pressed;
    const isSecond = waiting !== 0;
    clearTimeout(waiting);
    waiting = isSecond
      ? 0
      : setTimeout(() => {
          waiting = 0;
          if (point && plot.isConnected) onClick(point);
        }, DOUBLE_CLICK_MS);
  });
}

class ChartElement extends HTMLElement {
  /** @type {Figure | undefined} */
  figure;
  release = () => {};

  async connectedCallback() {
    const { figure } = this;
    const Plotly = await plotly().catch((error) => {
      fill(this, h("p", { class: "state", role: "alert" }, error.message));
      // Screen readers pass over what is inside an image, or inside something busy.
      for (const name of ["role", "aria-busy"]) this.removeAttribute(name);
    });
    if (!Plotly || !figure || !this.isConnected) return;
    const traces = figure.traces.map((trace) => ({
      ...(trace.hovertext && { hoverinfo: "text" }),
      ...trace,
      name: escaped(shortened(trace.name ?? "", 60)),
    }));
    const area = h("div");
    fill(this, area);
    let width = this.clientWidth;
    const config = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
    const plot = await Plotly.newPlot(area, traces, { ...layoutOf(figure), width }, config);
    if (!this.isConnected) return Plotly.purge(area);
    if (figure.onClick) listenToClicks(plot, figure.onClick);
    plot.on("plotly_relayout", (/** @type {Options} */ event) => {
      if ("xaxis.range[0]" in event) figure.onZoom?.([event["xaxis.range[0]"], event["xaxis.range[1]"]]);
    });
    plot.on("plotly_doubleclick", () => figure.onZoom?.(null));
    const resizes = new ResizeObserver(() => {
      if (!this.clientWidth || this.clientWidth === width) return;
      width = this.clientWidth;
      Plotly.relayout(area, { width });
    });
    resizes.observe(this);
    this.release = () => {
      resizes.disconnect();
      // plotly may still be inside the event that led here.
      setTimeout(() => Plotly.purge(area), 1000);
    };
    this.removeAttribute("aria-busy");
  }

  disconnectedCallback() {
    this.release();
  }
}
customElements.define("trace-chart", ChartElement);

/** @param {Figure} figure */
export function chart(figure) {
  const element = new ChartElement();
  element.figure = { height: 260, ...figure };
  element.style.height = `${element.figure.height}px`;
  element.setAttribute("role", "img");
  element.setAttribute("aria-label", figure.label);
  element.setAttribute("aria-busy", "true");
  return element;
}
