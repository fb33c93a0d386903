/** The frame of one run: its name, and a tab for each view that it has data for. */
import { parameter, runLink } from "../core/address.js";
import { fill, h } from "../core/dom.js";
import { counted, percent } from "../core/format.js";
import { marksOf } from "../ui/marks.js";
import { empty, link, row } from "../ui/parts.js";
import { followFiles } from "./run_changes.js";
import { editButton } from "./run_editor.js";
import { GROUPS, TABS, tabsOf } from "./tabs.js";

const PROGRESS_MS = 500;

/** @type {(scope: Scope, runId: string, wanted?: string) => Child} */
export function runPage(scope, runId, wanted) {
  let isLoading = true;
  const element = scope.live(async (scope) => {
    try {
      const [info, service] = await Promise.all([scope.runInfo(runId), scope.get("service")]);
      const run = { id: runId, info, overview: await scope.analyse(info, "overview"), changes: new EventTarget() };
      return frame(scope, run, service.may_write, wanted);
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
  // Just before a link is followed, copied or opened in a new tab.
  for (const type of ["pointerdown", "focusin", "click"]) {
    element.addEventListener(type, ({ target }) => carryRank(runId, target));
  }
  return element;
}

/**
 * A link to another view of the run takes the chosen rank along, unless it names its own.
 * @type {(runId: string, target: EventTarget | null) => void}
 */
function carryRank(runId, target) {
  const anchor = target instanceof Element && target.closest("a");
  if (!anchor) return;
  anchor.dataset.href ??= anchor.getAttribute("href") ?? "";
  const [path, query] = anchor.dataset.href.split("?");
  const values = new URLSearchParams(query);
  if (!`${path}/`.startsWith(`${runLink(runId)}/`) || values.has("rank") || values.has("ranks")) return;
  // The timeline has a list of ranks, which may be a single one.
  const rank = /^\d+$/.test(parameter("ranks")) ? parameter("ranks") : parameter("rank");
  if (rank) values.set("rank", rank);
  anchor.setAttribute("href", values.size ? `${path}?${values}` : path);
}

/** @type {(run: Run, offered: import("./tabs.js").Tab[], current: string) => HTMLElement} */
function tabBar(run, offered, current) {
  const groups = Object.entries(GROUPS).map(([question, tabs]) => {
    const links = tabs
      .filter((tab) => offered.includes(tab))
      .map(([name, title]) =>
        h("a", { href: runLink(run.id, name), "aria-current": name === current && "page" }, title),
      );
    return links.length > 0 && h("div", { role: "group", "aria-label": question }, h("small", {}, question), links);
  });
  return h("nav", { class: "tabs", "aria-label": "Views" }, groups);
}

/** @type {(scope: Scope, run: Run, mayWrite: boolean, asked?: string) => Child} */
function frame(scope, run, mayWrite, asked) {
  const offered = tabsOf(run);
  const own = offered.map(([name]) => name).filter((name) => name !== "overview" && name !== "sql");
  // These have next to nothing on their overview.
  const only = own.length === 1 && ["charts", "explanations", "model-graph"].includes(own[0]) && own[0];
  const wanted = asked ?? (only || "overview");
  const current = TABS.find(([name]) => name === wanted);
  document.title = `${current?.[1] ?? "Run"} · ${run.info.name} · TraceLens`;
  const view = scope.live(async (scope) => {
    // A finding about input leads here also from runs without a recorded pipeline.
    if (current && (offered.includes(current) || wanted === "input")) return (await current[2]()).view(scope, run);
    return empty("This run has no data for that view. ", link(runLink(run.id, "overview"), "See its overview."));
  });
  view.classList.add("view");
  const { formats, ranks } = run.overview;
  const kind = [...formats, ranks.length > 1 && counted(ranks.length, "rank")].filter(Boolean).join(" · ");
  /** @param {string | null} id */
  const onEdited = (id) => (id === run.id ? scope.redraw() : location.replace(id ? runLink(id, wanted) : "#/"));
  const title = row(
    h("h1", {}, run.info.name),
    h("span", { class: "muted" }, kind),
    marksOf(run.info),
    mayWrite && editButton(run.info, onEdited),
  );
  return [h("div", { class: "run-bar" }, title, tabBar(run, offered, wanted)), followFiles(scope, run), view];
}
