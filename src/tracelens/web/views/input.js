/** The input pipeline's operators as a tree, with its bottleneck. */
import { runLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { counted, duration, percent } from "../core/format.js";
import { rankSelect } from "../ui/controls.js";
import { badge, figures, link, meter, note, panel } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const ranks = run.overview.available.pipeline;
  if (!ranks) return waits(scope, run);
  const content = scope.live((scope) => pipeline(scope, run, scope.rank(ranks)));
  return panel("Input pipeline", rankSelect(scope, ranks), content);
}

/** @type {(scope: Scope, run: Run, rank: number) => Promise<Child>} */
async function pipeline(scope, run, rank) {
  const found = await scope.analyse(run, "pipeline", { rank });
  const { bottleneck, batch_times: batch, host_cpu: cpu, operators } = found;
  const headline = figures([
    bottleneck && ["Slowest operator", bottleneck.name],
    found.empty_queue_share != null && ["No batch was ready", `${percent(found.empty_queue_share)} of the time`],
    batch?.get_ns != null && ["Wait for a batch", duration(batch.get_ns)],
    batch?.push_ns != null && ["Sending it to the device", duration(batch.push_ns)],
    cpu?.idle != null && ["Host processors idle", percent(cpu.idle / 100)],
  ]);
  const roots = operators.filter(({ parent }) => !operators.some(({ id }) => id === parent));
  const seen = new Set();
  /** @type {(operator: Api["PipelineOperator"]) => Child} */
  const branch = (operator) => {
    if (seen.has(operator)) return null;
    seen.add(operator);
    const children = operators.filter(({ id }) => operator.children.includes(id));
    return h("li", {}, node(operator, operator.id === bottleneck?.id), h("ul", {}, children.map(branch)));
  };
  const legend =
    "Data flows upwards, to the device. The slowest operator has a full queue below it and an empty one of its own. " +
    "It costs training time only if often no batch is ready.";
  const tree = roots.length
    ? [h("ul", { class: "tree" }, roots.map(branch)), note(legend)]
    : note("The dataset's operators were not recorded.");
  return [headline, tree];
}

/** @type {(operator: Api["PipelineOperator"], isSlowest: boolean) => Child} */
function node({ name, workers, queue, cpu }, isSlowest) {
  return h(
    "div",
    { class: `node row ${isSlowest ? "bottleneck" : ""}` },
    h("strong", {}, name),
    isSlowest && badge("slowest", "warning"),
    workers != null && note(counted(workers, "worker")),
    cpu?.user != null && note(`CPU ${percent((cpu.user + (cpu.system ?? 0)) / 100)}`),
    queue
      ? h(
          "span",
          { class: "push" },
          `Queue empty ${percent(queue.empty_share)} of the time · mean fill ${percent(queue.use)}`,
          meter(queue.use ?? 0),
        )
      : h("span", { class: "push muted" }, "No queue of its own"),
  );
}

/** Only MindSpore records its pipeline; other profiles still tell how long each rank waited. @type {typeof view} */
async function waits(scope, run) {
  const state = paging(scope, "", "input_ns");
  const found = await scope.analyse(run, "cluster", state.query);
  const hasSteps = found.items.every((rank) => rank.recording_ns == null);
  const rows = pagedTable(state, found, [
    {
      title: "Rank",
      style: "text",
      sort: "rank",
      cell: ({ rank }) =>
        run.overview.available.timeline?.includes(rank) ? link(runLink(run.id, "timeline", { rank }), rank) : rank,
    },
    quantity("Waiting for input", "input_ns", duration, { bar: true }),
    hasSteps ? quantity("Step time", "step_ns", duration) : quantity("Recording", "recording_ns", duration),
  ]);
  return panel(
    "Waiting for input",
    note(hasSteps ? "Medians over the steps" : "Over the whole recording, which marks no steps"),
    rows,
    note("This profile does not record the pipeline's own operators."),
  );
}
