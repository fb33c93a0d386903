"""The charts of a report."""

from collections import defaultdict
from collections.abc import Sequence

from tracelens.analysers.step_time import StepId, step_ids
from tracelens.cli.charts import BLUE, GREEN, GREY, ORANGE, Bars, Lines, Series
from tracelens.model.answers.report import Link, Report
from tracelens.model.units import duration, size

_RANKED_BARS = 20
_DEVICE_TIME = {
    "compute_ns": ("Compute", BLUE),
    "exposed_communication_ns": ("Exposed communication", ORANGE),
    "exposed_memory_ns": ("Exposed copies", GREEN),
    "idle_ns": ("Idle", GREY),
}


def device_time_chart(report: Report) -> Bars:
    times = {f"Rank {rank.rank}": rank.device_time for rank in report.ranks if rank.device_time}
    series = [
        Series(name, [getattr(time, key) for time in times.values()], colour)
        for key, (name, colour) in _DEVICE_TIME.items()
    ]
    return Bars("Device time of each rank", list(times), series, duration)


def steps_chart(report: Report) -> Lines:
    by_step: dict[StepId, list[int]] = defaultdict(list)
    for rank in report.ranks:
        whole = [step for step in rank.steps if step.step_time_ns]
        for key, step in zip(step_ids(step.step for step in whole), whole, strict=True):
            by_step[key].append(step.step_time_ns or 0)
    steps = sorted(by_step)
    slowest, fastest = ([pick(by_step[step]) for step in steps] for pick in (max, min))
    series = [Series("Fastest rank", fastest, GREY), Series("Slowest rank", slowest)]
    labels = [f"Step {step}" for _, step in steps]
    return Lines("Step time", labels, [Series("Step time", slowest)] if slowest == fastest else series, duration)


def memory_chart(report: Report) -> Bars:
    peaks = {f"Rank {rank.rank}": rank.memory[0].peak_allocated_bytes for rank in report.ranks if rank.memory}
    series = Series("Peak allocated in the main pool", list(peaks.values()))
    return Bars("Peak memory of each rank", list(peaks), [series], lambda count: size(round(count)))


def links_chart(links: Sequence[Link]) -> Bars:
    labels = [" to ".join("?" if end is None else str(end) for end in (link.src, link.dst)) for link in links]
    series = Series("Bandwidth", [link.gb_per_s for link in links])
    return Bars("Bandwidth of the busiest links", labels, [series], lambda rate: f"{rate:,.2f} GB/s")


def ranking_chart(subject: str, times_ns: Sequence[tuple[str, int]], colour: str = BLUE) -> Bars:
    shown = times_ns[:_RANKED_BARS]
    return Bars(subject, [name for name, _ in shown], [Series(subject, [time for _, time in shown], colour)], duration)
