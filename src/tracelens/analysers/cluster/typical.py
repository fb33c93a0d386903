"""Each rank's typical step, and where its time goes. Medians, so that a warm-up step or a stall does not decide."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from tracelens.analysers.input_pipeline import InputPipeline, input_pipeline_of
from tracelens.analysers.lost_work import is_complete
from tracelens.analysers.memo import per_run
from tracelens.analysers.step_time import StepId, StepTimes, median_of, phases_by_step, recorded_step_times
from tracelens.model.schemas.cluster import HostStepRow, OverheadRow
from tracelens.model.schemas.profile import DeviceTimeRow, StepPhasesRow, StepRow
from tracelens.store.reader import Recording, RunData

_HARDLY_EVER_EMPTY = 0.05
OFTEN_EMPTY = 0.3

BusySource = Literal["device", "graph", "host"]
_BEST_FIRST: tuple[BusySource, ...] = ("device", "graph", "host")


@dataclass(frozen=True)
class Period:
    """What a finding's times are shares of: the job's step time, or without steps the length of a recording."""

    ns: int
    is_step: bool


@dataclass(frozen=True)
class TypicalStep:
    """Without steps, the figures are those of a whole recording. Unknown parts are None."""

    period: Period
    # How many steps the rank's totals are spread over, and its own median.
    steps: int
    step_ns: int
    # The rank's own work, without any waiting.
    busy_ns: int | None
    busy_by_step: dict[StepId, int]
    busy_source: BusySource | None
    communication_ns: int | None
    exposed_communication_ns: int | None
    exposed_by_step: dict[StepId, int]
    idle_ns: int | None
    # The time between the step before and this one's start.
    pause_ns: int | None
    # What waiting for input cost, which is no more than the device stood idle.
    input_ns: int | None
    input_name: str | None


@dataclass
class _Parts:
    """What is known about one step of one rank."""

    time_ns: int
    busy_ns: dict[BusySource, int] = field(default_factory=dict)
    # The time in which the device had anything to run.
    occupied_ns: int | None = None
    communication_ns: int | None = None
    exposed_communication_ns: int | None = None
    pause_ns: int | None = None
    input_ns: int | None = None
    input_name: str | None = None


@per_run
def typical_steps(run: RunData) -> dict[int, TypicalStep]:
    if times := recorded_step_times(run):
        period = Period(times.median_ns, is_step=True)
        found = {rank: _of_steps(run, rank, times, period) for rank in times.by_rank}
    else:
        found = {rank: whole for rank in run.ranks if (whole := _of_recordings(run, rank))}
    return {rank: _with_queues(step, input_pipeline_of(run, rank)) for rank, step in found.items()}


@per_run
def period_of(run: RunData) -> Period | None:
    """That of the whole job."""
    return max((step.period for step in typical_steps(run).values()), key=lambda period: period.ns, default=None)


def _of_steps(run: RunData, rank: int, times: StepTimes, period: Period) -> TypicalStep:
    recordings, steps = run.ranks[rank], times.by_rank[rank]
    host = [{row.step: row for row in recording.rows_as(HostStepRow)} for recording in recordings]
    phases = [phases_by_step(recording) for recording in recordings]
    step_ns = times.median_on(rank)
    used = times.typical_of(rank)
    with_kernels = {key: step for key, step in steps.items() if step.row.window_ns is not None}
    # If only a few do, their idle time is that of a typical step, so that the parts add up.
    all_have_kernels = used.keys() <= with_kernels.keys()
    if used.keys().isdisjoint(with_kernels):
        # Often only the first steps' kernels are exported. What makes those untypical is mostly the pause before them.
        used = used | {key: step for key, step in with_kernels.items() if times.left_out.get(key) != "warm_up"}
    parts = {}
    for key, step in used.items():
        recording, number = recordings[step.recording], step.row.step
        if is_complete(run, recording, number):
            parts[key] = _device_parts(step.row, step.time_ns if all_have_kernels else step_ns)
            parts[key].pause_ns = step.pause_ns
            if on_host := host[step.recording].get(number):
                _add_host(parts[key], on_host, has_device=recording.has("device_time"))
            if graph := phases[step.recording].get(number):
                _add_phases(parts[key], graph, has_kernels=recording.has("kernels"))
    count = len(with_kernels or steps)
    if len(times.phases) > 1:
        # A prefill step has many decode steps' share of a total.
        count = max(round(sum(step.time_ns for step in steps.values()) / step_ns), 1)
    return _typical(period, count, step_ns, parts)


def _of_recordings(run: RunData, rank: int) -> TypicalStep | None:
    lengths: list[int] = []
    parts = {}
    for recording in run.ranks[rank]:
        split = next(iter(recording.rows_as(DeviceTimeRow)), DeviceTimeRow())
        if length_ns := split.window_ns or _length_on_host(recording):
            if is_complete(run, recording, None):
                parts[len(lengths), 0] = whole = _device_parts(split, length_ns)
                for overhead in recording.rows_as(OverheadRow):
                    if overhead.subject == "input":
                        whole.input_ns, whole.input_name = overhead.time_ns, overhead.largest
            lengths.append(length_ns)
    if not lengths:
        return None
    return _typical(Period(median_of(lengths), is_step=False), len(lengths), median_of(lengths), parts)


def _length_on_host(recording: Recording) -> int:
    info = recording.info
    return (info.end_ns or 0) - (info.start_ns or 0) if recording.has("operator_totals") else 0


def _device_parts(split: StepRow | DeviceTimeRow, time_ns: int) -> _Parts:
    parts = _Parts(
        time_ns, communication_ns=split.communication_ns, exposed_communication_ns=split.exposed_communication_ns
    )
    if split.compute_ns is not None:
        parts.busy_ns["device"] = split.compute_ns
    if split.window_ns is not None and split.idle_ns is not None:
        parts.occupied_ns = split.window_ns - split.idle_ns
    return parts


def _add_host(parts: _Parts, host: HostStepRow, *, has_device: bool) -> None:
    parts.input_ns, parts.input_name = host.input_ns, host.input_name
    if not has_device:
        parts.busy_ns["host"] = host.busy_ns


def _add_phases(parts: _Parts, phases: StepPhasesRow, *, has_kernels: bool) -> None:
    if phases.forward_backward_ns is not None:
        parts.busy_ns["graph"] = phases.forward_backward_ns
    if phases.interval_ns is None:
        return
    parts.input_ns, parts.input_name = phases.interval_ns, "the step interval"
    if not has_kernels and parts.occupied_ns is not None and "device" in parts.busy_ns:
        # MindSpore's own split counts the interval as computation.
        waited_ns = min(phases.interval_ns, parts.busy_ns["device"])
        parts.busy_ns["device"] -= waited_ns
        parts.occupied_ns -= waited_ns


def _typical(period: Period, count: int, step_ns: int, steps: Mapping[StepId, _Parts]) -> TypicalStep:
    source = next((source for source in _BEST_FIRST if any(source in step.busy_ns for step in steps.values())), None)
    busy = {key: step.busy_ns[source] for key, step in steps.items() if source and source in step.busy_ns}
    exposed = {
        key: step.exposed_communication_ns for key, step in steps.items() if step.exposed_communication_ns is not None
    }
    idle = [max(step.time_ns - step.occupied_ns, 0) for step in steps.values() if step.occupied_ns is not None]
    return TypicalStep(
        period=period,
        steps=count,
        step_ns=step_ns,
        busy_ns=_median(busy.values()),
        busy_by_step=busy,
        exposed_by_step=exposed,
        busy_source=source,
        communication_ns=_median(step.communication_ns for step in steps.values()),
        exposed_communication_ns=_median(exposed.values()),
        idle_ns=_median(idle),
        pause_ns=_median(step.pause_ns for step in steps.values()),
        input_ns=_median(step.input_ns for step in steps.values()),
        input_name=next((step.input_name for step in steps.values() if step.input_name is not None), None),
    )


def _with_queues(step: TypicalStep, pipeline: InputPipeline | None) -> TypicalStep:
    """The dataset's queue tells whether a pause before the step was a wait for data."""
    input_ns, name = step.input_ns, step.input_name
    if pipeline and pipeline.empty_queue_share is not None:
        if pipeline.empty_queue_share < _HARDLY_EVER_EMPTY:
            input_ns = 0
        elif input_ns is None and pipeline.empty_queue_share >= OFTEN_EMPTY:
            input_ns, name = step.idle_ns, "the dataset"
            if pipeline.batch_times and pipeline.batch_times.get_ns is not None and step.period.is_step:
                input_ns = max(round(pipeline.batch_times.get_ns), step.pause_ns or 0)
    if input_ns is not None:
        input_ns = min(input_ns, step.step_ns if step.idle_ns is None else step.idle_ns)
    return replace(step, input_ns=input_ns, input_name=name)


def _median(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return median_of(known) if known else None
