"""What the host's threads were doing at given moments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tracelens.analysers.device_work.labels import Labels, text_labels
from tracelens.model.columns import Ints, Mask, ints
from tracelens.model.intervals import Union
from tracelens.model.nesting import equal_runs, nest, order_spans
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.frames import (
    is_backward_node,
    is_bare_backward_node,
    is_module_frame,
    is_user_frame,
)
from tracelens.model.vocabulary.host import is_step_mark
from tracelens.model.vocabulary.places import Lane
from tracelens.model.vocabulary.runtime import is_runtime_lane
from tracelens.store.reader import Recording

NO_SPAN = -1
NO_THREAD = -1


@dataclass(frozen=True)
class Moments:
    """Instants, each on one thread or on NO_THREAD."""

    threads: Ints
    instants: Ints

    def take(self, rows: Ints | Mask) -> "Moments":
        return Moments(self.threads[rows], self.instants[rows])

    def otherwise(self, keep: Mask, other: "Moments") -> "Moments":
        """These moments where `keep` holds, and the other's elsewhere."""
        return Moments(np.where(keep, self.threads, other.threads), np.where(keep, self.instants, other.instants))


class Host:
    """Some spans of one recording, by their ids in its `spans` table, or in `captured_spans`."""

    def __init__(self, recording: Recording, ids: Ints, *, is_captured: bool = False) -> None:
        self.recording = recording
        self.is_captured = is_captured
        self.spans: pa.Table = recording.table("captured_spans" if is_captured else "spans")
        self.starts = ints(self.spans["start_ns"])
        self.durations = ints(self.spans["duration_ns"])
        self.lanes = ints(self.spans["capture" if is_captured else "lane"])
        if is_captured:
            self.thread_of_lane = np.arange(self.lanes.max() + 1)
        else:
            self.thread_of_lane = _threads([Lane(**row) for row in recording.rows("lanes")])
        self._ids = ids
        self._kinds = ints(self.spans["kind"])[ids]
        self._of_kind: dict[Kind, Ints] = {}
        self._names: dict[Kind, Labels[str]] = {}

    def select(self, *kinds: Kind, named: Callable[[str], object] | None = None) -> Ints:
        """The ids of the spans of some kinds whose names pass a test."""
        found = []
        for kind in kinds:
            if kind not in self._of_kind:
                self._of_kind[kind] = self._ids[self._kinds == kind.value]
            ids = self._of_kind[kind]
            if named is not None:
                if kind not in self._names:
                    self._names[kind] = self.names(ids)
                ids = ids[self._names[kind].where(named)]
            found.append(ids)
        return np.concatenate(found)

    def names(self, ids: Ints) -> Labels[str]:
        return text_labels(self.spans["name"], ids)

    def threads(self, ids: Ints) -> Ints:
        return self.thread_of_lane[self.lanes[ids]]

    def ends(self, ids: Ints) -> Ints:
        return self.starts[ids] + self.durations[ids]

    def beginnings(self, ids: Ints) -> Moments:
        return Moments(np.where(ids >= 0, self.threads(ids), NO_THREAD), self.starts[ids])

    def union(self, ids: Ints) -> Union:
        return Union.of(self.starts[ids], self.ends(ids))

    def covered(self, ids: Ints, since: Moments, until: Ints) -> Ints:
        """How much of each stretch those of the spans cover that are on its thread."""
        time = np.zeros(len(until), np.int64)
        threads = self.threads(ids)
        for thread in np.flatnonzero(np.bincount(threads)):
            asked = since.threads == thread
            if not asked.any():
                continue
            own = ids[threads == thread]
            time[asked] = self.union(own).within(since.instants[asked], until[asked])
        return time

    @cached_property
    def calls(self) -> "Layer":
        return Layer(self, self.select(Kind.RUNTIME))

    @cached_property
    def operators(self) -> "Layer":
        return Layer(self, self.select(Kind.OPERATOR))

    @cached_property
    def annotations(self) -> "Layer":
        return Layer(self, self.select(Kind.ANNOTATION, named=lambda name: not is_step_mark(name)))

    @cached_property
    def modules(self) -> "Layer":
        return Layer(self, self.select(Kind.PYTHON, named=is_module_frame))

    @cached_property
    def frames(self) -> "Layer":
        """Python functions outside PyTorch."""
        return Layer(self, self.select(Kind.PYTHON, named=is_user_frame))

    @cached_property
    def backward_nodes(self) -> "Layer":
        nodes = self.select(Kind.OPERATOR, Kind.ANNOTATION, named=is_backward_node)
        return Layer(self, nodes if len(nodes) else self.select(Kind.OPERATOR, named=is_bare_backward_node))


