/** The address after `#`. It holds all of a view's state, so any view can be bookmarked or sent. */
import { numberIn } from "./reading.js";

/** @type {Set<(keys: string[]) => void>} */
const listeners = new Set();
// Browsers refuse to rewrite the address many times a second, so it is written a moment after the last change.
const WRITE_DELAY_MS = 60;
let writing = 0;
let written = "";
let path = "";
let parameters = new URLSearchParams();

/** Take up the browser's address, and return the segments of its path. */
export function readAddress() {
  clearTimeout(writing);
  const [, before, after] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  written = location.hash;
  path = before;
  parameters = new URLSearchParams(after);
  return path.split("/").filter(Boolean).map(decoded);
}

/** @param {string} segment */
function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** @param {Values} values Those that are missing or empty are left out. */
export function queryString(values) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(values)) {
    for (const item of [value].flat()) if (item != null && item !== "") query.append(key, String(item));
  }
  return query.size ? `?${query}` : "";
}

/** @type {(page: string, values?: Values) => string} */
export const pageLink = (page, values = {}) => `#/${page}${queryString(values)}`;

/** @type {(runId: string, view?: string, values?: Values) => string} */
export const runLink = (runId, view = "", values = {}) =>
  pageLink(`runs/${encodeURIComponent(runId)}${view && `/${view}`}`, values);

/** @type {(key: string) => string} */
export const parameter = (key) => parameters.get(key) ?? "";

/** @type {(key: string) => string[]} */
export const parameterList = (key) => parameters.getAll(key);

/** @type {(key: string) => number | undefined} */
export const numberParameter = (key) => numberIn(parameter(key));

/**
 * @param {Values} values Null, false and the empty string remove a parameter.
 * @param {{isDrillDown?: boolean}} [options] A drill-down is an entry in the browser's history, so Back undoes it.
 */
export function setParameters(values, { isDrillDown = false } = {}) {
  if (isDrillDown) writeAddress();
  const changed = Object.keys(values).filter((key) => {
    const items = [values[key]].flat().filter((item) => item != null && item !== "" && item !== false);
    if (JSON.stringify(items.map(String)) === JSON.stringify(parameters.getAll(key))) return false;
    parameters.delete(key);
    for (const item of items) parameters.append(key, String(item));
    return true;
  });
  if (!changed.length) return;
  clearTimeout(writing);
  if (isDrillDown) writeAddress("pushState");
  else writing = setTimeout(writeAddress, WRITE_DELAY_MS);
  for (const listener of [...listeners]) if (listeners.has(listener)) listener(changed);
}

/** @param {"replaceState" | "pushState"} how */
export function writeAddress(how = "replaceState") {
  // The user has gone elsewhere in the meantime.
  if (location.hash !== written) return;
  history[how](null, "", `#${path}${parameters.size ? `?${parameters}` : ""}`);
  written = location.hash;
}

/** @returns {Values} What returns every table to its first page, as a new choice of rows must. */
export function firstPages() {
  const pages = [...parameters.keys()].filter((key) => key.endsWith("page"));
  return Object.fromEntries(pages.map((key) => [key, null]));
}

/** @type {(values: Values) => void} A closer look, which Back undoes. */
export const drillDown = (values) => setParameters(values, { isDrillDown: true });

/** @type {(values: Values) => void} A drill-down to other rows. */
export const choose = (values) => drillDown({ ...firstPages(), ...values });

/** @type {(signal: AbortSignal, listener: (keys: string[]) => void) => void} */
export function onParameters(signal, listener) {
  if (signal.aborted) return;
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
}
