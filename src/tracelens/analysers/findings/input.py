"""Waiting for the next batch."""

from collections.abc import Iterator

from tracelens.analysers.cluster.typical import OFTEN_EMPTY, TypicalStep, typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.device import Loss, worst_of_ranks
from tracelens.analysers.findings.wording import on_ranks
from tracelens.analysers.input_pipeline import InputPipeline, input_pipeline_of
from tracelens.model.findings import Evidence, Finding
from tracelens.store.reader import RunData

_ADVICE = "Give the slowest part of the input pipeline more workers, prefetch more, or cache the decoded data."


@rule("input_bound", threshold=0.1)
def input_bound(run: RunData, threshold: float) -> Iterator[Finding]:
    pipelines = {rank: pipeline for rank in run.ranks if (pipeline := input_pipeline_of(run, rank))}

    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        if not step.input_ns:
            return None
        if (pipeline := pipelines.get(rank)) and pipeline.empty_queue_share is not None:
            return Loss(step.input_ns, f"waiting for input takes {{time}}: {_in_words(pipeline)}", _evidence(pipeline))
        return Loss(step.input_ns, f"waiting for input takes {{time}}, in {step.input_name}.")

    for finding in worst_of_ranks(run, threshold, loss_of, "input_bound", "steps", _ADVICE):
        finding.analysis = "pipeline" if finding.evidence["worst_rank"] in pipelines else finding.analysis
        yield finding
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


def _in_words(pipeline: InputPipeline) -> str:
    slowest = f", and its slowest operator is {pipeline.bottleneck.name}" if pipeline.bottleneck else ""
    return f"the dataset has no batch ready {pipeline.empty_queue_share:.0%} of the time{slowest}."


def _evidence(pipeline: InputPipeline) -> Evidence:
    return {
        "empty_queue_share": pipeline.empty_queue_share,
        "operator": pipeline.bottleneck.name if pipeline.bottleneck else None,
    }
