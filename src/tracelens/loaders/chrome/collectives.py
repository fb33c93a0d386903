"""The collectives of a Kineto trace: NCCL's and RCCL's kernels, and gloo's spans on the host."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import msgspec
import numpy as np

from tracelens.derive.formulas import element_bytes
from tracelens.derive.kernels import base_name
from tracelens.derive.steps import step_at
from tracelens.model.columns import UNKNOWN, Ints, ints, nullable, whole
from tracelens.model.tables import Columns, Kind, make_table
from tracelens.readers.chrome.events import DECODE_ERRORS
from tracelens.readers.chrome.trace import Trace

_IN_KERNEL_NAME = re.compile(r"nccl(?:Dev)?Kernel_([A-Za-z]+)").match
_FIELDS = {
    "operator": "Collective name",
    "sent": "In msg nelems",
    "received": "Out msg nelems",
    "size": "Group size",
    "group": "Process Group Name",
    "sequence": "Seq",
    "destination": "Dst Rank",
}


class _Arguments(msgspec.Struct, rename=_FIELDS):
    operator: str | None = None
    sent: int = 0
    received: int = 0
    dtype: str = ""
    size: int | None = None
    group: str | int | None = None
    sequence: int | None = None
    destination: int | None = None


@dataclass(frozen=True)
class _Exchange:
    operator: str | None = None
    bytes: int | None = None
    group: str | None = None
    group_size: int | None = None
    sequence: int | None = None
    destination: int | None = None


def collective_tables(trace: Trace, kinds: Ints, tables: dict[str, Columns]) -> dict[str, Columns]:
    """`tables` are the draft's so far. A kernel is described by its arguments, or by the spans around its launch."""
    on_host = trace.named(lambda name: name.startswith("gloo:"), kinds == Kind.ANNOTATION)
    rows = np.flatnonzero((kinds == Kind.COMMUNICATION) | on_host)
    if not len(rows):
        return {}
    starts = ints(trace.spans["start_ns"])
    rows = rows[np.argsort(starts[rows], kind="stable")]
    launch_of = np.where(on_host, np.arange(len(kinds)), -1)
    if has_launches := "launches" in tables and len(tables["launches"]["work"]):
        launch_of[tables["launches"]["work"]] = tables["launches"]["call"]
    calls = launch_of[rows]
    marks = make_table("step_marks", tables["step_marks"])
    steps = (
        np.where(calls >= 0, step_at(marks, starts[calls]), UNKNOWN) if has_launches else step_at(marks, starts[rows])
    )
    names = whole(trace.spans["name"]).take(rows)
    exchanges = _exchanges(trace, kinds, tables["spans"], rows, calls)
    if len(groups := tables["groups"]["group"]) == 1:
        # With one group in the job, a call that names none belongs to it.
        exchanges = [item if item.group else replace(item, group=groups[0]) for item in exchanges]
    operators = [item.operator or _operator_in(name) for item, name in zip(exchanges, names.to_pylist(), strict=True)]
    durations = ints(trace.spans["duration_ns"])[rows]
    collectives = {
        "step": nullable(steps),
        "sequence": _sequences(exchanges, operators, steps.tolist(), has_steps=len(marks) > 0),
        "name": names.dictionary_decode(),
        "operator": operators,
        "start_ns": starts[rows],
        "duration_ns": durations,
        **{name: [getattr(item, name) for item in exchanges] for name in ("group", "bytes", "group_size")},
    }
    sends = [row for row, item in enumerate(exchanges) if item.destination is not None and item.bytes is not None]
    transfers = {
        "step": nullable(steps[sends]),
        "operator": [operators[row] for row in sends],
        "dst": [exchanges[row].destination for row in sends],
        "transport": ["NCCL"] * len(sends),
        "bytes": [exchanges[row].bytes for row in sends],
        "time_ns": durations[sends],
    }
    return {"collectives": collectives, "transfers": transfers}


