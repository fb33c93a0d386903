"""The FLOPs files. FLOPs is an amount in millions, and FLOPS a rate in 10^9 a second."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec

from tracelens.loaders.mindspore.device import Device
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import Row
from tracelens.model.schemas.cluster import ReportedFlopsRow
from tracelens.model.schemas.mindspore import DocumentRow, UnitFlopsRow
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
        device.add_rows(_rows(None, summary))
    device.read_rows("flops", _read_operator_flops)


def _read_operator_flops(file: RunFile, notices: NoticeLog) -> Iterator[Row]:
    """This is no CSV: names hold commas, and are not quoted."""
    header, *lines = read_lines(file).to_pylist()
    keys = _LAYOUTS.get(header.count(","))
    if keys is None or "flops" not in header.lower():
        raise UnreadableError("The first line is not the header of a FLOPs table.")
    titles = [title.strip() for title in header.split(",")]
    as_written = []
    for line in lines:
        name, *cells = line.rsplit(",", len(keys))
        figures = list(map(_figure, cells))
        if len(figures) == len(keys) and all(0 <= figure <= _LARGEST for figure in figures):
            as_written.append(dict(zip(titles, [name.strip(), *figures], strict=True)))
            yield from _rows(name.strip(), dict(zip(keys, figures, strict=True)))
        else:
            notices.add("invalid_row", "warning", "Lines that do not have the expected form were dropped.", file.name)
    if as_written:
        yield DocumentRow(name="flops_table", json=msgspec.json.encode(as_written).decode())


def _figure(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _rows(name: str | None, figures: Mapping[str, float | None]) -> Iterator[Row]:
    """A row for each unit, and one for their sum."""
    units = {}
    for prefix, unit in _UNITS.items():
        if (amount := figures.get(f"{prefix}FLOPs")) is not None:
            rate = _scaled(figures.get(f"{prefix}FLOPS"), 1e9)
            units[prefix] = UnitFlopsRow(name=name, unit=unit, flops=amount * 1e6, flops_per_s=rate)
    yield from units.values()
    if parts := [units[""]] if "" in units else list(units.values()):
        rates = [part.flops_per_s for part in parts if part.flops_per_s is not None]
        yield ReportedFlopsRow(
            name=name,
            flops=sum(part.flops for part in parts),
            flops_per_s=sum(rates) if len(rates) == len(parts) else None,
            utilisation=_scaled(figures.get(f"{next(iter(units))}FLOPS_Utilization"), 0.01),
        )


def _scaled(figure: float | None, factor: float) -> float | None:
    return None if figure is None else figure * factor
