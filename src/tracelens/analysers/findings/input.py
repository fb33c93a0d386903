"""Waiting for the next batch."""

from collections.abc import Iterator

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


@rule("input_bound", threshold=0.1)
def input_bound(run: RunData, threshold: float) -> Iterator[Answer]:
    pipelines = {rank: pipeline for rank in run.ranks if (pipeline := input_pipeline_of(run, rank))}
    means = _mean_input_ns(run)

    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        if (pipeline := pipelines.get(rank)) and pipeline.empty_queue_share is not None:
            sentence = f"waiting for input takes {{time}}: {_in_words(pipeline)}"
            return Loss(step.input_ns or 0, sentence, _evidence(pipeline))
        # A loader with n workers can stall in every n-th step, which the median step does not show.
        if (step.input_ns or 0) < threshold * step.step_ns and rank in means:
            return Loss(means[rank], f"waiting for input takes {{time}} on average, in {step.input_name}.")
        return Loss(step.input_ns or 0, f"waiting for input takes {{time}}, in {step.input_name}.")

    for finding in worst_of_ranks(run, threshold, loss_of, "input_bound", "steps", _ADVICE):
        finding.analysis = "pipeline" if finding.evidence["worst_rank"] in pipelines else finding.analysis
        _add_place(run, finding)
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


def _mean_input_ns(run: RunData) -> dict[int, int]:
    """Each rank's time in reading input, in the replayed steps."""
    replay = joined_replay(run)
    if replay is None or not replay.has_steps:
        return {}
    times = changes.time_by_step(replay, changes.as_recorded(replay), changes.input_pieces(replay))
    return {rank: round(mean) for rank, mean in zip(replay.ranks, np.nanmean(times, axis=1), strict=True) if mean}


def _in_words(pipeline: InputPipeline) -> str:
    slowest = f", and its slowest operator is {pipeline.bottleneck.name}" if pipeline.bottleneck else ""
    return f"the dataset has no batch ready {pipeline.empty_queue_share:.0%} of the time{slowest}."


def _evidence(pipeline: InputPipeline) -> Evidence:
    return {
        "empty_queue_share": pipeline.empty_queue_share,
        "operator": pipeline.bottleneck.name if pipeline.bottleneck else None,
    }
