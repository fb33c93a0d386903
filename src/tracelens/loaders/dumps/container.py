"""The file that an Ascend device writes for one operator: a protobuf header, and where each payload lies."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from tracelens.loaders.dumps.dtypes import DTYPES, elements, is_possible
from tracelens.loaders.dumps.file_bytes import read_bytes
from tracelens.loaders.dumps.layouts import DeviceLayout, layout_name
from tracelens.model.errors import UnreadableError
from tracelens.model.tensors import MAX_AXES, Tensor
from tracelens.readers.protobuf import MAX_FIELD_BYTES, MessageError, Schema, text

_NANO_MAGIC = b"ZZZZ"
_LENGTH_BYTES = 8
DUMP_MESSAGES = Schema(
    Header="1 version bytes, 2 time_us uint64, 3 output Output*, 4 input Input*, 5 l1buffer Buffer*, 6 op_name bytes, "
    "8 space Buffer*",
    Input="1 dtype uint64, 2 layout uint64, 3 shape Shape, 4 data Place, 5 size uint64, 6 original_shape Shape, "
    "7 groups uint64",
    Output="1 dtype uint64, 2 layout uint64, 3 shape Shape, 4 origin Origin, 5 data Place, 6 size uint64, "
    "7 original_shape Shape, 8 groups uint64",
    Buffer="2 data Place, 3 size uint64",
    Shape="1 axes uint64*",
    Origin="4 layout uint64",
)
# In the order of the payloads, which is not that of the header.
_KINDS = ("input", "output", "l1buffer", "space")


@dataclass(frozen=True)
class Part:
    """A payload. Buffers and workspaces have no layout."""

    kind: str
    slot: int
    offset: int
    size: int
    dtype: str
    layout: DeviceLayout | None


@dataclass(frozen=True)
class Container:
    path: Path
    op_name: str
    time_us: int
    parts: list[Part]
    read: Callable[[Path, int, int], Tensor] = read_bytes

    @property
    def is_overflow_record(self) -> bool:
        return self.path.name.startswith("Opdebug.Node_OpDebug.") or self.op_name == "Node_OpDebug"

    def payload(self, part: Part) -> Tensor:
        return self.read(self.path, part.offset, part.size)

    def stored(self, part: Part) -> Tensor:
        """The tensor in its device layout, before `widen`."""
        return elements(self.payload(part), part.dtype, part.layout.shape if part.layout else (part.size,))


def starts_like_version_2(head: bytes) -> bool:
    return head[4:13] == b"\0\0\0\0\n\x032.0"


def open_container(path: Path, version: int | None = None) -> Container:
    """Reads the header alone. Raises UnreadableError unless the payloads fill the file exactly."""
    with path.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        head = stream.read(16)
        if not head:
            raise UnreadableError("The file is empty.")
        if head.startswith(_NANO_MAGIC):
            raise UnreadableError("This is a dump in the nano format, which is not supported.")
        length = int.from_bytes(head[:_LENGTH_BYTES], "little")
        has_header = 0 < length <= size - _LENGTH_BYTES
        try:
            if version == 2 or (version is None and (has_header or starts_like_version_2(head))):
                if not has_header:
                    raise MessageError("the header would end beyond the end of the file")
                return _version_2(path, stream, _LENGTH_BYTES + length, size)
            stream.seek(0)
            return _container(path, DUMP_MESSAGES.parse_in_place("Header", stream, size), None)
        except MessageError as error:
            kind = f"a version {version} dump" if version else "an Ascend dump"
            raise UnreadableError(f"The file is damaged or is not {kind}: {error}.") from None


def _version_2(path: Path, stream: BinaryIO, header_end: int, size: int) -> Container:
    stream.seek(_LENGTH_BYTES)
    if header_end <= MAX_FIELD_BYTES:
        header = DUMP_MESSAGES.parse("Header", stream.read(header_end - _LENGTH_BYTES))
    else:
        header = DUMP_MESSAGES.parse_in_place("Header", stream, header_end)
    container = _container(path, header, header_end)
    # Where the missing or extra bytes lie is unknown, so no payload can be trusted.
    if (described := header_end + sum(part.size for part in container.parts)) != size:
        fault = "is cut short" if size < described else "has extra bytes"
        raise UnreadableError(f"The file {fault}: it has {size:,} bytes, and its header describes {described:,}.")
    return container


def _container(path: Path, header: Any, offset: int | None) -> Container:
    """Payloads follow one another from `offset`; without it they lie inside the message."""
    parts = []
    for kind in _KINDS:
        for slot, entry in enumerate(getattr(header, kind)):
            start, size = entry.data.start, entry.data.size
            if offset is not None:
                start, size = offset, entry.size
                offset += size
            dtype, layout = _described(entry, kind, size) if kind in ("input", "output") else ("uint8", None)
            parts.append(Part(kind, slot, start, size, dtype, layout))
    if not parts and not header.version.replace(b".", b"").isdigit():
        raise MessageError("it describes no tensor")
    return Container(path, text(header.op_name), header.time_us, parts)


def _described(entry: Any, kind: str, size: int) -> tuple[str, DeviceLayout]:
    dtype = DTYPES[entry.dtype] if entry.dtype < len(DTYPES) else f"type_{entry.dtype}"
    if dtype == "undefined":
        return dtype, DeviceLayout("ND", (size,))
    shape, original = tuple(entry.shape.axes), tuple(entry.original_shape.axes)
    if max(len(shape), len(original)) > MAX_AXES:
        raise MessageError(f"a shape has more than {MAX_AXES} axes")
    return dtype, DeviceLayout(
        layout_name(entry.layout),
        shape,
        # A dynamic axis is -1, written unsigned.
        original if original and is_possible(original) else None,
        layout_name(entry.origin.layout) if kind == "output" else None,
        max(entry.groups, 1),
    )
