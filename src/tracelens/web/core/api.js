/** Requests to /api/v1. Addresses are relative, so that the pages work below a path prefix. */
import { queryString } from "./address.js";
import { h } from "./dom.js";
import { askForToken, storedToken } from "./token.js";

const PAGE_ROWS = 1000;
const RETRY_MS = 1000;
export const UNREACHABLE = "The server does not answer. Check that it is still running.";

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @type {(runId: string, rest?: string) => string} */
export const runPath = (runId, rest = "") => `runs/${encodeURIComponent(runId)}${rest && `/${rest}`}`;

/** @type {(status: number, body: string) => ApiError} */
export function problemOf(status, body) {
  try {
    const { code, detail } = JSON.parse(body);
    if (code && detail) return new ApiError(code, detail);
  } catch {
    // A proxy's own error page.
  }
  return new ApiError("http", `The server answered with the status ${status}.`);
}

/**
 * Asks for the token if one is needed, and waits for a run that is still loading.
 * @param {string} path
 * @param {object} [query]
 * @param {AbortSignal} [signal]
 * @param {object} [body]
 * @param {string} [method] With a body, the default is POST.
 */
export async function request(path, query = {}, signal = undefined, body = undefined, method = body ? "POST" : "GET") {
  const url = `api/v1/${path}${queryString(/** @type {Values} */ (query))}`;
  for (;;) {
    const token = storedToken();
    const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
    if (body) headers.set("Content-Type", "application/json");
    const response = await fetch(url, { headers, signal, method, body: JSON.stringify(body) }).catch((error) => {
      throw signal?.aborted ? error : new ApiError("unreachable", UNREACHABLE);
    });
    if (response.ok) return response;
    const problem = problemOf(response.status, await response.text());
    if (response.status === 401) await askForToken(token);
    else if (problem.code === "still_loading") await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    else throw problem;
  }
}

/** @type {(method: string, path: string, body?: object) => Promise<Response>} A change goes on when its page is left. */
export const change = (method, path, body) => request(path, {}, undefined, body, method);

/**
 * The rows of a list, page after page.
 * @template {(rows: {limit: number, offset: number}) => Promise<{items: unknown[], total: number}>} Load
 * @param {Load} load
 * @param {number} [most] `total` tells whether there are more.
 * @returns {Promise<Awaited<ReturnType<Load>>>}
 */
export async function allPages(load, most = 20_000) {
  const first = await load({ limit: PAGE_ROWS, offset: 0 });
  for (let offset = PAGE_ROWS; offset < Math.min(first.total, most); offset += PAGE_ROWS) {
    first.items.push(...(await load({ limit: PAGE_ROWS, offset })).items);
  }
  return /** @type {Awaited<ReturnType<Load>>} */ (first);
}

/**
 * A plain link could not send the token.
 * @type {(path: string, query: object, fileName: string, body?: object) => Promise<void>}
 */
export async function download(path, query, fileName, body) {
  const href = URL.createObjectURL(await (await request(path, query, undefined, body)).blob());
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
