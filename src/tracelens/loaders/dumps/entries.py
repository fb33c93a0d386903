"""The rows of the tensor table, and their order of execution."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tracelens.loaders.dumps.names import Place
from tracelens.model.rows import columns_of
from tracelens.model.schemas.dumps import DumpedRow, DumpTensorRow, comparable_name
from tracelens.model.units import TIME_LIMIT_NS


class Entry(DumpTensorRow, kw_only=True):
    """A tensor while it is read. `tensor_columns` gives it its place in the dump."""

    @classmethod
    def named(cls, file: str, match: re.Match[str] | None, direction: str, slot: str) -> "Entry":
        """What a pattern of `names` says about the operator."""
        parts = match.groupdict() if match else {}
        task, stream, time = (int(parts[key]) if parts.get(key) else None for key in ("task", "stream", "time"))
        name = parts.get("op_name") or file.rpartition("/")[2]
        entry = cls(file=file, op_type=parts.get("op_type"), op_name=name, direction=direction, slot=slot)
        entry.task_id, entry.stream_id, entry.time_ns = task, stream, instant_ns(time)
        return entry

    def judge_finiteness(self, non_finite_counts: Sequence[float | None] = ()) -> None:
        """From the recorded statistics. A mean or a norm can overflow although every element is finite."""
        extremes = [value for value in (self.min, self.max) if value is not None]
        counts = [count for count in non_finite_counts if count is not None]
        sums = [value for value in (self.mean, self.norm) if value is not None]
        if self.shape is not None and 0 in self.shape:
            self.is_finite = True
        elif any(counts) or not all(map(math.isfinite, extremes)) or (not counts and any(map(math.isnan, sums))):
            self.is_finite = False
        elif extremes or counts or any(map(math.isfinite, sums)):
            self.is_finite = True


def instant_ns(microseconds: int | None) -> int | None:
    return microseconds * 1000 if microseconds and 0 < microseconds * 1000 < TIME_LIMIT_NS else None


def executions(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The tensors of each execution of an operator, by time. One that ran twice has each of its slots twice."""
    seen: Counter[tuple[object, ...]] = Counter()
    grouped: dict[tuple[object, ...], list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.time_ns or TIME_LIMIT_NS):
        operator = entry.op_type, entry.op_name, entry.stream_id
        seen[operator, entry.direction, entry.slot] += 1
        grouped.setdefault((operator, seen[operator, entry.direction, entry.slot]), []).append(entry)
    return list(grouped.values())


def in_listed_order(operators: list[list[Entry]], listed: Sequence[str]) -> list[list[Entry]]:
    """The order of the graph's own list, which names each operator once and so cannot order a loop."""
    names = [comparable_name(tensors[0].op_name) for tensors in operators]
    if len(set(names)) < len(names):
        return operators
    short = {comparable_name(name.rpartition("/")[2]): position for position, name in enumerate(listed)}
    positions = short | {comparable_name(name): position for position, name in enumerate(listed)}
    is_listed = [name in positions for name in names]
    ordered = iter(sorted((positions[name], at) for at, name in enumerate(names) if name in positions))
    # What the list does not name, such as a parameter, keeps its place in time.
    return [operators[next(ordered)[1] if is_listed[at] else at] for at in range(len(operators))]


def tensor_columns(operators: Sequence[Sequence[Entry]], place: Place) -> dict[str, list[Any]]:
    began = sorted(min(entry.time_ns or TIME_LIMIT_NS for entry in tensors) for tensors in operators)
    seen: Counter[str] = Counter()
    entries = []
    for number, tensors in enumerate(operators):
        for entry in sorted(tensors, key=_slot_order):
            seen[identity := f"{entry.file}\0{entry.op_name}\0{entry.direction}\0{entry.slot}"] += 1
            entry.id = hashlib.blake2b(f"{identity}\0{seen[identity]}".encode(), digest_size=8).hexdigest()
            entry.execution, entry.order_ns = number, began[number]
            entries.append(entry)
    return placed_columns(entries, place)


def placed_columns(rows: Sequence[DumpedRow], place: Place) -> dict[str, list[Any]]:
    return columns_of(rows) | {name: [getattr(place, name)] * len(rows) for name in ("device", "graph", "iteration")}


def _slot_order(entry: Entry) -> tuple[bool, float]:
    first = entry.slot.partition(".")[0]
    return entry.direction == "output", int(first) if re.fullmatch("[0-9]{1,18}", first) else math.inf
