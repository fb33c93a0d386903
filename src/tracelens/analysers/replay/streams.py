"""Device streams as chains: for each kernel or copy, a piece for the gap before it and a piece for itself."""

from collections.abc import Iterator, Sequence

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Axis, opens_run, place_in_run, previous
from tracelens.analysers.replay.events import Events
from tracelens.analysers.replay.graph import Part, Pieces
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import Groups, Ints, Mask
from tracelens.model.tables import Kind

# A device's quieter streams beyond these are searched as one, so that the cost stays linear in the events.
_MOST_SEARCHED = 12
_PART_OF_KIND = {Kind.COMPUTE: Part.COMPUTE, Kind.COMMUNICATION: Part.COMMUNICATION, Kind.COPY: Part.COPY}


class Streams:
    """The device's work as tasks, stream after stream in order of time. Its arrays have a row for each task."""

    def __init__(self, windows: Sequence[Window], events: Events, first_piece: int) -> None:
        rows = np.flatnonzero(events.on_device)
        rows = rows[np.lexsort((events.start[rows], events.track[rows], events.window[rows]))]
        self.event, self.window = rows, events.window[rows]
        self.opens_stream = opens_run(self.window) | opens_run(events.track[rows])
        self.stream = np.cumsum(self.opens_stream) - 1
        window_start = np.array([window.start_ns - window.zero_ns for window in windows])[self.window]

        # Where tasks of one stream overlap, the later one is left with the time that it adds.
        starts, ends = events.start[rows], events.end[rows]
        self.end = Axis(self.stream, starts, ends).running_max(self.stream, ends)
        self.free_since = np.where(self.opens_stream, np.minimum(window_start, starts), previous(self.end, 0))
        self.start = np.maximum(starts, self.free_since)

        self.call = events.call[rows]
        self.launched_at = np.where(self.call == NONE, window_start - 1, events.start[self.call])
        self.gap_piece = first_piece + 2 * np.arange(len(rows))
        self.piece = self.gap_piece + 1
        self._parts = np.select([events.kind[rows] == kind for kind in _PART_OF_KIND], list(_PART_OF_KIND.values()))
        self._shelf, self._first_shelf, self._shelves = self._shelved(len(windows))

    def __len__(self) -> int:
        return len(self.event)

    def pieces(self) -> Pieces:
        def gaps_and_tasks(of_gaps: Ints | Mask | int, of_tasks: Ints | int) -> Ints:
            return np.column_stack(np.broadcast_arrays(of_gaps, of_tasks, self.event)[:2]).ravel()

        return Pieces(
            window=np.repeat(self.window, 2),
            opens_chain=gaps_and_tasks(self.opens_stream, 0).astype(np.bool_),
            start=gaps_and_tasks(self.free_since, self.start),
            end=gaps_and_tasks(self.start, self.end),
            part=gaps_and_tasks(Part.WAIT, self._parts),
            event=gaps_and_tasks(NONE, self.event),
        )

    def last_ended(
        self, window: Ints, ended_by: Ints, launched_by: Ints, ends: Ints | None = None
    ) -> Iterator[tuple[Ints, Ints, Mask]]:
        """Answers questions of the form: what had last ended on each stream, of the work launched by then?

        Yields, stream after stream: the questions that have an answer, its task, and whether the stream had then run
        all that was launched. `ends` replaces the tasks' ends.
        """
        if not len(self):
            return
        ends = self.end if ends is None else ends
        axis = Axis(self._shelf, np.minimum(self.launched_at, self.start), np.maximum(self.launched_at, self.end))
        placed_ends = axis.place(self._shelf, ends)
        order = np.argsort(placed_ends, kind="stable")
        placed_ends, shelf_at = placed_ends[order], np.r_[self._shelf[order], NONE]
        placed_launches = np.maximum.accumulate(axis.place(self._shelf, self.launched_at)[order])
        for slot in range(self._shelves.max()):
            asked = np.flatnonzero(self._shelves[window] > slot)
            shelf = self._first_shelf[window[asked]] + slot
            last_ended = np.searchsorted(placed_ends, axis.place(shelf, ended_by[asked]), side="right") - 1
            last_launched = np.searchsorted(placed_launches, axis.place(shelf, launched_by[asked]), side="right") - 1
            found = np.minimum(last_ended, last_launched)
            exists = shelf_at[found] == shelf
            tasks = order[found[exists]]
            # Without launches, nothing shows that more was queued.
            yield asked[exists], tasks, (last_launched <= last_ended)[exists] | (self.call[tasks] == NONE)

    def _shelved(self, window_count: int) -> tuple[Ints, Ints, Ints]:
        """A shelf is what is searched as one stream. Gives that of each task, and each window's first and count."""
        window_of_stream = self.window[self.opens_stream]
        busy = Groups(self.stream, window_of_stream).sum(self.end - self.start)
        busiest_first = np.lexsort((-busy, window_of_stream))
        slot = np.empty(len(busy), np.int64)
        slot[busiest_first] = np.minimum(place_in_run(window_of_stream[busiest_first]), _MOST_SEARCHED)
        shelves = np.minimum(np.bincount(window_of_stream, minlength=window_count), _MOST_SEARCHED + 1)
        first_shelf = np.cumsum(shelves) - shelves
        return first_shelf[self.window] + slot[self.stream], first_shelf, shelves
