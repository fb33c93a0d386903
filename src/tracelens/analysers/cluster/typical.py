"""Each rank's typical step. Medians, so that a warm-up step or a stall does not decide."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tracelens.analysers.input_pipeline import InputPipeline, input_pipeline_of
from tracelens.analysers.memo import per_run
from tracelens.analysers.steps import StepId, step_ids, whole_steps
from tracelens.model.schemas.cluster import HostStepRow
from tracelens.model.schemas.profile import DeviceTimeRow, StepPhasesRow, StepRow
from tracelens.store.reader import Recording, RunData

# The standard error of a median, from the median absolute deviation of a normal sample.
_ERROR_PER_DEVIATION = 1.4826 * 1.2533
# A first step this much longer than the shortest is left out.
_WARM_UP = 1.2
_HARDLY_EVER_EMPTY = 0.05
OFTEN_EMPTY = 0.3

BusySource = Literal["device", "graph", "host"]


@dataclass(frozen=True)
class TypicalStep:
    """Without steps, a whole recording stands for one. Unknown parts are None."""

    steps: int
    step_ns: int
    # The rank's own work, without any waiting.
    busy_ns: int | None
    busy_error_ns: float
    busy_by_step: dict[StepId, int]
    busy_source: BusySource | None
    communication_ns: int | None
    exposed_communication_ns: int | None
    exposed_by_step: dict[StepId, int]
    idle_ns: int | None
    # What waiting for input cost, which is no more than the device stood idle.
    input_ns: int | None
    input_name: str | None


@dataclass
class _Step:
    """What is known about one step of one rank."""

    number: int | None
    step_ns: int
    busy_ns: dict[BusySource, int] = field(default_factory=dict)
    communication_ns: int | None = None
    exposed_communication_ns: int | None = None
    idle_ns: int | None = None
    input_ns: int | None = None
    input_name: str | None = None


def _error_of_median(values: Sequence[int]) -> float:
    middle = statistics.median(values)
    return _ERROR_PER_DEVIATION * statistics.median(abs(value - middle) for value in values) / math.sqrt(len(values))


@per_run
def typical_steps(run: RunData) -> dict[int, TypicalStep]:
    found = {}
    for rank, recordings in run.ranks.items():
        steps = [step for recording in recordings for step in _steps(recording)]
        ids = step_ids(step.number for step in steps)
        if timed := {key: step for key, step in zip(ids, steps, strict=True) if step.step_ns}:
            found[rank] = _with_queues(_typical(timed), input_pipeline_of(run, rank))
    return found


def _with_queues(step: TypicalStep, pipeline: InputPipeline | None) -> TypicalStep:
    """The dataset's queue tells whether a pause before the step was a wait for data."""
    if pipeline is None or pipeline.empty_queue_share is None:
        return step
    if pipeline.empty_queue_share < _HARDLY_EVER_EMPTY:
        return replace(step, input_ns=0)
    if step.input_ns is not None or pipeline.empty_queue_share < OFTEN_EMPTY:
        return step
    waits = [pipeline.batch_times.get_ns if pipeline.batch_times else None, step.idle_ns]
    known = [round(wait) for wait in waits if wait is not None]
    return replace(step, input_ns=min(*known, step.step_ns), input_name="the dataset") if known else step


def _steps(recording: Recording) -> Iterator[_Step]:
    rows = whole_steps(recording)
    if not rows:
        for whole in recording.rows_as(DeviceTimeRow):
            yield _with_device_time(None, whole.window_ns or 0, whole)
    host = {row.step: row for row in recording.rows_as(HostStepRow)}
    # A whole step's row goes before those of its graphs.
    graph = {row.step: row for row in sorted(recording.rows_as(StepPhasesRow), key=lambda row: row.model is None)}
    for before, row in zip([None, *rows], rows, strict=False):
        step = _with_device_time(row.step, _marked_with_pause(before, row) or row.window_ns or 0, row)
        if on_host := host.get(row.step):
            _add_host(step, on_host, has_device=recording.has("device_time"))
        if phases := graph.get(row.step):
            _add_phases(step, phases, has_kernels=recording.has("kernels"))
        yield step


