"""PyTorch Kineto's dialect, which also reads any trace that no other dialect claims."""

import re
from collections.abc import Sequence
from typing import Annotated, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.loaders.chrome.allocations import allocations
from tracelens.loaders.chrome.collectives import collective_tables
from tracelens.loaders.chrome.dialect import STEP_NAME, match_keys, step_marks
from tracelens.model.columns import Ints, Mask, codes, ints, is_any, whole, words
from tracelens.model.drafts import RecordingDraft
from tracelens.model.nesting import equal_runs
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.readers.chrome.damage import Damage
from tracelens.readers.chrome.details import CALL_CATEGORIES, COPY_CATEGORIES, KERNEL_CATEGORIES, OPERATOR_CATEGORIES
from tracelens.readers.chrome.events import DECODE_ERRORS
from tracelens.readers.chrome.trace import Trace

Value = TypeVar("Value")
Rank = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]

_KINDS = {
    **dict.fromkeys(OPERATOR_CATEGORIES, Kind.OPERATOR),
    **dict.fromkeys(CALL_CATEGORIES, Kind.RUNTIME),
    **dict.fromkeys(KERNEL_CATEGORIES, Kind.COMPUTE),
    **dict.fromkeys(COPY_CATEGORIES, Kind.COPY),
    "user_annotation": Kind.ANNOTATION,
    "python_function": Kind.PYTHON,
    "gpu_user_annotation": Kind.DERIVED,
    "cuda_sync": Kind.WAIT,
}
_MAX_GROUP = 2**20
_LAUNCH_CALL = re.compile(r"(cuda|cu|hip)\w*Launch\w*Kernel|(cuda|cu|hip)GraphLaunch").match


class _Group(msgspec.Struct):
    pg_name: str | int = ""
    pg_desc: str | None = None
    pg_size: int = 0
    ranks: list[Rank] = []


class _Groups(msgspec.Struct):
    pg_config: list[_Group] = []


class _Distributed(msgspec.Struct):
    rank: int | None = None
    world_size: int | None = None
    backend: str | None = None


class _Device(msgspec.Struct):
    id: int | None = None
    name: str = ""
    memory: int | None = msgspec.field(name="totalGlobalMem", default=None)


class Kineto:
    def __init__(self, collective_patterns: Sequence[str] = ()) -> None:
        self._collectives = [re.compile(pattern) for pattern in (r"^(void )?[nr]ccl", *collective_patterns)]

    def speaks(self, trace: Trace) -> bool:
        return True

    def classify(self, trace: Trace) -> Ints:
        categories = trace.spans["category"]
        # In a trace from some other tool, every span is somebody's operator.
        unknown = Kind.OTHER if trace.in_category(*OPERATOR_CATEGORIES).any() else Kind.OPERATOR
        kinds: Ints = np.array([_KINDS.get(word, unknown) for word in words(categories)], np.int8)[codes(categories)]
        for pattern in self._collectives:
            kinds[trace.named(pattern.search, kinds == Kind.COMPUTE)] = Kind.COMMUNICATION
        kinds[trace.named(STEP_NAME, kinds == Kind.OPERATOR)] = Kind.ANNOTATION
        return kinds

    def complete(self, trace: Trace, kinds: Ints, draft: RecordingDraft) -> None:
        work = is_any(kinds, DEVICE_WORK)
        draft.copies_recorded = True
        draft.tables["step_marks"] = step_marks(trace, kinds == Kind.ANNOTATION)
        if "correlations" in trace.tables:
            draft.tables["launches"] = _launches(trace, kinds)
        if "memory" in trace.tables:
            draft.tables["memory_samples"] = _memory_samples(trace)
            draft.tables["allocations"] = allocations(trace, kinds)
        trace.damages[Damage.STREAM_OVERLAP] = _overlaps(trace.spans.select(["lane", "start_ns", "duration_ns"]), work)
        if not work.any() and trace.named(_LAUNCH_CALL, kinds == Kind.RUNTIME).any():
            trace.damages[Damage.NO_DEVICE_WORK] = 1
        _identify(trace, {trace.lanes[lane].pid for lane in np.unique(ints(trace.spans["lane"])[work])}, draft)
        draft.tables |= collective_tables(trace, kinds, draft.tables)


def _launches(trace: Trace, kinds: Ints) -> dict[str, Ints]:
    table = trace.tables["correlations"]
    spans = trace.spans_of_events(ints(table["args"]))
    correlations, spans = whole(table["correlation"]).filter(spans >= 0), spans[spans >= 0]
    is_call = kinds[spans] == Kind.RUNTIME
    call = match_keys(correlations.filter(~is_call), correlations.filter(is_call))
    return {"work": spans[~is_call][call >= 0], "call": spans[is_call][call[call >= 0]]}


def _memory_samples(trace: Trace) -> pa.Table:
    events = trace.tables["memory"]
    trace.damages[Damage.INVALID_ARGUMENTS] = events["allocated_bytes"].null_count
    samples = events.filter(events["allocated_bytes"].is_valid())
    return samples.select(["pool", "time_ns", "allocated_bytes", "reserved_bytes"])


def _overlaps(spans: pa.Table, work: Mask) -> int:
    lanes, starts, durations = (ints(column)[work] for column in spans.columns)
    ends = starts + durations
    return sum(
        int(((starts[run][1:] < np.maximum.accumulate(ends[run])[:-1]) & (durations[run][1:] > 0)).sum())
        for run in equal_runs(lanes)
    )


def _identify(trace: Trace, busy_devices: set[str], draft: RecordingDraft) -> None:
    distributed = _header(trace, "distributedInfo", _Distributed) or _Distributed()
    if distributed.rank is not None and 0 <= distributed.rank < 2**31:
        draft.rank = distributed.rank
    if distributed.world_size is not None and 0 < distributed.world_size < 2**31:
        draft.world_size = distributed.world_size
    devices = [
        device for device in _header(trace, "deviceProperties", list[_Device]) or [] if str(device.id) in busy_devices
    ]
    if sizes := [device.memory for device in devices if device.memory and 0 < device.memory < 2**62]:
        draft.tables["device"] = {"memory_bytes": [min(sizes)]}
    groups = (_header(trace, "distributedInfo", _Groups) or _Groups()).pg_config
    draft.tables["groups"] = {
        "group": [str(group.pg_name) for group in groups],
        "purpose": [group.pg_desc for group in groups],
        # The first is the default group, whose list may be left empty.
        "ranks": [
            group.ranks or (list(range(min(group.pg_size, _MAX_GROUP))) if group is groups[0] else [])
            for group in groups
        ],
    }
    facts = {
        "device": ", ".join(sorted({device.name for device in devices})),
        "backend": distributed.backend,
        "host": _header(trace, "host_name", str),
    }
    draft.facts |= {key: value for key, value in facts.items() if value}


def _header(trace: Trace, key: str, shape: type[Value]) -> Value | None:
    try:
        return msgspec.json.decode(trace.header.get(key, b""), type=shape, strict=False)
    except DECODE_ERRORS:
        return None
