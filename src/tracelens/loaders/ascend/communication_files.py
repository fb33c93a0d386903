"""The vendor's communication analysis: communication.json and communication_matrix.json. MB are decimal here."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from tracelens.model.notices import NoticeLog
from tracelens.model.tables import make_table
from tracelens.model.vocabulary.collectives import THIS_CHIP
from tracelens.readers.decimals import scaled_integer
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json

_Entry = TypeVar("_Entry")

_SUM_OF_SECTION = "Total Op Info"
_SAMPLE_OF_TOTAL = re.compile(r".*-(top\d|middle|bottom\d)").fullmatch
_STEP = re.compile(r"(?:step)?([0-9]{1,18})").fullmatch
_POSITION = re.compile(r"[0-9]{1,10}").fullmatch
_OPERATOR = re.compile(r"hcom_([A-Za-z]+)|(.*)-total$").match


class ReportedCall(NamedTuple):
    step: str | None
    name: str | None
    group: str | None
    start_us: float | None
    elapse_ms: float | None
    transit_ms: float | None
    wait_ms: float | None
    carried_mb: float | None = None


class ReportedLink(NamedTuple):
    step: str | None
    name: str | None
    group: str | None
    src: str | None
    dst: str | None
    transport: str | None
    size_mb: float | None
    time_ms: float | None


class _Times(msgspec.Struct, gc=False):
    start: float | None = msgspec.field(default=None, name="Start Timestamp(us)")
    elapse: float | None = msgspec.field(default=None, name="Elapse Time(ms)")
    transit: float | None = msgspec.field(default=None, name="Transit Time(ms)")
    wait: float | None = msgspec.field(default=None, name="Wait Time(ms)")


class _Link(msgspec.Struct, gc=False):
    transport: str | None = msgspec.field(default=None, name="Transport Type")
    size: float | None = msgspec.field(default=None, name="Transit Size(MB)")
    time: float | None = msgspec.field(default=None, name="Transit Time(ms)")


class _Call(msgspec.Struct, gc=False):
    times: _Times = msgspec.field(default_factory=_Times, name="Communication Time Info")
    links: dict[str, _Link] = msgspec.field(default={}, name="Communication Bandwidth Info")

    @property
    def figures(self) -> tuple[float | None, ...]:
        sizes = {name: link.size or 0 for name, link in self.links.items()}
        # SDMA repeats the sum of the transports within a host.
        between_hosts, repeated = sizes.pop("RDMA", 0), sizes.pop("SDMA", 0)
        # Some versions give 0 for a large reduce-scatter, so it means unknown.
        carried = between_hosts + max(repeated, sum(sizes.values())) or None
        return self.times.start, self.times.elapse, self.times.transit, self.times.wait, carried


def read_collectives(file: RunFile, notices: NoticeLog) -> pa.Table:
    calls = (
        ReportedCall(step, name, group, *call.figures)
        for step, name, group, call in _entries(read_json(file, dict[str, dict[str, dict[str, _Call]]]))
    )
    return reported_collectives(calls, file, notices)


def read_matrix(file: RunFile, notices: NoticeLog) -> pa.Table:
    links = (
        ReportedLink(step, name, group, *ends.partition("-")[::2], link.transport, link.size, link.time)
        for step, name, group, entry in _entries(read_json(file, dict[str, dict[str, dict[str, dict[str, _Link]]]]))
        for ends, link in entry.items()
    )
    return reported_transfers(links, file, notices)


def reported_collectives(calls: Iterable[ReportedCall], file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = []
    for call in calls:
        if (call.name or "").startswith(_SUM_OF_SECTION):
            continue
        duration = _scaled(call.elapse_ms, 6)
        if call.name is None or duration is None:
            notices.add("incomplete_row", "warning", "Collectives without a name or a time were dropped.", file.name)
            continue
        times = _scaled(call.start_us, 3), duration, _scaled(call.transit_ms, 6), _scaled(call.wait_ms, 6)
        rows.append((step_number(call.step), call.group or None, call.name, *times, _scaled(call.carried_mb, 6)))
    columns = "step", "group", "name", "start_ns", "duration_ns", "transit_ns", "wait_ns", "carried_bytes"
    return _table("collectives", columns, rows)


def reported_transfers(links: Iterable[ReportedLink], file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = []
    for link in links:
        name = link.name or ""
        if name.startswith(_SUM_OF_SECTION) or _SAMPLE_OF_TOTAL(name):
            continue
        size = _scaled(link.size_mb, 6)
        if size is None or not (link.src and _POSITION(link.src) and link.dst and _POSITION(link.dst)):
            notices.add("incomplete_row", "warning", "Links without both ends and a size were dropped.", file.name)
            continue
        src, dst = int(link.src), int(link.src if int(link.dst) == THIS_CHIP else link.dst)
        operator = match[1] or match[2] if (match := _OPERATOR(name)) else name
        transport = "LOCAL" if src == dst else link.transport
        time = _scaled(link.time_ms, 6)
        rows.append((step_number(link.step), link.group or None, operator, src, dst, transport, size, time))
    return _table("transfers", ("step", "group", "operator", "src", "dst", "transport", "bytes", "time_ns"), rows)


def step_number(label: str | None) -> int | None:
    """Without a schedule the label is a plain "step", or empty."""
    return int(match[1]) if (match := _STEP(label or "")) else None


def _entries(steps: dict[str, dict[str, dict[str, _Entry]]]) -> Iterator[tuple[str, str, str, _Entry]]:
    for step, sections in steps.items():
        for entries in sections.values():
            for key, entry in entries.items():
                name, _, group = key.partition("@")
                yield step, name, group, entry


def _scaled(value: float | None, digits: int) -> int | None:
    scaled = scaled_integer(repr(value), digits)
    return scaled if scaled >= 0 else None


def _table(name: str, columns: tuple[str, ...], rows: list[Any]) -> pa.Table:
    return make_table(name, {column: [row[place] for row in rows] for place, column in enumerate(columns)})
