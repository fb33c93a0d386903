"""MindSpore's operators: their types, their tensors and their calls. Its old and its new folders hold these files."""

import re
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import ints, whole
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import make_table
from tracelens.readers.files import RunFile
from tracelens.readers.lines import read_lines, records

CALL_COLUMNS = ["name", "stream", "start_ns", "duration_ns"]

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

    def kernel_columns(self) -> dict[str, str | None]:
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


def short_name(full_name: str) -> str:
    return full_name.rpartition("/")[2]


def read_operator_calls(file: RunFile, notices: NoticeLog, duration_digits: int = 6) -> pa.Table:
    """A line for each operator, with all its calls. Durations are in milliseconds on a CPU."""
    lines = records(read_lines(file), r"^(?P<name>[^;]+);[^;]*;(?P<calls>.*)$", {}, file, notices)
    lists = pc.ascii_split_whitespace(whole(lines["calls"]))
    pattern = r"^(?P<start_ns>\d+),(?P<duration_ns>[^,]+)(?:,(?P<stream>\d+))?$"
    calls = records(lists.flatten(), pattern, {"start_ns": 0, "duration_ns": duration_digits}, file, notices)
    line_of_call = ints(pc.list_parent_indices(lists))[ints(calls["row"])]
    names = whole(lines["name"]).dictionary_encode().take(line_of_call)
    return make_table("kernels", calls.append_column("name", names).select(CALL_COLUMNS))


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
