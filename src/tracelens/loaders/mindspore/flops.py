"""The FLOPs files. FLOPs is an amount in millions, and FLOPS a rate in 10^9 a second."""

import math
from collections.abc import Mapping
from typing import Annotated

import msgspec
import pyarrow as pa

from tracelens.loaders.mindspore.device import Device, Row, table_of
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.files import RunFile
from tracelens.readers.lines import read_lines

_UNITS = {"": None, "cube_": "cube", "vec_": "vector"}
_FIGURES = ("FLOPs", "FLOPS", "FLOPS_Utilization")
# The layouts of flops_N.txt differ in length.
_LAYOUTS = {
    3: list(_FIGURES),
    4: [unit + figure for unit in ("cube_", "vec_") for figure in _FIGURES[:2]],
    6: [unit + figure for unit in ("cube_", "vec_") for figure in _FIGURES],
}
_LARGEST = 1e30

Figure = Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)]


class _ScopeName(msgspec.Struct):
    name: str


class _ScopeLink(msgspec.Struct):
    source: str
    target: str
    value: Figure


class _ScopeTree(msgspec.Struct):
    nodes: list[_ScopeName]
    links: list[_ScopeLink]


class _Scopes(msgspec.Struct):
    data: _ScopeTree
    max_scope_num: int = 0


def add_flops(device: Device) -> None:
    device.keep_document("flops_scope", _Scopes)
    if summary := device.keep_document("flops_summary", dict[str, Figure | None]):
        for name, table in _tables([(None, summary)]).items():
            device.add(name, table)
    device.read_tables("flops", _read_operator_flops)


def _read_operator_flops(file: RunFile, notices: NoticeLog) -> dict[str, pa.Table]:
    header, *lines = read_lines(file).to_pylist()
    keys = _LAYOUTS.get(header.count(","))
    if keys is None or "flops" not in header.lower():
        raise UnreadableError("The first line is not the header of a FLOPs table.")
    operators: list[tuple[str | None, Mapping[str, float | None]]] = []
    for line in lines:
        name, *cells = line.rsplit(",", len(keys))
        figures = list(map(_figure, cells))
        if len(figures) == len(keys) and all(0 <= figure <= _LARGEST for figure in figures):
            operators.append((name.strip(), dict(zip(keys, figures, strict=True))))
    message = "Lines that do not have the expected form were dropped."
    notices.add("invalid_row", "warning", message, file.name, len(lines) - len(operators))
    return _tables(operators)


def _figure(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _tables(entries: list[tuple[str | None, Mapping[str, float | None]]]) -> dict[str, pa.Table]:
    totals, by_unit = [], []
    for name, figures in entries:
        units: list[Row] = [
            {
                "name": name,
                "unit": unit,
                "flops": amount * 1e6,
                "flops_per_s": _scaled(figures.get(f"{prefix}FLOPS"), 1e9),
                "utilisation": _scaled(figures.get(f"{prefix}FLOPS_Utilization"), 0.01),
            }
            for prefix, unit in _UNITS.items()
            if (amount := figures.get(f"{prefix}FLOPs")) is not None
        ]
        by_unit += units
        if parts := units[:1] if units and units[0]["unit"] is None else units:
            rates = [part["flops_per_s"] for part in parts]
            sums = {"flops": sum(part["flops"] for part in parts), "flops_per_s": None if None in rates else sum(rates)}
            totals.append(parts[0] | sums)
    return {"reported_flops": table_of("reported_flops", totals), "unit_flops": table_of("unit_flops", by_unit)}


def _scaled(figure: float | None, factor: float) -> float | None:
    return None if figure is None else figure * factor
