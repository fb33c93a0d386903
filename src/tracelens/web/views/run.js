/** The frame of one run: its name, and a tab for each view that it has data for. */
import { parameter, runLink } from "../core/address.js";
import { fill, h } from "../core/dom.js";
import { counted, percent } from "../core/format.js";
import { empty, link } from "../ui/parts.js";

const PROGRESS_MS = 500;

/** @typedef {{view: (scope: Scope, run: Run) => Child | Promise<Child>}} ViewModule */
/** @type {(run: Run, ...analyses: string[]) => boolean} */
const has = (run, ...analyses) => analyses.some((name) => name in run.overview.available);

/** @type {[name: string, title: string, load: () => Promise<ViewModule>, isOffered?: (run: Run) => boolean][]} */
const VIEWS = [
  ["overview", "Overview", () => import("./overview.js"), () => true],
  ["hang", "Hang", () => import("./hang.js")],
  ["timeline", "Timeline", () => import("../timeline/view.js")],
  ["idle", "Idle time", () => import("./idle.js")],
  ["attribution", "Attribution", () => import("./attribution.js")],
  ["kernels", "Kernels", () => import("./kernels.js")],
  ["operators", "Operators", () => import("./operators.js")],
  ["flops", "FLOPs", () => import("./flops.js")],
  ["roofline", "Roofline", () => import("./roofline.js")],
  ["memory", "Memory", () => import("./memory.js"), (run) => has(run, "memory", "graph-memory")],
  [
    "cluster",
    "Cluster",
    () => import("./cluster.js"),
    (run) => has(run, "links", "collectives") || (run.overview.ranks.length > 1 && has(run, "steps")),
  ],
  ["strategy", "Parallel strategy", () => import("./strategy.js"), (run) => has(run, "parallel-strategy")],
  ["input", "Input pipeline", () => import("./input.js"), (run) => has(run, "pipeline")],
  ["scalars", "Scalars", () => import("./scalars.js")],
  ["histograms", "Histograms", () => import("./histograms.js")],
  ["images", "Images", () => import("./images.js")],
  ["tensors", "Tensors", () => import("./tensors.js")],
  ["texts", "Text", () => import("./texts.js")],
  ["charts", "Mint charts", () => import("./mint.js")],
  ["lineage", "Lineage", () => import("./run_lineage.js")],
  ["explanations", "Explanations", () => import("./explanations.js")],
  ["dumps", "Dumps", () => import("./dumps.js")],
  ["watchpoints", "Watchpoints", () => import("./watchpoints.js")],
  ["sql", "SQL", () => import("./sql.js"), () => true],
];

/** @type {(scope: Scope, runId: string, wanted?: string) => Child} */
export function runPage(scope, runId, wanted) {
  let isLoading = true;
  const element = scope.live(async (scope) => {
    try {
      const info = await scope.runInfo(runId);
      const run = { id: runId, info, overview: await scope.analyse({ id: runId }, "overview") };
      return frame(scope, run, wanted);
    } finally {
      isLoading = false;
    }
  });
  const showProgress = async () => {
    const info = isLoading && (await scope.runInfo(runId).catch(() => null));
    if (!info || !isLoading) return;
    const bar = h("progress", { value: info.progress, "aria-label": "Loaded" });
    const done = info.progress == null ? "" : ` ${percent(info.progress)}`;
    fill(element, empty(`Reading ${info.name}. Next time, it opens at once.`, h("br"), bar, done));
    setTimeout(showProgress, PROGRESS_MS);
  };
  setTimeout(showProgress, PROGRESS_MS);
  element.style.gap = "0";
  return element;
}

/** @type {(scope: Scope, run: Run, asked?: string) => Child} */
function frame(scope, run, asked) {
  const offered = VIEWS.filter(([name, , , isOffered]) => (isOffered ? isOffered(run) : has(run, name)));
  // These have next to nothing on their overview.
  const own = offered.filter(([name]) => name !== "overview" && name !== "sql");
  const only = own.length === 1 && own.find(([name]) => name === "charts" || name === "explanations");
  const wanted = asked ?? (only ? only[0] : "overview");
  const current = VIEWS.find(([name]) => name === wanted);
  document.title = `${current?.[1] ?? "Run"} · ${run.info.name} · TraceLens`;
  const tabs = offered.map(([name, title]) => {
    // The chosen rank goes along to the next view.
    const carryRank = () => tab.setAttribute("href", runLink(run.id, name, { rank: parameter("rank") }));
    const attributes = { href: runLink(run.id, name), "aria-current": name === wanted && "page" };
    const tab = h("a", { ...attributes, onfocus: carryRank, onpointerdown: carryRank }, title);
    return tab;
  });
  const view = scope.live(async (scope) => {
    // A finding about input leads here also from runs without a recorded pipeline.
    if (current && (offered.includes(current) || wanted === "input")) return (await current[2]()).view(scope, run);
    return empty("This run has no data for that view. ", link(runLink(run.id, "overview"), "See its overview."));
  });
  view.classList.add("view");
  const { formats, ranks } = run.overview;
  const kind = [...formats, ranks.length > 1 && counted(ranks.length, "rank")].filter(Boolean).join(" · ");
  const bar = h(
    "div",
    { class: "run-bar" },
    h("h1", {}, run.info.name),
    h("nav", { "aria-label": "Views" }, tabs),
    h("span", { class: "muted push" }, kind),
  );
  return [bar, view];
}
