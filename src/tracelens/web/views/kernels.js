/** Device work by name, type or shape. */
import { choose } from "../core/address.js";
import { count, duration, inputShapes, percent } from "../core/format.js";
import { spanLink } from "../timeline/links.js";
import { rankSelect, searchBox, select, stepBox } from "../ui/controls.js";
import { action, panel, row, swatch } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";
import { ratesPanel } from "./flops.js";

const KINDS = /** @type {const} */ (["compute", "communication", "copy"]);

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const controls = [
    searchBox(scope, "search", "Filter by name"),
    rankSelect(scope, run.overview.available.kernels),
    select(scope, "Group by", "by", ["name", "type", ["shape", "type and shapes"]]),
    select(scope, "Kind", "kind", [["", "all"], ...KINDS]),
    stepBox(scope),
  ];
  const rows = scope.live((scope) => kernelTable(scope, run));
  return [panel("Kernels", controls, rows), ratesPanel(scope, run, run.overview.available.kernels, "kernel")];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function kernelTable(scope, run) {
  const state = paging(scope, "", "total_ns");
  const rank = scope.rank(run.overview.available.kernels);
  const by = scope.oneOf("by", /** @type {const} */ (["name", "type", "shape"]));
  const [type, shapes, step] = [scope.text("type"), scope.text("shapes"), scope.number("step")];
  const filters = { group: scope.text("search"), kind: scope.oneOf("kind", ["", ...KINDS]) || undefined, type };
  const found = await scope.analyse(run, "kernels", {
    rank,
    by,
    step,
    shapes,
    ...filters,
    ...state.query,
  });
  /** @param {Api["KernelGroup"]} kernel */
  const nameCell = ({ name, kind, input_shapes: own }) => {
    if (!name) return "(no name)";
    if (by === "name") return spanLink(run, rank, { name, kind }, { step, type, shapes });
    return action(name, () =>
      choose({ by: "name", search: null, type: name, shapes: by === "shape" ? own || "none" : shapes }),
    );
  };
  const shaped = shapes === "none" ? " without shapes" : ` with the shapes ${inputShapes(shapes)}`;
  return [
    type &&
      row(
        `Only the type ${type}${shapes && shaped}`,
        action("Show all types", () => choose({ type: null, shapes: null })),
      ),
    pagedTable(state, found, [
      { title: by === "name" ? "Name" : "Type", style: "name", sort: "name", cell: nameCell },
      { title: "Input shapes", style: "name", cell: (kernel) => inputShapes(kernel.input_shapes), optional: true },
      { title: "Kind", style: "narrow", cell: ({ kind }) => swatch(`var(--${kind})`, kind) },
      quantity("Total", "total_ns", duration, { bar: true }),
      quantity("Share", "share", percent, { sortable: false, help: "Of all rows that match the filters" }),
      quantity("Calls", "count", count),
      quantity("Mean", "mean_ns", duration),
      quantity("Median", "p50_ns", duration),
      quantity("99th percentile", "p99_ns", duration),
      quantity("Longest", "max_ns", duration),
    ]),
  ];
}
