/** MindSpore's parallel strategy: the stages, each operator's sharding, and the communication around it. */
import { h } from "../core/dom.js";
import { count, counted, rankRanges, shapeText, size, UNKNOWN } from "../core/format.js";
import { searchBox, select } from "../ui/controls.js";
import { note, panel } from "../ui/parts.js";
import { pagedTable, paging, quantity, table } from "../ui/table.js";

const PURPOSES = {
  redistribution: "Redistribution",
  gradient_aggregation: "Gradient aggregation",
  partial_results: "Partial results",
  weight_gathering: "Weight gathering",
  pipeline: "Between stages",
  other: "Other",
};

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const { mode, stages } = await scope.analyse(run, "parallel-strategy");
  const recorded = stages.filter((stage) => stage.graph_rank != null).map(({ stage }) => stage);
  const controls = [
    recorded.length > 1 && select(scope, "Stage", "stage", recorded, { page: null, exchange_page: null }),
    select(
      scope,
      "Show",
      "only",
      [
        ["", "all"],
        ["sharded", "sharded"],
        ["communicating", "with communication"],
      ],
      { page: null },
    ),
    searchBox(scope, "search", "Filter by name or type"),
  ];
  return [
    panel("Stages", mode && note(mode.replaceAll("_", " ")), stageTable(stages)),
    panel(
      "Operators",
      controls,
      scope.live((scope) => operators(scope, run, scope.oneOf("stage", recorded))),
      note("Sharding gives, for each input, the number of slices along each axis. Shapes and sizes are of one rank."),
    ),
    panel(
      "Communication",
      null,
      scope.live((scope) => communication(scope, run, scope.oneOf("stage", recorded))),
    ),
  ];
}

/** @type {(stages: Api["StrategyStage"][]) => Child} */
function stageTable(stages) {
  /** @type {(total: Api["PurposeTotal"]) => Child} */
  const line = (total) => {
    const bytes = total.output_bytes == null ? "" : `, ${size(total.output_bytes)}`;
    return h("div", {}, `${PURPOSES[total.purpose]}: ${counted(total.count, "operator")}${bytes}`);
  };
  return table(stages, [
    { title: "Stage", style: "narrow", cell: ({ stage }) => stage },
    { title: "Ranks", style: "text", cell: ({ ranks }) => rankRanges(ranks) },
    { title: "Operators", cell: (stage) => count(stage.operators) },
    { title: "Sharded", cell: (stage) => count(stage.sharded_operators) },
    {
      title: "Communication",
      style: "text",
      cell: (stage) => (stage.graph_rank == null ? "No strategy file" : stage.communication.map(line)),
    },
  ]);
}

/** @type {(exchanges: Api["Communication"][]) => Child} */
const exchangeList = (exchanges) =>
  exchanges.length
    ? exchanges.map((each) => h("div", { title: each.name }, `${each.type} (${PURPOSES[each.purpose].toLowerCase()})`))
    : UNKNOWN;

/** @type {(scope: Scope, run: Run, stage: number) => Promise<Child>} */
async function operators(scope, run, stage) {
  const state = paging(scope, "", "id", "asc");
  const only = scope.oneOf("only", /** @type {const} */ (["", "sharded", "communicating"])) || undefined;
  const query = { stage, only, search: scope.text("search"), ...state.query };
  return pagedTable(state, await scope.analyse(run, "parallel-strategy/operators", query), [
    quantity("Position", "id", count),
    { title: "Name", style: "name", sort: "name", cell: ({ name }) => name },
    { title: "Sharding", style: "text", cell: ({ sharding }) => sharding?.map(shapeText).join("; ") ?? UNKNOWN },
    { title: "Output", style: "text", cell: (each) => shapeText(each.output_shape), optional: true },
    { title: "Before it", style: "text", cell: ({ before }) => exchangeList(before), optional: true },
    { title: "After it", style: "text", cell: ({ after }) => exchangeList(after), optional: true },
    quantity("Communicated", "communication_bytes", size, { bar: true }),
  ]);
}

/** @type {(scope: Scope, run: Run, stage: number) => Promise<Child>} */
async function communication(scope, run, stage) {
  const state = paging(scope, "exchange_", "output_bytes");
  const query = { stage, search: scope.text("search"), ...state.query };
  return pagedTable(
    state,
    await scope.analyse(run, "parallel-strategy/communication", query),
    [
      quantity("Position", "id", count),
      { title: "Type", style: "text", sort: "type", cell: (each) => h("span", { title: each.name }, each.type) },
      { title: "Purpose", style: "text", sort: "purpose", cell: ({ purpose }) => PURPOSES[purpose] },
      { title: "Output of", style: "name", cell: ({ producer }) => producer ?? UNKNOWN, optional: true },
      { title: "Used by", style: "name", cell: ({ consumer }) => consumer ?? UNKNOWN, optional: true },
      { title: "Groups", style: "text", cell: ({ groups }) => groups.join(", ") || UNKNOWN, optional: true },
      quantity("Result", "output_bytes", size, { bar: true }),
    ],
    { none: "No communication operator matches in this stage." },
  );
}
