"""What PyTorch records about a collective: in the arguments of its kernel or operator, or in the label around it."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from math import prod

import msgspec
import numpy as np

from tracelens.derive.collectives.call import Call
from tracelens.derive.derivation import Derivation
from tracelens.model.arguments import DECODE_ERRORS
from tracelens.model.columns import Ints, ints, nullable, where_text
from tracelens.model.rank_lists import ranks_in
from tracelens.model.rows import columns_of
from tracelens.model.schemas.cluster import GroupRow
from tracelens.model.shapes import element_bytes
from tracelens.model.tables import Columns, Kind
from tracelens.model.vocabulary.collectives import is_batch, is_collective_label, is_gather, operator_in_label

_ONE_SHAPE = re.compile(r"\d{1,18}(,\d{1,18})*").fullmatch


class _Arguments(msgspec.Struct):
    operator: str | None = msgspec.field(default=None, name="Collective name")
    purpose: str | None = msgspec.field(default=None, name="Process Group Description")
    ranks: object = msgspec.field(default=None, name="Process Group Ranks")
    sent: int = msgspec.field(default=0, name="In msg nelems")
    received: int = msgspec.field(default=0, name="Out msg nelems")
    dtype: str = ""
    size: int | None = msgspec.field(default=None, name="Group size")
    group: str | int | None = msgspec.field(default=None, name="Process Group Name")
    number: int | None = msgspec.field(default=None, name="Seq")
    destination: int | None = msgspec.field(default=None, name="Dst Rank")
    source: int | None = msgspec.field(default=None, name="Src Rank")


def describe(tables: Derivation, rows: Ints, calls: Sequence[Call]) -> None:
    """`rows` are the calls' spans."""
    spans, exchanges = tables["spans"], tables["span_exchanges"]
    kinds = ints(spans["kind"])
    # A collective on the host is its own launch.
    launches = np.where(kinds[rows] == Kind.ANNOTATION, rows, tables.launches.call_of(rows))

    arguments = dict(zip(exchanges["span"].to_pylist(), exchanges["json"].to_pylist(), strict=True))
    has_arguments = np.zeros(len(spans), np.bool_)
    has_arguments[list(arguments)] = True
    operators = tables.tree.innermost(launches, has_arguments & (kinds == Kind.OPERATOR)).tolist()

    is_label = where_text(spans["name"], is_collective_label, among=kinds == Kind.ANNOTATION)
    label_rows = nullable(tables.tree.innermost(launches, is_label), -1)
    labels = spans.select(["name", "input_shapes", "input_types"]).take(label_rows).to_pylist()

    decoded = cache(_decoded)
    for call, row, operator, label in zip(calls, rows.tolist(), operators, labels, strict=True):
        if text := arguments.get(row) or arguments.get(operator):
            _apply_arguments(call, decoded(text))
        elif label["name"]:
            _apply_label(call, label["name"], label["input_shapes"] or "", label["input_types"] or "")
        if is_batch(call.operator or ""):
            call.operator = None
    _add_groups(tables, map(decoded, set(arguments.values())))


def transfers(calls: Sequence[Call]) -> Columns:
    sends = [call for call in calls if call.operator == "send" and call.peer is not None and call.bytes is not None]
    return {
        "step": [call.step for call in sends],
        "operator": [call.operator for call in sends],
        "dst": [call.peer for call in sends],
        "transport": ["NCCL"] * len(sends),
        "bytes": [call.bytes for call in sends],
        "time_ns": [call.duration_ns for call in sends],
    }


def _add_groups(tables: Derivation, described: Iterable[_Arguments]) -> None:
    """The header lacks the groups that were made after the profiler started, and older ones list none."""
    groups = {row["group"]: GroupRow(**row) for row in tables["groups"].to_pylist()}
    found = {str(given.group): given for given in described if given.group is not None and given.ranks}
    for name, given in sorted(found.items()):
        known = groups.get(name, GroupRow(group=name))
        if not known.ranks and (ranks := ranks_in(given.ranks, given.size)):
            groups[name] = GroupRow(group=name, purpose=known.purpose or given.purpose, ranks=ranks)
    tables["groups"] = columns_of(list(groups.values()))


def _decoded(text: str) -> _Arguments:
    try:
        return msgspec.json.decode(text, type=_Arguments, strict=False)
    except DECODE_ERRORS:
        return _Arguments()


def _apply_arguments(call: Call, given: _Arguments) -> None:
    call.operator = given.operator
    # For a gather or scatter, the larger side is the whole message.
    call.bytes = _size(max(given.sent, given.received), given.dtype)
    call.group = None if given.group is None else str(given.group)
    call.group_size = _possible(given.size)
    call.number = given.number
    if given.operator == "send":
        call.peer = _possible(given.destination)
    elif given.operator == "recv":
        call.peer = _possible(given.source)


def _apply_label(call: Call, label: str, shapes: str, types: str) -> None:
    call.operator = operator_in_label(label)
    # A gather's label gives one rank's part, and the group's size is not there.
    if _ONE_SHAPE(shapes) and not is_gather(label):
        call.bytes = _size(prod(map(int, shapes.split(","))), types)


def _size(elements: int, dtype: str) -> int | None:
    width = element_bytes(dtype)
    return _possible(elements * width) if width else None


def _possible(number: int | None) -> int | None:
    return number if number is not None and 0 <= number < 2**62 else None
