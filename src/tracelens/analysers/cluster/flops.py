"""Floating-point work and rate, for each rank and for the cluster."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.device_work.window import window_of
from tracelens.analysers.memo import per_run
from tracelens.analysers.ordering import sorted_page
from tracelens.analysers.roofline.counted import arithmetic_rows, flops_in, has_count, tflops_per_s
from tracelens.analysers.roofline.peaks import Peaks, peaks_of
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

FAMILIES = ("matmul", "convolution", "attention")
_ASSUMPTIONS = {
    "counters": "Hardware counters include the padding of tiles, so they lie a few percent above the shapes' count.",
    "shapes": "Only matrix products, convolutions and attention are counted; a multiply and an add count as two.",
    "reported": "The profiler's own figures, for one step. Its rate is the unweighted mean of the operators' rates.",
    "attention": "Attention counts half where the call says that it is causal, and its backward pass 2.5 times.",
    "convolution": "On Ascend, convolutions include the padding of channels.",
}


class PeakQuery(Query):
    peak_tflops: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e9,
        description="One device's peak rate. Default: --peak-tflops, else the profile's, else the built-in one.",
    )


class BothPeaksQuery(PeakQuery):
    peak_memory_gb_per_s: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e9,
        description="One device's memory bandwidth. Default: --peak-memory-gb-per-s, else the built-in one.",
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
    return _against_peak(run, None)


def reported_rows(recordings: list[Recording]) -> list[ReportedFlopsRow]:
    """MindSpore's figures are those of one step, so a second recording's must not be added to them."""
    known = ([row for row in each.rows_as(ReportedFlopsRow) if row.flops is not None] for each in recordings)
    return next(filter(None, known), [])


@analyser("flops", needs=("arithmetic", "reported_flops"))
def flops(run: RunData, query: FlopsQuery) -> ClusterFlops:
    """Each rank's floating-point operations, their rate and the share of the peak, with how they were counted."""
    ranks = list((_against_peak(run, query.peak_tflops) if query.peak_tflops else flops_by_rank(run)).values())
    if not ranks:
        raise NotRecordedError(f"This run has no {NO_FLOPS}")
    rates = [item.tflops_per_s for item in ranks if item.tflops_per_s is not None]
    return ClusterFlops(
        items=sorted_page(ranks, query),
        total=len(ranks),
        per_step=sum(item.per_step for item in ranks),
        tflops_per_s=sum(rates) if rates else None,
    )


def _against_peak(run: RunData, asked: float | None) -> dict[int, RankFlops]:
    found = []
    for rank, recordings in run.ranks.items():
        if any(recording.has("arithmetic") or recording.has("reported_flops") for recording in recordings):
            peaks = peaks_of(run, rank, asked)
            found.append(counted_flops(run, rank, peaks) or _reported(run, rank, peaks))
    largest = max((item.per_step for item in found if item), default=0)
    for item in filter(None, found):
        item.normalised = item.per_step / largest if largest else 0
    return {item.rank: item for item in found if item}


def counted_flops(run: RunData, rank: int, peaks: Peaks) -> RankFlops | None:
    recordings = [recording for recording in run.ranks[rank] if recording.has("arithmetic")]
    calls = arithmetic_rows(recordings, peaks)
    if not (rows := list(filter(has_count, calls))):
        return None
    method: Method = "counters" if any(row.counted_flops for row in rows) else "shapes"
    families = {name: _of_family([row for row in calls if row.family == name]) for name in FAMILIES}
    total = sum(map(flops_in, rows))
    timed = [row for row in rows if row.time_ns]
    time_ns = sum(row.time_ns or 0 for row in timed) or None
    computing = _compute_ns(recordings)
    rate = tflops_per_s(sum(map(flops_in, timed)), time_ns)
    peak = peaks.mixed_rate((flops_in(row), row.precision) for row in timed) if timed else None
    return RankFlops(
        rank=rank,
        total=total,
        method=method,
        **families,
        per_step=total / sum(len(whole_steps(recording)) or 1 for recording in recordings),
        time_ns=time_ns,
        coverage=min(time_ns / computing, 1) if time_ns and computing else None,
        tflops_per_s=rate,
        peak_tflops_per_s=peak,
        utilisation=rate / peak if rate is not None and peak else None,
        mfu=_mfu(recordings, timed, peaks),
        assumptions=[_ASSUMPTIONS[method], *_further_assumptions(calls)],
    )


def _mfu(recordings: list[Recording], timed: list[ArithmeticRow], peaks: Peaks) -> float | None:
    """Only calls with a time count: the others ran on the host, or their kernels were not recorded."""
    work = [(flops_in(row) * _share_in_steps(row), row.precision) for row in timed]
    peak = peaks.mixed_rate(work)
    if not work or peak is None:
        return None
    window_ns = sum(window.duration_ns for window in map(window_of, recordings) if window)
    rate = tflops_per_s(sum(flops for flops, _ in work), window_ns)
    return None if rate is None else rate / peak


def _share_in_steps(row: ArithmeticRow) -> float:
    return 1 if row.count_in_steps is None else row.count_in_steps / row.count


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


def _reported(run: RunData, rank: int, peaks: Peaks) -> RankFlops | None:
    rows = reported_rows(run.ranks[rank])
    if not rows:
        return None
    summary = next((row for row in rows if row.name is None), None)
    if summary is None:
        rates = [row.flops_per_s for row in rows if row.flops_per_s is not None]
        rate = sum(rates) / len(rates) if rates else None
        summary = ReportedFlopsRow(flops=sum(row.flops or 0 for row in rows), flops_per_s=rate)
    rate = summary.flops_per_s and summary.flops_per_s / 1e12
    peak = None if rate is None else peaks.rate(None)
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
        tflops_per_s=rate,
        peak_tflops_per_s=peak,
        utilisation=rate / peak if rate is not None and peak else summary.utilisation,
        assumptions=[_ASSUMPTIONS["reported"]],
    )


def _compute_ns(recordings: list[Recording]) -> int:
    tables = [recording.table("kernel_totals") for recording in recordings if recording.has("kernel_totals")]
    return sum(int(ints(table["total_ns"], 0)[ints(table["kind"]) == Kind.COMPUTE].sum()) for table in tables)
