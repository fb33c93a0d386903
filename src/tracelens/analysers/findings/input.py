"""Waiting for the next batch."""

from collections.abc import Iterator
from itertools import zip_longest
from statistics import fmean

import numpy as np

from tracelens.analysers.advice.sample import sample_of
from tracelens.analysers.cluster.typical import OFTEN_EMPTY, TypicalStep, typical_steps
from tracelens.analysers.findings.advised import main_place
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.device import Loss, worst_of_ranks
from tracelens.analysers.findings.proposals import Answer, Proposal, Remedy
from tracelens.analysers.findings.wording import on_ranks
from tracelens.analysers.input_pipeline import InputPipeline, input_pipeline_of
from tracelens.analysers.replay import changes
from tracelens.analysers.replay.cache import joined_replay
from tracelens.analysers.step_time import recorded_step_times
from tracelens.model.findings import Evidence, Finding
from tracelens.model.vocabulary.host import is_loader_without_workers
from tracelens.store.reader import RunData

_ADVICE = "Give the slowest part of the input pipeline more workers, prefetch more, or cache the decoded data."
_NO_WORKERS = "This DataLoader has no workers, so the device waits for every batch. Set num_workers, and pin_memory."
_OTHERS_STALL = "Other ranks stall in single steps too, so the cause may be one that they share, such as the storage."
_TWO_AND_A_WARM_UP = 3


@rule("input_bound", threshold=0.1)
def input_bound(run: RunData, threshold: float) -> Iterator[Answer]:
    pipelines = {rank: pipeline for rank in run.ranks if (pipeline := input_pipeline_of(run, rank))}
    by_step = _input_by_step(run)
    # In the step with the least waiting, that of the rank that waited most.
    calmest_step_ns = min(map(max, zip_longest(*by_step.values(), fillvalue=0.0)), default=0.0)

    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        if (pipeline := pipelines.get(rank)) and pipeline.empty_queue_share is not None:
            sentence = f"waiting for input takes {{time}}: {_in_words(pipeline)}"
            return Loss(step.input_ns or 0, sentence, _evidence(pipeline))
        least_ns, times = threshold * step.step_ns, by_step.get(rank, [])
        # The median of two steps is their mean, which a single stall can raise.
        if len(times) == 2 and step.steps <= _TWO_AND_A_WARM_UP and calmest_step_ns < least_ns / 2:
            return None
        # A loader with n workers can stall in every n-th step, which the median step does not show.
        if (step.input_ns or 0) < least_ns and any(times):
            return Loss(round(fmean(times)), f"waiting for input takes {{time}} on average, in {step.input_name}.")
        return Loss(step.input_ns or 0, f"waiting for input takes {{time}}, in {step.input_name}.")

    for finding in worst_of_ranks(run, threshold, loss_of, "input_bound", "steps", _ADVICE):
        finding.analysis = "pipeline" if finding.evidence["worst_rank"] in pipelines else finding.analysis
        _add_place(run, finding)
        others = [time for rank, times in by_step.items() if rank not in finding.ranks for time in times]
        if max(others, default=0) >= threshold * typical_steps(run)[finding.ranks[0]].step_ns:
            finding.message += f" {_OTHERS_STALL}"
        is_typical = any((step.input_ns or 0) >= threshold * step.step_ns for step in typical_steps(run).values())
        # A recording without steps may begin with a first batch, which no loader could have had ready.
        is_bounded = recorded_step_times(run) is None
        yield Proposal(finding, Remedy.scaling(changes.input_pieces), is_bounded=is_bounded, can_hide=is_typical)
    # Where no time was recorded, an empty queue is all the evidence there is.
    untimed = [rank for rank in pipelines if getattr(typical_steps(run).get(rank), "input_ns", None) is None]
    if starved := [rank for rank in untimed if (pipelines[rank].empty_queue_share or 0) >= max(OFTEN_EMPTY, threshold)]:
        yield Finding(
            code="input_bound",
            severity="warning",
            message=f"{on_ranks(starved)} {_in_words(pipelines[starved[0]])}",
            advice=_ADVICE,
            ranks=starved,
            evidence=_evidence(pipelines[starved[0]]),
            analysis="pipeline",
        )


def _add_place(run: RunData, finding: Finding) -> None:
    """A loader without workers runs on the training thread, so the trace shows what it spends its time on."""
    rank = int(finding.evidence["worst_rank"] or 0)
    if not is_loader_without_workers(typical_steps(run)[rank].input_name or ""):
        return
    finding.advice = _NO_WORKERS
    if sample := sample_of(run, rank):
        gaps = sample.gaps
        if frame := main_place(gaps.frames, gaps.time_of("input")):
            finding.message += f" The CPU is then mostly in {frame}."
            finding.evidence["frame"] = frame


def _input_by_step(run: RunData) -> dict[int, list[float]]:
    """Each rank's time in reading input, in each of its replayed steps."""
    replay = joined_replay(run)
    if replay is None or not replay.has_steps:
        return {}
    times = changes.time_by_step(replay, changes.as_recorded(replay), changes.input_pieces(replay))
    return {rank: own[~np.isnan(own)].tolist() for rank, own in zip(replay.ranks, times, strict=True)}


def _in_words(pipeline: InputPipeline) -> str:
    slowest = f", and its slowest operator is {pipeline.bottleneck.name}" if pipeline.bottleneck else ""
    return f"the dataset has no batch ready {pipeline.empty_queue_share:.0%} of the time{slowest}."


def _evidence(pipeline: InputPipeline) -> Evidence:
    return {
        "empty_queue_share": pipeline.empty_queue_share,
        "operator": pipeline.bottleneck.name if pipeline.bottleneck else None,
    }
