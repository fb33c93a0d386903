"""Time that the stages of a pipeline lose in waiting for each other."""

import statistics
from collections.abc import Iterator

import numpy as np

from tracelens.analysers.cluster.layout import ranks_by_stage
from tracelens.analysers.cluster.typical import period_of
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.proposals import Proposal, Remedy
from tracelens.analysers.findings.wording import in_each, of_the_step, period_evidence, severity_of
from tracelens.analysers.findings.work import work_of
from tracelens.analysers.replay import changes
from tracelens.analysers.replay.cache import joined_replay
from tracelens.model.findings import Finding
from tracelens.model.units import duration, ranks_in_words
from tracelens.store.reader import RunData


@rule("stage_imbalance", threshold=0.05)
def stage_imbalance(run: RunData, threshold: float) -> Iterator[Proposal]:
    stages, period = _stages(run), period_of(run)
    if len(stages) < 2 or period is None:
        return
    # The low median: one slow card does not make its stage heavy.
    busy = {
        stage: statistics.median_low(work_of(run)[rank].median_ns for rank in ranks) for stage, ranks in stages.items()
    }
    heaviest, lightest = max(busy, key=busy.__getitem__), min(busy, key=busy.__getitem__)
    ranks, mean = stages[heaviest], round(statistics.mean(busy.values()))
    excess_ns = busy[heaviest] - mean
    if excess_ns < max(threshold * period.ns, 1):
        return
    advice = "Move layers from this stage to lighter ones. The stage with the output layer often needs fewer."
    if len(ranks) == 1:
        advice += " With one rank in the stage, a slow device looks the same: compare FLOP rates."
    finding = Finding(
        code="stage_imbalance",
        severity=severity_of(excess_ns, period.ns),
        message=f"Pipeline stage {heaviest} ({ranks_in_words(ranks)}) computes for {duration(busy[heaviest])} "
        f"{in_each(period)}, stage {lightest} for {duration(busy[lightest])}.",
        advice=advice,
        ranks=ranks,
        evidence={"stage": heaviest, "busy_ns": busy[heaviest], "mean_busy_ns": mean, **period_evidence(period)},
        analysis="cluster",
        estimated_gain_ns=excess_ns,
    )
    remedy = Remedy(lambda replay, own_ns: changes.with_equal_stages(replay, own_ns, list(stages.values())))
    yield Proposal(finding, remedy, can_hide=True, may_be_effect=True)


@rule("pipeline_bubble", threshold=0.15)
def pipeline_bubble(run: RunData, threshold: float) -> Iterator[Proposal]:
    stages, period = _stages(run), period_of(run)
    if len(stages) < 2 or period is None or not period.is_step or not (replay := joined_replay(run)):
        return
    if not replay.is_between_stages.any():
        return
    # What is left once the work is balanced and transfers are free is the schedule's doing.
    work = changes.computation(replay)
    own_ns = changes.with_transfers_scaled(replay, changes.balanced(replay, changes.as_recorded(replay)), 0)
    times = changes.time_by_step(replay, own_ns, work)
    own_ns = changes.scaled_by_step(replay, own_ns, work, changes.ratio(np.nanmean(times, keepdims=True), times))
    ideal_ns = replay.outcome(own_ns).step_ns
    bubble_ns = ideal_ns - replay.outcome(own_ns, released=replay.is_between_stages).step_ns
    if bubble_ns < max(threshold * period.ns, 1):
        return
    finding = Finding(
        code="pipeline_bubble",
        severity=severity_of(bubble_ns, period.ns),
        message=f"Even with balanced stages and free transfers, the {len(stages)} pipeline stages would wait for each "
        f"other for {of_the_step(bubble_ns, period)} while the pipeline fills and drains.",
        advice="Cut each batch into more micro-batches, or use an interleaved or zero-bubble schedule. The gain is "
        "that of no bubble at all, which more micro-batches only approach.",
        ranks=sorted(rank for ranks in stages.values() for rank in ranks),
        evidence={"stages": len(stages), "time_ns": bubble_ns, "balanced_step_ns": ideal_ns, **period_evidence(period)},
        analysis="critical-path",
        estimated_gain_ns=bubble_ns,
    )
    yield Proposal(finding, Remedy(released=replay.is_between_stages), is_bounded=True, can_hide=True)


def _stages(run: RunData) -> dict[int, list[int]]:
    # Forward and backward time includes waiting for the other stages, so it cannot tell them apart.
    ranks = [rank for rank, work in work_of(run).items() if work.source != "graph"] if len(run.ranks) > 1 else []
    return {stage: members for stage, members in ranks_by_stage(run, ranks).items() if stage is not None}
