"""The few arguments that a load needs. They are read while scanning, in parallel; all others stay text."""

from collections.abc import Callable, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.arguments import decode_arguments
from tracelens.model.columns import UNKNOWN, Ints
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.model.vocabulary.attention import CAUSAL_FLAG_AT
from tracelens.model.vocabulary.places import (
    kind_of_category,
)
from tracelens.readers.chrome.events import ABSENT, Event, raw_texts
from tracelens.readers.chrome.times import nanoseconds

_NEEDS_VALUES = frozenset({"aten::convolution", "aten::convolution_backward", *CAUSAL_FLAG_AT})
_DEVICE_TYPES = {0: "CPU", 1: "CUDA", 6: "ROCm", 12: "XPU", 13: "MPS"}


_FIELDS = {
    "dims": "Input Dims",
    "types": "Input type",
    "values": "Concrete Inputs",
    "collective": "Collective name",
    "elements": "In msg nelems",
}


class _Correlation(msgspec.Struct, gc=False, rename=_FIELDS):
    correlation: int | None = None
    collective: object = None
    elements: object = None


class _Inputs(msgspec.Struct, gc=False, rename=_FIELDS):
    dims: msgspec.Raw = ABSENT
    types: msgspec.Raw = ABSENT
    values: msgspec.Raw = ABSENT
    collective: object = None
    elements: object = None


class _Memory(msgspec.Struct, gc=False, rename=lambda name: name.replace("_", " ").title()):
    total_allocated: int | None = None
    total_reserved: int | None = None
    device_type: int = 0
    device_id: int = -1
    bytes: int | None = None
    addr: int | None = None

    @property
    def pool(self) -> str:
        device = _DEVICE_TYPES.get(self.device_type, f"device type {self.device_type}")
        return device if self.device_id < 0 else f"{device}:{self.device_id}"


def _int64s(values: list[int | None]) -> pa.Array:
    try:
        return pa.array(values, pa.int64())
    except OverflowError:
        return pa.array([value if value is not None and abs(value) < 2**63 else None for value in values], pa.int64())


def _read_correlations(events: list[Event], rows: Ints) -> pa.RecordBatch:
    found = decode_arguments([event.args for event in events], _Correlation)
    correlations = _int64s([item.correlation for item in found])
    return pa.record_batch({"row": rows, "correlation": correlations, "exchange": _exchanges(events, found)})


def _exchanges(events: list[Event], found: Sequence[_Correlation | _Inputs]) -> pa.Array:
    """All arguments of the few events that describe a collective."""
    describes = [item.collective is not None or item.elements is not None for item in found]
    if not any(describes):
        return pa.nulls(len(events), pa.string())
    chosen = [event.args if is_chosen else ABSENT for event, is_chosen in zip(events, describes, strict=True)]
    return raw_texts(chosen, unquote=False)


def _read_inputs(events: list[Event], rows: Ints) -> pa.RecordBatch:
    found = decode_arguments([event.args for event in events], _Inputs)
    shapes = raw_texts([item.dims for item in found], unquote=False)
    types = raw_texts([item.types for item in found], unquote=False)
    values = pa.nulls(len(events), pa.string())
    if not _NEEDS_VALUES.isdisjoint([event.name for event in events]):
        chosen = [
            item.values if event.name in _NEEDS_VALUES else ABSENT for event, item in zip(events, found, strict=True)
        ]
        values = raw_texts(chosen, unquote=False)
    inputs = {"input_shapes": shapes, "input_types": types, "input_values": values}
    return pa.record_batch({"row": rows, **inputs, "exchange": _exchanges(events, found)})


def _read_memory(events: list[Event], rows: Ints) -> pa.RecordBatch:
    chosen = [index for index, event in enumerate(events) if event.name in ("[memory]", "[OutOfMemory]")]
    is_refused = pa.array([events[index].name == "[OutOfMemory]" for index in chosen], pa.bool_())
    found = decode_arguments([events[index].args for index in chosen], _Memory)
    times = nanoseconds([events[index].ts for index in chosen])
    sizes = _int64s([item.bytes for item in found])
    columns = {
        "row": rows[chosen],
        "time_ns": times,
        "pool": pa.array([item.pool for item in found], pa.string()),
        "allocated_bytes": _int64s([item.total_allocated for item in found]),
        "reserved_bytes": _int64s([item.total_reserved for item in found]),
        "change_bytes": pc.if_else(is_refused, None, sizes),
        "refused_bytes": pc.if_else(is_refused, sizes, None),
        "address": _int64s([item.addr for item in found]),
    }
    return pa.record_batch(columns).filter(pa.array(times != UNKNOWN))


DETAILS: list[tuple[str, Callable[[list[Event], Ints], pa.RecordBatch]]] = [
    ("correlations", _read_correlations),
    ("inputs", _read_inputs),
    ("memory", _read_memory),
]


def detail_number(phase: str, category: str) -> int:
    """Which of DETAILS reads such events, counted from 1; 0 for none."""
    kind = kind_of_category(category) if phase == "X" else None
    if kind in (Kind.RUNTIME, *DEVICE_WORK):
        return 1
    if kind in (Kind.OPERATOR, Kind.ANNOTATION):
        return 2
    return 3 if phase in ("i", "I") else 0
