"""Steps, and where device time went in each and overall."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import ordered
from tracelens.analysers.step_time import step_times_of
from tracelens.model.answers.report import DeviceTime, Step, StepBasis
from tracelens.model.queries import Index, Order, Page, PageQuery
from tracelens.model.schemas.profile import DEVICE_TIME_COLUMNS, DeviceTimeRow, IterationRow, StepRow
from tracelens.store.reader import Recording, RunData


class RankDeviceTime(BaseModel):
    rank: int
    device_time: DeviceTime | None


class Steps(Page[Step]):
    overall: list[RankDeviceTime] = Field(description="The split of all device work, for each rank on this page.")


class StepsQuery(PageQuery):
    rank: Index | None = Field(default=None, description="Default: all ranks.")
    step: Index | None = None
    sort: Literal["step", "duration_ns", "step_time_ns", "compute_ns", "exposed_communication_ns", "idle_ns"] = "step"
    order: Order = "asc"


def device_time_of(recordings: Sequence[Recording]) -> DeviceTime | None:
    """Recordings are added up, so the time between them is not idle time."""
    rows = [row for recording in recordings for row in recording.rows_as(DeviceTimeRow)]
    if not rows:
        return None
    total = DeviceTime(**{name: sum(getattr(row, name) or 0 for row in rows) for name in DEVICE_TIME_COLUMNS})
    if any(row.exposed_memory_ns is None for row in rows):
        total.idle_ns += total.exposed_memory_ns or 0
        total.exposed_memory_ns = None
    return total


def whole_steps(recording: Recording) -> list[StepRow]:
    return [row for row in recording.rows_as(StepRow) if not row.is_stub]


def steps_of(run: RunData, rank: int) -> list[Step]:
    """The rank's steps; without any, its inferred iterations."""
    times = step_times_of(run)
    row_type = IterationRow if times and times.basis == "inferred" else StepRow
    found = {
        (number, row.step, row.start_ns): _step(row, rank, number, run.origin_ns)
        for number, recording in enumerate(run.of_rank(rank))
        for row in recording.rows_as(row_type)
    }
    if times:
        for key, timed in times.by_rank.get(rank, {}).items():
            step = found[timed.recording, timed.row.step, timed.row.start_ns]
            step.step_time_ns, step.left_out = timed.time_ns, times.left_out.get(key)
            step.tokens_per_s = None if step.tokens is None else step.tokens * 1e9 / timed.time_ns
    return list(found.values())


@analyser("steps", needs=("steps", "device_time"))
def steps(run: RunData, query: StepsQuery) -> Steps:
    """Each step's time and mark, and its split into compute, communication, overlap and idle time."""
    ranks = list(run.ranks) if query.rank is None else [query.rank]
    found = [step for rank in ranks for step in steps_of(run, rank) if query.step in (None, step.step)]

    def sort_value(step: Step) -> int | None:
        holder = step if query.sort in Step.model_fields else step.device_time
        return getattr(holder, query.sort, None)

    page = query.page_of(ordered(found, sort_value, query.order))
    shown = sorted({step.rank for step in page}) if found else query.page_of(ranks)
    overall = [RankDeviceTime(rank=rank, device_time=device_time_of(run.ranks[rank])) for rank in shown]
    return Steps(items=page, total=len(found), overall=overall)


def _step(row: StepRow, rank: int, recording: int, origin_ns: int) -> Step:
    is_marked = row.marked_ns is not None
    source: StepBasis = "marked" if is_marked else "device_window"
    return Step(
        rank=rank,
        recording=recording,
        step=row.step,
        start_ns=None if row.start_ns is None else row.start_ns - origin_ns,
        duration_ns=row.marked_ns if is_marked else row.window_ns,
        phase=row.phase,
        tokens=row.tokens,
        is_stub=bool(row.is_stub),
        duration_source="inferred" if isinstance(row, IterationRow) else source,
        device_time=None if row.window_ns is None else DeviceTime.model_validate(row, from_attributes=True),
    )
