"""The Step Trace process of MindInsight's merged timeline."""

import json
from collections.abc import Iterator

import numpy as np

from tracelens.analysers.mindinsight.msprof_events import Event, Process
from tracelens.analysers.timeline.chrome_events import as_number, spans_with_arguments
from tracelens.analysers.timeline.view import Timeline
from tracelens.model.schemas.mindinsight import StepEventRow
from tracelens.model.vocabulary.places import is_step_trace_lane, is_whole_iteration, model_of_thread
from tracelens.store.reader import Recording


def models_of(recording: Recording) -> set[int]:
    in_table = recording.table("step_phases")["model"].unique().drop_null().to_pylist()
    return {*in_table, *_model_by_thread(_written(recording)).values()}


def step_events(recording: Recording, process: Process, models: set[int] | None, merged: bool) -> Iterator[Event]:
    """`merged` puts all models on one thread. `models` is None for all."""
    rows = _written(recording)
    model_of = _model_by_thread(rows)
    if not rows:
        return
    if merged:
        yield from process.heading()
        yield process.label("thread_name", 0, "iterations")
    else:
        yield process.label("process_name", 0, process.title)
        if any(row.name == "process_sort_index" for row in rows):
            yield process.label("process_sort_index", 0, process.number)
    labelled = set()
    for row in rows:
        model = model_of.get(row.tid)
        if models is not None and model not in models:
            continue
        if row.phase != "M":
            is_renamed = merged and model is not None and is_whole_iteration(row.name)
            name = f"Model {model} {row.name}" if is_renamed else row.name
            yield _event(row, process) | {"name": name} | ({"tid": 0} if merged else {})
        elif not merged and row.name.startswith("thread") and (row.name, row.tid) not in labelled:
            labelled.add((row.name, row.tid))
            yield _event(row, process)


def _event(row: StepEventRow, process: Process) -> Event:
    event = process.event(row.name, row.phase, as_number(row.tid), row.time_ns, row.duration_ns)
    details = {"cat": row.category, "id": row.id, "args": row.arguments and json.loads(row.arguments)}
    return event | {key: value for key, value in details.items() if value is not None}


def _model_by_thread(rows: list[StepEventRow]) -> dict[str, int]:
    names = {row.tid: json.loads(row.arguments or "{}").get("name") for row in rows if row.name == "thread_name"}
    return {tid: model for tid, name in names.items() if (model := model_of_thread(str(name))) is not None}


def _written(recording: Recording) -> list[StepEventRow]:
    """Without a step_trace_*.json, the timeline's own lanes of steps serve."""
    if rows := recording.rows_as(StepEventRow):
        return rows
    timeline = Timeline(recording, 0, 0)
    lanes = {number: lane for number, lane in enumerate(timeline.lanes()) if is_step_trace_lane(lane)}
    for lane in lanes.values():
        rows.append(
            StepEventRow(name="thread_name", phase="M", tid=lane.tid, arguments=json.dumps({"name": lane.thread}))
        )
    for span in spans_with_arguments(timeline, np.flatnonzero(np.isin(timeline.column("lane"), list(lanes)))):
        rows.append(
            StepEventRow(
                name=span.name or "",
                phase="X",
                tid=lanes[span.lane].tid,
                category=span.category or None,
                time_ns=span.start_ns,
                duration_ns=span.duration_ns,
                arguments=span.arguments.decode() if span.arguments else None,
            )
        )
    return rows
