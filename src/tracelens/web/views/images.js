/** Logged images, with a slider over the steps. */
import { allPages } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { searchBox, slider } from "../ui/controls.js";
import { panel, row } from "../ui/parts.js";
import { picture } from "../ui/picture.js";
import { tagCards } from "../ui/tag_cards.js";

const IMAGES_OF_A_STEP = 16;

/** @type {(scope: Scope, run: Run) => Child} */
export const view = (scope, run) => [
  row(searchBox(scope, "search", "Filter tags")),
  tagCards(scope, run, "image", (scope, tag) => card(scope, run, tag)),
];

/** @type {(scope: Scope, run: Run, tag: string) => Promise<Child>} */
async function card(scope, run, tag) {
  scope.follow(run);
  const { items } = await allPages((rows) => scope.analyse(run, "images", { tag, ...rows }), 100_000);
  const steps = items.map(({ step }) => step);
  const key = `step:${tag}`;
  const pictures = scope.live(async (scope) => {
    const {
      step,
      width,
      height,
      count: many,
    } = items.find((each) => each.step === scope.number(key)) ?? items[items.length - 1];
    const figures = Array.from({ length: Math.min(many, IMAGES_OF_A_STEP) }, async (_, index) => {
      const image = await picture(scope, run, "images/content", { tag, step, index }, `${tag} at step ${step}`);
      const caption = [many > 1 && `${index + 1} of ${many}`, width && `${width} × ${height} pixels`].filter(Boolean);
      return h(
        "figure",
        { class: many === 1 && "large" },
        h("div", { class: "layers" }, image),
        h("figcaption", {}, caption.join(" · ")),
      );
    });
    return h("div", { class: "pictures" }, await Promise.all(figures));
  });
  return panel(tag, slider(scope, "Step", key, steps, steps[steps.length - 1], count), pictures);
}
