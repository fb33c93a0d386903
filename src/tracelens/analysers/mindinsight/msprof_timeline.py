"""The msprof timelines of several ranks as one list of Chrome trace events, made one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import msgspec
import numpy as np
from pydantic import BaseModel

from tracelens.analysers.mindinsight.folders import Folder, is_from_mindspore
from tracelens.analysers.mindinsight.msprof_events import Event, Process
from tracelens.analysers.mindinsight.msprof_steps import models_of, step_events
from tracelens.analysers.timeline.chrome_events import as_number, spans_with_arguments
from tracelens.analysers.timeline.view import Timeline
from tracelens.model.arguments import decode_arguments
from tracelens.model.columns import ints, where_text
from tracelens.model.schemas.mindinsight import StepEventRow, TimelineLabelRow
from tracelens.model.vocabulary.graph_operators import has_name_scopes
from tracelens.model.vocabulary.places import Lane, is_ascend_lane, is_npu_process, is_stream_lane
from tracelens.store.reader import Recording

_OF_ONE_MODEL = ("Ascend Hardware", "HCCL")
_OF_ALL_MODELS = ("CANN", "Overlap Analysis")


class MsprofOptions(BaseModel):
    rank_list: list[int]
    model_list: list[int]


@dataclass(frozen=True)
class MsprofChoice:
    """An empty list means all."""

    ranks: Sequence[int]
    models: Sequence[int]
    in_detail: bool
    merge_models: bool
    with_scopes: bool


class _InModel(msgspec.Struct, rename={"model": "Model Id"}):
    model: int | None = None


@dataclass
class _Scope:
    name: str
    start_ns: int
    end_ns: int


def msprof_options(folder: Folder) -> MsprofOptions:
    """The ranks that have an msprof timeline, and the models in their step traces."""
    recordings = _recordings(folder)
    return MsprofOptions(
        rank_list=list(recordings), model_list=sorted(set().union(*map(models_of, recordings.values())))
    )


def merged_timeline(folder: Folder, choice: MsprofChoice) -> Iterator[bytes]:
    recordings = {rank: each for rank, each in _recordings(folder).items() if not choice.ranks or rank in choice.ranks}
    models = None
    if choice.in_detail and choice.models:
        known = set().union(*map(models_of, recordings.values()))
        models = None if known and known <= set(choice.models) else set(choice.models)
    of_ranks = [_of_rank(each, _clock_offset_ns(folder, rank), choice, models) for rank, each in recordings.items()]
    return map(msgspec.json.encode, chain(*of_ranks))


def _recordings(folder: Folder) -> dict[int, Recording]:
    """Each rank's latest."""
    return {
        recording.rank: recording
        for recording in folder.run.recordings
        if not is_from_mindspore(recording)
        and (recording.has(StepEventRow.table_name) or any(map(is_ascend_lane, Timeline(recording, 0, 0).lanes())))
    }


def _clock_offset_ns(folder: Folder, rank: int) -> int:
    offsets = (recording.info.facts.get("clock_offset_ns") for recording in folder.run.ranks[rank])
    return int(next(filter(None, offsets), 0))


def _of_rank(recording: Recording, offset_ns: int, choice: MsprofChoice, models: set[int] | None) -> Iterator[Event]:
    process = partial(Process, rank=recording.rank, clock_offset_ns=offset_ns)
    timeline = Timeline(recording, 0, 0)
    yield from step_events(recording, process("Step Trace"), models, choice.merge_models)
    if not choice.in_detail:
        overlap = process("Overlap Analysis")
        if _lanes_of(timeline, overlap):
            yield overlap.label("process_name", 0, overlap.title)
            if any(row.name == "process_sort_index" for row in _labels_of(timeline, overlap)):
                yield overlap.label("process_sort_index", 0, overlap.number)
            yield from _process_events(timeline, overlap, None)
        return
    names = [*_OF_ONE_MODEL, *(_OF_ALL_MODELS if models is None else ())]
    if models is None and _lanes_of(timeline, process("CPU OP")):
        names.append("CPU OP")
    for shown in map(process, names):
        yield from shown.heading()
        yield from _process_events(timeline, shown, models)
    if choice.with_scopes:
        lanes = [number for name in names for number in _lanes_of(timeline, process(name))]
        yield from _scope_events(timeline, lanes, process("Scope Layer"), models)


