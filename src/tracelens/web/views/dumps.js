/** Dumped tensors: the first operator that goes wrong, alone or against a reference, and any tensor's values. */
import { drillDown } from "../core/address.js";
import { runPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, counted, plainValue, shapeText, UNKNOWN } from "../core/format.js";
import { notNegative } from "../core/reading.js";
import { rankSelect, runOptions, searchBox, select, textBox } from "../ui/controls.js";
import { action, badge, downloadButton, empty, facts, note, panel, row } from "../ui/parts.js";
import { pagedTable, paging } from "../ui/table.js";
import { chosenDims, sliceView, toleranceSlider } from "../ui/tensor_slice.js";

/** @typedef {Pick<Api["DumpTensor"], "op_name" | "op_type" | "direction" | "slot" | "rank" | "iteration">} Place */

const USUAL = { rtol: 1e-3, atol: 1e-5 };

/** @param {Scope} scope */
const tolerancesOf = (scope) => ({
  rtol: scope.number("rtol") ?? USUAL.rtol,
  atol: scope.number("atol") ?? USUAL.atol,
});

/** @type {(run: Api["RunInfo"]) => boolean} */
export const isDump = (run) => run.formats.some((format) => /dump|msprobe/.test(format));

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const summary = await scope.analyse(run, "dumps/summary");
  const others = await runOptions(scope, [scope.text("reference")], (other) => isDump(other) && other.id !== run.id);
  const reference = scope.text("reference");
  const filters = [
    searchBox(scope, "search", "Filter by operator"),
    rankSelect(scope, [["", "all"], ...summary.ranks]),
    summary.iterations.length > 1 && select(scope, "Iteration", "iteration", [["", "all"], ...summary.iterations]),
  ];
  /** @type {(render: (scope: Scope, run: Run) => Promise<Child>) => Child} */
  const live = (render) => scope.live((scope) => render(scope, run));
  const against = [
    select(scope, "Reference run", "reference", [["", "none"], ...others], { tensor: null, other: null }),
    reference && [
      textBox(scope, "rtol", "rtol", USUAL.rtol.toExponential(), 5, { read: notNegative }),
      textBox(scope, "atol", "atol", USUAL.atol.toExponential(), 5, { read: notNegative }),
    ],
  ];
  return [
    panel("First bad operator", others.length > 0 && against, live(reference ? comparison : firstNonFinite)),
    live(viewer),
    summary.overflow_count > 0 && panel("Overflows that the device recorded", null, live(overflows)),
    summary.tensor_count > 0 && panel("Tensors, in order of execution", filters, live(tensors)),
  ];
}

/** @type {(label: string, id: string, otherId?: string) => Child} */
const opener = (label, id, otherId) =>
  action(label, () => drillDown({ tensor: id, other: otherId, dims: null, show: "Values" }), id);

/** @type {(place: Place) => string} */
export const placeText = ({ op_type: type, direction, slot, rank, iteration }) =>
  [type, `${direction} ${slot}`, `rank ${rank}`, iteration != null && `iteration ${iteration}`]
    .filter(Boolean)
    .join(", ");

/** @type {(label: string, name: Child, place: Place, detail: string) => Child} */
const culprit = (label, name, place, detail) =>
  h("div", {}, h("p", { class: "verdict" }, badge(label, "error"), " ", name), note(`${placeText(place)}. ${detail}`));

