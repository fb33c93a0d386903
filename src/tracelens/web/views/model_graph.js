/** The model graph: scopes that open and close, with the profile's times and the dump's first NaN. */
import { choose, runLink } from "../core/address.js";
import { allPages } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { counted, duration, percent } from "../core/format.js";
import { checkbox, rankSelect, searchBox, select } from "../ui/controls.js";
import { graphDrawing, isScope } from "../ui/graph_drawing.js";
import { action, badge, empty, link, note, panel, row, stack } from "../ui/parts.js";
import { foundNodes, nodeDetails, nodeLink } from "./model_node.js";

// The first view opens scopes until it has about this many boxes.
const FIRST_BOXES = 40;
// Below it, labels cannot be read.
const LEAST_FITTED_ZOOM = 0.7;
const MARGIN = 40;
const CANDIDATES_NAMED = 5;
// In the address, it tells "all closed" from "nothing chosen yet". No scope has this name.
const NONE = "/";
const AFRESH = { scope: null, open: null, node: null };
const ZOOMS = /** @type {const} */ ([
  ["", "automatic"],
  ["fit", "fit"],
  [0.5, "50%"],
  [1, "100%"],
  [1.5, "150%"],
]);

/** @typedef {import("./model_node.js").GraphAddress} GraphAddress */
/** @typedef {Promise<Api["GraphNonFinite"]> | null} NonFinite */

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const { items } = await allPages((rows) => scope.analyse(run, "model-graph/files", rows));
  const files = items.map(({ file }) => file);
  const ranks = run.overview.available.kernels ?? [];
  const graph = { file: scope.oneOf("file", files), simplified: Boolean(scope.text("simplified")) };
  const address = { ...graph, rank: ranks.length ? scope.rank(ranks) : undefined };
  const hasDump = "dumps" in run.overview.available;
  const nonFinite = hasDump ? scope.analyse(run, "model-graph/non-finite", graph) : null;
  const controls = [
    files.length > 1 && select(scope, "File", "file", files, AFRESH),
    ranks.length > 0 && rankSelect(scope, ranks),
    checkbox(scope, "Forward pass only", "simplified", AFRESH),
    select(scope, "Zoom", "zoom", ZOOMS),
    action("Close all", () => choose({ ...AFRESH, open: NONE })),
  ];
  const verdict = nonFinite && scope.live(async () => nonFiniteNote(run, await nonFinite));
  const found = scope.live((scope) => foundNodes(scope, run, address, ranks.length > 0));
  const details = scope.live((scope) => nodeDetails(scope, run, address));
  return h(
    "div",
    { class: "graph-page" },
    panel("Model graph", controls, verdict, drawingArea(scope, run, address, nonFinite)),
    stack(panel("Node", null, details), panel("Find", searchBox(scope, "search", "Part of a name"), found)),
  );
}

/**
 * The frame that scrolls outlives each drawing, and so keeps its place.
 * @type {(scope: Scope, run: Run, address: GraphAddress, nonFinite: NonFinite) => Child}
 */
function drawingArea(scope, run, address, nonFinite) {
  const [above, below] = [row(), stack()];
  const sheet = scope.live(async (scope) => {
    const [open, chosen, zoom] = [scope.list("open"), scope.text("node"), scope.text("zoom")];
    const query = { scope: scope.text("scope"), open, reveal: chosen, fill: open.length || chosen ? 0 : FIRST_BOXES };
    const drawing = await scope.analyse(run, "model-graph", { ...address, ...query });
    fill(above, breadcrumbs(drawing));
    fill(below, legend(drawing, address));
    if (!drawing.boxes.length) return empty("The graph has no forward pass.");
    const element = graphDrawing(drawing, chosen, (box) => chooseBox(drawing, box));
    element.style.zoom = String(zoomOf(zoom, drawing, frame));
    // A failure is shown above the graph.
    nonFinite?.then((found) => markNonFinite(element, found)).catch(() => null);
    requestAnimationFrame(() => scrollTo(frame, element));
    return element;
  });
  const frame = h("div", { class: "graph-frame" }, sheet);
  return [above, frame, below];
}

