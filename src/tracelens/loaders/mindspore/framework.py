"""What the framework says about each operator: its type, and the shapes of its tensors."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tracelens.loaders.mindspore.device import short_name
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv import read_csv, text
from tracelens.readers.files import RunFile
from tracelens.readers.lines import read_lines
from tracelens.readers.small_json import json_cell

_COLUMNS = {
    "name": text("full_kernel_name", "full_op_name", required=True),
    "type": text("op_type", "kernel_type"),
    "subgraph": text("subgraph"),
    "tensors": text("op_info"),
}
_INPUT = re.compile(r"input_\d+:([^;]*)")
_NUMBERING = re.compile(r"-op\d+.*$|^stream_\d+_(\d+_)?")


class Tensor(msgspec.Struct):
    format: str | None = None
    data_type: str | None = None
    shape: str | list[int | str] | None = None

    @property
    def dimensions(self) -> str:
        """As in the shared tables: `2,3`."""
        return ",".join(re.findall(r"-?\d+", str(self.shape or "")))


@dataclass
class Operator:
    type: str | None = None
    subgraph: str | None = None
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def side(self, prefix: str) -> list[Tensor]:
        return [tensor for name, tensor in self.tensors.items() if name.lower().startswith(prefix)]

    def kernel_columns(self) -> dict[str, Any]:
        inputs, outputs = self.side("input"), self.side("output")
        lists = {
            "input_shapes": [tensor.dimensions for tensor in inputs],
            "input_types": [tensor.data_type or "" for tensor in inputs],
            "input_formats": [tensor.format or "" for tensor in inputs],
            "output_shapes": [tensor.dimensions for tensor in outputs],
        }
        return {name: ";".join(values) if any(values) else None for name, values in lists.items()}


class Operators:
    """Operators by full name. Some files give only the last part of the name, which is not always unique."""

    def __init__(self, known: dict[str, Operator]) -> None:
        self._known = known
        self._full_names: dict[str, str] = {}
        for name in known:
            short = short_name(name)
            self._full_names[short] = short if short in self._full_names else name

    def full_name(self, name: str) -> str:
        return self._full_names.get(name, name)

    def __getitem__(self, name: str) -> Operator:
        return self._known.get(self.full_name(name)) or self._known.get(short_name(name)) or Operator()

    def type_of(self, name: str) -> str:
        return self[name].type or type_in_name(name)


def type_in_name(name: str) -> str:
    """MatMul for Default/fc/MatMul-op9, and AllReduce for stream_5_0_AllReduce-op1."""
    return _NUMBERING.sub("", short_name(name)) or name


def read_ascend_framework(file: RunFile, notices: NoticeLog) -> dict[str, Operator]:
    rows = {row["name"]: row for row in read_csv(file, _COLUMNS, notices).to_pylist()}
    return {
        name: Operator(
            row.get("type"), row.get("subgraph"), json_cell(row.get("tensors"), dict[str, Tensor], file, notices) or {}
        )
        for name, row in rows.items()
    }


def read_host_framework(file: RunFile, notices: NoticeLog) -> dict[str, Operator]:
    """A line for each call. An operator whose shapes change between calls is left without any."""
    operators: dict[str, Operator] = {}
    for line in read_lines(file).unique().to_pylist():
        cells = line.split(";", 3)
        if len(cells) < 4:
            notices.add("invalid_row", "warning", "Lines that do not have the expected form were dropped.", file.name)
            continue
        tensors = {f"input_{number}": Tensor(shape=shape) for number, shape in enumerate(_INPUT.findall(cells[3]))}
        if operators.setdefault(cells[1], Operator(cells[0], tensors=tensors)).tensors != tensors:
            operators[cells[1]].tensors = {}
    return operators