def _marked_with_pause(before: StepRow | None, row: StepRow) -> int | None:
    """Some profilers' marks leave out the pause since the step before, which is where input is awaited."""
    if before is None or before.step + 1 != row.step:
        return row.marked_ns
    if before.start_ns is None or before.marked_ns is None or row.start_ns is None or row.marked_ns is None:
        return row.marked_ns
    return row.marked_ns + max(row.start_ns - before.start_ns - before.marked_ns, 0)


def _with_device_time(number: int | None, step_ns: int, split: StepRow | DeviceTimeRow) -> _Step:
    # The device may lag the host, and then be busy for longer than the host's step.
    occupied = (split.window_ns or 0) - (split.idle_ns or 0)
    step = _Step(number, max(step_ns, occupied))
    if split.window_ns is None:
        return step
    step.communication_ns = split.communication_ns
    step.exposed_communication_ns = split.exposed_communication_ns
    if split.compute_ns is not None:
        step.busy_ns["device"] = split.compute_ns
    if split.idle_ns is not None:
        step.idle_ns = step.step_ns - occupied
    return step


def _add_host(step: _Step, host: HostStepRow, *, has_device: bool) -> None:
    step.input_name = host.input_name
    step.input_ns = host.input_ns if step.idle_ns is None else min(host.input_ns, step.idle_ns)
    if not has_device:
        step.busy_ns["host"] = host.busy_ns


def _add_phases(step: _Step, phases: StepPhasesRow, *, has_kernels: bool) -> None:
    if phases.forward_backward_ns is not None:
        step.busy_ns["graph"] = phases.forward_backward_ns
    # msprof's iteration time leaves out the interval before it.
    whole = (phases.interval_ns or 0) + (phases.forward_backward_ns or 0) + (phases.tail_ns or 0)
    if whole > step.step_ns:
        if step.idle_ns is not None:
            step.idle_ns += whole - step.step_ns
        step.step_ns = whole
    if phases.interval_ns is not None:
        step.input_ns, step.input_name = phases.interval_ns, "the step interval"
        if not has_kernels and "device" in step.busy_ns:
            # MindSpore's own split counts the interval as computation.
            step.busy_ns["device"] = max(step.busy_ns["device"] - phases.interval_ns, 0)


def _typical(recorded: Mapping[StepId, _Step]) -> TypicalStep:
    # Shares of the step must come from the same steps as its length.
    recorded = {key: step for key, step in recorded.items() if "device" in step.busy_ns} or recorded
    first, *later = recorded
    is_warm_up = bool(later) and recorded[first].step_ns > _WARM_UP * min(recorded[key].step_ns for key in later)
    steps = {key: recorded[key] for key in later} if is_warm_up else recorded
    sources: tuple[BusySource, ...] = ("device", "graph", "host")
    source = next((source for source in sources if any(source in step.busy_ns for step in steps.values())), None)
    busy = {key: step.busy_ns[source] for key, step in steps.items() if source and source in step.busy_ns}
    exposed = {
        key: step.exposed_communication_ns for key, step in steps.items() if step.exposed_communication_ns is not None
    }
    return TypicalStep(
        steps=len(recorded),
        step_ns=_median(step.step_ns for step in steps.values()) or 0,
        busy_ns=round(statistics.median(busy.values())) if busy else None,
        busy_error_ns=_error_of_median(list(busy.values())) if busy else 0,
        busy_by_step=busy,
        exposed_by_step=exposed,
        busy_source=source,
        communication_ns=_median(step.communication_ns for step in steps.values()),
        exposed_communication_ns=_median(exposed.values()),
        idle_ns=_median(step.idle_ns for step in steps.values()),
        input_ns=_median(step.input_ns for step in steps.values()),
        input_name=next((step.input_name for step in steps.values() if step.input_name is not None), None),
    )


def _median(values: Iterable[int | None]) -> int | None:
    """The low one, so that a stall in one of two steps is not typical."""
    known = [value for value in values if value is not None]
    return statistics.median_low(known) if known else None