/** @type {(asked: string, drawing: Api["GraphDrawing"], frame: HTMLElement) => number} */
function zoomOf(asked, { width, height }, frame) {
  const across = Math.min((frame.clientWidth - MARGIN) / width, 1);
  if (asked === "fit") return Math.min(across, (frame.clientHeight - MARGIN) / height);
  return ZOOMS.some(([zoom]) => zoom === Number(asked)) ? Number(asked) : Math.max(across, LEAST_FITTED_ZOOM);
}

/** Bring the chosen box into the frame, without moving the page. @type {(frame: HTMLElement, sheet: HTMLElement) => void} */
function scrollTo(frame, sheet) {
  const target = (sheet.querySelector("[aria-current]") ?? sheet.querySelector("button"))?.getBoundingClientRect();
  if (!target) return;
  const seen = frame.getBoundingClientRect();
  if (target.left < seen.left || target.right > seen.right) {
    frame.scrollLeft += target.left - seen.left - Math.max((seen.width - target.width) / 2, 0);
  }
  if (target.top < seen.top || target.bottom > seen.bottom) frame.scrollTop += target.top - seen.top - seen.height / 3;
}

/** @type {(drawing: Api["GraphDrawing"], box: Api["GraphBox"]) => void} */
function chooseBox(drawing, box) {
  const others = drawing.boxes.filter((each) => each.is_open && each !== box).map((each) => each.name);
  const open = isScope(box) && !box.is_open ? [...others, box.name] : others;
  choose({ scope: drawing.path.at(-1)?.name, open: open.length ? open : NONE, node: box.name });
}

/** @type {(drawing: Api["GraphDrawing"]) => Child} */
const breadcrumbs = ({ path }) =>
  path.length > 1 &&
  path.map(({ name, label }, depth) => [
    depth > 0 && "/",
    action(label || "Whole graph", () => choose({ ...AFRESH, scope: name }), `scope-${name}`),
  ]);

/** @type {(drawing: Api["GraphDrawing"], address: GraphAddress) => Child} */
function legend({ profile, hidden_arrows: hidden }, { rank }) {
  const times = profile
    ? [
        `The bluer a box, the more time it took in the whole profile. The graph accounts for `,
        `${percent(profile.placed_ns / profile.total_ns)} of ${duration(profile.total_ns)}.`,
        !profile.numbers_agree &&
          " The profile numbers the operators differently, so those of one type in one scope are timed only together.",
      ]
    : "The profile names none of this graph's operators, so there are no times.";
  return [
    rank != null && note(times),
    hidden > 0 &&
      note(`Not drawn, because there are too many: ${counted(hidden, "arrow")}. A node lists all of its own.`),
  ];
}

/** @type {(run: Run, found: Api["GraphNonFinite"]) => Child} */
function nonFiniteNote(run, { tensor, is_origin: isOrigin, candidates, nodes, caveats }) {
  if (!tensor) return note(["No NaN or infinity was found in the dump.", ...caveats].join(" "));
  const links = nodes
    .slice(0, CANDIDATES_NAMED)
    .map(({ name }) => [" ", nodeLink(name, name.split("/").slice(-2).join("/"))]);
  const place = [
    candidates === 0 && `${tensor.op_name}, which this graph does not have.`,
    candidates > 0 && !nodes.length && `${tensor.op_name}, which is outside the forward pass.`,
    candidates > 1 && nodes.length > 0 && `one of ${candidates} operators, which the dump's names do not tell apart:`,
  ];
  return h(
    "p",
    { class: "graph-name" },
    badge("NaN or infinity", "error"),
    isOrigin ? " first appears" : " first arrives, from something that was not dumped,",
    tensor.iteration != null && ` in iteration ${tensor.iteration},`,
    " in ",
    place,
    links,
    `${nodes.length ? "." : ""} ${caveats.join(" ")} `,
    link(runLink(run.id, "dumps"), "See the dump"),
  );
}

/** @type {(sheet: HTMLElement, found: Api["GraphNonFinite"]) => void} */
function markNonFinite(sheet, { nodes, candidates }) {
  const names = new Set(nodes.flatMap(({ name, scopes }) => [name, ...scopes]));
  for (const box of sheet.querySelectorAll(".graph-box")) {
    if (names.has(box.getAttribute("data-name") ?? "") && !box.querySelector("[aria-expanded=true]")) {
      box.classList.add("non-finite");
      box.append(badge(candidates > 1 ? "NaN?" : "NaN", "error"));
    }
  }
}
