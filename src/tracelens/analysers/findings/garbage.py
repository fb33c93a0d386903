"""Python's garbage collections. Each stops one rank, and so all that wait for it."""

from collections.abc import Iterator

import numpy as np

from tracelens.analysers.cluster.typical import period_of
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.proposals import Proposal, Remedy
from tracelens.analysers.findings.wording import in_each, on_ranks, period_evidence, severity_of
from tracelens.analysers.replay import changes
from tracelens.analysers.replay.cache import joined_replay
from tracelens.model.findings import Finding
from tracelens.model.units import duration
from tracelens.store.reader import RunData


@rule("garbage_collection", threshold=0.05)
def garbage_collection(run: RunData, threshold: float) -> Iterator[Proposal]:
    if (period := period_of(run)) is None or (replay := joined_replay(run)) is None:
        return
    times = np.nan_to_num(changes.time_by_step(replay, changes.as_recorded(replay), changes.collection_pieces(replay)))
    least_ns = max(threshold * period.ns, 1)
    if times.sum() / len(replay.steps) < least_ns:
        return
    is_long = times >= min(least_ns, times.max() / 2)
    ranks = [rank for rank, row in zip(replay.ranks, is_long, strict=True) if row.any()]
    steps_hit, time_ns = int(is_long.any(axis=0).sum()), round(times.max(axis=0).mean())
    message = f"{on_ranks(ranks)} Python's garbage collection takes up to {duration(times.max())} {in_each(period)}"
    if period.is_step:
        message += f", in {steps_hit} of {len(replay.steps)} steps"
    advice = "Call gc.freeze() and gc.disable() once the model is built, then gc.collect() every few hundred steps"
    if len(replay.ranks) > 1:
        advice += ", on all ranks in the same step"
        if not is_long[:, is_long.any(axis=0)].all():
            message += ". The ranks collect in different steps, and each time the others wait"
    finding = Finding(
        code="garbage_collection",
        severity=severity_of(time_ns, period.ns),
        message=f"{message}.",
        advice=f"{advice}.",
        ranks=ranks,
        evidence={"time_ns": time_ns, "longest_ns": round(times.max()), "steps": steps_hit, **period_evidence(period)},
        analysis="critical-path",
        estimated_gain_ns=time_ns,
    )
    yield Proposal(finding, Remedy.scaling(changes.collection_pieces), can_hide=True, is_rare=True)
