"""Each rank's typical step. Medians, so that a warm-up step or a stall does not decide."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tracelens.analysers.input_pipeline import InputPipeline, input_pipeline_of
from tracelens.analysers.memo import per_run
from tracelens.analysers.steps import StepId, step_ids, whole_steps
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


def _error_of_median(values: Sequence[int]) -> float:
    middle = statistics.median(values)
    return _ERROR_PER_DEVIATION * statistics.median(abs(value - middle) for value in values) / math.sqrt(len(values))


@per_run
def typical_steps(run: RunData) -> dict[int, TypicalStep]:
    found = {}
    for rank, recordings in run.ranks.items():
        steps = [step for recording in recordings for step in _steps(recording)]
        ids = step_ids(step["step"] for step in steps)
        if timed := [step | {"id": key} for step, key in zip(steps, ids, strict=True) if step["step_ns"]]:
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


def _steps(recording: Recording) -> Iterator[dict[str, Any]]:
    host = {row["step"]: row for row in recording.rows("host_steps")}
    # A whole step's row goes before those of its graphs.
    graph = {row["step"]: row for row in sorted(recording.rows("step_phases"), key=lambda row: row["model"] is None)}
    has_kernels = recording.has("kernels")
    rows = whole_steps(recording) or recording.rows("device_time")
    for before, row in zip([{}, *rows], rows, strict=False):
        # The device may lag the host, and then be busy for longer than the host's step.
        occupied = (row["window_ns"] or 0) - (row["idle_ns"] or 0)
        step: dict[str, Any] = {"step_ns": max(_marked_with_pause(before, row) or row["window_ns"] or 0, occupied)}
        step["step"] = row.get("step")
        if on_host := host.get(row.get("step")):
            step |= {"input_ns": on_host["input_ns"], "input_name": on_host["input_name"]}
            if not recording.has("device_time"):
                step["host"] = on_host["busy_ns"]
        if row["window_ns"] is not None:
            step |= {name: row[name] for name in ("communication_ns", "exposed_communication_ns")}
            step["device"] = row["compute_ns"]
            if row["idle_ns"] is not None:
                step["idle_ns"] = step["step_ns"] - occupied
                if "input_ns" in step:
                    step["input_ns"] = min(step["input_ns"], step["idle_ns"])
        if phases := graph.get(row.get("step")):
            _add_phases(step, phases, has_kernels)
        yield step


def _marked_with_pause(before: dict[str, Any], row: dict[str, Any]) -> int | None:
    """Some profilers' marks leave out the pause since the step before, which is where input is awaited."""
    times = (before.get("start_ns"), before.get("marked_ns"), row.get("start_ns"), row.get("marked_ns"))
    if None in times or before["step"] + 1 != row["step"]:
        return row.get("marked_ns")
    return int(row["marked_ns"] + max(row["start_ns"] - before["start_ns"] - before["marked_ns"], 0))


def _add_phases(step: dict[str, Any], phases: dict[str, Any], has_kernels: bool) -> None:
    step["graph"] = phases["forward_backward_ns"]
    # msprof's iteration time leaves out the interval before it.
    whole = sum(phases[name] or 0 for name in ("interval_ns", "forward_backward_ns", "tail_ns"))
    if whole > step["step_ns"]:
        step["idle_ns"] = step["idle_ns"] + whole - step["step_ns"] if "idle_ns" in step else None
        step["step_ns"] = whole
    if phases["interval_ns"] is not None:
        step |= {"input_ns": phases["interval_ns"], "input_name": "the step interval"}
        if not has_kernels and step.get("device") is not None:
            # MindSpore's own split counts the interval as computation.
            step["device"] = max(step["device"] - phases["interval_ns"], 0)


def _typical(recorded: Sequence[dict[str, Any]]) -> TypicalStep:
    # Shares of the step must come from the same steps as its length.
    recorded = [step for step in recorded if "device" in step] or recorded
    is_warm_up = len(recorded) > 1 and recorded[0]["step_ns"] > _WARM_UP * min(step["step_ns"] for step in recorded[1:])
    steps = recorded[1:] if is_warm_up else recorded

    def known(name: str) -> list[Any]:
        return [step[name] for step in steps if step.get(name) is not None]

    def median(name: str) -> int | None:
        # The low one, so that a stall in one of two steps is not typical.
        return int(statistics.median_low(values)) if (values := known(name)) else None

    def by_step(name: str) -> dict[StepId, int]:
        return {step["id"]: step[name] for step in steps if step.get(name) is not None}

    sources: tuple[BusySource, ...] = ("device", "graph", "host")
    source = next((source for source in sources if known(source)), None)
    busy = known(source) if source else []
    return TypicalStep(
        steps=len(recorded),
        step_ns=median("step_ns") or 0,
        busy_ns=round(statistics.median(busy)) if busy else None,
        busy_error_ns=_error_of_median(busy) if busy else 0,
        busy_by_step=by_step(source) if source else {},
        exposed_by_step=by_step("exposed_communication_ns"),
        busy_source=source,
        communication_ns=median("communication_ns"),
        exposed_communication_ns=median("exposed_communication_ns"),
        idle_ns=median("idle_ns"),
        input_ns=median("input_ns"),
        input_name=next(iter(known("input_name")), None),
    )
