/** The list of runs. */
import { choose, onParameters, pageLink, parameterList, runLink, setParameters } from "../core/address.js";
import { h } from "../core/dom.js";
import { count, dateTime, percent, size, UNKNOWN } from "../core/format.js";
import { searchBox } from "../ui/controls.js";
import { marksOf } from "../ui/marks.js";
import { action, badge, link, panel, row, stack } from "../ui/parts.js";
import { pagedTable, paging } from "../ui/table.js";
import { asBaseline } from "./compare.js";
import { isDump } from "./dumps.js";
import { editButton } from "./run_editor.js";
import { uploader } from "./upload.js";

const RECORDING = `with torch.profiler.profile(
    record_shapes=True, profile_memory=True,
    on_trace_ready=torch.profiler.tensorboard_trace_handler("runs/first"),
) as profiler:
    for batch in batches:
        train(batch)
        profiler.step()`;

/** @param {Scope} scope */
export async function page(scope) {
  const { may_write: mayWrite } = await scope.get("service");
  const controls = [searchBox(scope, "search", "Search runs"), scope.live(pickedActions), mayWrite && uploader(scope)];
  const rows = scope.live((scope) => list(scope, mayWrite));
  return panel("Runs", controls, rows);
}

/** @param {Scope} scope */
function pickedActions(scope) {
  const picked = scope.list("pick");
  const compare = async () => {
    const runs = await Promise.all(picked.map(scope.runInfo));
    location.hash = runs.every(isDump)
      ? runLink(picked[1], "dumps", { reference: picked[0] })
      : pageLink("compare", { baseline: asBaseline(picked[0]), candidate: picked[1] });
  };
  const plot = () => location.assign(pageLink("scalars", { run: picked }));
  return row(
    h("span", { class: "muted" }, picked.length ? `${picked.length} ticked` : "Tick a baseline, then a candidate"),
    h("button", { disabled: picked.length !== 2, onclick: compare }, "Compare"),
    h("button", { disabled: !picked.length, onclick: plot }, "Plot scalars"),
  );
}

/** @param {Scope} scope @param {boolean} mayWrite */
async function list(scope, mayWrite) {
  const state = paging(scope, "", "", "asc", 100);
  const [search, label] = [scope.text("search"), scope.list("label")];
  const runs = await scope.watch(() => scope.get("runs", { words: search, label, ...state.rows }));
  if (!runs.total && !search && !label.length) return firstSteps();
  const filter =
    label.length > 0 &&
    row(
      `With the label ${label.join(", ")}`,
      link(pageLink("history", { label: label.join(", ") }), "See their history"),
      action("Show all runs", () => choose({ label: null })),
    );
  const rows = pagedTable(
    state,
    runs,
    [
      { title: "Pick", style: "narrow", cell: (run) => tick(scope, run) },
      { title: "Name", style: "prose", cell: (run) => link(runLink(run.id), run.name) },
      { title: "Kind", style: "text", cell: (run) => run.formats.join(", ") },
      { title: "Labels", style: "prose", cell: (run) => marksOf(run) ?? UNKNOWN, optional: true },
      { title: "Status", style: "text", cell: status },
      { title: "Ranks", cell: (run) => count(run.rank_count) },
      {
        title: "Notices",
        cell: (run) =>
          run.notice_count
            ? link(runLink(run.id, "overview", { show: "Notices" }), count(run.notice_count))
            : count(run.notice_count),
      },
      { title: "Size", cell: (run) => size(run.size_bytes) },
      { title: "Changed", cell: (run) => dateTime(run.modified_at) },
      mayWrite && { title: "Edit", style: "narrow", cell: (run) => editButton(run, scope.redraw) },
    ],
    { none: "No run matches." },
  );
  return [filter, rows];
}

/** @type {(scope: Scope, run: Api["RunInfo"]) => HTMLElement} */
function tick(scope, run) {
  const onchange = () => {
    const others = parameterList("pick").filter((id) => id !== run.id);
    setParameters({ pick: box.checked ? [...others, run.id] : others });
  };
  const box = h("input", { type: "checkbox", "aria-label": `Pick ${run.name}`, "data-key": run.id, onchange });
  const show = () => {
    box.checked = parameterList("pick").includes(run.id);
  };
  show();
  onParameters(scope.signal, show);
  return box;
}

/** @param {Api["RunInfo"]} run */
function status({ status, progress }) {
  if (status === "failed") return badge("could not be read", "error");
  if (status !== "loading") return h("span", { class: "muted" }, status === "ready" ? "ready" : "read when opened");
  return [h("progress", { value: progress, "aria-label": "Loaded" }), progress != null && ` ${percent(progress)}`];
}

function firstSteps() {
  return stack(
    h("h3", {}, "No runs yet"),
    h("p", {}, "Record a profile into the folder that this server watches, and it appears here by itself. In PyTorch:"),
    h("pre", {}, RECORDING),
    h(
      "p",
      {},
      "Output of torch_npu, msprof, MindSpore and TensorBoard is read too. You can also drop a trace or an archive here.",
    ),
    h("p", {}, "To look around first, run ", h("code", {}, "tracelens demo"), "."),
  );
}
