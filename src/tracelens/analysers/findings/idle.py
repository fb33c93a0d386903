"""A device that waits: for the host, for another stream, or for no recorded reason."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracelens.analysers.advice.fix import Fix
from tracelens.analysers.advice.sample import Sample
from tracelens.analysers.advice.waiting import IdleKind, kinds_of, without_gaps
from tracelens.analysers.cluster.typical import TypicalStep, typical_steps
from tracelens.analysers.device_work.labels import Labels
from tracelens.analysers.findings.advised import Advice, advised, described, main_place
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.device import Loss, worst_of_ranks
from tracelens.analysers.findings.fusion import chains_rule, optimizer_rule, unfused_work
from tracelens.analysers.findings.host_calls import host_call_fixes, idle_for_host, idlest_sample
from tracelens.analysers.findings.proposals import Answer
from tracelens.analysers.findings.wording import in_each
from tracelens.model.columns import Mask
from tracelens.model.findings import Evidence
from tracelens.model.tables import Kind
from tracelens.model.units import duration
from tracelens.store.reader import RunData

_WORDS: dict[IdleKind, tuple[str, str]] = {
    "overhead": (
        "the CPU launches kernels more slowly than the device runs them",
        "Launch fewer, larger kernels: raise the batch size, apply torch.compile, or capture the step in a graph.",
    ),
    "host": (
        "the CPU runs code outside any operator",
        "Take that code off the critical path: move it into DataLoader workers or a background thread, or run it on "
        "the device. If it runs only once, record after a warm-up.",
    ),
    "operator": (
        "the CPU spends a long time in operators or runtime calls",
        "If this loads or tunes kernels for the first time, record after a warm-up. Otherwise move those "
        "operators to the device, or out of the step.",
    ),
    "allocation": (
        "the CPU allocates or frees memory",
        "If these are the first allocations, record after a warm-up. Otherwise remove empty_cache() from the loop, "
        "keep shapes steady, or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    ),
    "sync": (
        "the CPU is in a blocking call or copy",
        "Copy from pinned memory (pin_memory=True) with non_blocking=True, and read results less often.",
    ),
}
_PROFILER_OVERHEAD = " The profiler slows the CPU too, so compare this step time with the job's own."
_STACK_OVERHEAD = " Recording stacks slows the CPU too, so confirm this without with_stack."
_NO_LAUNCH = (
    "Look at the longest gaps on the timeline. The work may have been launched before the recording began, or by a "
    "thread or a library that the profiler does not see."
)
_CUT_TRACE = (
    "Another process may share the device. Or the trace lacks kernels, as one does that was cut to a single step: "
    "record three whole steps or more."
)
_NO_HOST = (
    "The profile does not link the kernels to the CPU. Record with ProfilerActivity.CPU too, and keep the timeline. "
    "The usual causes are slow launches of small kernels, and waiting for input."
)
_NOT_EXAMINED = "The findings could not replay these steps. Ask the analysis idle for the causes."
# Of the rule's threshold: what its largest cause must still gain once more specific advice has been followed.
_LEAST_OF_THRESHOLD = 1 / 3


@dataclass(frozen=True)
class _Idle:
    sample: Sample
    step: TypicalStep
    # Those that are idle for the threshold or longer.
    ranks: list[int]
    kinds: Labels[IdleKind]

    def rows(self, *kinds: IdleKind) -> Mask:
        return self.kinds.where(kinds.__contains__)

    def time_ns(self, *kinds: IdleKind) -> int:
        return self.sample.per_step(self.sample.gaps.durations[self.rows(*kinds)])

    def place(self, kind: IdleKind) -> tuple[str, Evidence]:
        """Words that say where the host is, to follow a sentence's last word; and the same as evidence."""
        gaps = self.sample.gaps
        weights = gaps.durations * self.rows(kind)
        # From the outside in, each among the gaps of the one before, so that together they name one place.
        layers = {"frame": gaps.frames if gaps.frames.known.any() else gaps.annotations}
        if kind != "overhead":
            layers |= {"operator": gaps.operators, "call": gaps.calls}
        evidence: Evidence = {"frame": None, "operator": None, "call": None}
        for key, names in layers.items():
            if place := main_place(names, weights):
                evidence[key] = place
                weights = weights * names.where(place.__eq__)
        places = [str(place) for place in reversed(evidence.values()) if place]
        return f", most of all in {' in '.join(places)}" if places else "", evidence


def _idle(run: RunData, threshold: float) -> _Idle | None:
    typical = typical_steps(run)
    ranks = [rank for rank, step in typical.items() if idle_for_host(step) >= max(threshold * step.step_ns, 1)]
    sample = idlest_sample(run) if ranks else None
    if sample is None or sample.rank not in ranks:
        return None
    step = typical[sample.rank]
    return _Idle(sample, step, ranks, kinds_of(sample.gaps, step.step_ns))


