/** An open run follows its folder. */
import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { POLL_MS } from "../core/scope.js";
import { action, link } from "../ui/parts.js";

/** @param {Api["RunInfo"]} info */
const filesOf = ({ size_bytes: bytes, modified_at: time, formats }) => JSON.stringify([bytes, time, formats]);

/** @param {Api["Overview"]} overview */
const shapeOf = ({ ranks, available }) => JSON.stringify([ranks, available]);

/**
 * When ranks or kinds of data come or go, the run is drawn anew. Other changes go to the regions that `follow` the run.
 * If there are none, the returned line says that there is newer data, and leaves the view as it is.
 * @type {(scope: Scope, run: Run) => HTMLElement}
 */
export function followFiles(scope, run) {
  const line = h("p", { class: "tray", role: "status" });
  let known = filesOf(run.info);
  const look = async () => {
    const files = filesOf(await scope.runInfo(run.id));
    if (files === known) return;
    if (shapeOf(await scope.analyse(run, "overview")) !== shapeOf(run.overview)) return scope.redraw();
    known = files;
    const isUnheard = run.changes.dispatchEvent(new Event("change", { cancelable: true }));
    fill(line, isUnheard && ["This run's files have changed. ", action("Show the newer data", scope.redraw)]);
  };
  /** What is shown stays while the server is away. @param {unknown} error */
  const explain = (error) => {
    if (!(error instanceof ApiError) || !["not_found", "unreadable"].includes(error.code)) return;
    known = "";
    fill(line, `What is shown is out of date. ${error.message} `, link("#/", "See the runs."));
  };
  const poll = async () => {
    if (!document.hidden) await look().catch(explain);
    if (!scope.signal.aborted) setTimeout(poll, POLL_MS);
  };
  setTimeout(poll, POLL_MS);
  return line;
}
