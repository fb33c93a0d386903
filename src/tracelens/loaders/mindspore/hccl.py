"""hccl_raw: what each step and operator sent over each link. Its bandwidths are sums of bandwidths, and not read."""

import re
from typing import Annotated, Any

import msgspec
import pyarrow as pa

from tracelens.loaders.mindspore.device import MS
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import columns_of
from tracelens.model.schemas.mindspore import ReportedCommunicationRow, ReportedLinkRow
from tracelens.model.tables import make_table, tables_of
from tracelens.readers.csv import number, read_csv, text
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import json_cell

_COLUMNS = {
    "step": number("step_num"),
    "transit_ns": number("communication_cost", unit=MS, required=True),
    "wait_ns": number("wait_cost", unit=MS, required=True),
    "links": text("link_info"),
    "operators": text("communication_operator_cost"),
}
_ENDS = re.compile(r"(\d{1,18})-(\d{1,18})").fullmatch
_BYTES_PER_KB = 1000

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _Link(msgspec.Struct, array_like=True):
    time_ms: Amount
    size_kb: Amount
    bandwidth: Any = None
    wait_ms: Amount | None = None


_Links = dict[str, dict[str, _Link]]


class _Operator(msgspec.Struct, array_like=True):
    step: Any
    transit_ms: Amount
    wait_ms: Amount
    links: _Links = {}


def read_hccl(file: RunFile, notices: NoticeLog) -> dict[str, pa.Table]:
    costs: list[ReportedCommunicationRow] = []
    links: list[ReportedLinkRow] = []
    transfers: list[ReportedLinkRow] = []
    rows = read_csv(file, _COLUMNS, notices).to_pylist()
    for position, row in enumerate(rows, 1):
        step = row.get("step") or None
        if (step is None and position < len(rows)) or min(step or 0, row["transit_ns"], row["wait_ns"]) < 0:
            notices.add("incomplete_row", "warning", "Rows without a usable step and times were dropped.", file.name)
            continue
        of_step = _link_rows(json_cell(row.get("links"), _Links, file, notices) or {}, step, None, file, notices)
        of_operators: list[ReportedLinkRow] = []
        times = {name: row[name] for name in ("transit_ns", "wait_ns")}
        costs.append(ReportedCommunicationRow(step=step, operator=None, **times))
        for name, cost in (json_cell(row.get("operators"), dict[str, _Operator], file, notices) or {}).items():
            times = {"transit_ns": round(cost.transit_ms * MS), "wait_ns": round(cost.wait_ms * MS)}
            costs.append(ReportedCommunicationRow(step=step, operator=name, **times))
            of_operators += _link_rows(cost.links, step, name, file, notices)
        links += of_step + of_operators
        if step is not None:
            # The operators' rows tell more, but only if they add up to the step's.
            is_whole = _bytes(of_step) - _bytes(of_operators) <= len(of_operators)
            transfers += of_operators if is_whole else of_step
    calls = [cost for cost in costs if cost.step and cost.operator]
    return tables_of([*costs, *links]) | {"transfers": _transfers(transfers), "collectives": _collectives(calls)}


def _link_rows(
    links: _Links, step: int | None, operator: str | None, file: RunFile, notices: NoticeLog
) -> list[ReportedLinkRow]:
    rows = []
    for name, transports in links.items():
        if not (ends := _ENDS(name)):
            notices.add("invalid_cell", "warning", "Links that are not named <rank>-<rank> were dropped.", file.name)
            continue
        rows += [
            ReportedLinkRow(
                step=step,
                operator=operator,
                src=int(ends[1]),
                dst=int(ends[2]),
                transport=transport,
                bytes=round(link.size_kb * _BYTES_PER_KB),
                time_ns=round(link.time_ms * MS),
                wait_ns=None if link.wait_ms is None else round(link.wait_ms * MS),
            )
            for transport, link in transports.items()
        ]
    return rows


def _bytes(links: list[ReportedLinkRow]) -> int:
    return sum(link.bytes for link in links)


def _transfers(links: list[ReportedLinkRow]) -> pa.Table:
    columns = {name: cells for name, cells in columns_of(links).items() if name != "wait_ns"}
    columns["transport"] = ["LOCAL" if link.src == link.dst else link.transport for link in links]
    return make_table("transfers", columns)


def _collectives(calls: list[ReportedCommunicationRow]) -> pa.Table:
    columns = columns_of(calls)
    columns["name"] = columns.pop("operator", [])
    return make_table("collectives", columns | {"duration_ns": [call.transit_ns + call.wait_ns for call in calls]})
