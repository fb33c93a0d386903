/** Device work by name, type or shape. */
import { choose, runLink } from "../core/address.js";
import { count, duration, inputShapes, percent } from "../core/format.js";
import { rankSelect, searchBox, select, stepBox } from "../ui/controls.js";
import { action, link, panel, row, swatch } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";
import { ratesPanel } from "./flops.js";

const KINDS = /** @type {const} */ (["compute", "communication", "copy"]);

/** @type {(run: Run, rank: number, name: string) => Child} A name that leads to its spans, if there is a timeline. */
export const spanLink = (run, rank, name) =>
  run.overview.available.timeline?.includes(rank)
    ? link(runLink(run.id, "timeline", { rank, search: name.slice(0, 1000), longest: 1 }), name)
    : name;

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
  const type = scope.text("type");
  const filters = { search: scope.text("search"), kind: scope.oneOf("kind", ["", ...KINDS]) || undefined, type };
  const found = await scope.analyse(run, "kernels", {
    rank,
    by,
    step: scope.number("step"),
    ...filters,
    ...state.query,
  });
  /** @param {Api["KernelGroup"]} kernel */
  const nameCell = ({ name }) => {
    if (!name) return "(no name)";
    return by === "name" ? spanLink(run, rank, name) : action(name, () => choose({ by: "name", type: name }));
  };
  return [
    type &&
      row(
        `Only the type ${type}`,
        action("Show all types", () => choose({ type: null })),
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