def _belongs(lane: Lane, process: Process) -> bool:
    if process.name == "Ascend Hardware":
        return is_npu_process(lane.process) and is_stream_lane(lane)
    return lane.process == process.name or (process.name, lane.process) == ("HCCL", "Communication")


def _lanes_of(timeline: Timeline, process: Process) -> dict[int, Lane]:
    return {number: lane for number, lane in enumerate(timeline.lanes()) if _belongs(lane, process)}


def _labels_of(timeline: Timeline, process: Process) -> list[TimelineLabelRow]:
    rows = timeline.recording.rows_as(TimelineLabelRow)
    values = {(row.name, row.pid, row.tid): row.value for row in rows}

    def lane_of(row: TimelineLabelRow) -> Lane:
        thread = values.get(("thread_name", row.pid, row.tid), "")
        return Lane(values.get(("process_name", row.pid, ""), ""), thread, row.pid, row.tid)

    return [row for row in rows if _belongs(lane_of(row), process)]


def _process_events(timeline: Timeline, process: Process, models: set[int] | None) -> Iterator[Event]:
    """The names and order of the threads, then the spans, then the ends of flows."""
    lanes = _lanes_of(timeline, process)
    labels = {("thread_name", lane.tid): lane.thread for lane in lanes.values()}
    labels |= {(row.name, row.tid): row.value for row in _labels_of(timeline, process) if row.tid}
    for (name, tid), value in labels.items():
        yield process.label(name, as_number(tid), as_number(value) if name.endswith("sort_index") else value)
    tids = {number: as_number(lane.tid) for number, lane in lanes.items()}
    for span in spans_with_arguments(timeline, np.flatnonzero(np.isin(timeline.column("lane"), list(lanes)))):
        if _is_of(models, span.arguments):
            event = process.event(span.name or "", "X", tids[span.lane], span.start_ns, span.duration_ns)
            if span.category:
                event["cat"] = span.category
            if span.arguments:
                event["args"] = msgspec.Raw(span.arguments)
            yield event
    if models is None:
        flows = timeline.recording.table("flows")
        flows = flows.filter(np.isin(ints(flows["lane"]), list(lanes)))
        for flow in chain.from_iterable(batch.to_pylist() for batch in flows.to_batches(max_chunksize=20_000)):
            event = process.event(flow["category"] or "", flow["phase"], tids[flow["lane"]], flow["time_ns"], None)
            yield event | {"cat": flow["category"], "id": flow["id"], "bp": "e"}


def _is_of(models: set[int] | None, arguments: bytes | None) -> bool:
    return models is None or decode_arguments([msgspec.Raw(arguments or b"null")], _InModel)[0].model in models


def _scope_events(timeline: Timeline, lanes: list[int], process: Process, models: set[int] | None) -> Iterator[Event]:
    """A thread for each depth of name scopes. Neighbours merge, and an operator that overlaps another is skipped."""
    is_scoped = where_text(timeline.spans["name"], lambda name: has_name_scopes(name) and "/" in name)
    spans = spans_with_arguments(timeline, np.flatnonzero(is_scoped & np.isin(timeline.column("lane"), lanes)))
    calls = [(span.start_ns, span.duration_ns, span.name or "") for span in spans if _is_of(models, span.arguments)]
    layers: list[list[_Scope]] = []
    # The scopes that the next operator can prolong, from the outermost.
    current: list[_Scope] = []
    for start_ns, duration_ns, name in sorted(calls, key=lambda call: call[0]):
        if current and start_ns < current[0].end_ns:
            continue
        for depth, scope in enumerate(name.split("/")[:-1]):
            if depth == len(layers):
                layers.append([])
            if depth == len(current) or current[depth].name != scope:
                current[depth:] = [_Scope(scope, start_ns, start_ns)]
                layers[depth].append(current[depth])
            current[depth].end_ns = start_ns + duration_ns
    if layers:
        yield from process.heading()
    for depth, scopes in enumerate(layers):
        yield process.label("thread_name", depth, f"layer{depth}")
        yield process.label("thread_sort_index", depth, depth)
        yield from (process.event(each.name, "X", depth, each.start_ns, each.end_ns - each.start_ns) for each in scopes)
