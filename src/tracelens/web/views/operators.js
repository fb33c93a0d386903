/** Host operators, with the device time that they launched. */
import { count, duration } from "../core/format.js";
import { spanLink } from "../timeline/links.js";
import { rankSelect, searchBox, select, stepBox } from "../ui/controls.js";
import { panel } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";
import { ratesPanel } from "./flops.js";

const KINDS = /** @type {const} */ (["operator", "annotation", "runtime"]);

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const controls = [
    searchBox(scope, "search", "Filter by name"),
    rankSelect(scope, run.overview.available.operators),
    select(scope, "Kind", "kind", [["", "all"], ...KINDS]),
    stepBox(scope),
  ];
  const rows = scope.live((scope) => operatorTable(scope, run));
  return [
    panel("Host operators", controls, rows),
    ratesPanel(scope, run, run.overview.available.operators, "operator"),
  ];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function operatorTable(scope, run) {
  const state = paging(scope, "", "self_ns");
  const rank = scope.rank(run.overview.available.operators);
  const filters = { search: scope.text("search"), kind: scope.oneOf("kind", ["", ...KINDS]) || undefined };
  const step = scope.number("step");
  const found = await scope.analyse(run, "operators", { rank, step, ...filters, ...state.query });
  return pagedTable(state, found, [
    { title: "Name", style: "name", sort: "name", cell: (operator) => spanLink(run, rank, operator, { step }) },
    { title: "Kind", style: "narrow", cell: ({ kind }) => kind },
    quantity("Calls", "count", count),
    quantity("Self", "self_ns", duration, { bar: true, help: "Without the operators and runtime calls inside it" }),
    quantity("Total", "total_ns", duration),
    quantity("Device, self", "self_device_ns", duration, { bar: true, help: "Device work that it launched itself" }),
    quantity("Device, total", "device_ns", duration, { help: "All device work that was launched inside it" }),
  ]);
}
