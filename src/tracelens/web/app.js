/** The frame of the pages, and the choice of a view by the address. */
import { pageLink, readAddress, writeAddress } from "./core/address.js";
import { fill, h } from "./core/dom.js";
import { Scope } from "./core/scope.js";
import { applyTheme, isDark, onSystemTheme, toggleTheme } from "./core/theme.js";
import { forgetToken, storedToken } from "./core/token.js";
import { empty, link } from "./ui/parts.js";
import { runPage } from "./views/run.js";
import { uploadTray } from "./views/upload.js";

/** @type {Record<string, {title: string, load: () => Promise<{page: (scope: Scope) => Child | Promise<Child>}>}>} */
const PAGES = {
  runs: { title: "Runs", load: () => import("./views/runs.js") },
  compare: { title: "Compare", load: () => import("./views/compare.js") },
  history: { title: "History", load: () => import("./views/history.js") },
  scalars: { title: "Curves", load: () => import("./views/scalars.js") },
  lineage: { title: "Experiments", load: () => import("./views/lineage.js") },
};

const header = h("header", { class: "top" });
const main = h("main", { tabindex: -1 });
let shown = new AbortController();

/** @param {string} current */
function drawHeader(current) {
  const onclick = () => {
    toggleTheme();
    redraw();
  };
  const links = Object.entries(PAGES).map(([name, { title }]) =>
    h("a", { href: pageLink(name), "data-key": name, "aria-current": name === current && "page" }, title),
  );
  fill(
    header,
    h("a", { class: "brand", href: "#/" }, h("img", { src: "static/icon.svg", alt: "", width: 16 }), "TraceLens"),
    h("nav", { "aria-label": "Pages" }, links),
    h("a", { class: "push", href: "docs" }, "API"),
    storedToken() != null && h("button", { class: "plain", onclick: forgetToken }, "Sign out"),
    h("button", { class: "plain", "data-key": "theme", onclick }, isDark() ? "Light theme" : "Dark theme"),
  );
}

/** @type {(scope: Scope, name: string, runId?: string, view?: string) => Promise<Child>} */
async function content(scope, name, runId, view) {
  if (name === "runs" && runId) return runPage(scope, runId, view);
  if (!Object.hasOwn(PAGES, name)) return empty("There is no such page. ", link("#/", "See the runs."));
  document.title = `${PAGES[name].title} · TraceLens`;
  const element = scope.live((await PAGES[name].load()).page);
  element.classList.add("view");
  return element;
}

function draw() {
  shown.abort();
  shown = new AbortController();
  const [name = "runs", runId, view] = readAddress();
  applyTheme();
  drawHeader(name);
  const hadFocus = main.contains(document.activeElement);
  const page = new Scope(shown.signal, draw).live(async (scope) => {
    // The token is asked for here, before a view sends many requests at once.
    await scope.get("service");
    drawHeader(name);
    return content(scope, name, runId, view);
  });
  page.style.gap = "0";
  fill(main, page);
  if (hadFocus) main.focus({ preventScroll: true });
}

function redraw() {
  writeAddress();
  draw();
}

document.body.append(header, uploadTray, main);
addEventListener("hashchange", draw);
onSystemTheme(redraw);
draw();
