"""Time that a single rank loses, whatever its peers do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tracelens.analysers.cluster.flops import flops_by_rank
from tracelens.analysers.cluster.typical import TypicalStep, typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.wording import of_the_step, on_ranks, severity_of, up_to
from tracelens.model.findings import Evidence, Finding
from tracelens.model.schemas.cluster import OverheadRow
from tracelens.store.reader import RunData

_LOW_UTILISATION = 0.3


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
        step_ns = typical[worst].step_ns
        lost = min(losses[worst].time_ns, step_ns)
        sentence = losses[worst].sentence.replace("{time}", up_to(ranks) + of_the_step(lost, step_ns), 1)
        yield Finding(
            code=code,
            severity=severity_of(lost, step_ns),
            message=f"{on_ranks(ranks)} {sentence}",
            advice=advice,
            ranks=ranks,
            evidence={"worst_rank": worst, "time_ns": lost, "step_ns": step_ns, **losses[worst].evidence},
            analysis=analysis,
            estimated_gain_ns=lost,
        )


@rule("host_bound", threshold=0.15)
def host_bound(run: RunData, threshold: float) -> Iterator[Finding]:
    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        if not step.idle_ns:
            return None
        idle = step.idle_ns - (step.input_ns or 0)
        if (late := _overhead(run, rank, step, "late_launch")) is None:
            return Loss(idle, "the device has nothing to run for {time}.", {"idle_ns": step.idle_ns})
        waited = min(idle, late.time_ns)
        return Loss(waited, "the device waits for the host to launch work for {time}.", {"idle_ns": step.idle_ns})

    advice = (
        "Launch fewer, larger kernels (compile the model, capture a graph, raise the batch size), and remove "
        "synchronisations such as .item(). Recording stacks and shapes slows the host too."
    )
    return worst_of_ranks(run, threshold, loss_of, "host_bound", "timeline", advice)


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
        flops = flops_by_rank(run).get(rank)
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
