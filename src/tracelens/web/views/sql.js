/** SQL over the run: an editor, the views that it can read, and the answer. The query is in the address. */
import { onParameters, parameter, runLink, setParameters } from "../core/address.js";
import { ApiError, request, runPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, counted } from "../core/format.js";
import { field } from "../ui/controls.js";
import { downloadButton, empty, link, note, panel, row, stack } from "../ui/parts.js";
import { pagedTable, paging } from "../ui/table.js";
import { EXAMPLES } from "./sql_examples.js";

const ROWS_ON_A_PAGE = 50;
const NUMBER_TYPE = /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/;
const LONGEST_CELL = 1000;

/** @typedef {Api["SqlAnswer"]["rows"][number]} Cells */

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const { items, limits } = await scope.analyse(run, "query/views");
  const views = items.filter(({ rows }) => rows > 0);
  const examples = EXAMPLES.filter(({ needs }) => views.some(({ name }) => name === needs));

  const editor = h("textarea", { rows: 8, spellcheck: "false", "aria-label": "SQL", placeholder: "SELECT …" });
  editor.value = parameter("sql");
  onParameters(scope.signal, (keys) => {
    if (keys.includes("sql")) editor.value = parameter("sql");
  });
  let askAgain = () => {};
  /** @param {string} sql */
  const ask = (sql) => {
    editor.value = sql;
    if (sql === parameter("sql")) askAgain();
    else setParameters({ sql, page: null });
  };
  editor.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) ask(editor.value);
  });
  const answer = scope.live((scope) => {
    askAgain = scope.redraw;
    return answerTo(scope, run, scope.text("sql"));
  });

  const controls = row(
    h("button", { onclick: () => ask(editor.value) }, "Run"),
    note("or Ctrl+Enter"),
    examples.length > 0 && exampleSelect(examples, ask),
    h(
      "span",
      { class: "muted push" },
      `At most ${count(limits.rows)} rows, ${limits.seconds} s and ${count(limits.memory_mb)} MiB`,
    ),
  );
  const work = stack(panel("Query", null, editor, controls), answer);
  return h(
    "div",
    { class: "sql" },
    work,
    panel(
      "Views",
      null,
      views.map((each) => viewEntry(each, ask)),
    ),
  );
}

/** @type {(examples: typeof EXAMPLES, ask: (sql: string) => void) => HTMLElement} */
function exampleSelect(examples, ask) {
  const onchange = () => {
    if (element.value) ask(element.value);
    element.value = "";
  };
  const options = examples.map(({ title, sql }) => h("option", { value: sql }, title));
  const element = h("select", { "aria-label": "Example", onchange }, h("option", { value: "" }, "…"), options);
  return field("Example", element);
}

/** @type {(view: Api["ViewInfo"], ask: (sql: string) => void) => HTMLElement} */
function viewEntry({ name, description, rows, columns }, ask) {
  const quoted = /^[a-z_]+$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
  const showRows = h("button", { onclick: () => ask(`SELECT * FROM ${quoted} LIMIT 100`) }, "Show rows");
  const lines = columns.map((column) =>
    h("li", {}, h("code", {}, column.name), " ", h("span", { class: "muted" }, column.type), note(column.description)),
  );
  const summary = h("summary", {}, h("code", {}, name), " ", h("span", { class: "muted" }, counted(rows, "row")));
  return h("details", {}, summary, h("p", {}, description), showRows, h("ul", {}, lines));
}

/** @type {(scope: Scope, run: Run, sql: string) => Promise<Child>} */
async function answerTo(scope, run, sql) {
  if (!sql.trim()) return empty("Write a query, choose an example, or open a view to see its columns.");
  /** @type {Api["SqlAnswer"]} */
  let answer;
  try {
    answer = await (await request(runPath(run.id, "query"), {}, scope.signal, { sql })).json();
  } catch (error) {
    // DuckDB points at the fault with a caret, which needs a fixed width.
    if (error instanceof ApiError) return panel("Answer", null, h("pre", { role: "alert" }, error.message));
    throw error;
  }
  const size = counted(answer.rows.length, "row");
  const header = [
    h("span", { class: "muted" }, answer.truncated ? `Truncated: the query has more than these ${size}` : size),
    downloadButton("Download CSV", runPath(run.id, "query"), {}, "query.csv", { sql, format: "csv" }),
  ];
  const columns = [
    timelineColumn(run, sql, answer.columns),
    ...answer.columns.map((_, place) => columnOf(answer, place)),
  ];
  // A region of its own, so that turning a page does not run the query again.
  const rows = scope.live((scope) => {
    const state = paging(scope, "", "", "asc", ROWS_ON_A_PAGE);
    const items = answer.rows.slice(state.rows.offset, state.rows.offset + ROWS_ON_A_PAGE);
    return pagedTable(state, { items, total: answer.rows.length }, columns, { none: "No row matches." });
  });
  return panel("Answer", header, rows);
}

/** @type {(answer: Api["SqlAnswer"], place: number) => import("../ui/table.js").Column<Cells>} */
function columnOf({ columns, types }, place) {
  /** @param {Cells} cells */
  const cell = (cells) => {
    const value = cells[place];
    if (value === null) return h("span", { class: "muted" }, "null");
    const text = (typeof value === "object" ? JSON.stringify(value) : String(value)).slice(0, LONGEST_CELL);
    return h("span", { class: "cell", title: text }, text);
  };
  return { title: columns[place], help: types[place], style: NUMBER_TYPE.test(types[place]) ? "number" : "text", cell };
}

/**
 * A row is a span if it comes from `spans`, with its key and something that lanes and stacks have not.
 * @type {(run: Run, sql: string, names: string[]) => import("../ui/table.js").Column<Cells> | false}
 */
function timelineColumn(run, sql, names) {
  // Captured spans look the same, but their ids are not the timeline's.
  if (!/\bspans\b/i.test(sql) || /\bcaptured_spans\b/i.test(sql)) return false;
  const hasKey = ["rank", "recording", "id"].every((name) => names.includes(name));
  if (!hasKey || !["name", "start_ns", "duration_ns"].some((name) => names.includes(name))) return false;
  /** @param {Cells} cells */
  const cell = (cells) => {
    const [rank, recording, id, start, length] = ["rank", "recording", "id", "start_ns", "duration_ns"].map(
      (name) => cells[names.indexOf(name)],
    );
    if (!run.overview.available.timeline?.includes(Number(rank)) || !Number.isInteger(id)) return null;
    const place = { ranks: Number(rank), event: `${rank}.${recording}.${id}`, ...around(run, start, length) };
    return link(runLink(run.id, "timeline", place), "Timeline");
  };
  return { title: "Span", style: "narrow", cell };
}

/** The timeline's range that shows a span with room on both sides. @type {(run: Run, start: unknown, length: unknown) => Values} */
function around(run, start, length) {
  if (!/^-?\d+$/.test(String(start)) || typeof length !== "number") return {};
  // An instant has more digits than a number keeps.
  const offset = Number(BigInt(String(start)) - BigInt(run.overview.origin_ns));
  const margin = Math.max(length, 1000);
  return { clock: "recorded", from: offset - margin, to: offset + length + margin };
}
