/** A run's views, grouped by the question that they answer. To add one, add its line to a group. */

/** @typedef {{view: (scope: Scope, run: Run) => Child | Promise<Child>}} ViewModule */
/**
 * Without `isOffered`, a view is offered if the run has data for the analysis of the same name.
 * @typedef {[name: string, title: string, load: () => Promise<ViewModule>, isOffered?: (run: Run) => boolean]} Tab
 */

/** @type {(...analyses: string[]) => (run: Run) => boolean} */
const has =
  (...analyses) =>
  (run) =>
    analyses.some((name) => name in run.overview.available);

/** @param {Run} run */
const isCluster = (run) => has("links", "collectives")(run) || (run.overview.ranks.length > 1 && has("steps")(run));

/** @type {Record<string, Tab[]>} Answers come first, and raw data last. */
export const GROUPS = {
  "Start here": [["overview", "Overview", () => import("./overview.js"), () => true]],
  "What went wrong": [
    ["hang", "Hang", () => import("./hang.js")],
    ["dumps", "Dumps", () => import("./dumps.js")],
    ["watchpoints", "Watchpoints", () => import("./watchpoints.js")],
  ],
  "Why it is slow": [
    ["critical-path", "Critical path", () => import("./critical_path.js")],
    ["what-if", "What if", () => import("./what_if.js")],
    ["cluster", "Cluster", () => import("./cluster.js"), isCluster],
    ["idle", "Idle time", () => import("./idle.js")],
    ["input", "Input pipeline", () => import("./input.js"), has("pipeline")],
  ],
  "Where the time goes": [
    ["timeline", "Timeline", () => import("../timeline/view.js")],
    ["attribution", "Attribution", () => import("./attribution.js")],
    ["kernels", "Kernels", () => import("./kernels.js")],
    ["operators", "Operators", () => import("./operators.js")],
  ],
  "Use of the device": [
    ["memory", "Memory", () => import("./memory.js"), has("memory", "graph-memory")],
    ["flops", "FLOPs", () => import("./flops.js")],
    ["roofline", "Roofline", () => import("./roofline.js")],
  ],
  "What training logged": [
    ["scalars", "Scalars", () => import("./scalars.js")],
    ["histograms", "Histograms", () => import("./histograms.js")],
    ["images", "Images", () => import("./images.js")],
    ["tensors", "Tensors", () => import("./tensors.js")],
    ["texts", "Text", () => import("./texts.js")],
    ["charts", "Mint charts", () => import("./mint.js")],
    ["lineage", "Lineage", () => import("./run_lineage.js")],
  ],
  "The model": [
    ["model-graph", "Model graph", () => import("./model_graph.js")],
    ["landscapes", "Loss landscape", () => import("./landscapes.js")],
    ["strategy", "Parallel strategy", () => import("./strategy.js"), has("parallel-strategy")],
    ["explanations", "Explanations", () => import("./explanations.js")],
  ],
  "Raw data": [["sql", "SQL", () => import("./sql.js"), () => true]],
};

export const TABS = Object.values(GROUPS).flat();

/** @type {(run: Run) => Tab[]} */
export const tabsOf = (run) => TABS.filter(([name, , , isOffered = has(name)]) => isOffered(run));
