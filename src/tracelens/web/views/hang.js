/** Why a job stands still: the diagnosis, each group's ranks against their last collectives, and one rank's calls. */
import { choose, drillDown } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, counted, rankRanges, UNKNOWN } from "../core/format.js";
import { wholeFrom } from "../core/reading.js";
import { searchBox, textBox } from "../ui/controls.js";
import { findingList } from "../ui/findings.js";
import { action, badge, empty, note, panel } from "../ui/parts.js";
import { frameList, shortFrame } from "../ui/stacks.js";
import { pagedTable, pager, paging } from "../ui/table.js";

const ROLES = {
  cause: "Root cause",
  odd: "Odd one out",
  no_dump: "No dump",
  waiting: "Waiting",
  other: "Not waiting",
};
const VERDICTS = {
  hang: ["Hang", "error"],
  mismatch: ["Mismatch", "error"],
  cannot_tell: ["Cannot tell", "warning"],
  no_hang: ["No hang", "good"],
};
const STATES = { finished: "finished", ended: "finished or failed", started: "started", pending: "unfinished" };
// More ranks than this in one role are drawn as small squares, without their numbers.
const NUMBERED_RANKS = 32;
const LONGEST_RANGES = 80;

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const found = await scope.analyse(run, "hang");
  const [verdict, tone] = VERDICTS[found.verdict];
  const legend = Object.entries(ROLES).map(([role, name]) => h("span", {}, h("i", { class: `rank ${role}` }), name));
  const filters = [
    searchBox(scope, "search", "Filter groups"),
    textBox(scope, "Only of rank", "member", "any", 5, { read: wholeFrom(0) }),
  ];
  return [
    panel(
      "Diagnosis",
      note(
        counted(found.dumps, "dump"),
        found.waiting_ranks.length > 0 && `, ${count(found.waiting_ranks.length)} waiting`,
      ),
      h("p", { class: "verdict" }, badge(verdict, tone), " ", found.summary),
      findingList(null, found.findings),
      found.caveats.map((caveat) => note(caveat)),
    ),
    panel(
      "Groups",
      filters,
      h("div", { class: "row legend" }, legend, note("Click a rank to see its calls.")),
      scope.live((scope) => groups(scope, run)),
    ),
    scope.live((scope) => calls(scope, run, found)),
  ];
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function groups(scope, run) {
  const state = paging(scope, "groups_", "", "asc", 6);
  const query = { search: scope.text("search"), rank: scope.number("member"), ...state.rows };
  const found = await scope.analyse(run, "hang/groups", query);
  if (!found.total) return empty("No group matches.");
  return [found.items.map(group), pager(state, found.total)];
}

/** @param {Api["GroupProgress"]} group */
function group({ group: name, description, size, is_listed: isListed, positions }) {
  const members = counted(size, isListed ? "rank" : "known rank");
  const about = [description !== "undefined" && description, members].filter(Boolean).join(" · ");
  const heading = h("h3", {}, `Group ${name} `, h("span", { class: "muted" }, about));
  return h("article", { class: "group", "aria-label": `Group ${name}` }, heading, positions.map(position));
}

/** @param {Api["Position"]} position */
function position({ sequence, operator, state, first_unfinished: stuckAt, unfinished_exchange: exchange, members }) {
  const ranks = members.flatMap((alike) => alike.ranks);
  const ranges = rankRanges(ranks);
  const details = [
    state && STATES[state],
    stuckAt != null && stuckAt !== sequence && `since #${stuckAt}`,
    exchange && `${exchange} is unfinished`,
  ];
  let last = `#${sequence} ${operator ?? ""}`;
  if (sequence == null) last = "Not known";
  else if (sequence === 0) last = "None yet";
  return h(
    "div",
    { class: "position" },
    h("div", {}, h("strong", {}, last), " ", h("span", { class: "muted" }, details.filter(Boolean).join(" · "))),
    h(
      "div",
      { class: "ranks" },
      members.map(squares),
      ranks.length > NUMBERED_RANKS &&
        note(counted(ranks.length, "rank"), ranges.length <= LONGEST_RANGES && `: ${ranges}`),
    ),
  );
}

/** @param {Api["RanksAlike"]} alike */
function squares({ role, ranks }) {
  const isNumbered = ranks.length <= NUMBERED_RANKS;
  return ranks.map((rank) => {
    const label = `Rank ${rank}: ${ROLES[role]}`;
    const onclick = () => choose({ rank, call: null, show: "Calls" });
    // A thousand squares must not be a thousand stops for the Tab key. The field of the next panel takes any rank.
    const attributes = { title: label, "aria-label": label, tabindex: !isNumbered && -1, onclick };
    return h("button", { class: `rank ${role}`, ...attributes }, isNumbered && rank);
  });
}

/** @type {(scope: Scope, run: Run, found: Api["Hang"]) => Promise<Child>} */
async function calls(scope, run, { causes, findings }) {
  const dumped = run.overview.available["hang/calls"];
  const named = [...causes.map(({ rank }) => rank), ...findings.flatMap(({ ranks }) => ranks)];
  const rank = scope.number("rank") ?? named.find((rank) => dumped.includes(rank)) ?? dumped[0];
  const choice = textBox(scope, "Rank", "rank", String(rank), 5, { read: wholeFrom(0) });
  if (!dumped.includes(rank)) return panel("Calls", choice, empty(`Rank ${rank} left no readable dump.`));
  const state = paging(scope, "calls_", "", "desc", 10);
  const found = await scope.analyse(run, "hang/calls", { rank, ...state.rows });
  const opened = found.items[scope.number("call") ?? 0];
  const rows = pagedTable(
    state,
    found,
    [
      { title: "Group", style: "narrow", cell: (call) => call.group },
      { title: "Sequence", cell: (call) => call.sequence },
      { title: "Operator", style: "text", cell: (call) => call.operator },
      { title: "State", style: "text", cell: (call) => STATES[call.state] },
      { title: "Input", style: "text", optional: true, cell: inputOf },
      {
        title: "Called at",
        style: "name",
        optional: true,
        cell: (call) => {
          const index = found.items.indexOf(call);
          const place = call.stack && shortFrame(call.stack.owner ?? "inside PyTorch");
          return place ? action(place, () => drillDown({ call: index }), `call-${index}`) : UNKNOWN;
        },
      },
    ],
    {
      none: "Its dump holds no calls. A dump of unfinished calls is empty if all have finished.",
      marked: (call) => call === opened && call.stack != null,
    },
  );
  const stack = opened?.stack && frameList(opened.stack.frames, opened.stack.owner);
  return panel("Calls", [note(`Of rank ${rank}, the latest first`), choice], rows, stack);
}

/** @param {Api["RecordedCall"]} call */
const inputOf = (call) => [call.input_sizes, call.input_types].filter(Boolean).join(" ") || UNKNOWN;
