/** Tables. Long ones are sorted and paged by the server. */
import { parameter, setParameters } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, largest, UNKNOWN } from "../core/format.js";
import { action, empty, meter } from "./parts.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {"number" | "name" | "prose" | "narrow" | "text"} [style] The default is a number.
 * @property {string} [sort] The server's name for this order.
 * @property {(row: Row) => Maybe} [bar]
 * @property {string} [help]
 * @property {boolean} [optional] Left out where no row has a value.
 */

/**
 * A column of the field `key`, which is also its sort order.
 * @template {string} Key
 * @param {string} title
 * @param {Key} key
 * @param {(value: Maybe) => string} format
 * @param {{bar?: boolean, help?: string, sortable?: boolean}} [options]
 * @returns {Column<{[name in Key]?: Maybe}>}
 */
export function quantity(title, key, format, { bar = false, help, sortable = true } = {}) {
  return {
    title,
    help,
    cell: (row) => format(row[key]),
    sort: sortable ? key : undefined,
    bar: bar ? (row) => row[key] : undefined,
    optional: true,
  };
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(Column<NoInfer<Row>> | false)[]} wanted
 * @param {{marked?: (row: Row) => boolean, heading?: (column: Column<Row>) => HTMLElement | undefined, isPinned?: boolean}} [options]
 *   `isPinned` keeps the first column in view while the others scroll.
 */
export function table(rows, wanted, { marked, heading, isPinned } = {}) {
  const shown = wanted
    .filter((column) => column !== false)
    .filter((column) => !column.optional || rows.some((row) => column.cell(row) !== UNKNOWN));
  const longest = shown.map((column) => (column.bar ? largest(rows.map(column.bar)) : 0));
  const head = shown.map((column) => heading?.(column) ?? headCell(column, column.title));
  const body = rows.map((row) => {
    const cells = shown.map((column, index) => {
      const bar = column.bar && meter((column.bar(row) ?? 0) / longest[index]);
      const content = column.style === "name" ? h("div", {}, column.cell(row)) : column.cell(row);
      const cell = h("td", { class: column.style ?? "number" }, content, bar);
      if (column.style === "name") cell.title = cell.textContent ?? "";
      return cell;
    });
    return h("tr", { class: marked?.(row) && "marked" }, cells);
  });
  const element = h("table", { class: isPinned && "pinned" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div", { class: "table" }, h("div", { class: "scroll" }, element), fullNamesButton(element));
}

/** Offered where a name is cut. @param {HTMLElement} element A table. */
function fullNamesButton(element) {
  const names = [...element.querySelectorAll("td.name > div, td.name > div > button")];
  if (!names.length) return null;
  const isCut = (/** @type {Element} */ name) =>
    name.scrollWidth > name.clientWidth || name.scrollHeight > name.clientHeight + 1;
  /** @param {boolean} isFull */
  const show = (isFull) => {
    element.classList.toggle("in-full", isFull);
    button.textContent = isFull ? "Shorten long names" : "Show long names in full";
    button.hidden = !isFull && !names.some(isCut);
  };
  const button = action("Show long names in full", () => {
    const isFull = !element.classList.contains("in-full");
    setParameters({ full: isFull && 1 });
    show(isFull);
  });
  show(Boolean(parameter("full")));
  new ResizeObserver(() => show(element.classList.contains("in-full"))).observe(element);
  return button;
}

/** @type {(column: Column<any>, content: Child) => HTMLElement} */
const headCell = (column, content) =>
  h("th", { scope: "col", class: column.style ?? "number", title: column.help }, content);

/**
 * @typedef {object} Paging
 * @property {{limit: number, offset: number}} rows
 * @property {{limit: number, offset: number, sort: any, order: "asc" | "desc"}} query
 * @property {string} prefix
 */

/**
 * A table's order and page, from the parameters that begin with `prefix`.
 * @type {(scope: Scope, prefix: string, sort?: string, order?: "asc" | "desc", limit?: number) => Paging}
 */
export function paging(scope, prefix, sort = "", order = "desc", limit = 25) {
  const page = Math.max(Math.floor(scope.number(`${prefix}page`) ?? 1), 1);
  const rows = { limit, offset: (page - 1) * limit };
  const chosen = {
    sort: scope.text(`${prefix}sort`) || sort,
    order: scope.oneOf(`${prefix}order`, [order, "asc", "desc"]),
  };
  return { prefix, rows, query: { ...rows, ...chosen } };
}

/**
 * @template Row
 * @param {Paging} state
 * @param {{items: Row[], total: number}} page
 * @param {(Column<NoInfer<Row>> | false)[]} wanted
 * @param {{marked?: (row: Row) => boolean, none?: string, isPinned?: boolean}} [options]
 */
export function pagedTable(state, page, wanted, { marked, isPinned, none = "Nothing matches." } = {}) {
  if (!page.total) return empty(none);
  const { prefix, query } = state;
  /** @param {Column<Row>} column */
  const heading = (column) => {
    if (!column.sort) return undefined;
    const isSorted = column.sort === query.sort;
    const isAscending = isSorted && query.order === "asc";
    const first = column.style && column.style !== "number" ? "asc" : "desc";
    const order = isSorted ? (isAscending ? "desc" : "asc") : first;
    const values = { [`${prefix}sort`]: column.sort, [`${prefix}order`]: order, [`${prefix}page`]: null };
    const label = column.title + (isSorted ? (isAscending ? " ↑" : " ↓") : "");
    const cell = headCell(
      column,
      action(label, () => setParameters(values), `${prefix}sort-${column.sort}`),
    );
    if (isSorted) cell.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
    return cell;
  };
  return [table(page.items, wanted, { marked, heading, isPinned }), pager(state, page.total)];
}

/** @type {(state: Paging, total: number) => Child} */
export function pager({ prefix, rows: { limit, offset } }, total) {
  if (total <= limit && !offset) return null;
  const [page, last] = [offset / limit + 1, Math.ceil(total / limit)];
  /** @type {(label: string, to: number, disabled: boolean) => HTMLElement} */
  const button = (label, to, disabled) => {
    const onclick = () => setParameters({ [`${prefix}page`]: to > 1 && to });
    return h("button", { disabled, onclick, "data-key": prefix + label }, label);
  };
  const shown = offset < total ? `${count(offset + 1)}–${count(Math.min(offset + limit, total))}` : "None";
  return h(
    "div",
    { class: "row pager" },
    h("span", { class: "muted" }, `${shown} of ${count(total)}`),
    button("Previous", Math.min(page - 1, last), page === 1),
    button("Next", page + 1, page >= last),
  );
}
