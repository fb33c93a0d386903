"""What each operator and kernel costs one rank in a typical step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tracelens.analysers.compare.timing import Timing
from tracelens.analysers.rows import renamed
from tracelens.analysers.step_time import TimedStep
from tracelens.model.answers.comparison import Activity, Cause
from tracelens.model.columns import Groups, Ints, codes, ints, words
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.model.vocabulary.collectives import is_collective_call, without_call_numbers
from tracelens.model.vocabulary.host import is_step_mark, without_level
from tracelens.store.reader import Recording, RunData

UNTRACKED = "(time outside any operator)"
_MAX_STEPS = 200


class Work(NamedTuple):
    name: str
    kind: Kind

    @property
    def on_device(self) -> bool:
        return self.kind in DEVICE_WORK

    @property
    def activity(self) -> Activity:
        if self.kind == Kind.COMMUNICATION or is_collective_call(self.name):
            return "communication"
        if self.on_device:
            return "kernel"
        return "untracked" if self.name == UNTRACKED else "operator"


class Cost(NamedTuple):
    """Self time in one step: the mean, least and most over the steps, without the fastest and the slowest fifth."""

    ns: float = 0
    low: float = 0
    high: float = 0


@dataclass(frozen=True)
class Shift:
    """How one operator's or kernel's cost changed. `before` or `after` is None if that run never does this work."""

    rank: int
    work: Work
    before: Cost | None
    after: Cost | None

    @property
    def delta_ns(self) -> float:
        return (self.after or Cost()).ns - (self.before or Cost()).ns

    @property
    def is_one_sided_call(self) -> bool:
        return self.work.kind == Kind.RUNTIME and None in (self.before, self.after)

    def as_cause(self, delta_ns: float) -> Cause:
        return Cause(
            rank=self.rank,
            name=self.work.name,
            kind=self.work.activity,
            delta_ns_per_step=round(delta_ns),
            baseline_ns_per_step=round((self.before or Cost()).ns),
            candidate_ns_per_step=round((self.after or Cost()).ns),
        )


def shifts_of(rank: int, before: dict[Work, Cost], after: dict[Work, Cost]) -> list[Shift]:
    return [Shift(rank, work, before.get(work), after.get(work)) for work in sorted(before.keys() | after.keys())]


def kernels_were_replaced(shifts: Iterable[Shift]) -> bool:
    """Whether most of each run's device time is in kernels that the other lacks, as on another vendor's GPU."""
    kernels = [shift for shift in shifts if shift.work.activity == "kernel"]
    old = [(shift.before.ns, shift.after is None) for shift in kernels if shift.before]
    new = [(shift.after.ns, shift.before is None) for shift in kernels if shift.after]
    return all(2 * sum(ns for ns, is_alone in side if is_alone) > sum(ns for ns, _ in side) for side in (old, new))


def costs_of(run: RunData, timing: Timing, rank: int, *, by_operator: bool = False) -> dict[Work, Cost]:
    """With `by_operator`, kernels go under the name of the operator that launched them."""
    steps = timing.typical_steps(rank)
    if len(steps) > _MAX_STEPS:
        steps = [steps[index] for index in np.linspace(0, len(steps) - 1, _MAX_STEPS).round().astype(int)]
    width = len(steps) or 1
    series: dict[Work, np.ndarray] = {}
    for number, recording in enumerate(run.ranks[rank]):
        for table, column, by_step in _tables(recording, timing.has_steps, by_operator):
            if by_step:
                places = _places(ints(table["step"]), number, steps)
                rows = _summed(table, column, places, width)
            else:
                # Only totals are known, so every step gets an equal part.
                parts = timing.step_count(rank)
                rows = ((work, total / parts) for work, total in _summed(table, column, np.zeros(len(table), int), 1))
            for work, times in rows:
                series[work] = series.get(work, np.zeros(width)) + times
    if not series:
        return {}
    cut = (width + 2) // 5
    middle = np.sort(np.array(list(series.values())), axis=1)[:, cut : width - cut]
    costs = map(Cost, middle.mean(axis=1).tolist(), middle[:, 0].tolist(), middle[:, -1].tolist())
    return dict(zip(series, costs, strict=True))


def call_counts(run: RunData, rank: int) -> dict[Work, float]:
    counts: dict[Work, float] = {}
    for recording in run.ranks[rank]:
        for table, _, _ in _tables(recording, has_steps=False):
            for work, count in _summed(table, "count", np.zeros(len(table), int), 1):
                counts[work] = counts.get(work, 0) + float(count[0])
    return counts


def _tables(recording: Recording, has_steps: bool, by_operator: bool = False) -> Iterator[tuple[pa.Table, str, bool]]:
    """Each table of work, its column of time, and whether it is split by step."""

    def is_split(name: str) -> bool:
        return has_steps and recording.table(name)["step"].null_count < len(recording.table(name))

    def device_work(name: str) -> pa.Table:
        table = recording.table(name)
        return table.drop_columns("name").rename_columns({"type": "name"}) if by_operator else table

    if recording.has("operator_totals"):
        yield recording.table("operator_totals"), "self_ns", is_split("operator_totals")
    if is_split("kernels"):
        yield device_work("kernels"), "duration_ns", True
    elif recording.has("kernel_totals"):
        yield device_work("kernel_totals"), "total_ns", False


def _places(steps: Ints, recording: int, chosen: Sequence[TimedStep]) -> Ints:
    """For each row's step, its position among the chosen ones, or -1."""
    place = {step.row.step: index for index, step in enumerate(chosen) if step.recording == recording}
    groups = Groups.by(steps)
    return np.array([place.get(step, -1) for step in steps[groups.sample_row].tolist()], np.int64)[groups.of_row]


def _summed(table: pa.Table, column: str, places: Ints, width: int) -> Iterator[tuple[Work, np.ndarray]]:
    rows = np.flatnonzero(places >= 0)
    plain = renamed(table, _plain_name)["name"]
    names, kinds = codes(plain)[rows], ints(table["kind"], Kind.OTHER)[rows]
    groups = Groups.by(names, kinds)
    sums = np.bincount(groups.of_row * width + places[rows], ints(table[column], 0)[rows], len(groups) * width)
    texts = words(plain)
    for row, times in zip(groups.sample_row, sums.reshape(-1, width), strict=True):
        if kinds[row] not in (Kind.WAIT, Kind.DERIVED):
            yield Work(texts[names[row]], Kind(kinds[row])), times


@lru_cache(maxsize=4096)
def _plain_name(name: str) -> str:
    return UNTRACKED if is_step_mark(name) else without_call_numbers(without_level(name))
