"""Time that a single rank loses, whatever its peers do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tracelens.analysers.cluster.typical import TypicalStep, typical_steps
from tracelens.analysers.findings.wording import of_the_step, on_ranks, period_evidence, severity_of, up_to
from tracelens.model.findings import Evidence, Finding
from tracelens.store.reader import RunData


@dataclass(frozen=True)
class Loss:
    """Time that one rank loses. `sentence` describes it, with {time} where the amount goes."""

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