/** @type {(answer: {caveats: string[]}) => Child} */
export const caveatsOf = ({ caveats }) => caveats.map((caveat) => h("p", {}, badge("caution", "warning"), " ", caveat));

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function firstNonFinite(scope, run) {
  const found = await scope.analyse(run, "dumps/non-finite");
  const { first_non_finite: first, first_inherited: inherited } = found;
  const allFinite = `No output ${found.caveats.length ? "that was read " : ""}holds NaN or an infinity.`;
  return [
    first && culprit("First NaN or infinity", opener(first.op_name, first.id), first, first.detail),
    inherited &&
      culprit(
        "Not finite on arrival",
        opener(inherited.op_name, inherited.id),
        inherited,
        "What made it was not dumped, or it is meant, as in a mask.",
      ),
    !first && !inherited && h("p", {}, found.is_complete ? allFinite : "None so far."),
    caveatsOf(found),
    !found.is_complete && note("The search stopped at its limit, before the end of the dump."),
    !found.caveats.length &&
      found.unknown_outputs > 0 &&
      note(`Nothing was recorded of the values of ${counted(found.unknown_outputs, "output")}.`),
  ];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function comparison(scope, run) {
  const state = paging(scope, "pairs_", "", "asc", 10);
  const found = await scope.get("dump-comparisons", {
    left: run.id,
    right: scope.text("reference"),
    ...tolerancesOf(scope),
    ...state.rows,
  });
  const { first_difference: first, first_non_finite: broken } = found;
  /** @param {Api["TensorPair"]} pair */
  const pairName = ({ op_name: name, left, right, metrics }) => opener(name, left.id, metrics ? right.id : undefined);
  const counts = [
    `${count(found.differing_count)} of ${counted(found.pair_count, "pair")} differ`,
    found.uncompared_count && `${count(found.uncompared_count)} could not be compared`,
    found.only_left_count && `${counted(found.only_left_count, "tensor")} only in this run`,
    found.only_right_count && `${counted(found.only_right_count, "tensor")} only in the reference`,
  ];
  const rows = pagedTable(state, { items: found.pairs, total: found.total }, [
    { title: "Operator", style: "name", cell: pairName },
    { title: "Tensor", style: "narrow", cell: placeText },
    { title: "How it differs", style: "name", cell: ({ detail }) => detail },
    { title: "Cosine", cell: ({ metrics }) => plainValue(metrics?.cosine), optional: true },
  ]);
  return [
    first && culprit("First difference", pairName(first), first, first.detail),
    broken &&
      (broken.side === "right"
        ? culprit("First NaN or infinity, in the reference", broken.op_name, broken, broken.detail)
        : culprit("First NaN or infinity", opener(broken.op_name, broken.id), broken, broken.detail)),
    caveatsOf(found),
    row(found.verdict === "same" && badge("✓ Same", "good"), `${counts.filter(Boolean).join("; ")}.`),
    found.total > 0 && rows,
  ];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function viewer(scope, run) {
  const [id, other] = [scope.text("tensor"), scope.text("other")];
  if (!id) return null;
  const { tensor } = await scope.analyse(run, "dumps/statistics", { id });
  const reference = scope.text("reference");
  const pair = { id, other_id: other, other_run: reference || undefined };
  const values = scope.live(async (scope) => {
    if (!tensor.has_values) {
      const recorded = Object.entries(tensor.recorded ?? {});
      return [
        empty(tensor.problem ?? "Only its statistics were dumped."),
        facts(recorded.map(([name, value]) => [name, plainValue(value)])),
      ];
    }
    const query = { id, dims: chosenDims(scope), seek: true };
    if (!other) return sliceView(await scope.analyse(run, "dumps/slice", query));
    const tolerances = { tolerance: scope.number("tolerance"), ...(reference && tolerancesOf(scope)) };
    return sliceView(await scope.analyse(run, "dumps/diff", { ...query, ...pair, ...tolerances }));
  });
  const stem = `${tensor.op_name}.${tensor.direction}.${tensor.slot}`;
  const controls = [
    tensor.has_values && [
      other && toleranceSlider(scope),
      textBox(scope, "Slice", "dims", other ? "first that differs" : "first plane, or NaN", 14),
      other
        ? downloadButton(
            "Download the difference",
            runPath(run.id, "dumps/diff/download"),
            pair,
            `${stem}.difference.npy`,
          )
        : downloadButton("Download .npy", runPath(run.id, "dumps/download"), { id }, `${stem}.npy`),
    ],
    h("button", { onclick: () => drillDown({ tensor: null, other: null, dims: null, show: null }) }, "Close"),
  ];
  const subtracted = reference ? "the reference" : "its earlier value";
  const title = `${tensor.op_name} (${placeText(tensor)})${other ? `, minus ${subtracted}` : ""}`;
  return panel(
    "Values",
    controls,
    h("p", {}, title),
    tensor.may_hold_padding && note("These values may include the device's padding."),
    values,
  );
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function tensors(scope, run) {
  const state = paging(scope, "");
  const rank = scope.text("rank") ? scope.rank(run.overview.available.dumps) : undefined;
  const filters = { operator: scope.text("search"), rank, iteration: scope.number("iteration") };
  const chosen = scope.text("tensor");
  return pagedTable(
    state,
    await scope.analyse(run, "dumps", { ...filters, ...state.rows }),
    [
      { title: "Operator", style: "name", cell: (tensor) => opener(tensor.op_name, tensor.id) },
      { title: "Type", style: "narrow", cell: (tensor) => tensor.op_type ?? UNKNOWN, optional: true },
      { title: "Tensor", style: "narrow", cell: ({ direction, slot }) => `${direction} ${slot}` },
      { title: "Shape", style: "narrow", cell: ({ shape }) => shapeText(shape) },
      { title: "Elements", style: "narrow", cell: ({ dtype }) => dtype ?? UNKNOWN },
      { title: "Rank", cell: ({ rank }) => rank },
      { title: "Iteration", cell: ({ iteration }) => count(iteration), optional: true },
    ],
    { marked: ({ id }) => id === chosen },
  );
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function overflows(scope, run) {
  const state = paging(scope, "overflows_", "", "asc", 10);
  return pagedTable(state, await scope.analyse(run, "dumps/overflows", state.rows), [
    {
      title: "Operator",
      style: "name",
      cell: ({ op_name: name, tensors, task_id: task }) =>
        name && tensors.length ? opener(name, tensors[tensors.length - 1].id) : (name ?? `Task ${task}, not dumped`),
    },
    { title: "Unit", style: "narrow", cell: ({ unit }) => unit },
    { title: "Rank", cell: ({ rank }) => rank },
    { title: "Iteration", cell: ({ iteration }) => count(iteration), optional: true },
  ]);
}
