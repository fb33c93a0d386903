/** A classifier's samples with their saliency maps laid over them, and the explainers' scores. */
import { onParameters, parameter } from "../core/address.js";
import { allPages } from "../core/api.js";
import { h } from "../core/dom.js";
import { finite, percent, plainValue } from "../core/format.js";
import { select, slider } from "../ui/controls.js";
import { badge, empty, panel, row, stack } from "../ui/parts.js";
import { picture } from "../ui/picture.js";
import { pager, paging, table } from "../ui/table.js";

const OUTCOMES = /** @type {const} */ ({
  TP: ["right", "good"],
  FP: ["wrongly predicted", "error"],
  FN: ["missed", "warning"],
});
const OUTCOME_CODES = /** @type {const} */ (["TP", "FP", "FN"]);
const OPACITIES = [0, 0.2, 0.4, 0.6, 0.8, 1];

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const job = await scope.analyse(run, "explanations");
  const controls = [
    select(scope, "Label", "label", [["", "all"], ...job.classes.map(({ label }) => label)]),
    select(scope, "Outcome", "outcome", [
      ["", "all"],
      ...OUTCOME_CODES.map((code) => /** @type {const} */ ([code, OUTCOMES[code][0]])),
    ]),
    select(scope, "Order", "order", [
      ["", "as logged"],
      ["desc", "most confident first"],
      ["asc", "least confident first"],
    ]),
    job.has_saliency && slider(scope, "Overlay", "overlay", OPACITIES, 1, (share) => `${share * 100}%`),
  ];
  const list = scope.live((scope) => samples(scope, run));
  const showOverlay = () => list.style.setProperty("--overlay", String(Number(parameter("overlay") || 1)));
  showOverlay();
  onParameters(scope.signal, showOverlay);
  const scored = job.metrics.length > 0 && scope.live((scope) => scores(scope, run, job));
  return [scored && panel("Scores of the explainers", null, scored), panel("Samples", controls, list)];
}

/** @type {(scope: Scope, run: Run, job: Api["ExplainJob"]) => Promise<Child>} */
async function scores(scope, run, { metrics }) {
  const { items } = await allPages((rows) => scope.analyse(run, "explanations/scores", rows));
  const label = scope.text("label");
  /** @type {import("../ui/table.js").Column<string>[]} */
  const cells = metrics.map((metric) => {
    /** @param {string} explainer */
    const score = (explainer) => {
      const found = items.find((each) => each.explainer === explainer && each.metric === metric);
      return label ? found?.by_label[label] : found?.score;
    };
    const title = label ? `${metric}, for ${label}` : metric;
    return { title, cell: (explainer) => plainValue(score(explainer)), bar: (explainer) => finite(score(explainer)) };
  });
  const explainers = [...new Set(items.map(({ explainer }) => explainer))];
  return table(explainers, [{ title: "Explainer", style: "name", cell: (explainer) => explainer }, ...cells]);
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function samples(scope, run) {
  const state = paging(scope, "", "", "desc", 6);
  const found = await scope.analyse(run, "explanations/inferences", {
    label: scope.text("label"),
    prediction_type: scope.oneOf("outcome", ["", ...OUTCOME_CODES]) || undefined,
    order: scope.oneOf("order", /** @type {const} */ (["", "asc", "desc"])) || undefined,
    ...state.rows,
  });
  if (!found.total) return empty("No sample has that label with that outcome.");
  const cards = found.items.map((inference) => card(scope, run, inference));
  return [h("div", { class: "columns" }, cards), pager(state, found.total)];
}

/** @type {(scope: Scope, run: Run, inference: Api["SampleInference"]) => Child} */
function card(scope, run, { sample, label, confidence, low, high, prediction_type: type, ...drawn }) {
  /** @type {(caption: string, ...layers: Values[]) => Child} */
  const figure = (caption, ...layers) => {
    const images = scope.live(async (scope) => {
      const fetched = layers.map((layer) => picture(scope, run, "explanations/image", { sample, ...layer }, caption));
      return h("div", { class: "layers" }, await Promise.all(fetched));
    });
    return h("figure", { class: "small" }, images, h("figcaption", {}, caption));
  };
  const interval = low != null && ` (95% interval ${percent(finite(low))} to ${percent(finite(high))})`;
  return stack(
    row(
      h("h3", {}, `Sample ${sample}: ${label}`),
      h("span", {}, `${percent(finite(confidence))} confident`, interval),
      type && badge(OUTCOMES[type][0], OUTCOMES[type][1]),
    ),
    h(
      "div",
      { class: "pictures" },
      figure("Original", {}),
      drawn.saliency_maps.map(({ explainer }) => figure(explainer, {}, { type: "overlay", label, explainer })),
      drawn.occlusion_layers.map((each, layer) =>
        figure(`Occluded: ${percent(finite(each.confidence))}`, { type: "outcome", label, layer }),
      ),
    ),
  );
}
