"""Floating-point work and rate, for each rank and for the cluster."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.memo import per_run
from tracelens.analysers.ordering import sorted_page
from tracelens.analysers.rows import device_of, rows_of
from tracelens.analysers.steps import whole_steps
from tracelens.model.answers.report import Method, RankFlops
from tracelens.model.columns import ints
from tracelens.model.errors import NotRecordedError
from tracelens.model.queries import Order, Page, PageQuery, Query
from tracelens.model.schemas.cluster import ArithmeticRow, ReportedFlopsRow
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.kernels import is_ascend_convolution
from tracelens.store.reader import Recording, RunData

NO_FLOPS = "FLOP counts. Record with record_shapes=True (on Ascend, profiler_level=Level1)."

_FAMILIES = ("matmul", "convolution", "attention")
_ASSUMPTIONS = {
    "counters": "Hardware counters include the padding of tiles, so they lie a few percent above the shapes' count.",
    "shapes": "Only matrix products, convolutions and attention are counted; a multiply and an add count as two.",
    "reported": "The profiler's own figures, for one step. Its rate is the unweighted mean of the operators' rates.",
    "attention": "Attention is counted as dense, and its backward pass as 2.5 times that. A causal mask halves it.",
    "convolution": "On Ascend, convolutions include the padding of channels.",
}


class PeakQuery(Query):
    peak_tflops: float | None = Field(
        default=None, ge=1e-6, le=1e9, description="Of one device. Default: the setting, or else what is recorded."
    )


class FlopsQuery(PageQuery, PeakQuery):
    sort: Literal["rank", "total", "per_step", "tflops_per_s", "utilisation"] = "rank"
    order: Order = "asc"


class ClusterFlops(Page[RankFlops]):
    per_step: float = Field(description="Summed over all ranks that have a count.")
    tflops_per_s: float | None = Field(description="The ranks' rates, summed.")


def flops_of(run: RunData, rank: int) -> RankFlops | None:
    return flops_by_rank(run).get(rank)


@per_run
def flops_by_rank(run: RunData) -> dict[int, RankFlops]:
    found = [_counted(run, rank) or _reported(run, rank) for rank in run.ranks]
    largest = max((item.per_step for item in found if item), default=0)
    for item in filter(None, found):
        item.normalised = item.per_step / largest if largest else 0
    return {item.rank: _against_peak(item, peak_of(run, item.rank, None)) for item in found if item}


def peak_of(run: RunData, rank: int, asked: float | None) -> float | None:
    recorded = device_of(run.ranks[rank]).peak_flops_per_s
    return asked or run.settings.peak_tflops or (recorded / 1e12 if recorded else None)


def has_count(row: ArithmeticRow) -> bool:
    return row.shape_flops is not None or bool(row.counted_flops)


def flops_in(row: ArithmeticRow) -> int:
    """A row of the arithmetic table: by its counters if it has any."""
    return round(row.counted_flops) if row.counted_flops else (row.shape_flops or 0) * row.count


def reported_rows(recordings: list[Recording]) -> list[ReportedFlopsRow]:
    """MindSpore's figures are those of one step, so a second recording's must not be added to them."""
    known = ([row for row in each.rows_as(ReportedFlopsRow) if row.flops is not None] for each in recordings)
    return next(filter(None, known), [])


def tflops_per_s(flops: float, time_ns: int | None) -> float | None:
    return flops / time_ns / 1000 if time_ns else None


@analyser("flops", needs=("arithmetic", "reported_flops"))
def flops(run: RunData, query: FlopsQuery) -> ClusterFlops:
    """Each rank's floating-point operations, their rate and the share of the peak, with how they were counted."""
    ranks = [_against_peak(item, query.peak_tflops) for item in flops_by_rank(run).values()]
    if not ranks:
        raise NotRecordedError(f"This run has no {NO_FLOPS}")
    rates = [item.tflops_per_s for item in ranks if item.tflops_per_s is not None]
    return ClusterFlops(
        items=sorted_page(ranks, query),
        total=len(ranks),
        per_step=sum(item.per_step for item in ranks),
        tflops_per_s=sum(rates) if rates else None,
    )


def _against_peak(item: RankFlops, peak: float | None) -> RankFlops:
    if peak is None or item.tflops_per_s is None:
        return item
    return item.model_copy(update={"peak_tflops_per_s": peak, "utilisation": item.tflops_per_s / peak})


def _counted(run: RunData, rank: int) -> RankFlops | None:
    recordings = [recording for recording in run.ranks[rank] if recording.has("arithmetic")]
    calls = rows_of(recordings, ArithmeticRow)
    if not (rows := list(filter(has_count, calls))):
        return None
    method: Method = "counters" if any(row.counted_flops for row in rows) else "shapes"
    families = {name: _of_family([row for row in calls if row.family == name]) for name in _FAMILIES}
    total = sum(map(flops_in, rows))
    timed = [row for row in rows if row.time_ns]
    time_ns = sum(row.time_ns or 0 for row in timed) or None
    computing = _compute_ns(recordings)
    return RankFlops(
        rank=rank,
        total=total,
        method=method,
        **families,
        per_step=total / sum(len(whole_steps(recording)) or 1 for recording in recordings),
        time_ns=time_ns,
        coverage=min(time_ns / computing, 1) if time_ns and computing else None,
        tflops_per_s=tflops_per_s(sum(map(flops_in, timed)), time_ns),
        peak_tflops_per_s=None,
        utilisation=None,
        assumptions=[_ASSUMPTIONS[method], *_further_assumptions(calls)],
    )


def _of_family(rows: list[ArithmeticRow]) -> int | None:
    sized = [row.shape_flops * row.count for row in rows if row.shape_flops is not None]
    return sum(sized) if sized or not rows else None


def _further_assumptions(rows: list[ArithmeticRow]) -> Iterator[str]:
    sized = [row for row in rows if row.shape_flops is not None]
    if any(row.family == "attention" for row in sized):
        yield _ASSUMPTIONS["attention"]
    if any(is_ascend_convolution(row.type or "") for row in sized):
        yield _ASSUMPTIONS["convolution"]
    if left_out := sum(row.count for row in rows if not has_count(row)):
        yield f"{left_out:,} calls are left out, because their shapes or strides were not recorded."


def _reported(run: RunData, rank: int) -> RankFlops | None:
    rows = reported_rows(run.ranks[rank])
    if not rows:
        return None
    summary = next((row for row in rows if row.name is None), None)
    if summary is None:
        rates = [row.flops_per_s for row in rows if row.flops_per_s is not None]
        rate = sum(rates) / len(rates) if rates else None
        summary = ReportedFlopsRow(flops=sum(row.flops or 0 for row in rows), flops_per_s=rate)
    return RankFlops(
        rank=rank,
        total=round(summary.flops or 0),
        method="reported",
        matmul=None,
        convolution=None,
        attention=None,
        per_step=summary.flops or 0,
        time_ns=None,
        coverage=None,
        tflops_per_s=summary.flops_per_s and summary.flops_per_s / 1e12,
        peak_tflops_per_s=None,
        utilisation=summary.utilisation,
        assumptions=[_ASSUMPTIONS["reported"]],
    )


def _compute_ns(recordings: list[Recording]) -> int:
    tables = [recording.table("kernel_totals") for recording in recordings if recording.has("kernel_totals")]
    return sum(int(ints(table["total_ns"], 0)[ints(table["kind"]) == Kind.COMPUTE].sum()) for table in tables)
