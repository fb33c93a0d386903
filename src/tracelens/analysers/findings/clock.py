"""A device whose clock is below its peers'."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

from tracelens.analysers.cluster.typical import typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.proposals import Answer, Proposal, Remedy
from tracelens.analysers.findings.wording import of_the_step, on_ranks, period_evidence, severity_of
from tracelens.analysers.replay.arrays import Floats
from tracelens.analysers.replay.cache import joined_replay
from tracelens.analysers.replay.changes import scaled
from tracelens.analysers.replay.graph import Part
from tracelens.analysers.replay.replay import Replay
from tracelens.model.findings import Finding
from tracelens.model.schemas.cluster import ClockRow
from tracelens.store.reader import RunData

_ADVICE = "The chip is being throttled. Check its temperature and power limit with npu-smi, or replace the card."


@rule("slow_clock", threshold=0.05)
def slow_clock(run: RunData, threshold: float) -> Iterator[Answer]:
    clocks = {recording.rank: row.mhz for recording in run.recordings for row in recording.rows_as(ClockRow)}
    typical = typical_steps(run)
    usual = statistics.median_high(clocks.values()) if clocks else 0
    slow = {rank: mhz / usual for rank, mhz in clocks.items() if mhz < (1 - threshold) * usual and rank in typical}
    if not slow:
        return
    worst = min(slow, key=slow.__getitem__)
    step = typical[worst]
    lost_ns = round((step.busy_ns or 0) * (1 - slow[worst]))
    remedy, replay = Remedy(partial(_at_full_speed, slow)), joined_replay(run)
    gain_ns = min(remedy.gain_ns(replay), step.period.ns) if replay else lost_ns
    ranks = sorted(slow)
    finding = Finding(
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
        gain_basis="replay" if replay else "totals",
    )
    yield Proposal(finding, remedy) if replay else finding


def without_symptoms_of_a_slow_clock(answers: list[Answer]) -> list[Answer]:
    """One cause gets one finding: a rank that is slow because of its clock is not also a `slow_rank`."""
    findings = [answer.finding if isinstance(answer, Proposal) else answer for answer in answers]
    throttled = {rank for finding in findings if finding.code == slow_clock.code for rank in finding.ranks}
    is_symptom = [finding.code == "slow_rank" and throttled.issuperset(finding.ranks) for finding in findings]
    return [answer for answer, is_left_out in zip(answers, is_symptom, strict=True) if not is_left_out]


def _at_full_speed(speeds: dict[int, float], replay: Replay, own_ns: Floats) -> Floats:
    of_ranks = np.array([speeds.get(rank, 1) for rank in replay.ranks])
    return scaled(own_ns, replay.pieces.part == Part.COMPUTE, of_ranks[replay.rank_position])
