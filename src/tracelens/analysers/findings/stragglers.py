"""Ranks and stages that the others wait for."""

import statistics
from collections.abc import Iterator

from tracelens.analysers.cluster.flops import flops_by_rank
from tracelens.analysers.cluster.layout import ranks_by_stage
from tracelens.analysers.cluster.peers import peer_groups
from tracelens.analysers.cluster.typical import TypicalStep, typical_steps
from tracelens.analysers.cluster.view import cluster_ranks
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.paired import PairedSteps
from tracelens.analysers.findings.wording import in_each, of_the_step, period_evidence, severity_of
from tracelens.analysers.lost_work import cut_off_ranks
from tracelens.model.findings import Finding
from tracelens.model.units import duration, ranks_in_words, share
from tracelens.store.reader import RunData

# A host's time also holds whatever else its machine is doing, which comes in bursts longer than a step.
_STANDARD_ERRORS = {"device": 3, "graph": 3, "host": 6}
# A rate is a ratio of two totals, which one stall can move; smaller differences are left to the busy time.
_SLOWER_RATE = 0.85
_MOST_NAMED = 20


@rule("slow_rank", threshold=0.05)
def slow_rank(run: RunData, threshold: float) -> list[Finding]:
    typical = typical_steps(run)
    found: list[Finding] = []
    for group in peer_groups(run):
        for source, errors in _STANDARD_ERRORS.items():
            peers = {rank: typical[rank] for rank in group if rank in typical and typical[rank].busy_source == source}
            if len(peers) > 1:
                found += _slow_among(run, peers, threshold, errors)
    return sorted(found, key=lambda finding: -(finding.estimated_gain_ns or 0))[:_MOST_NAMED]


def _slow_among(run: RunData, peers: dict[int, TypicalStep], threshold: float, errors: int) -> Iterator[Finding]:
    flops, view = flops_by_rank(run), cluster_ranks(run)
    usual_ns = statistics.median_low(step.busy_ns or 0 for step in peers.values())
    usual_error = statistics.median(step.busy_error_ns for step in peers.values())
    rates = {rank: rate for rank in peers if rank in flops and (rate := flops[rank].tflops_per_s)}
    # Operators whose kernels were lost would count without their time.
    rates = {rank: rate for rank, rate in rates.items() if rank not in cut_off_ranks(run)}
    usual_rate = statistics.median_high(rates.values()) if len(rates) > 1 else None
    waits = {rank: waited / step.steps for rank, step in peers.items() if (waited := view[rank].waited_ns) is not None}
    paired = PairedSteps([step.busy_by_step for step in peers.values()])
    for rank, step in peers.items():
        busy = step.busy_ns or 0
        extra, least = busy - usual_ns, max(threshold * step.step_ns, 1)
        is_busier = extra >= max(least, errors * (step.busy_error_ns + usual_error))
        if not is_busier and (behind := paired.behind_by(step.busy_by_step, least)) is not None:
            extra, is_busier = behind, True
        rate, lost_to_rate = rates.get(rank), 0
        if rate and usual_rate and rate < _SLOWER_RATE * usual_rate and step.busy_source != "host":
            lost_to_rate = round(busy * (flops[rank].coverage or 1) * (1 - rate / usual_rate))
        # A lower rate costs a step nothing unless the rank also takes longer.
        if not is_busier and (lost_to_rate < threshold * step.step_ns or extra < lost_to_rate / 2):
            continue
        others_waits = [wait for other, wait in waits.items() if other != rank]
        usual_wait = statistics.median(others_waits) if others_waits else None
        message = f"Rank {rank} is busier than its peers by {of_the_step(extra, step.period)}"
        if lost_to_rate and rate and usual_rate:
            message += f", and computes at {share(rate, usual_rate)} of their FLOP rate"
        if usual_wait is not None and usual_wait >= extra / 4:
            message += f"; they wait {duration(usual_wait)} {in_each(step.period)} in collectives"
        yield Finding(
            code="slow_rank",
            severity=severity_of(extra, step.period.ns),
            message=message + ".",
            advice=_advice(step, is_slow_device=bool(lost_to_rate)),
            ranks=[rank],
            evidence={
                "busy_ns": busy,
                "peers_busy_ns": usual_ns,
                "peers": len(peers) - 1,
                **period_evidence(step.period),
                "rate_tflops_per_s": rate,
                "peers_rate_tflops_per_s": usual_rate,
                "peers_wait_ns": None if usual_wait is None else round(usual_wait),
            },
            analysis="cluster",
            estimated_gain_ns=extra,
        )


def _advice(step: TypicalStep, *, is_slow_device: bool) -> str:
    if is_slow_device:
        return "Check this device's clock, temperature and other users, or swap it."
    work = "operators" if step.busy_source == "host" else "kernels"
    return f"Compare its {work} with a peer's: look for extra work, larger inputs, or a busy or throttled machine."


@rule("stage_imbalance", threshold=0.05)
def stage_imbalance(run: RunData, threshold: float) -> Iterator[Finding]:
    # Forward and backward time includes waiting for the other stages, so only device time can tell them apart.
    typical = {rank: step for rank, step in typical_steps(run).items() if step.busy_source in ("device", "host")}
    stages = {stage: ranks for stage, ranks in ranks_by_stage(run, list(typical)).items() if stage is not None}
    if len(stages) < 2:
        return
    # The low median: one slow card does not make its stage heavy.
    busy = {
        stage: statistics.median_low(typical[rank].busy_ns or 0 for rank in ranks) for stage, ranks in stages.items()
    }
    heaviest, lightest = max(busy, key=busy.__getitem__), min(busy, key=busy.__getitem__)
    ranks, mean = stages[heaviest], round(statistics.mean(busy.values()))
    period, gain = typical[ranks[0]].period, busy[heaviest] - mean
    advice = "Move layers from this stage to lighter ones. The stage with the output layer often needs fewer."
    if len(ranks) == 1:
        advice += " With one rank in the stage, a slow device looks the same: compare FLOP rates."
    if gain >= max(threshold * period.ns, 1):
        yield Finding(
            code="stage_imbalance",
            severity=severity_of(gain, period.ns),
            message=f"Pipeline stage {heaviest} ({ranks_in_words(ranks)}) computes for {duration(busy[heaviest])} "
            f"{in_each(period)}, stage {lightest} for {duration(busy[lightest])}.",
            advice=advice,
            ranks=ranks,
            evidence={"stage": heaviest, "busy_ns": busy[heaviest], "mean_busy_ns": mean, **period_evidence(period)},
            analysis="cluster",
            estimated_gain_ns=gain,
        )
