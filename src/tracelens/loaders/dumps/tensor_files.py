"""Files that hold values: Ascend containers, .npy files and headerless .bin files."""

import dataclasses
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracelens.loaders.dumps import names
from tracelens.loaders.dumps.arrays import read_npy, read_npy_header
from tracelens.loaders.dumps.container import Container, Part, open_container
from tracelens.loaders.dumps.dtypes import elements, is_possible, plain_dtype, stored_dtype, widen
from tracelens.loaders.dumps.entries import Entry, instant_ns
from tracelens.loaders.dumps.file_bytes import read_bytes
from tracelens.loaders.dumps.layouts import Conversion, DeviceLayout, LayoutError, conversion, unchanged
from tracelens.loaders.dumps.overflow import overflowed_units, parse_overflow
from tracelens.model.errors import UnreadableError
from tracelens.model.payloads import Payload
from tracelens.model.schemas.dumps import DumpOverflowRow
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json

_BLOCKED_LAYOUT = re.compile(r"C0|FRACTAL|Frac").search


def locator(position: int, kind: str, *details: object) -> str:
    """`position` is the file's among those of its source."""
    return json.dumps([position, kind, *details], separators=(",", ":"))


def fetch_tensor(files: Sequence[RunFile], place: str) -> Payload:
    """The values in the framework's layout where that can be had. Elements that numpy cannot hold come as bytes."""
    position, kind, *details = json.loads(place)
    file = files[position]
    try:
        if kind == "npy":
            tensor = read_npy(file.path, is_bfloat16=details == ["bfloat16"])
            return widen(tensor, details[0]) if details and not isinstance(tensor, bytes) else tensor
        if kind == "bin":
            dtype, shape = details
            return widen(elements(read_bytes(file.path, 0, file.path.stat().st_size), dtype, tuple(shape)), dtype)
        container = open_container(file.path)
        for part in container.parts:
            if part.layout and [part.kind, part.slot] == [kind, *details]:
                if stored_dtype(part.dtype) is None:
                    return container.payload(part).tobytes()
                return widen(_host_view(part.layout).apply(container.stored(part)), part.dtype)
        raise UnreadableError("The file has changed.")
    except UnreadableError as error:
        raise UnreadableError(f"{file.name}: {error}") from None


def _host_view(layout: DeviceLayout) -> Conversion:
    try:
        return conversion(layout, "ND")
    except LayoutError:
        return dataclasses.replace(unchanged(layout.shape), keeps_padding=True)


def container_entries(container: Container, file: RunFile, real_name: str, position: int) -> Iterator[Entry]:
    match = names.CONTAINER(real_name)
    for part in container.parts:
        if part.layout:
            entry = Entry.named(file.name, match, part.kind, str(part.slot))
            entry.op_name = container.op_name or entry.op_name
            entry.time_ns = entry.time_ns or instant_ns(container.time_us)
            entry.dtype, entry.device_layout = part.dtype, part.layout.name
            entry.problem = _shortfall(part, part.layout)
            if not entry.problem:
                view = _host_view(part.layout)
                entry.shape, entry.device_shape = view.shape, part.layout.shape
                entry.may_hold_padding = view.keeps_padding
                entry.locator = locator(position, part.kind, part.slot)
            yield entry


def _shortfall(part: Part, layout: DeviceLayout) -> str | None:
    stored = stored_dtype(part.dtype)
    bits = 0 if stored is None else stored.itemsize * 8
    if part.dtype == "int4":
        bits = 4
    if math.prod(layout.shape) * bits > part.size * 8 or not is_possible(layout.shape):
        return f"{part.kind} {part.slot} has {part.size:,} bytes, too few for {part.dtype} {list(layout.shape)}."
    return None


def overflow_rows(container: Container, file: RunFile, real_name: str) -> Iterator[DumpOverflowRow]:
    time_ns = Entry.named(file.name, names.CONTAINER(real_name), "", "").time_ns or instant_ns(container.time_us)
    for part in container.parts:
        if part.kind == "output":
            yield from _overflow_rows(parse_overflow(container.payload(part)), file, time_ns)


def converted_overflow_rows(file: RunFile, real_name: str) -> list[DumpOverflowRow]:
    """From the JSON that a converter makes of an overflow record."""
    time_ns = Entry.named(file.name, names.CONVERTED_OVERFLOW(real_name), "", "").time_ns
    try:
        return list(_overflow_rows(read_json(file, dict[str, Any]), file, time_ns))
    except (KeyError, TypeError):
        raise UnreadableError("The JSON is not an overflow record.") from None


def _overflow_rows(record: dict[str, Any], file: RunFile, time_ns: int | None) -> Iterator[DumpOverflowRow]:
    for unit, task in overflowed_units(record):
        ids = {key: int(task[key]) if 0 <= task[key] < 2**53 else None for key in ("task_id", "stream_id")}
        yield DumpOverflowRow(file=file.name, time_ns=time_ns, unit=str(unit), record=json.dumps(record), **ids)


def array_entry(file: RunFile, real_name: str) -> Entry:
    """What the name of a .npy or .bin file says. Any name will do."""
    old = names.OLD_BIN(real_name)
    match = old or names.NPY(real_name) or names.CONVERTED_BIN(real_name)
    if not match:
        return Entry.named(file.name, None, "output", "0")
    entry = Entry.named(file.name, match, match["direction"], str(int(match["slot"])))
    if old:
        entry.op_name = entry.op_name.replace("--", "/")
        operator = re.search(r"([^/]+)-op[0-9]+$", entry.op_name)
        entry.op_type = operator[1] if operator else "Parameter"
    layout = match["layout"] or ""
    entry.device_layout = layout if layout[:1].isalpha() else None
    entry.may_hold_padding = bool(_BLOCKED_LAYOUT(layout))
    entry.dtype = plain_dtype(match["dtype"]) if match["dtype"] else None
    if real_name.endswith(".bin"):
        entry.shape = [int(length) for length in match["shape"].split("_") if length]
    return entry


def attach_npy(entry: Entry, file: RunFile, position: int) -> None:
    header = read_npy_header(file.path)
    is_bfloat16 = entry.dtype == "bfloat16" and header.dtype in ("V2", "<u2")
    entry.dtype = entry.dtype if entry.dtype == "bfloat16" else header.dtype.name
    entry.shape = header.shape
    entry.locator = locator(position, "npy", "bfloat16") if is_bfloat16 else locator(position, "npy")


def attach_bin(entry: Entry, file: RunFile, position: int) -> None:
    """Without a shape, the file is one row."""
    stored, size = stored_dtype(entry.dtype or ""), file.path.stat().st_size
    if stored is None:
        raise UnreadableError(f"numpy has no type for {entry.dtype}.")
    count = size * 2 if entry.dtype == "int4" else size // stored.itemsize
    shape = [count] if entry.shape is None else entry.shape
    # MindSpore named a scalar shape_0.
    if shape == [0] and count == 1:
        shape = []
    # The last byte of an odd number of int4 elements is half padding.
    counts = (count, count - 1) if entry.dtype == "int4" else (count,)
    if math.prod(shape) not in counts or size % stored.itemsize:
        raise UnreadableError(f"The file has {size:,} bytes, which is not the size of {entry.dtype} {list(shape)}.")
    entry.shape, entry.locator = shape, locator(position, "bin", entry.dtype, shape)
