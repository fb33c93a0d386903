/** Recorded call stacks. */
import { h } from "../core/dom.js";

/** @type {(frame: string) => string} Without the folders. */
export const shortFrame = (frame) => frame.replace(/^.*[/\\](?=[^/\\]*:\d+ in )/, "");

/** @type {(frames: string[], owner: string | null) => HTMLElement} Innermost first, with the user's line in bold. */
export const frameList = (frames, owner) =>
  h(
    "pre",
    { "aria-label": "Stack, innermost first" },
    frames.map((frame) => [frame === owner ? h("strong", {}, frame) : frame, "\n"]),
  );
