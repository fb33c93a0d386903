/** The step time after a change that the user picks. */
import { drillDown, runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, duration, percent, signed } from "../core/format.js";
import { numberReader, rankList } from "../core/reading.js";
import { assumptionList } from "../ui/assumptions.js";
import { checkbox, rankSelect, searchBox, select, stepBox, textBox } from "../ui/controls.js";
import { action, figures, note, panel, row } from "../ui/parts.js";
import { pagedTable, paging, quantity, table } from "../ui/table.js";

const USUAL_FACTOR = 0.5;
const MOST_FACTOR = 1000;
// Leaves room for the ranks and the factor within the server's limit of 1,000 characters.
const LONGEST_PATTERN = 800;
const ROWS_LISTED = 10;

const factorReader = numberReader(
  "a factor from 0 to 1000, such as 0.5",
  (value) => value >= 0 && value <= MOST_FACTOR,
);

/** The pattern that matches this name and no other, or all that begin like it if it is very long. @param {string} name */
function patternOf(name) {
  let pattern = "";
  for (const letter of name) {
    if (pattern.length > LONGEST_PATTERN) return `${pattern}*`;
    // An @ before digits would be read as a list of ranks.
    pattern += "[*?@".includes(letter) ? `[${letter}]` : letter;
  }
  return pattern;
}

/** @type {(run: Run, name: string) => string} */
export const whatIfLink = (run, name) => runLink(run.id, "what-if", { work: patternOf(name) });

/** @type {(scope: Scope, run: Run) => Child} */
export function view(scope, run) {
  const ranks = run.overview.available["what-if"];
  const isCluster = ranks.length > 1;
  const ofWork = row(
    textBox(scope, "Work", "work", "pick a row below, or write *gemm*", 34, { feeds: "scale" }),
    textBox(scope, "Factor", "factor", String(USUAL_FACTOR), 5, { read: factorReader }),
    isCluster && textBox(scope, "On ranks", "on", "all", 8, { read: rankList }),
  );
  const ofJob = row(
    textBox(scope, "Factor for transfers", "communication", "1", 5, { read: factorReader }),
    isCluster && select(scope, "As fast as its peers: rank", "like_peers", [["", "none"], ...ranks]),
    checkbox(scope, "Balance the work", "balance"),
  );
  const answer = scope.live((scope) => prediction(scope, run));
  return [panel("What if", stepBox(scope), ofWork, ofJob, answer), workPanel(scope, run)];
}

/** The change that the boxes describe, in the server's notation. @param {Scope} scope */
function pickedScale(scope) {
  const [work, ranks] = [scope.text("work"), scope.text("on")];
  const factor = scope.number("factor") ?? USUAL_FACTOR;
  return work && `${work}${ranks && `@${ranks}`}=${factor}`;
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function prediction(scope, run) {
  const [kept, picked] = [scope.list("scale"), pickedScale(scope)];
  const found = await scope.analyse(run, "what-if", {
    scale: picked ? [...kept, picked] : kept,
    communication: scope.number("communication"),
    like_peers: scope.number("like_peers"),
    balance: Boolean(scope.text("balance")),
    step: scope.number("step"),
  });
  const isChanged = found.changes.length > 0;
  const change = -found.gain_ns;
  const noun = found.has_steps ? "step" : "recording";
  const keep = () => drillDown({ scale: [...kept, picked], work: null, factor: null, on: null });
  const help = `In one ${noun}, summed over all ranks`;
  return [
    figures([
      [`Recorded ${noun}`, duration(found.recorded_step_ns)],
      ["Replayed unchanged", duration(found.replayed_step_ns)],
      isChanged && [`Predicted ${noun}`, duration(found.predicted_step_ns)],
      isChanged && ["Change", `${signed(change, duration)} (${signed(change / found.replayed_step_ns, percent)})`],
    ]),
    isChanged
      ? table(found.changes, [
          { title: "If", style: "name", cell: ({ description }) => description },
          quantity("That work now", "before_ns", duration, { help, sortable: false }),
          quantity("Then", "after_ns", duration, { help, sortable: false }),
        ])
      : note(`Pick some work and a factor to see the new ${noun} time. 0.5 halves its time, and 0 removes it.`),
    row(
      picked && action("Keep this change, and add another", keep),
      kept.length > 0 && action("Drop the kept changes", () => drillDown({ scale: null })),
    ),
    isChanged && found.steps.length > 1 && stepTable(found.steps),
    assumptionList(found.assumptions),
  ];
}

/** @param {Api["StepOutcome"][]} steps */
const stepTable = (steps) =>
  h(
    "details",
    {},
    h("summary", {}, `The times above are means of ${count(steps.length)} steps`),
    table(steps, [
      { title: "Step", cell: ({ step }) => step },
      quantity("Recorded", "recorded_ns", duration),
      quantity("Replayed", "replayed_ns", duration),
      quantity("Predicted", "predicted_ns", duration),
    ]),
  );

/** @type {(scope: Scope, run: Run) => Child} */
function workPanel(scope, run) {
  const { kernels, operators } = run.overview.available;
  const sources = [
    ...(kernels ? /** @type {const} */ (["kernels", "kernel types"]) : []),
    ...(operators ? /** @type {const} */ (["operators", "annotations"]) : []),
  ];
  if (!sources.length) return null;
  const controls = [
    searchBox(scope, "search", "Filter by name"),
    select(scope, "List", "list", sources),
    rankSelect(scope, run.overview.available["what-if"]),
  ];
  return panel(
    "Pick the work",
    controls,
    scope.live((scope) => workTable(scope, run, scope.oneOf("list", sources))),
  );
}

/** @type {(scope: Scope, run: Run, source: string) => Promise<Child>} */
async function workTable(scope, run, source) {
  const state = paging(scope, "", "total_ns", "desc", ROWS_LISTED);
  const picked = scope.text("work");
  /** @type {{items: {name?: string | null, kind: string, count?: Maybe, total_ns?: Maybe}[], total: number}} */
  const found = await rowsOf(scope, run, source, state.query);
  /** @param {typeof found.items[0]} item */
  const nameCell = ({ name }) => (name ? action(name, () => drillDown({ work: patternOf(name) })) : "(no name)");
  return pagedTable(
    state,
    found,
    [
      { title: "Name", style: "name", sort: "name", cell: nameCell },
      { title: "Kind", style: "narrow", cell: ({ kind }) => kind },
      quantity("Calls", "count", count),
      quantity("Total", "total_ns", duration, { bar: true, help: "In the whole recording, on this rank" }),
    ],
    { marked: ({ name }) => Boolean(name) && patternOf(name ?? "") === picked },
  );
}

/** @param {Scope} scope @param {Run} run @param {string} source @param {import("../ui/table.js").Paging["query"]} page */
function rowsOf(scope, run, source, page) {
  const { kernels, operators } = run.overview.available;
  const [search, rank] = [scope.text("search"), scope.rank(source.startsWith("kernel") ? kernels : operators)];
  if (source === "kernels") return scope.analyse(run, "kernels", { rank, search, ...page });
  if (source === "kernel types") return scope.analyse(run, "kernels", { rank, by: "type", group: search, ...page });
  const kind = source === "operators" ? "operator" : "annotation";
  return scope.analyse(run, "operators", { rank, search, kind, ...page });
}
