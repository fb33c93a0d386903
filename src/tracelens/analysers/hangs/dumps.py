"""One rank's dump."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracelens.analysers.stacks import Stack, stack_of
from tracelens.model.columns import Ints, codes, ints, whole, words
from tracelens.model.schemas.failures import CallState, FlightDumpRow, ProcessGroupRow
from tracelens.store.reader import Recording

NO_DUMPS = "flight-recorder dumps. Record with TORCH_NCCL_DUMP_ON_TIMEOUT=1."


@dataclass(frozen=True)
class Call:
    """A row of `flight_calls`, with its rank."""

    rank: int
    group: str
    sequence: int
    operator: str
    is_collective: bool
    peer: int | None
    batch: int | None
    state: CallState
    sizes: str | None
    types: str | None
    created_ns: int | None
    stack: int | None

    @property
    def is_unfinished(self) -> bool:
        return self.state >= CallState.STARTED


class RankDump:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.rank = recording.rank
        self.summary = recording.rows_as(FlightDumpRow)[0]
        self.groups = {row.group: row for row in recording.rows_as(ProcessGroupRow)}
        self.table = recording.table("flight_calls")
        self.sequences = ints(self.table["sequence"])
        self.states = ints(self.table["state"])
        self.is_collective = whole(self.table["is_collective"]).to_numpy(zero_copy_only=False)
        group_codes = codes(self.table["group"])
        self._rows = {name: np.flatnonzero(group_codes == code) for code, name in enumerate(words(self.table["group"]))}

    def rows_in(self, group: str) -> Ints:
        return self._rows.get(group, np.empty(0, np.int64))

    def collectives_in(self, group: str) -> Ints:
        rows = self.rows_in(group)
        collectives: Ints = rows[self.is_collective[rows]]
        return collectives

    def call(self, row: int) -> Call:
        (values,) = self.table.slice(row, 1).to_pylist()
        return Call(rank=self.rank, **values | {"state": CallState(values["state"])})

    def operator(self, row: int) -> str:
        name: str = self.table["operator"][row].as_py()
        return name

    def collective_from(self, group: str, sequence: int) -> Call | None:
        """That collective, or the next that the buffer still holds."""
        rows = self.collectives_in(group)
        later = rows[self.sequences[rows] >= sequence]
        return self.call(int(later[0])) if len(later) else None

    def stack_of(self, call: Call) -> Stack | None:
        return stack_of(self.recording, call.stack)

    @cached_property
    def last_call(self) -> Call | None:
        return self.call(len(self.table) - 1) if len(self.table) else None

    @cached_property
    def unfinished_count(self) -> int:
        return int((self.states >= CallState.STARTED).sum())

    @property
    def current_call(self) -> Call | None:
        return self.front[0] if self.front else self.last_call

    @cached_property
    def front(self) -> list[Call]:
        """What the device is at: the first unfinished collective, or else the sends and receives before it.

        The host enqueues far ahead of the device, so later unfinished calls only queue behind these.
        """
        rows = np.flatnonzero(self.states >= CallState.STARTED)
        collectives = np.flatnonzero(self.is_collective[rows])
        if len(collectives):
            rows = rows[: max(collectives[0], 1)]
        # One for each group and peer is enough.
        keys = zip(codes(self.table["group"])[rows].tolist(), codes(self.table["operator"])[rows].tolist(), strict=True)
        first_rows: dict[tuple[int, int], int] = {}
        for key, row in zip(keys, rows.tolist(), strict=True):
            first_rows.setdefault(key, row)
        return [self.call(row) for row in first_rows.values()]


def newest_dumps(recordings: Sequence[Recording]) -> dict[int, RankDump]:
    """Of a rank's several dumps, the one with the latest call; of equal ones, that with stacks."""
    dumps = [RankDump(recording) for recording in recordings if recording.has("flight_dump")]
    dumps.sort(key=lambda dump: (dump.rank, dump.summary.last_call_ns or 0, dump.recording.has("stacks")))
    return {dump.rank: dump for dump in dumps}
