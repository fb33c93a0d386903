"""One rank's peaks: those given, else those recorded, else those of the built-in table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from tracelens.analysers.rows import device_of
from tracelens.model.peaks import Precision, peaks_of_device
from tracelens.store.reader import RunData

Bound = Literal["compute", "memory"]

_GIVEN = "Given by you"
_RECORDED = "The profile: cube cores x clock x 8,192, the 16-bit rate"
# A peak for a mix of precisions must rest on nearly all of its operations.
_KNOWN_SHARE = 0.9


@dataclass(frozen=True)
class Peaks:
    device: str | None
    # TFLOP/s by precision. One under None holds for every precision.
    rates: Mapping[str | None, float]
    rate_source: str | None
    memory_gb_per_s: float | None
    memory_source: str | None
    # The built-in table's, even where `rates` replaces them.
    listed_rates: Mapping[Precision, float]

    def rate(self, precision: str | None) -> float | None:
        return self.rates.get(None) or self.rates.get(precision)

    def mixed_rate(self, work: Iterable[tuple[float, str | None]]) -> float | None:
        """The rate at which so many operations of each precision would run together, each at its own peak."""
        rated = [(flops, self.rate(precision)) for flops, precision in work]
        known = sum(flops for flops, rate in rated if rate)
        if not known or known < _KNOWN_SHARE * sum(flops for flops, _ in rated):
            return self.rates.get(None)
        distinct = {rate for flops, rate in rated if rate and flops}
        return distinct.pop() if len(distinct) == 1 else known / sum(flops / rate for flops, rate in rated if rate)

    def ridge(self, rate: float | None) -> float | None:
        """The operations for each byte above which arithmetic is the limit, and not memory."""
        return rate * 1000 / self.memory_gb_per_s if rate and self.memory_gb_per_s else None

    def bound(self, flops: int, moved: int | None, rate: float | None) -> Bound | None:
        if not moved or not self.memory_gb_per_s:
            return None
        if not flops:
            return "memory"
        ridge = self.ridge(rate)
        if ridge is None:
            return None
        return "compute" if flops / moved > ridge else "memory"

    def least_ns(self, flops: int, moved: int | None, rate: float | None) -> float | None:
        """The time at the roof. Without a bandwidth, or the bytes, that is the peak rate alone."""
        moving_ns = moved / self.memory_gb_per_s if moved and self.memory_gb_per_s else None
        if not flops:
            return moving_ns
        return max(flops / rate / 1000, moving_ns or 0) if rate else None


def peaks_of(run: RunData, rank: int, tflops: float | None = None, memory_gb_per_s: float | None = None) -> Peaks:
    recordings = run.ranks[rank]
    names = (recording.info.facts.get(fact) for recording in recordings for fact in ("device", "chip"))
    name, recorded = next(filter(None, names), None), device_of(recordings)
    listed = peaks_of_device(name, recorded.memory_bytes) if name else None

    rates: dict[str | None, float] = {}
    rate_source = None
    if given := tflops or run.settings.peak_tflops:
        rates, rate_source = {None: given}, _GIVEN
    elif recorded.peak_flops_per_s:
        rates, rate_source = {None: recorded.peak_flops_per_s / 1e12}, _RECORDED
    elif listed:
        rates.update(listed.tflops_per_s.items())
        rate_source = f"Built in, for the {listed.model}: {listed.rate_source}"

    bandwidth = memory_gb_per_s or run.settings.peak_memory_gb_per_s
    memory_source = _GIVEN if bandwidth else None
    if listed and listed.memory_gb_per_s and not bandwidth:
        bandwidth, memory_source = listed.memory_gb_per_s, f"Built in, for the {listed.model}: {listed.memory_source}"
    return Peaks(name, rates, rate_source, bandwidth, memory_source, listed.tflops_per_s if listed else {})
