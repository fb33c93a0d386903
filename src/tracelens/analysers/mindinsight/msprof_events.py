"""The form of the events in MindInsight's merged timeline."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

Event = dict[str, Any]

# Each has its position, from 1, as its number.
PROCESSES = ("Step Trace", "CANN", "Scope Layer", "Ascend Hardware", "HCCL", "CPU OP", "Overlap Analysis")


@dataclass(frozen=True)
class Process:
    """One of a rank's processes. `clock_offset_ns` is how far the rank's clock is ahead."""

    name: str
    rank: int
    clock_offset_ns: int

    @property
    def number(self) -> int:
        return PROCESSES.index(self.name) + 1

    @property
    def pid(self) -> int:
        return int(f"{self.number}{self.rank}")

    @property
    def title(self) -> str:
        return f"{self.name} Rank{self.rank}"

    def heading(self) -> list[Event]:
        return [self.label("process_name", None, self.title), self.label("process_sort_index", None, self.number)]

    def label(self, name: str, tid: int | str | None, value: int | str) -> Event:
        key = "sort_index" if name.endswith("sort_index") else "name"
        event = {"name": name, "ph": "M", "pid": self.pid, "args": {key: value}}
        return event if tid is None else event | {"tid": tid}

    def event(self, name: str, phase: str, tid: int | str, time_ns: int | None, duration_ns: int | None) -> Event:
        """The instant is text, to stay exact."""
        event: Event = {"name": name, "ph": phase, "pid": self.pid, "tid": tid}
        if time_ns is not None:
            event["ts"] = f"{Decimal(time_ns - self.clock_offset_ns).scaleb(-3):.3f}"
        if duration_ns is not None:
            event["dur"] = duration_ns / 1000
        return event
