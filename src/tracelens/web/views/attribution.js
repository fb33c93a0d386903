/** Whose time the device's time is: a flame graph, and totals. */
import { drillDown } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, counted, duration, percent, UNKNOWN } from "../core/format.js";
import { colour, seriesColour } from "../core/theme.js";
import { timelineLink } from "../timeline/links.js";
import { checkbox, rankSelect, select } from "../ui/controls.js";
import { flameGraph } from "../ui/flame.js";
import { link, note, panel, row, swatch } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";

const NODES_DRAWN = 3000;
const LEVELS = /** @type {const} */ ([
  ["module", "modules"],
  ["line", "Python functions"],
  ["annotation", "annotations"],
]);
const GROUPINGS = /** @type {const} */ ([
  ["module", "module"],
  ["forward_line", "Python function, with its backward"],
  ["line", "Python function around the launch"],
  ["annotation", "annotation"],
  ["phase", "phase"],
  ["category", "kernel category"],
]);
const SHADES = { phase: 3, module: 1, line: 1, annotation: 1, operator: 2, kernel: 0 };
/** @type {Record<string, string>} */
const KIND_NAMES = { ...Object.fromEntries(LEVELS), phase: "phases", operator: "operators", kernel: "kernels" };

/** @param {Api["AttributionNode"]["kind"]} kind */
const colourOf = (kind) => (kind === "all" ? colour("idle") : seriesColour(SHADES[kind]));

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const unfocus = { node: null };
  const controls = [
    rankSelect(scope, run.overview.available.attribution, unfocus),
    select(scope, "Nest by", "nest", LEVELS, unfocus),
    checkbox(scope, "Add up the phases", "merged", unfocus),
  ];
  const graph = scope.live((scope) => flame(scope, run));
  const totals = scope.live((scope) => totalTable(scope, run));
  return [panel("Flame graph", controls, graph), panel("Device time", select(scope, "By", "by", GROUPINGS), totals)];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function flame(scope, run) {
  const rank = scope.rank(run.overview.available.attribution);
  const by = scope.oneOf(
    "nest",
    LEVELS.map(([level]) => level),
  );
  const query = { rank, by, phases: !scope.text("merged"), limit: NODES_DRAWN };
  const { nodes, total } = await scope.analyse(run, "attribution/tree", query);
  const share = (/** @type {Api["AttributionNode"]} */ node) => percent(node.device_ns / nodes[0].device_ns);
  const boxes = nodes.map((node) => ({
    parent: node.parent,
    size: node.device_ns,
    // A narrow box has room for the file and the function, but not for the folders.
    text: node.kind === "line" ? node.name.replace(/^.*[/\\]/, "") : node.name,
    title: `${node.name}\n${duration(node.device_ns)} (${share(node)})`,
    colour: colourOf(node.kind),
  }));
  const kinds = [...new Set(nodes.map((node) => node.kind))].filter((kind) => kind !== "all");
  const drawing = scope.live((scope) => {
    const focus = scope.oneOf("node", [...nodes.keys()]);
    const node = nodes[focus];
    const href = node.longest && timelineLink(run, rank, node.longest);
    return [
      row(
        h("strong", { class: "wraps" }, node.name),
        `${duration(node.device_ns)} (${share(node)}) in ${counted(node.count, "kernel")}`,
        href && link(href, "See its longest kernel on the timeline →"),
      ),
      flameGraph("Device time as a flame graph", boxes, focus, (node) => drillDown({ node: node || null })),
    ];
  });
  const leftOut = total > nodes.length ? ` The ${count(total - nodes.length)} smallest boxes are left out.` : "";
  return [
    drawing,
    row(
      kinds.map((kind) => swatch(colourOf(kind), KIND_NAMES[kind])),
      note(`Click a box to zoom in. Backward kernels stand below their forward ${KIND_NAMES[by]}.${leftOut}`),
    ),
  ];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function totalTable(scope, run) {
  const state = paging(scope, "", "device_ns");
  const rank = scope.rank(run.overview.available.attribution);
  const by = scope.oneOf(
    "by",
    GROUPINGS.map(([grouping]) => grouping),
  );
  const found = await scope.analyse(run, "attribution", { rank, by, ...state.query });
  return [
    found.missing && note(found.missing),
    pagedTable(state, found, [
      { title: "Name", style: "name", sort: "name", cell: (owner) => owner.name ?? "(none)" },
      quantity("Time", "device_ns", duration, { bar: true }),
      quantity("Share", "share", percent, { sortable: false }),
      quantity("Of that, backward", "backward_ns", (time) => (time ? duration(time) : UNKNOWN)),
      quantity("Kernels", "count", count),
    ]),
  ];
}
