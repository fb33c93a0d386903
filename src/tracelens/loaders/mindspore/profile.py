"""One profiler folder's files, read into a recording for each device."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tracelens.loaders.base import LoadContext, Source
from tracelens.loaders.mindspore.device import Device
from tracelens.loaders.mindspore.files import ProfileSource, by_place
from tracelens.loaders.mindspore.flops import add_flops
from tracelens.loaders.mindspore.hccl import read_hccl
from tracelens.loaders.mindspore.identity import identify, ranks_on_hosts, report_missing_files, target_of
from tracelens.loaders.mindspore.memory import add_graph_memory
from tracelens.loaders.mindspore.operator_tables import add_operator_tables, read_operators
from tracelens.loaders.mindspore.pipeline import add_input_pipeline
from tracelens.loaders.mindspore.stage_times import add_stage_times, add_step_splits
from tracelens.loaders.mindspore.step_trace import add_step_trace
from tracelens.loaders.mindspore.strategy import add_strategy
from tracelens.loaders.mindspore.timeline import add_timelines
from tracelens.loaders.mindspore.work import add_device_work, stop_counting_spans
from tracelens.loaders.shared.timeline import read_trace, timeline_draft
from tracelens.model.drafts import RecordingDraft

_TABLES_OF = {"steps": ("step_marks", "step_phases", "step_segments"), "links": ("transfers", "collectives")}


def read_profile(source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
    places = by_place(source.files)
    ranks = ranks_on_hosts(places, source.files, context)
    elsewhere = source.counted_elsewhere if isinstance(source, ProfileSource) else frozenset()
    for position, (place, files) in enumerate(places.items()):
        own = replace(context, scratch=context.scratch / f"device-{position}")
        own.scratch.mkdir(exist_ok=True)
        device = Device(place.number, files, own, target_of(files))
        device.draft.facts["folder"] = str(place.folder)
        info = identify(device, ranks.get(place))
        report_missing_files(device)
        _read_device(device, elsewhere)
        add_strategy(device, info)
        if device.draft.tables or "strategy" in files:
            yield device.draft
        if host := _read_host_timeline(device):
            yield host


def _read_host_timeline(device: Device) -> RecordingDraft | None:
    """The framework's own work on the host, such as compiling. It is a recording of its own."""
    context = replace(device.context, scratch=device.context.scratch / "host")
    context.scratch.mkdir(exist_ok=True)
    draft = device.read("host_timeline", lambda file, _: timeline_draft(read_trace(file, context)))
    return replace(draft, rank=device.draft.rank) if draft else None


def _read_device(device: Device, counted_elsewhere: frozenset[str]) -> None:
    operators = read_operators(device)
    ai_cpu_calls = add_operator_tables(device, operators)
    add_timelines(device)
    device.keep_document("dynamic_shapes", dict[str, Any])
    first_ns = add_step_trace(device)
    add_stage_times(device)
    if "kernels" in counted_elsewhere:
        stop_counting_spans(device)
    else:
        add_device_work(device, operators, ai_cpu_calls, first_ns)
        add_step_splits(device)
    device.read_tables("hccl", read_hccl)
    for subject in counted_elsewhere:
        for table in _TABLES_OF.get(subject, ()):
            device.draft.tables.pop(table, None)
    add_flops(device)
    add_graph_memory(device, operators)
    add_input_pipeline(device)
