"""A device whose clock is below its peers'."""

import statistics
from collections.abc import Iterator

from tracelens.analysers.cluster.typical import TypicalStep, typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.wording import of_the_step, on_ranks, period_evidence, severity_of
from tracelens.analysers.replay.cache import sample_replay
from tracelens.analysers.replay.changes import as_recorded, scaled
from tracelens.analysers.replay.graph import Part
from tracelens.model.findings import Finding
from tracelens.model.schemas.cluster import ClockRow
from tracelens.store.reader import RunData

_ADVICE = "The chip is being throttled. Check its temperature and power limit with npu-smi, or replace the card."


@rule("slow_clock", threshold=0.05)
def slow_clock(run: RunData, threshold: float) -> Iterator[Finding]:
    clocks = {recording.rank: row.mhz for recording in run.recordings for row in recording.rows_as(ClockRow)}
    typical = typical_steps(run)
    usual = statistics.median_high(clocks.values()) if clocks else 0
    slow = {rank: mhz / usual for rank, mhz in clocks.items() if mhz < (1 - threshold) * usual and rank in typical}
    if not slow:
        return
    worst = min(slow, key=slow.__getitem__)
    step = typical[worst]
    lost_ns = round((step.busy_ns or 0) * (1 - slow[worst]))
    gain_ns = _gain_ns(run, slow, step, lost_ns)
    ranks = sorted(slow)
    yield Finding(
        code="slow_clock",
        severity=severity_of(gain_ns, step.period.ns),
        message=f"{on_ranks(ranks)} the AI Core runs at {'as little as ' if len(ranks) > 1 else ''}"
        f"{clocks[worst]:,.0f} MHz, where its peers run at {usual:,.0f} MHz. "
        f"That adds up to {of_the_step(lost_ns, step.period)} to its kernels.",
        advice=_ADVICE,
        ranks=ranks,
        evidence={
            "worst_rank": worst,
            "time_ns": lost_ns,
            **period_evidence(step.period),
            "clock_mhz": clocks[worst],
            "peers_clock_mhz": usual,
        },
        analysis="cluster",
        estimated_gain_ns=gain_ns,
    )


def without_symptoms_of_a_slow_clock(findings: list[Finding]) -> list[Finding]:
    """One cause gets one finding: a rank that is slow because of its clock is not also a `slow_rank`."""
    throttled = {rank for finding in findings if finding.code == slow_clock.code for rank in finding.ranks}
    return [finding for finding in findings if finding.code != "slow_rank" or not throttled.issuperset(finding.ranks)]


def _gain_ns(run: RunData, speeds: dict[int, float], step: TypicalStep, lost_ns: int) -> int:
    replay = sample_replay(run)
    if replay is None:
        return lost_ns
    own_ns = as_recorded(replay)
    for rank, speed in speeds.items():
        own_ns = scaled(own_ns, (replay.pieces.part == Part.COMPUTE) & replay.on_ranks([rank]), speed)
    return min(replay.gain_ns(own_ns), step.period.ns)
