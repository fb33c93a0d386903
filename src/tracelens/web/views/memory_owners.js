/** Who holds the memory at one instant: a tree of lines of code, the ways to each, and their stacks. */
import { h } from "../core/dom.js";
import { counted, percent, size } from "../core/format.js";
import { empty, meter, note } from "../ui/parts.js";
import { frameList, shortFrame } from "../ui/stacks.js";
import { pager, paging } from "../ui/table.js";

const STACKS_SHOWN = 10;

/** @type {(scope: Scope, run: Run, rank: number, pool: string, moment: (at: number) => string) => Promise<Child>} */
export async function owners(scope, run, rank, pool, moment) {
  const state = paging(scope, "owners_", "", "desc", 10);
  const query = { rank, pool, at_ns: scope.number("at"), stacks: STACKS_SHOWN, ...state.rows };
  const found = await scope.analyse(run, "memory/owners", query);
  if (!found.total) return empty("No recorded allocation is alive here.");
  const when = `${found.is_peak ? "At the peak, " : "At "}${moment(found.at_ns)}`;
  const grouping = found.has_stacks
    ? "by the innermost line outside PyTorch"
    : "by operator. For lines of code, take a memory snapshot, or profile with with_stack=True";
  return [
    note(`${when}: ${size(found.total_bytes)}, ${grouping}.`),
    h(
      "div",
      { class: "owners" },
      found.items.map((item) => owner(item, found)),
    ),
    pager(state, found.total),
  ];
}

/** @type {(owner: Api["MemoryOwner"], found: Api["MemoryOwners"]) => HTMLElement} */
function owner({ frame, operator, bytes, count, stacks, stacks_omitted: omitted, omitted_bytes: rest }, found) {
  const unnamed = found.has_stacks ? "(no line of yours)" : "(outside any operator)";
  const label = line(frame ? shortFrame(frame) : (operator ?? unnamed), bytes, count, found.total_bytes);
  if (!found.has_stacks) return h("div", { class: "leaf" }, label);
  const callers = distinctCallers(stacks);
  const ways = stacks.map((stack, index) => {
    const words = [stack.operator, callers[index] && `via ${shortFrame(callers[index])}`].filter(Boolean).join(" ");
    if (!stack.frames.length) {
      const name = words || "No stack: allocated before the recording";
      return h("div", { class: "leaf" }, line(name, stack.bytes, stack.count, found.total_bytes));
    }
    const summary = h("summary", {}, line(words || "Stack", stack.bytes, stack.count, found.total_bytes));
    return h("details", { open: stacks.length === 1 }, summary, frameList(stack.frames, frame));
  });
  const more = omitted > 0 && note(`and ${counted(omitted, "smaller stack")}, with ${size(rest)}`);
  return h("details", {}, h("summary", { title: frame }, label), ways, more);
}

/** @type {(name: string, bytes: number, count: number, total: number) => Child} */
const line = (name, bytes, count, total) => [
  h("span", { class: "label" }, name),
  h("span", { class: "muted" }, counted(count, "allocation")),
  h("span", {}, size(bytes)),
  h("span", { class: "muted" }, percent(bytes / total), meter(bytes / total)),
];

/** For each stack, the outermost of the frames that the fewest others share. @param {Api["OwnerStack"][]} stacks */
function distinctCallers(stacks) {
  const python = stacks.map(({ frames }) => frames.filter((frame) => /:\d+ in /.test(frame)));
  /** @param {string} frame */
  const sharers = (frame) => python.filter((frames) => frames.includes(frame)).length;
  return python.map((frames) => {
    const fewest = Math.min(...frames.map(sharers));
    return fewest < stacks.length && frames.findLast((frame) => sharers(frame) === fewest);
  });
}