@rule("host_bound", threshold=0.15)
def host_bound(run: RunData, threshold: float) -> Iterator[Answer]:
    """The largest cause, and any other that passes the threshold by itself."""
    idle = _idle(run, threshold)
    if idle is None or idle.time_ns(*_WORDS) < threshold * idle.step.step_ns:
        return
    given = _more_specific_fixes(run, idle.sample)
    for position, kind in enumerate(sorted(_WORDS, key=idle.time_ns, reverse=True)):
        least = threshold * _LEAST_OF_THRESHOLD if position == 0 else threshold
        if idle.time_ns(kind) >= max(least * idle.step.step_ns, 1):
            advice = _host_advice(idle, kind)
            yield from advised(run, idle.sample, advice, "host_bound", "idle", least, given=given, ranks=idle.ranks)


def _host_advice(idle: _Idle, kind: IdleKind) -> Advice:
    sample, rows = idle.sample, idle.rows(kind)
    cause, cure = _WORDS[kind]
    place, evidence = idle.place(kind)
    count = int(rows.sum())
    has_stacks = len(sample.work.host.select(Kind.PYTHON)) > 0
    sentence = f"the device is idle for {{time}} because {cause}{place}."
    if kind == "overhead":
        number = f"{count / sample.steps:,.0f} {in_each(idle.step.period)}"
        sentence += f" The gaps are short: {number}, of {duration(sample.gaps.durations[rows].mean())} on average."
        cure += _STACK_OVERHEAD if has_stacks else _PROFILER_OVERHEAD
    elif not place and not has_stacks:
        cure = f"Record with with_stack=True to see which function it is. {cure}"
    cause_name = {"overhead": "launch", "operator": "launch"}.get(kind, kind)
    evidence |= {"cause": cause_name, "idle_ns": idle.step.idle_ns, "per_step_count": count / sample.steps}
    return Advice(idle.time_ns(kind), sentence, cure, without_gaps(sample.gaps, rows), evidence)


def _more_specific_fixes(run: RunData, sample: Sample) -> Sequence[Fix]:
    """Those that have a finding of their own. The idle time that they end is not counted a second time."""
    fixes = host_call_fixes(run)
    unfused = unfused_work(run)
    if unfused and unfused.sample is sample:
        for found, own_rule in ((unfused.optimizer, optimizer_rule), (unfused.chains, chains_rule)):
            if found and list(own_rule(run, run.settings.thresholds.get(own_rule.code, own_rule.threshold))):
                fixes.append(found.fix)
    return fixes


@rule("stalled_device", threshold=0.15)
def stalled_device(run: RunData, threshold: float) -> Iterator[Answer]:
    idle = _idle(run, threshold)
    if idle is None or idle.time_ns("stall") < max(threshold * idle.step.step_ns, 1):
        return
    place, evidence = idle.place("stall")
    if idle.sample.shares_process:
        sentence = "the device is idle for {time} while another GPU of the same process works."
        cure = "The GPUs take turns. Split the batch into micro-batches that overlap, or run one process for each GPU."
    else:
        sentence = "the device is idle for {time} although its next work has been launched."
        if evidence["call"]:
            sentence += f" The CPU waits meanwhile{place}."
        cure = f"The CPU is not the cause. The stream may wait for another device. {_CUT_TRACE}"
    advice = Advice(idle.time_ns("stall"), sentence, cure, Fix(), evidence)
    yield described(run, idle.sample, advice, "stalled_device", "idle", idle.ranks)


@rule("unexplained_idle", threshold=0.1)
def unexplained_idle(run: RunData, threshold: float) -> Iterator[Answer]:
    idle = _idle(run, threshold)
    if idle is None:
        yield from _from_totals(run, threshold)
        return
    sample = idle.sample
    time_ns = idle.time_ns("unexplained")
    if time_ns < max(threshold * idle.step.step_ns, 1):
        return
    if sample.recording.has("launches"):
        gaps = sample.gaps
        lacks_launch = idle.rows("unexplained") & (sample.work.calls[gaps.next_work] < 0)
        if 2 * sample.per_step(gaps.durations[lacks_launch]) > time_ns:
            reason, cure = "the launch of the next work was not recorded", _NO_LAUNCH
        else:
            reason, cure = "the next work has been launched, and waits for nothing", _CUT_TRACE
        advice = Advice(
            time_ns, f"the device is idle for {{time}}, and the trace shows no cause: {reason}.", cure, Fix()
        )
        yield described(run, sample, advice, "unexplained_idle", "idle", idle.ranks)
        return
    advice = Advice(time_ns, "the device has nothing to run for {time}.", _NO_HOST, Fix())
    finding = described(run, sample, advice, "unexplained_idle", "idle", idle.ranks)
    # Without the host there is no cure to replay, but none could gain more than this.
    yield finding.model_copy(update={"estimated_gain_ns": min(time_ns, idle.step.period.ns), "gain_basis": "totals"})


def _from_totals(run: RunData, threshold: float) -> Iterator[Answer]:
    """How long the device was idle, but not when: from a summary, or for steps that cannot be replayed."""

    def loss_of(rank: int, step: TypicalStep) -> Loss:
        return Loss(idle_for_host(step), "the device has nothing to run for {time}.")

    if run.has("launches"):
        return worst_of_ranks(run, threshold, loss_of, "unexplained_idle", "idle", _NOT_EXAMINED)
    return worst_of_ranks(run, threshold, loss_of, "unexplained_idle", "steps", _NO_HOST)
