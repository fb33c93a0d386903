/** Beside the model graph: the chosen node, and the nodes that a search finds. */
import { choose } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, counted, duration, UNKNOWN } from "../core/format.js";
import { isScope, shapesText } from "../ui/graph_drawing.js";
import { action, empty, facts, note } from "../ui/parts.js";
import { pagedTable, pager, paging, quantity } from "../ui/table.js";

/** @typedef {{file: string, simplified: boolean, rank?: number}} GraphAddress */

/** @type {(name: string, label: string) => HTMLElement} Shows the node, and closes all that is not around it. */
export function nodeLink(name, label) {
  const element = action(label, () => choose({ node: name, open: null }), `link-${name}`);
  element.title = name;
  return element;
}

/** @type {(type: string | null) => string} DT_TENSOR[DT_FLOAT16] becomes float16. */
const typeText = (type) =>
  (type ?? "")
    .replace(/DT_TENSOR\[(\w+)\]/g, "$1")
    .replace(/DT_|'/g, "")
    .toLowerCase();

/** @type {(title: string, edges: Api["NodeDetails"]["inputs"]) => Child} */
function edgeList(title, { items, total }) {
  /** @param {Api["NodeEdge"]} edge */
  const carried = (edge) =>
    edge.is_control ? "control edge" : `${shapesText(edge.shapes, edge.type)} ${typeText(edge.type)}`;
  return (
    total > 0 && [
      h("h3", {}, `${title} (${count(total)})`),
      h(
        "ul",
        { class: "graph-edges", "aria-label": title },
        items.map((edge) => h("li", {}, nodeLink(edge.node, edge.label), h("span", { class: "muted" }, carried(edge)))),
      ),
    ]
  );
}

/** @type {(scope: Scope, run: Run, address: GraphAddress) => Promise<Child>} */
export async function nodeDetails(scope, run, address) {
  const name = scope.text("node");
  if (!name) return empty("Choose a node to see its inputs, shapes and types. A scope opens and closes on a click.");
  const state = paging(scope, "edge_", "", "asc", 10);
  const node = await scope.analyse(run, "model-graph/node", { ...address, name, ...state.rows });
  const together = `${duration(node.shared_ns)}, with ${counted((node.shared_by ?? 0) - 1, "other")} of its type`;
  const attributes = Object.entries(node.attributes);
  return [
    h("p", { class: "graph-name" }, node.recorded_name ?? node.name),
    isScope(node) && note(action("Show only this scope", () => choose({ scope: name, open: null, node: null }))),
    facts([
      node.type != null && ["Type", node.type],
      isScope(node)
        ? ["Operators", count(node.operators)]
        : ["Output shape", shapesText(node.output_shapes, node.output_type) || UNKNOWN],
      node.output_type != null && ["Output type", typeText(node.output_type)],
      node.time_ns != null && ["Time", duration(node.time_ns)],
      node.shared_ns != null && ["Time, shared", together],
      Boolean(node.unplaced_ns) && ["In no single node", duration(node.unplaced_ns)],
    ]),
    edgeList("Inputs", node.inputs),
    edgeList("Outputs", node.outputs),
    pager(state, Math.max(node.inputs.total, node.outputs.total)),
    attributes.length > 0 && [h("h3", {}, "Attributes"), facts(attributes)],
    node.stack != null && [h("h3", {}, "Made at"), h("pre", { class: "scroll" }, node.stack)],
  ];
}

/** @type {(scope: Scope, run: Run, address: GraphAddress, hasTimes: boolean) => Promise<Child>} */
export async function foundNodes(scope, run, address, hasTimes) {
  const state = hasTimes ? paging(scope, "", "time_ns", "desc", 8) : paging(scope, "", "position", "asc", 8);
  const query = { ...address, search: scope.text("search"), ...state.query };
  /** @param {Api["ModelNode"]} node */
  const name = (node) => [
    nodeLink(node.name, node.label),
    h("div", { class: "muted" }, node.name.split("/").slice(-3, -1).join("/")),
  ];
  return pagedTable(state, await scope.analyse(run, "model-graph/search", query), [
    { title: "Node", style: "prose", sort: "name", cell: name },
    quantity("Time", "time_ns", duration),
  ]);
}
