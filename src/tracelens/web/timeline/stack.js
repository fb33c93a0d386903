/** The stack of the selected kernel: the functions, modules and operators that launched it. */
import { h } from "../core/dom.js";
import { action, note, stack } from "../ui/parts.js";

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./track.js").Track} Track */

/** @type {(scope: Scope, scene: Scene, track: Track, id: number) => Promise<Child>} */
export async function kernelStack(scope, scene, track, id) {
  const found = await scope.analyse(track.run, "attribution/stack", { ...track.address, id });
  /** @param {number} span */
  const reveal = async (span) => {
    const event = await scope.analyse(track.run, "timeline/event", { ...track.address, id: span });
    scene.reveal(track, event.span);
  };
  /** @type {(title: string, frames: Api["Frame"][]) => Child} */
  const list = (title, frames) => {
    const items = frames
      .toReversed()
      .map(({ name, span }) => h("li", {}, span == null ? name : action(name, () => reveal(span), `frame-${span}`)));
    return frames.length > 0 && [note(title), h("ol", { class: "frames", "aria-label": title }, items)];
  };
  return stack(
    list("Stack of its forward operator, innermost first", found.forward_stack),
    list("Stack, innermost first", found.stack),
  );
}
