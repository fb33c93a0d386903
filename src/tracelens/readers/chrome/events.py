"""One trace event, decoded no further than every event needs."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

ABSENT = msgspec.Raw(b"")
NO_ARGUMENTS = msgspec.Raw(b"null")


class Event(msgspec.Struct, gc=False):
    """Times and ids stay text: both can hold more digits than a float. Kineto's order of fields decodes fastest."""

    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = ""
    tid: int | str = ""
    ts: msgspec.Raw = ABSENT
    dur: msgspec.Raw = ABSENT
    args: msgspec.Raw = NO_ARGUMENTS
    id: msgspec.Raw = ABSENT
    id2: msgspec.Raw = ABSENT


decode_events = msgspec.json.Decoder(list[Event]).decode
decode_event = msgspec.json.Decoder(Event).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def decode_odd_event(text: bytes) -> Event:
    """Decode an event whose labels have unusual types, such as a number for a name."""
    fields: dict[str, Any] = _decode_fields(text)
    for key in fields.keys() & {"ph", "name", "cat", "pid", "tid"}:
        label = bytes(fields[key])
        fields[key] = msgspec.json.decode(label) if label.startswith(b'"') else label.decode().removeprefix("null")
    return Event(**{key: fields[key] for key in fields.keys() & set(Event.__struct_fields__)})


def raw_texts(values: Sequence[msgspec.Raw], *, unquote: bool = True) -> pa.Array:
    """JSON values as a string array; absent ones are null. No Python object is made for each."""
    # Valid JSON holds no raw NUL, so it can mark the ends.
    joined = b"\0".join([*values, b""])
    if unquote:
        joined = joined.replace(b'"', b"")
    offsets = np.zeros(len(values) + 1, np.int32)
    offsets[1:] = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0) - np.arange(len(values))
    present = np.packbits(offsets[1:] > offsets[:-1], bitorder="little")
    buffers = [present, offsets, joined.translate(None, b"\0")]
    return pa.Array.from_buffers(pa.string(), len(values), [pa.py_buffer(buffer) for buffer in buffers])
