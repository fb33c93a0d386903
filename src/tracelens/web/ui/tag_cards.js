/** One card for each logged tag of a kind. */
import { h } from "../core/dom.js";
import { empty } from "./parts.js";
import { pager, paging } from "./table.js";

/**
 * @param {Scope} scope
 * @param {Run} run
 * @param {Api["SummaryTag"]["kind"]} kind
 * @param {(scope: Scope, tag: string) => Child | Promise<Child>} card
 */
export const tagCards = (scope, run, kind, card) =>
  scope.live(async (scope) => {
    const state = paging(scope, "", "", "asc", 9);
    const query = { kind, search: scope.text("search"), ...state.rows };
    const { tags, total } = await scope.watch(async () => {
      const { items, total } = await scope.analyse(run, "summaries", query);
      return { tags: items.map(({ tag }) => tag), total };
    });
    if (!total) return empty("No tag matches.");
    const cards = tags.map((tag) => scope.live((scope) => card(scope, tag)));
    return [h("div", { class: "cards" }, cards), pager(state, total)];
  });