class Layer:
    """Spans of one sort, nested among themselves on each thread. Answers are span ids, or NO_SPAN."""

    def __init__(self, host: Host, ids: Ints) -> None:
        ids = ids[order_spans(host.threads(ids), host.starts[ids], host.durations[ids])]
        threads = host.threads(ids)
        self.ids = ids
        self._starts, self._ends = host.starts[ids], host.ends(ids)
        self._stretches = {int(threads[run.start]): run for run in equal_runs(threads)}
        self._parents = np.full(len(ids), -1)
        for run in self._stretches.values():
            parents = nest(self._starts[run], self._ends[run] - self._starts[run]).parent
            self._parents[run] = np.where(parents >= 0, parents + run.start, -1)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def outermost(self) -> Ints:
        return self.ids[self._parents < 0]

    def innermost(self, moments: Moments) -> Ints:
        return self._ids_at(self._open_at(moments))

    def enclosing(self, moments: Moments) -> Iterator[Ints]:
        """The innermost span at each moment, then the one around that, and so on while any moment has one."""
        positions = self._open_at(moments)
        while (positions >= 0).any():
            yield self._ids_at(positions)
            positions = np.where(positions >= 0, self._parents[positions], -1)

    def filling(self, since: Moments, until: Ints) -> Ints:
        """The innermost span that covers at least half of each stretch. It must be open in the stretch's middle."""
        lengths = until - since.instants

        def is_too_short(rows: Ints, positions: Ints) -> Mask:
            opens = np.maximum(self._starts[positions], since.instants[rows])
            closes = np.minimum(self._ends[positions], until[rows])
            return closes - opens < lengths[rows] // 2

        middles = Moments(since.threads, since.instants + lengths // 2)
        return self._ids_at(self._climbed(self._open_at(middles), is_too_short))

    def _open_at(self, moments: Moments) -> Ints:
        last_begun = np.full(len(moments.instants), -1)
        for thread, run in self._stretches.items():
            asked = np.flatnonzero(moments.threads == thread)
            begun = np.searchsorted(self._starts[run], moments.instants[asked], side="right")
            last_begun[asked] = np.where(begun > 0, run.start + begun - 1, -1)
        return self._climbed(last_begun, lambda rows, positions: self._ends[positions] <= moments.instants[rows])

    def _climbed(self, positions: Ints, must_climb: Callable[[Ints, Ints], Mask]) -> Ints:
        rows = np.flatnonzero(positions >= 0)
        while len(rows):
            rows = rows[must_climb(rows, positions[rows])]
            positions[rows] = self._parents[positions[rows]]
            rows = rows[positions[rows] >= 0]
        return positions

    def _ids_at(self, positions: Ints) -> Ints:
        return np.append(self.ids, NO_SPAN)[positions]


def _threads(lanes: list[Lane]) -> Ints:
    """For each lane, the first lane of its thread."""
    operators_lane: dict[str, int] = {}
    for number, lane in enumerate(lanes):
        if not is_runtime_lane(lane):
            operators_lane.setdefault(lane.thread, number)
    found = [operators_lane.get(lane.thread, at) if is_runtime_lane(lane) else at for at, lane in enumerate(lanes)]
    return np.array(found, np.int64)
