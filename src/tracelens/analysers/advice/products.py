"""Matrix products and convolutions that could run faster: in fp32, with misaligned shapes, or far below their roof."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.advice.fix import Fix, Floats
from tracelens.analysers.device_work.labels import Labels
from tracelens.analysers.device_work.origins import Origins
from tracelens.analysers.roofline.counted import arithmetic_rows, bytes_in, flops_in, has_count
from tracelens.analysers.roofline.peaks import Peaks
from tracelens.model.columns import Groups, Mask
from tracelens.model.schemas.cluster import ArithmeticRow
from tracelens.model.shapes import tensors_of
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.categories import is_fp32_product_kernel, is_misaligned_kernel

# What a large, well-shaped product reaches of its roof.
GOOD_EFFICIENCY = 0.7
LOW_EFFICIENCY = 0.3
# Tensor cores load 16 bytes at a time.
ALIGNMENT = 8
# A shorter kernel is mostly latency, and a smaller size is no accident.
_SHORTEST_NS = 30_000
_SMALLEST_ODD_SIZE = 64
# Without shapes, only a kernel's name shows the fault. Its cure at least halves the time.
_SAVED_WITHOUT_SHAPES = 0.5


@dataclass(frozen=True)
class _Calls:
    """The counted calls of one operator with the same shapes, over the whole recording."""

    first: ArithmeticRow
    flops: int
    bytes: int | None
    time_ns: int


class CountedWork:
    """What the arithmetic table says about each kernel. Times are the kernel's part of its call's, or NaN."""

    def __init__(self, origins: Origins, peaks: Peaks) -> None:
        self.peaks = peaks
        self.work = work = origins.work
        rows = [row for row in arithmetic_rows([work.recording], peaks) if has_count(row) and row.time_ns]
        operators = {row.type for row in rows}
        names, shapes = (origins.inside(operators.__contains__, column) for column in ("name", "input_shapes"))
        # Ascend's shapes are in its kernel table, whose rows the timeline knows only by their names.
        by_operator = _grouped(rows, lambda row: (row.type, row.input_shapes))
        by_kernel = _grouped(rows, lambda row: (row.name, None))
        alike = Groups.by(names.codes, shapes.codes, work.names.codes)
        found = (
            by_operator.get((names[row], shapes[row])) or by_kernel.get((work.names[row], None))
            for row in alike.sample_row.tolist()
        )
        self._calls = list(found)
        self._group = alike.of_row
        self.precisions: Labels[str] = self.label(lambda row: row.precision)
        self.is_half = self.precisions.where(("fp16", "bf16").__contains__)
        self.computing_ns = self.time_at(lambda calls: peaks.least_ns(calls.flops, None, self._rate(calls)))
        self.least_ns = self.time_at(lambda calls: peaks.least_ns(calls.flops, calls.bytes, self._rate(calls)))

    def label(self, label_of: Callable[[ArithmeticRow], str | None]) -> Labels[str]:
        return Labels.of(label_of(calls.first) if calls else None for calls in self._calls).take(self._group)

    def time_at(self, time_of: Callable[[_Calls], float | None]) -> Floats:
        shares = [(time_of(calls) or np.nan) / calls.time_ns if calls else np.nan for calls in self._calls]
        times: Floats = np.array(shares, np.float64)[self._group] * self.work.durations
        return times

    def _rate(self, calls: _Calls) -> float | None:
        return self.peaks.rate(calls.first.precision)


@dataclass(frozen=True)
class SlowProducts:
    rows: Mask
    fix: Fix


def fp32_products(counted: CountedWork, among: Mask) -> SlowProducts | None:
    """The gain is that of tf32, or of fp16 on a device without it."""
    work, rates = counted.work, counted.peaks.listed_rates
    slow, fast = rates.get("fp32"), rates.get("tf32") or rates.get("fp16")
    if not fast or (slow and fast < 2 * slow):
        return None
    is_product = among & (work.kinds == Kind.COMPUTE) & ~counted.label(lambda row: row.family).where("attention".__eq__)
    saved_ns = np.zeros(len(work))
    if slow:
        peaks = counted.peaks
        before_ns = counted.time_at(lambda calls: peaks.least_ns(calls.flops, calls.bytes, slow))
        after_ns = counted.time_at(lambda calls: peaks.least_ns(calls.flops, calls.bytes, fast))
        possible_ns = np.fmin((before_ns - after_ns) / GOOD_EFFICIENCY, work.durations * (1 - slow / fast))
        saved_ns = np.where(counted.precisions.where("fp32".__eq__) & ~np.isnan(before_ns), possible_ns, 0)
    by_name = work.names.where(is_fp32_product_kernel) & (work.durations >= _SHORTEST_NS)
    by_name &= ~counted.precisions.known | (slow is None)
    return _slow_products(is_product, np.where(by_name, _SAVED_WITHOUT_SHAPES * work.durations, saved_ns))


def misaligned_products(counted: CountedWork, among: Mask) -> SlowProducts | None:
    """An odd size is a fault only where it shows: in the kernel that the library chose, or in a low rate."""
    work = counted.work
    is_long = among & (work.kinds == Kind.COMPUTE) & (work.durations >= _SHORTEST_NS)
    by_name = work.names.where(is_misaligned_kernel)
    is_slow = counted.computing_ns >= counted.least_ns
    is_slow &= counted.least_ns < LOW_EFFICIENCY * work.durations
    by_shape = counted.is_half & counted.label(odd_size).known & (by_name | is_slow)
    saved_ns = np.where(by_shape, np.nan_to_num(work.durations - counted.least_ns / GOOD_EFFICIENCY), 0)
    is_unrated = by_name & np.isnan(counted.least_ns)
    return _slow_products(is_long, np.where(is_unrated, _SAVED_WITHOUT_SHAPES * work.durations, saved_ns))


def products_far_below_their_roof(counted: CountedWork, among: Mask) -> SlowProducts | None:
    """Judged together: a few small calls beside large, good ones are no fault."""
    rows = among & ~np.isnan(counted.least_ns)
    durations = counted.work.durations
    if counted.least_ns[rows].sum() >= LOW_EFFICIENCY * durations[rows].sum():
        return None
    return _slow_products(rows, np.nan_to_num(durations - counted.least_ns / GOOD_EFFICIENCY))


def odd_size(row: ArithmeticRow) -> str | None:
    """A size of a product's right operand that tensor cores cannot load whole. The left one's rows may be any."""
    matrices = [tensor for tensor in tensors_of(row.input_shapes or "", "")[:3] if len(tensor.shape) > 1]
    if row.family != "matmul" or len(matrices) < 2:
        return None
    sizes = (size for size in matrices[-1].shape[-2:] if size % ALIGNMENT and size >= _SMALLEST_ODD_SIZE)
    return next(map(str, sizes), None)


def _slow_products(among: Mask, saved_ns: Floats) -> SlowProducts | None:
    rows = among & (saved_ns > 0)
    return SlowProducts(rows, Fix(np.where(rows, saved_ns, 0))) if rows.any() else None


_Key = tuple[str | None, str | None]


def _grouped(rows: Sequence[ArithmeticRow], key_of: Callable[[ArithmeticRow], _Key]) -> dict[_Key, _Calls]:
    members: dict[_Key, list[ArithmeticRow]] = defaultdict(list)
    for row in rows:
        members[key_of(row)].append(row)
    return {
        key: _Calls(
            first=max(alike, key=lambda row: row.time_ns or 0),
            flops=sum(map(flops_in, alike)),
            bytes=sum(bytes_in(row) or 0 for row in alike) or None,
            time_ns=sum(row.time_ns or 0 for row in alike),
        )
        for key, alike in members.items()
    }
