"""The calls whose operations were counted: matrix products, convolutions and attention."""

from collections.abc import Sequence

from msgspec.structs import replace

from tracelens.analysers.roofline.peaks import Peaks
from tracelens.analysers.rows import rows_of
from tracelens.model.schemas.cluster import ArithmeticRow
from tracelens.store.reader import Recording


def has_count(row: ArithmeticRow) -> bool:
    return row.shape_flops is not None or bool(row.counted_flops)


def flops_in(row: ArithmeticRow) -> int:
    """A row of the arithmetic table: by its counters if it has any."""
    return round(row.counted_flops) if row.counted_flops else (row.shape_flops or 0) * row.count


def bytes_in(row: ArithmeticRow) -> int | None:
    return row.bytes and row.bytes * row.count


def tflops_per_s(flops: float, time_ns: int | None) -> float | None:
    return flops / time_ns / 1000 if time_ns else None


def arithmetic_rows(recordings: Sequence[Recording], peaks: Peaks) -> list[ArithmeticRow]:
    """Not every tf32 kernel says so in its name. But a family that beats the fp32 peak must have used tf32."""
    rows = rows_of(recordings, ArithmeticRow)
    limit = peaks.rates.get("fp32")
    if limit is None or "tf32" not in peaks.rates:
        return rows
    too_fast = {
        row.family
        for row in rows
        if row.precision == "fp32" and (tflops_per_s(flops_in(row), row.time_ns) or 0) > limit
    }
    return [
        replace(row, precision="tf32") if row.precision == "fp32" and row.family in too_fast else row for row in rows
    ]
