/** A region of a page. It is drawn again when a parameter that it read changes, and its requests end with it. */
import { choose, numberParameter, onParameters, parameter, parameterList } from "./address.js";
import { ApiError, request, runPath } from "./api.js";
import { inPageTerms, passToBox } from "./boxes.js";
import { fill, h } from "./dom.js";
import { rankRanges } from "./format.js";
import { Refusal } from "./reading.js";

export const POLL_MS = 2000;

class RankWithoutData extends Error {
  /** @param {number} rank @param {readonly number[]} ranks Those that have it. */
  constructor(rank, ranks) {
    const others = ranks.length > 1 ? `ranks ${rankRanges([...ranks])}` : `rank ${ranks[0]}`;
    super(`Rank ${rank} has no data for this. It was recorded for ${others}.`);
    this.other = ranks[0];
  }
}

export class Scope {
  /** @type {Set<string>} */
  keysRead = new Set();
  isDrawn = false;
  isStale = false;

  /** @param {AbortSignal} signal @param {() => void} redraw */
  constructor(signal, redraw) {
    this.signal = signal;
    this.redraw = redraw;
  }

  /** @param {string} key */
  text(key) {
    this.keysRead.add(key);
    return parameter(key);
  }

  /** @param {string} key */
  number(key) {
    this.keysRead.add(key);
    return numberParameter(key);
  }

  /** @param {string} key */
  list(key) {
    this.keysRead.add(key);
    return parameterList(key);
  }

  /**
   * The parameter if it is one of `values`, or else the first of them.
   * @template {string | number} Value
   * @param {string} key
   * @param {readonly Value[]} values
   */
  oneOf(key, values) {
    const given = this.text(key);
    return values.find((value) => String(value) === given) ?? values[0];
  }

  /**
   * The chosen rank, or else the first. If the chosen one is not among them, the region says so: no other stands in.
   * @param {readonly number[]} ranks Those that have the data.
   */
  rank(ranks) {
    const rank = this.number("rank") ?? ranks[0];
    if (!ranks.includes(rank)) throw new RankWithoutData(rank, ranks);
    return rank;
  }

  /**
   * @template {Route} Name
   * @param {Name} route
   * @param {Question<Name>} [query]
   * @returns {Promise<Answer<Name>>}
   */
  async get(route, query) {
    return (await request(route, query ?? {}, this.signal)).json();
  }

  /**
   * @template {Analysis} Name
   * @param {{id: string}} run
   * @param {Name} name
   * @param {Question<`runs/{run_id}/${Name}`>} [query]
   * @returns {Promise<Answer<`runs/{run_id}/${Name}`>>}
   */
  async analyse(run, name, query) {
    return (await request(runPath(run.id, name), query ?? {}, this.signal)).json();
  }

  /** @type {(runId: string) => Promise<Api["RunInfo"]>} */
  runInfo = async (runId) => (await request(runPath(runId), {}, this.signal)).json();

  /**
   * Load something, then keep asking for it while the tab is visible, and redraw when it has changed.
   * @template Value
   * @param {() => Promise<Value>} load
   */
  async watch(load) {
    const first = await load();
    const known = JSON.stringify(first);
    const poll = async () => {
      if (this.signal.aborted) return;
      // What is shown stays while the server is away.
      const now = document.hidden ? first : await load().catch(() => first);
      if (JSON.stringify(now) === known) setTimeout(poll, POLL_MS);
      else if (!this.signal.aborted) this.redraw();
    };
    setTimeout(poll, POLL_MS);
    return first;
  }

  /** Redraw this region whenever the run's files change. @param {Run} run */
  follow(run) {
    /** @param {Event} event */
    const onChange = (event) => {
      // Then nobody need say that there is newer data.
      event.preventDefault();
      // A slow answer is not given up for a newer one, or a busy run would never show any.
      if (this.isDrawn) this.redraw();
      else this.isStale = true;
    };
    run.changes.addEventListener("change", onChange, { signal: this.signal });
  }

  /**
   * A region inside this one. Its old content stays until the new is ready.
   * @param {(scope: Scope) => Child | Promise<Child>} render
   */
  live(render) {
    const element = h("div", { class: "live" }, h("p", { class: "state loading", role: "status" }, "Loading…"));
    let shown = new AbortController();
    const draw = async () => {
      shown.abort();
      shown = new AbortController();
      const scope = new Scope(shown.signal, draw);
      onParameters(scope.signal, (keys) => keys.some((key) => scope.keysRead.has(key)) && draw());
      element.setAttribute("aria-busy", "true");
      /** @type {Child} */
      let content;
      try {
        content = await render(scope);
      } catch (error) {
        content = scope.signal.aborted ? null : failure(error, draw);
      }
      if (scope.signal.aborted) return;
      fill(element, content);
      element.removeAttribute("aria-busy");
      scope.isDrawn = true;
      if (scope.isStale) draw();
    };
    this.signal.addEventListener("abort", () => shown.abort());
    if (!this.signal.aborted) draw();
    return element;
  }
}

/** @type {(error: unknown, retry: () => void) => HTMLElement} */
export function failure(error, retry) {
  if (error instanceof RankWithoutData) {
    const onclick = () => choose({ rank: error.other });
    return h("p", { class: "state" }, error.message, " ", h("button", { onclick }, `Show rank ${error.other}`));
  }
  // The box that holds the same text says why.
  if (error instanceof Refusal) return h("p", { class: "state" }, "Correct the marked box to see this.");
  if (!(error instanceof ApiError)) console.error(error);
  else if (error.code === "not_recorded") return h("p", { class: "state" }, inPageTerms(error.message));
  else if (error.code === "invalid_parameter") return h("p", { class: "state" }, passToBox(error.message));
  const message = error instanceof ApiError ? inPageTerms(error.message) : `This part could not be shown: ${error}`;
  return h("p", { class: "state", role: "alert" }, message, " ", h("button", { onclick: retry }, "Try again"));
}
