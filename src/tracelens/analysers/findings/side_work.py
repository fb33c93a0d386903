"""Kernels that do none of the model's arithmetic, or do it in the wrong place: conversions, and the AI CPU's."""

from collections.abc import Callable, Iterator

from tracelens.analysers.advice.fix import Fix, time_in_operators
from tracelens.analysers.advice.sample import Sample, sample_of
from tracelens.analysers.cluster.typical import TypicalStep
from tracelens.analysers.findings.advised import Advice, advised, place_of_kernels
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.device import Loss, worst_of_ranks
from tracelens.analysers.findings.fusion import unfused_work
from tracelens.analysers.findings.proposals import Answer
from tracelens.analysers.rows import rows_of
from tracelens.model.columns import Mask, where_text, whole
from tracelens.model.findings import Evidence, Finding
from tracelens.model.schemas.cluster import OverheadRow
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.kernels import (
    is_ai_cpu_core,
    is_batch_fetch,
    is_converting_kernel,
    is_converting_type,
    kernel_type,
)
from tracelens.store.reader import RunData

_ON_AI_CPU = "operators run on the AI CPU for {time}"
_AI_CPU_ADVICE = "Give these operators a type that the AI Core supports (often int32 for int64), or replace them."
_CONVERTING = "converting layouts and types takes {time}"
_CONVERSION_ADVICE = (
    "Keep tensors in one layout and precision between operators, and convert weights once, not in each step."
)
_LAYOUT_ADVICE = (
    "The convolutions run in NHWC, and convert each input and result. Move the model and its inputs to "
    "memory_format=torch.channels_last."
)


@rule("ai_cpu_fallback", threshold=0.03)
def ai_cpu_fallback(run: RunData, threshold: float) -> Iterator[Answer]:
    def advice_of(sample: Sample) -> Advice:
        rows = _of_table(sample, "core", is_ai_cpu_core) & ~_of_table(sample, "type", is_batch_fetch)
        return _advice(sample, rows, _ON_AI_CPU, _AI_CPU_ADVICE)

    bounds = _from_totals(run, threshold, "ai_cpu_fallback", "ai_cpu", _ON_AI_CPU, _AI_CPU_ADVICE)
    return _replayed(run, threshold, bounds, advice_of)


@rule("conversion", threshold=0.05)
def conversion(run: RunData, threshold: float) -> Iterator[Answer]:
    def advice_of(sample: Sample) -> Advice:
        layouts = sample.work.names.where(is_converting_kernel)
        others = sample.origins.operators.where(is_converting_type)
        if sample.is_ascend:
            others = _of_table(sample, "type", is_converting_type)
        if (unfused := unfused_work(run)) and unfused.sample is sample:
            others &= unfused.other_rows
        durations = sample.work.durations * (sample.work.kinds == Kind.COMPUTE)
        if durations[layouts].sum() > durations[others].sum():
            return _advice(sample, layouts, "converting between NCHW and NHWC takes {time}", _LAYOUT_ADVICE)
        return _advice(sample, layouts | others, _CONVERTING, _CONVERSION_ADVICE)

    bounds = _from_totals(run, threshold, "conversion", "conversion", _CONVERTING, _CONVERSION_ADVICE)
    return _replayed(run, threshold, bounds, advice_of)


def _from_totals(
    run: RunData, threshold: float, code: str, subject: str, sentence: str, advice: str
) -> Iterator[Finding]:
    """The sums made at load cover every rank, and profiles that hold only totals. Their gain is an upper bound."""

    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        rows = [row for row in rows_of(run.ranks[rank], OverheadRow) if row.subject == subject]
        if not rows:
            return None
        largest = max(rows, key=lambda row: row.time_ns).largest
        evidence: Evidence = {"largest": largest, "per_step_count": sum(row.count for row in rows) / step.steps}
        return Loss(sum(row.time_ns for row in rows) // step.steps, f"{sentence}, most of all {largest}.", evidence)

    return worst_of_ranks(run, threshold, loss_of, code, "kernels", advice)


def _replayed(
    run: RunData, threshold: float, bounds: Iterator[Finding], advice_of: Callable[[Sample], Advice]
) -> Iterator[Answer]:
    for bound in bounds:
        sample = sample_of(run, int(bound.evidence["worst_rank"] or 0))
        if sample is None:
            yield bound
        else:
            yield from advised(run, sample, advice_of(sample), bound.code, "kernels", threshold, ranks=bound.ranks)


def _of_table(sample: Sample, column: str, test: Callable[[str], bool]) -> Mask:
    """The work whose name has a row in the kernel table that passes a test."""
    kernels = sample.recording.table("kernels")
    names = whole(kernels["name"]).filter(where_text(kernels[column], test)).unique().to_pylist()
    return sample.work.names.where(set(names).__contains__)


def _advice(sample: Sample, rows: Mask, sentence: str, cure: str) -> Advice:
    work = sample.work
    rows = rows & sample.in_steps & (work.kinds == Kind.COMPUTE)
    is_own_call = sample.origins.operators.where(is_converting_type)
    types = sample.origins.operators.only(is_own_call) | work.types | work.names.map(kernel_type)
    largest, _ = types.heaviest(work.durations * rows) or (None, 0)
    place, evidence = place_of_kernels(sample, rows)
    evidence |= {"largest": largest, "per_step_count": int(rows.sum()) / sample.steps}
    fix = Fix(work.durations * rows.astype(float), time_in_operators(work, rows & is_own_call))
    return Advice(
        sample.per_step(work.durations[rows]), f"{sentence}{place}. The largest is {largest}.", cure, fix, evidence
    )