def _exchanges(trace: Trace, kinds: Ints, spans: Columns, rows: Ints, calls: Ints) -> list[_Exchange]:
    described: dict[int, str] = {}
    for table in (trace.tables[name] for name in ("inputs", "correlations") if name in trace.tables):
        if len(chosen := table.select(["args", "exchange"]).filter(table["exchange"].is_valid())):
            described |= zip(
                trace.spans_of_events(ints(chosen["args"])).tolist(), chosen["exchange"].to_pylist(), strict=True
            )
    describing = np.array(sorted(span for span in described if span >= 0 and kinds[span] == Kind.OPERATOR), np.int64)
    labelled = trace.named(lambda name: name.startswith(("nccl:", "gloo:")), kinds == Kind.ANNOTATION)
    labels = nullable(_around(trace, np.flatnonzero(labelled), calls), -1)
    cells = [
        whole(spans[name]).take(labels).to_pylist() if name in spans else [None] * len(rows)
        for name in ("name", "input_shapes", "input_types")
    ]
    from_arguments = cache(_from_arguments)
    found = []
    for row, operator, *label in zip(rows.tolist(), _around(trace, describing, calls).tolist(), *cells, strict=True):
        text = described.get(row) or (described.get(operator) if operator >= 0 else None)
        found.append(from_arguments(text) if text else _from_label(*label))
    return found


def _around(trace: Trace, candidates: Ints, rows: Ints) -> Ints:
    """The candidate that holds each row, or -1. Spans are in nesting order, and candidates do not nest."""
    if not len(candidates):
        return np.full(len(rows), -1)
    lanes, starts, durations = (ints(trace.spans[name]) for name in ("lane", "start_ns", "duration_ns"))
    nearest = candidates[np.searchsorted(candidates, rows, side="right") - 1]
    holds = (nearest <= rows) & (lanes[nearest] == lanes[rows]) & (starts[rows] <= starts[nearest] + durations[nearest])
    return np.where(holds, nearest, -1)


def _from_arguments(text: str) -> _Exchange:
    try:
        given = msgspec.json.decode(text, type=_Arguments, strict=False)
    except DECODE_ERRORS:
        return _Exchange()
    return _Exchange(
        operator=given.operator,
        # For a gather or scatter, the larger side is the whole message.
        bytes=_sound(max(given.sent, given.received) * (element_bytes(given.dtype) or -1)),
        group=None if given.group is None else str(given.group),
        group_size=_sound(given.size),
        sequence=given.sequence,
        destination=_sound(given.destination) if given.operator == "send" else None,
    )


def _from_label(name: str | None, shapes: str | None, types: str | None) -> _Exchange:
    exchange = _Exchange(name and name.partition(":")[2])
    # A gather's label gives one rank's part, and the group's size is not there.
    if not name or "gather" in name or not re.fullmatch(r"\d{1,18}(,\d{1,18})*", shapes or ""):
        return exchange
    elements = int(np.prod([int(size) for size in (shapes or "").split(",")], dtype=object))
    return replace(exchange, bytes=_sound(elements * (element_bytes(types or "") or -1)))


def _sound(number: int | None) -> int | None:
    return number if number is not None and 0 <= number < 2**62 else None


def _operator_in(name: str) -> str:
    match = _IN_KERNEL_NAME(name)
    return match[1] if match else base_name(name)


def _sequences(
    exchanges: list[_Exchange], operators: list[str], steps: list[int], *, has_steps: bool
) -> list[str | None]:
    """Without a recorded number, "the 2nd of 5" of its kind in the step: ranks that saw other counts do not match."""
    keys = [(item.group, step, operator) for item, step, operator in zip(exchanges, steps, operators, strict=True)]
    counts, seen = Counter(keys), Counter[object]()
    sequences: list[str | None] = []
    for item, key in zip(exchanges, keys, strict=True):
        seen[key] += 1
        if item.sequence is not None:
            sequences.append(f"{key[2]} {item.sequence}")
        else:
            sequences.append(None if has_steps and key[1] == UNKNOWN else f"{key[2]} {seen[key]}/{counts[key]}")
    return sequences
