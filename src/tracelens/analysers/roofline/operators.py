"""Each operator and shape against its roof, and the step's model FLOPs utilisation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.attribution.totals import origins_of
from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.flops import FAMILIES, NO_FLOPS, BothPeaksQuery, counted_flops
from tracelens.analysers.device_work.window import window_of
from tracelens.analysers.memo import per_rank
from tracelens.analysers.ordering import sorted_page
from tracelens.analysers.roofline.counted import arithmetic_rows, bytes_in, flops_in, has_count, tflops_per_s
from tracelens.analysers.roofline.peaks import Bound, Peaks, peaks_of
from tracelens.analysers.roofline.traffic import Traffic, traffic_of
from tracelens.analysers.rows import rows_of
from tracelens.model.queries import Order, Page, PageQuery, RankQuery, SearchText
from tracelens.model.schemas.cluster import ArithmeticRow
from tracelens.model.units import share
from tracelens.model.vocabulary.categories import category_of_kernel
from tracelens.store.reader import RunData

_WORTH_TELLING = 0.1
_BYTES = "Bytes are the inputs and the result, once each. Data that stays in the cache can beat the memory's roof."
_NO_PEAK = "No peak rate is known for {what}. Give one with --peak-tflops."
_NO_BANDWIDTH = "The memory's bandwidth is not known. Give it with --peak-memory-gb-per-s."


class RooflineItem(BaseModel):
    """All calls of one operator with the same shapes and precision. `flops`, `bytes` and `time_ns` are sums."""

    operator: str | None
    category: str | None
    input_shapes: str | None
    precision: str | None
    count: int
    flops: int | None = Field(description="Null for operators whose few operations are not counted.")
    bytes: int | None
    time_ns: int | None
    flops_per_byte: float | None
    tflops_per_s: float | None
    gb_per_s: float | None
    bound: Bound | None = Field(description="`compute` if `flops_per_byte` exceeds peak rate / bandwidth.")
    efficiency: float | None = Field(description="Its time at the roof that bounds it, as a share of `time_ns`.")
    excess_ns: int | None = Field(description="`time_ns` minus its time at that roof.")


class PeakRate(BaseModel):
    precision: str | None = Field(description="Null if the rate holds for all.")
    tflops_per_s: float


class Roofline(Page[RooflineItem]):
    rank: int
    device: str | None
    peaks: list[PeakRate] = Field(description="For the precisions that the rank used.")
    peak_source: str | None
    peak_memory_gb_per_s: float | None
    memory_source: str | None
    window_ns: int | None = Field(description="As in `idle`: the steps with all their work, idle time included.")
    steps: int | None
    mfu: float | None = Field(description="The time that the window's operations take at the peak / `window_ns`.")
    utilisation: float | None = Field(description="The counted kernels' own rate / the peak. It is not the MFU.")
    assumptions: list[str]


class RooflineQuery(PageQuery, RankQuery, BothPeaksQuery):
    search: SearchText = Field(default="", description="A part of the operator's name, in any case.")
    sort: Literal[
        "time_ns", "excess_ns", "efficiency", "flops", "flops_per_byte", "tflops_per_s", "gb_per_s", "count", "operator"
    ] = "time_ns"
    order: Order = "desc"


@analyser("roofline", needs=("arithmetic",))
def roofline(run: RunData, query: RooflineQuery) -> Roofline:
    """Each operator's rate against the device's peak rate and bandwidth, and the MFU over the steps."""
    rank = run.rank_with("arithmetic", query.rank, NO_FLOPS)
    peaks = peaks_of(run, rank, query.peak_tflops, query.peak_memory_gb_per_s)
    rows = list(filter(has_count, arithmetic_rows(run.ranks[rank], peaks)))
    items = [*_counted_items(rows, peaks), *_traffic_items(_traffic(run, rank), peaks)]
    items = [item for item in items if query.search.casefold() in (item.operator or "").casefold()]
    precisions = {row.precision for row in rows}
    totals = counted_flops(run, rank, peaks)
    windows = [window for each in run.ranks[rank] if each.has("arithmetic") and (window := window_of(each))]
    return Roofline(
        items=sorted_page(items, query),
        total=len(items),
        rank=rank,
        device=peaks.device,
        peaks=[
            PeakRate(precision=precision, tflops_per_s=rate)
            for precision, rate in peaks.rates.items()
            if precision is None or precision in precisions
        ],
        peak_source=peaks.rate_source,
        peak_memory_gb_per_s=peaks.memory_gb_per_s,
        memory_source=peaks.memory_source,
        window_ns=sum(window.duration_ns for window in windows) or None,
        steps=sum(window.steps or 0 for window in windows) or None,
        mfu=totals.mfu if totals else None,
        utilisation=totals.utilisation if totals else None,
        assumptions=[
            *_missing_peaks(peaks, precisions),
            *_uncounted(run, rank, rows),
            *(totals.assumptions if totals else ()),
            _BYTES,
        ],
    )


@per_rank
def _traffic(run: RunData, rank: int) -> list[Traffic]:
    counted = {row.type or "" for row in rows_of(run.ranks[rank], ArithmeticRow) if has_count(row)}
    return [traffic for origins in origins_of(run, rank).values() for traffic in traffic_of(origins, counted)]


def _counted_items(rows: Sequence[ArithmeticRow], peaks: Peaks) -> Iterator[RooflineItem]:
    # Calls whose kernels are not in the recording stand apart, since they would raise the rate of the others.
    alike: dict[tuple[object, ...], list[ArithmeticRow]] = defaultdict(list)
    for row in rows:
        alike[row.type, row.input_shapes, row.precision, row.time_ns is None].append(row)
    for members in alike.values():
        first, moved = members[0], [bytes_in(row) for row in members]
        yield _item(
            peaks,
            operator=first.type,
            category=first.family,
            input_shapes=first.input_shapes,
            precision=first.precision,
            count=sum(row.count for row in members),
            flops=sum(map(flops_in, members)),
            moved=sum(filter(None, moved)) if all(moved) else None,
            time_ns=sum(row.time_ns or 0 for row in members) or None,
        )


def _traffic_items(found: Sequence[Traffic], peaks: Peaks) -> Iterator[RooflineItem]:
    alike: dict[tuple[object, ...], list[Traffic]] = defaultdict(list)
    for traffic in found:
        alike[traffic.operator, traffic.input_shapes, traffic.precision].append(traffic)
    for members in alike.values():
        first = members[0]
        yield _item(
            peaks,
            operator=first.operator,
            category=first.category,
            input_shapes=first.input_shapes,
            precision=first.precision,
            count=sum(traffic.count for traffic in members),
            flops=None,
            moved=sum(traffic.bytes for traffic in members),
            time_ns=sum(traffic.time_ns for traffic in members) or None,
        )


def _item(
    peaks: Peaks,
    *,
    operator: str | None,
    category: str | None,
    input_shapes: str | None,
    precision: str | None,
    count: int,
    flops: int | None,
    moved: int | None,
    time_ns: int | None,
) -> RooflineItem:
    rate = peaks.rate(precision)
    least_ns = peaks.least_ns(flops or 0, moved, rate)
    return RooflineItem(
        operator=operator,
        category=category,
        input_shapes=input_shapes,
        precision=precision,
        count=count,
        flops=flops,
        bytes=moved,
        time_ns=time_ns,
        flops_per_byte=flops / moved if flops and moved else None,
        tflops_per_s=tflops_per_s(flops, time_ns) if flops else None,
        gb_per_s=moved / time_ns if moved and time_ns else None,
        bound=peaks.bound(flops or 0, moved, rate),
        efficiency=least_ns / time_ns if least_ns and time_ns else None,
        excess_ns=max(round(time_ns - least_ns), 0) if least_ns and time_ns else None,
    )


def _uncounted(run: RunData, rank: int, rows: Sequence[ArithmeticRow]) -> Iterator[str]:
    arithmetic_ns = 0
    for origins in origins_of(run, rank).values():
        # An operator's own changes of layout have no operations to count.
        converts = origins.work.names.where(lambda name: category_of_kernel(name) == "copy")
        arithmetic_ns += int(origins.work.durations[origins.categories.where(FAMILIES.__contains__) & ~converts].sum())
    missed_ns = arithmetic_ns - sum(row.time_ns or 0 for row in rows)
    if missed_ns > _WORTH_TELLING * arithmetic_ns and arithmetic_ns:
        yield (
            f"{share(missed_ns, arithmetic_ns)} of the time in products, convolutions and attention is in kernels "
            "whose operations cannot be counted, so an MFU from this profile comes out too low."
        )


def _missing_peaks(peaks: Peaks, precisions: set[str | None]) -> Iterator[str]:
    if not peaks.rates:
        yield _NO_PEAK.format(what=peaks.device or "a device that the profile does not name")
    elif unrated := sorted(
        precision or "an unknown precision" for precision in precisions if not peaks.rate(precision)
    ):
        yield _NO_PEAK.format(what=f"{' and '.join(unrated)} on this device")
    if not peaks.memory_gb_per_s:
        yield _NO_BANDWIDTH
