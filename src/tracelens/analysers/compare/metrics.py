"""One number for each thing that is compared, budgeted or followed over time. Each is that of the worst rank."""

import statistics
from collections.abc import Iterable

from tracelens.analysers.cluster.flops import flops_by_rank
from tracelens.analysers.cluster.links import links_of, shows_bandwidth
from tracelens.analysers.cluster.peers import main_pools
from tracelens.analysers.compare.timing import Timing, best_timing
from tracelens.analysers.memo import per_run
from tracelens.analysers.steps import device_time_of
from tracelens.model.answers.comparison import MetricChange, MetricName, relative_change
from tracelens.model.answers.report import DeviceTime
from tracelens.model.schemas.profile import StepRow
from tracelens.store.reader import RunData

Metrics = dict[MetricName, int | float | None]
LinkKey = tuple[int, int, str]

_SPLIT: tuple[MetricName, ...] = (
    "compute_ns",
    "communication_ns",
    "exposed_communication_ns",
    "exposed_memory_ns",
    "idle_ns",
)


@per_run
def metrics_of(run: RunData) -> Metrics:
    return metrics_with(run, best_timing(run))


def metrics_with(run: RunData, timing: Timing | None) -> Metrics:
    splits = [_split(run, timing, rank) for rank in timing.ranks if timing.has_all_work(run, rank)] if timing else []
    pools = main_pools(run).values()
    rates = [flops.tflops_per_s for flops in flops_by_rank(run).values()]
    shares = [split["exposed_communication_ns"] / split["window_ns"] for split in splits if split.get("window_ns")]
    return {
        "step_time_ns": timing.median_ns if timing and timing.has_steps else None,
        **{name: max(_known(split.get(name) for split in splits), default=None) for name in _SPLIT},
        "exposed_communication_share": max(shares, default=None),
        "peak_memory_bytes": max(
            _known(pool.peak_allocated_bytes or pool.peak_reserved_bytes for pool in pools), default=None
        ),
        "tflops_per_s": min(_known(rates), default=None),
        "slowest_link_gb_per_s": min(link_rates(run).values(), default=None),
        "recording_ns": timing.median_ns if timing and not timing.has_steps else None,
    }


def metric_changes(baseline: RunData, old: Metrics, candidate: RunData, new: Metrics) -> list[MetricChange]:
    rates_compare = _flops_counted_alike(baseline, candidate)
    return [
        MetricChange(
            name=name,
            baseline=old[name],
            candidate=value,
            change=relative_change(old[name], value) if rates_compare or name != "tflops_per_s" else None,
        )
        for name, value in new.items()
    ]


def _flops_counted_alike(baseline: RunData, candidate: RunData) -> bool:
    """A rate over the matrix products alone says nothing about one that includes the convolutions."""

    def ways(run: RunData) -> set[tuple[object, ...]]:
        return {
            (flops.method, flops.matmul is None, flops.convolution is None, flops.attention is None)
            for flops in flops_by_rank(run).values()
        }

    return ways(baseline) == ways(candidate)


def link_rates(run: RunData) -> dict[LinkKey, float]:
    return {
        (link.src, link.dst, link.transport): link.gb_per_s
        for link in links_of(run)
        if link.src is not None and link.dst is not None and link.gb_per_s and shows_bandwidth(link)
    }


def _split(run: RunData, timing: Timing, rank: int) -> dict[str, int]:
    """The median of each part over the typical steps, or an equal part of the whole if steps were not split."""
    rows: list[StepRow | DeviceTime] = [
        step.row for step in timing.typical_steps(rank) if step.row.window_ns is not None
    ]
    parts = 1
    if not rows and (whole := device_time_of(run.ranks[rank])):
        rows, parts = [whole], timing.step_count(rank)
    columns = {name: _known(getattr(row, name) for row in rows) for name in ("window_ns", *_SPLIT)}
    split = {name: round(statistics.median(values) / parts) for name, values in columns.items() if values}
    return split if "exposed_communication_ns" in split else {key: split[key] for key in split.keys() - {"window_ns"}}


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
