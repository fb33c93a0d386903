"""Time that a single rank loses, whatever its peers do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tracelens.analysers.cluster.flops import flops_by_rank
from tracelens.analysers.cluster.typical import TypicalStep, typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.wording import of_the_step, on_ranks, period_evidence, severity_of, up_to
from tracelens.analysers.lost_work import cut_off_ranks
from tracelens.model.findings import Evidence, Finding
from tracelens.model.schemas.cluster import OverheadRow
from tracelens.store.reader import RunData

_LOW_UTILISATION = 0.3
_LAUNCH_ADVICE = (
    "Launch fewer, larger kernels (compile the model, capture a graph, raise the batch size), and remove "
    "synchronisations such as .item(). Recording stacks and shapes slows the host too."
)
_PAUSE_ADVICE = (
    "See what the host does in these pauses: compiling, reading data, logging or saving. If it happens only once, "
    "record after a warm-up."
)


@dataclass(frozen=True)
class Loss:
    """`sentence` has a place, {time}, for the time."""

    time_ns: int
    sentence: str
    evidence: Evidence = field(default_factory=dict)


def worst_of_ranks(
    run: RunData,
    threshold: float,
    loss_of: Callable[[int, TypicalStep], Loss | None],
    code: str,
    analysis: str,
    advice: str,
) -> Iterator[Finding]:
    """One finding for all ranks that lose at least `threshold` of their step, with the figures of the worst."""
    typical = typical_steps(run)
    losses = {rank: loss for rank, step in typical.items() if (loss := loss_of(rank, step))}
    ranks = [rank for rank, loss in losses.items() if loss.time_ns >= max(threshold * typical[rank].step_ns, 1)]
    if ranks:
        worst = max(ranks, key=lambda rank: losses[rank].time_ns)
        period = typical[worst].period
        lost = min(losses[worst].time_ns, period.ns)
        sentence = losses[worst].sentence.replace("{time}", up_to(ranks) + of_the_step(lost, period), 1)
        yield Finding(
            code=code,
            severity=severity_of(lost, period.ns),
            message=f"{on_ranks(ranks)} {sentence}",
            advice=advice,
            ranks=ranks,
            evidence={"worst_rank": worst, "time_ns": lost, **period_evidence(period), **losses[worst].evidence},
            analysis=analysis,
            estimated_gain_ns=lost,
        )


@rule("host_bound", threshold=0.15)
def host_bound(run: RunData, threshold: float) -> Iterator[Finding]:
    """Many short gaps and a few long pauses have different causes, so each is a finding of its own."""

    def in_short_gaps(rank: int, step: TypicalStep) -> Loss | None:
        idle_ns = _idle_for_host(run, rank, step)
        if short := _overhead(run, rank, step, "short_gap"):
            idle_ns = min(idle_ns, short.time_ns)
        evidence: Evidence = {"idle_ns": step.idle_ns}
        if _overhead(run, rank, step, "late_launch"):
            return Loss(idle_ns, "the device waits for the host to launch work for {time}.", evidence)
        return Loss(idle_ns, "the device has nothing to run for {time}.", evidence)

    def in_pauses(rank: int, step: TypicalStep) -> Loss | None:
        if (short := _overhead(run, rank, step, "short_gap")) is None:
            return None
        sentence = "the device stands idle in long pauses for {time}"
        if pauses := _overhead(run, rank, step, "pause"):
            sentence += f"; the longest between kernels ends with {pauses.evidence['largest']}"
        return Loss(_idle_for_host(run, rank, step) - short.time_ns, f"{sentence}.", {"idle_ns": step.idle_ns})

    yield from worst_of_ranks(run, threshold, in_short_gaps, "host_bound", "timeline", _LAUNCH_ADVICE)
    yield from worst_of_ranks(run, threshold, in_pauses, "host_bound", "timeline", _PAUSE_ADVICE)


def _idle_for_host(run: RunData, rank: int, step: TypicalStep) -> int:
    """The idle time that input does not explain and, where launches are recorded, that a late one does."""
    idle_ns = (step.idle_ns or 0) - (step.input_ns or 0)
    late = _overhead(run, rank, step, "late_launch")
    return min(idle_ns, late.time_ns) if late else idle_ns


@rule("ai_cpu_fallback", threshold=0.03)
def ai_cpu_fallback(run: RunData, threshold: float) -> Iterator[Finding]:
    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        return _overhead(run, rank, step, "ai_cpu", "operators run on the AI CPU for {time}")

    advice = "Give these operators a type that the AI Core supports (often int32 for int64), or replace them."
    return worst_of_ranks(run, threshold, loss_of, "ai_cpu_fallback", "kernels", advice)


@rule("conversion", threshold=0.05)
def conversion(run: RunData, threshold: float) -> Iterator[Finding]:
    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        return _overhead(run, rank, step, "conversion", "converting layouts and types takes {time}")

    advice = "Keep tensors in one layout and precision between operators, and convert weights once, not in each step."
    return worst_of_ranks(run, threshold, loss_of, "conversion", "kernels", advice)


@rule("low_utilisation", threshold=0.1)
def low_utilisation(run: RunData, threshold: float) -> Iterator[Finding]:
    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        flops = None if rank in cut_off_ranks(run) else flops_by_rank(run).get(rank)
        # MindSpore's own figure has no time: it is a mean over operators, in which the tiny ones count as much.
        if not flops or not flops.time_ns or flops.utilisation is None or flops.utilisation >= _LOW_UTILISATION:
            return None
        counted_ns = flops.time_ns / step.steps
        sentence = (
            f"arithmetic reaches {flops.utilisation:.1%} of the device's peak; at the peak it would save {{time}}."
        )
        evidence: Evidence = {"utilisation": flops.utilisation, "peak_tflops_per_s": flops.peak_tflops_per_s}
        return Loss(round(counted_ns * (1 - flops.utilisation)), sentence, evidence)

    advice = "Use half precision, larger batches, and sizes that are multiples of 16. Start with the largest kernels."
    return worst_of_ranks(run, threshold, loss_of, "low_utilisation", "flops", advice)


def _overhead(run: RunData, rank: int, step: TypicalStep, subject: str, sentence: str = "") -> Loss | None:
    rows = [row for recording in run.ranks[rank] for row in recording.rows_as(OverheadRow) if row.subject == subject]
    if not rows:
        return None
    largest = max(rows, key=lambda row: row.time_ns).largest
    evidence: Evidence = {"largest": largest, "per_step_count": sum(row.count for row in rows) / step.steps}
    return Loss(sum(row.time_ns for row in rows) // step.steps, f"{sentence}, most of all {largest}.", evidence)
