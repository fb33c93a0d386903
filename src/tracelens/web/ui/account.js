/** Where a step's time goes: what each kind of finding costs, and what is left. The parts add up. */
import { h } from "../core/dom.js";
import { duration, percent } from "../core/format.js";
import { colour, seriesColour } from "../core/theme.js";
import { assumptionList } from "./assumptions.js";
import { row, swatch } from "./parts.js";

/** @param {Api["Account"]} account */
export function accountBar({ step_ns: whole, per, needed_ns: needed, parts, assumptions }) {
  const pieces = [
    ...parts.map(({ code, time_ns: time, basis }, index) => ({
      title: code.replaceAll("_", " ") + (basis === "totals" ? ", at most" : ""),
      time,
      shade: seriesColour(index + 1),
    })),
    { title: "not saved by any finding", time: needed, shade: colour("idle") },
  ];
  const bar = pieces.map(({ title, time, shade }) =>
    h("span", { title, style: `flex:${time / whole};background:${shade}` }),
  );
  return h(
    "div",
    { class: "stack account" },
    h("h3", {}, `Where the ${duration(whole)} of ${per === "step" ? "a step" : "the recording"} go`),
    h("div", { class: "split" }, bar),
    row(pieces.map(({ title, time, shade }) => swatch(shade, `${title} ${duration(time)} (${percent(time / whole)})`))),
    assumptions.length > 0 &&
      h("details", {}, h("summary", { class: "muted" }, "How this was worked out"), assumptionList(assumptions)),
  );
}
