"""Converting one dump file, under the names that the vendor's converter gives. This runs in a worker."""

import itertools
import json
import math
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tracelens.loaders.dumps.container import Container, Part, open_container
from tracelens.loaders.dumps.dtypes import widen
from tracelens.loaders.dumps.file_bytes import map_bytes, release_pages
from tracelens.loaders.dumps.layouts import (
    ORDERS,
    Conversion,
    DeviceLayout,
    LayoutError,
    conversion,
    to_fractal_z,
    unchanged,
)
from tracelens.loaders.dumps.overflow import parse_overflow
from tracelens.model.errors import StorageError, UnreadableError, is_storage_failure, os_reason
from tracelens.model.tensors import Tensor, npy_header
from tracelens.tasks.convert.options import DumpFile, Failure, Options, Outcome
from tracelens.tasks.convert.output import OutputFolder
from tracelens.tasks.convert.scripts import run_script, script_for

SLAB_BYTES = 2 * 2**20
_RELEASE_EVERY_SLABS = 32


def convert_files(files: Sequence[DumpFile], options: Options, output: OutputFolder) -> Outcome:
    outcome = Outcome()
    for file in files:
        try:
            if not stat.S_ISREG(file.path.stat().st_mode):
                raise UnreadableError("This is not a regular file.")
            container = replace(open_container(file.path, options.version), read=map_bytes)
        except (UnreadableError, OSError) as error:
            outcome.failures.append(Failure(file.shown, None, _reason(error)))
            continue
        converter = _Converter(file, container, options, output, outcome)
        for part in container.parts:
            try:
                if options.only in (None, (part.kind, part.slot)):
                    converter.convert(part)
            except (UnreadableError, OSError, MemoryError) as error:
                outcome.failures.append(Failure(file.shown, f"{part.kind}:{part.slot}", _reason(error)))
    return outcome


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        if is_storage_failure(error):
            raise StorageError(f"The output cannot be written: {os_reason(error)}.") from error
        return f"{os_reason(error).capitalize()}."
    return "There is not enough memory." if isinstance(error, MemoryError) else str(error)


@dataclass(frozen=True)
class _Converter:
    file: DumpFile
    container: Container
    options: Options
    output: OutputFolder
    outcome: Outcome

    def convert(self, part: Part) -> None:
        if self.container.is_overflow_record and part.kind == "output":
            record = json.dumps(parse_overflow(self.container.payload(part)), indent=4)
            self._write(f"{self.file.path.name}.output.{part.slot}.json", [record.encode(), b"\n"])
        elif part.layout:
            self._convert_tensor(part, part.layout)
        elif not self.options.layout:
            self._write(f"{self.file.path.name}.{part.kind}.{part.slot}.bin", [self.container.payload(part)])

    def _convert_tensor(self, part: Part, device: DeviceLayout) -> None:
        stored, target = self.container.stored(part), self.options.layout
        if not target:
            self._write_tensor(part, stored, part.dtype, unchanged(device.shape), device.name, is_converted=False)
            return
        try:
            tensor, dtype, way = self._way_to(target, device, stored, part.dtype)
        except LayoutError as error:
            self._write_tensor(part, stored, part.dtype, unchanged(device.shape), device.name, is_converted=False)
            raise LayoutError(f"{error} It was written in its device layout.") from error
        label = "ND" if device.is_plain and tensor is stored else target
        self._write_tensor(part, tensor, dtype, way, label, is_converted=True)

    def _way_to(self, target: str, device: DeviceLayout, stored: Tensor, dtype: str) -> tuple[Tensor, str, Conversion]:
        if script := script_for(self.options.scripts, device.name, target):
            result = run_script(script, device, self.options.shape, widen(stored, dtype))
            return result, result.dtype.name, unchanged(result.shape)
        if target == "FRACTAL_Z" and device.name in ORDERS[4] and not device.is_plain and device.groups == 1:
            result = to_fractal_z(conversion(device, "NCHW").apply(stored), 64 if dtype == "int4" else None)
            return result, dtype, unchanged(result.shape)
        return stored, dtype, conversion(device, target, self.options.shape)

    def _write_tensor(
        self, part: Part, tensor: Tensor, dtype: str, way: Conversion, layout: str, *, is_converted: bool
    ) -> None:
        name, lengths = self.file.path.name, list(map(str, way.shape))
        written = widen(np.empty(0, tensor.dtype), dtype).dtype
        if self.options.file_type == "bin":
            ending = f"{'_'.join(lengths) if is_converted else math.prod(way.shape)}.{written.name}.{layout}.bin"
        elif self.options.file_type == "msnpy":
            name, ending = _with_short_operator_name(name, self.container.op_name), f"{layout}.npy"
        else:
            ending = f"{'x'.join(lengths)}.npy" if is_converted else "npy"
        header = b"" if self.options.file_type == "bin" else npy_header(written, way.shape)
        rows = (np.ascontiguousarray(widen(slab, dtype)) for slab in _slabs(tensor, way))
        self._write(f"{name}.{part.kind}.{part.slot}.{ending}", itertools.chain([header], rows))

    def _write(self, name: str, pieces: Iterable[Any]) -> None:
        used = self.output.write(self.file.subfolder, name, pieces)
        self.outcome.written += 1
        if used != name:
            self.outcome.shortened.append((self.file.subfolder, used, name))


def _with_short_operator_name(name: str, op_name: str) -> str:
    fields = name.split(".")
    if len(fields) == 5 and (short := op_name.rpartition("/")[2]):
        fields[1] = re.sub(r"[^\w+=@()\[\]-]", "_", short)
    return ".".join(fields)


def _slabs(tensor: Tensor, way: Conversion) -> Iterator[Tensor]:
    """The result in order, a few rows at a time where the layout allows, which is also faster than all at once."""
    if not tensor.size:
        return
    if way.slab_axis is None or tensor.nbytes <= SLAB_BYTES:
        yield way.apply(tensor)
        return
    length, remaining = tensor.shape[way.slab_axis], way.shape[0]
    step = max(1, SLAB_BYTES * length // tensor.nbytes)
    for number, start in enumerate(range(0, length, step), 1):
        slab = way.apply(tensor[(slice(None),) * way.slab_axis + (slice(start, start + step),)])[:remaining]
        remaining -= len(slab)
        yield slab
        if not number % _RELEASE_EVERY_SLABS:
            release_pages(tensor)
