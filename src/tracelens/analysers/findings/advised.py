"""What the rules share that examine one rank's events and replay their fix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tracelens.analysers.advice.fix import Fix
from tracelens.analysers.advice.sample import Sample, sample_of
from tracelens.analysers.cluster.typical import typical_steps
from tracelens.analysers.device_work.labels import Labels
from tracelens.analysers.findings.proposals import Answer, Proposal, Remedy
from tracelens.analysers.findings.wording import of_the_step, on_ranks, period_evidence, severity_of
from tracelens.model.columns import Ints, Mask
from tracelens.model.findings import Evidence, Finding
from tracelens.store.reader import RunData

# A place that holds less of the time is not where the fault is.
_TELLING_SHARE = 0.25
# Whatever stops the host also leaves the device idle, and makes a blocking call costly.
_OFTEN_EFFECTS = ("host_bound", "blocking_call")


@dataclass(frozen=True)
class Advice:
    """`sentence` has a place, {time}, for `time_ns`: what the fault takes in a step."""

    time_ns: int
    sentence: str
    advice: str
    fix: Fix
    evidence: Evidence = field(default_factory=dict)


def busiest_sample(run: RunData) -> Sample | None:
    """The rank that computes longest. The others wait for it, so its kernels are the ones to improve."""
    busy = {rank: step.busy_ns for rank, step in typical_steps(run).items() if step.busy_source == "device"}
    return sample_of(run, max(busy, key=lambda rank: busy[rank] or 0)) if busy else None


def advised(
    run: RunData,
    sample: Sample,
    advice: Advice,
    code: str,
    analysis: str,
    threshold: float,
    *,
    given: Sequence[Fix] = (),
    ranks: list[int] | None = None,
) -> Iterator[Answer]:
    """The finding, if the replay says that the fix gains `threshold` of a step once the `given` ones are made.

    By default it names the ranks on which the fix saves about as much as on the sample's.
    """
    step = typical_steps(run)[sample.rank]
    least_ns = max(threshold * step.step_ns, 1)
    # A replay is worth its time only if the fix could gain enough.
    if advice.fix.most_ns < least_ns * sample.steps:
        return
    gain_ns = min(sample.gain_ns(advice.fix, given), step.period.ns)
    if gain_ns >= least_ns:
        finding = described(run, sample, advice, code, analysis, ranks or sample.ranks_helped(advice.fix))
        finding.estimated_gain_ns, finding.gain_basis = gain_ns, "replay"
        finding.severity = severity_of(gain_ns, step.period.ns)
        shares_left, released = sample.effect_of(advice.fix)
        remedy = Remedy(lambda replay, own_ns: own_ns * shares_left, released)
        yield Proposal(finding, remedy, is_bounded=True, may_be_effect=code in _OFTEN_EFFECTS)


def described(run: RunData, sample: Sample, advice: Advice, code: str, analysis: str, ranks: list[int]) -> Finding:
    """A finding without a gain."""
    period = typical_steps(run)[sample.rank].period
    time_ns = min(advice.time_ns, period.ns)
    measured = of_the_step(time_ns, period) + (f" on rank {sample.rank}" if len(ranks) > 1 else "")
    return Finding(
        code=code,
        severity=severity_of(time_ns, period.ns),
        message=f"{on_ranks(ranks)} {advice.sentence.replace('{time}', measured, 1)}",
        advice=advice.advice,
        ranks=ranks,
        evidence={
            "worst_rank": sample.rank,
            "time_ns": time_ns,
            **period_evidence(period),
            "steps_examined": sample.steps if period.is_step else None,
            **advice.evidence,
        },
        analysis=analysis,
    )


def main_place(places: Labels[str], weights: Ints) -> str | None:
    heaviest = places.heaviest(weights)
    return heaviest[0] if heaviest and heaviest[1] >= _TELLING_SHARE * weights.sum() else None


def place_of_kernels(sample: Sample, rows: Mask) -> tuple[str, Evidence]:
    """Words that say where some kernels come from, to follow a sentence's last word; and the same as evidence."""
    weights = sample.work.durations * rows
    module, line = (main_place(sample.origins.innermost(level), weights) for level in ("module", "line"))
    place = f"{module}, at {line}" if module and line else module or line
    return f", most of all in {place}" if place else "", {"module": module, "line": line}
