"""Who waits for whom, and where the waiting ends."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from tracelens.analysers.hangs.dumps import Call
from tracelens.analysers.hangs.job import Job
from tracelens.model.schemas.failures import CallState


@dataclass(frozen=True, eq=False)
class Wait:
    """All ranks that wait in one call share one of these, which keeps the graph linear in the number of ranks.

    `absent`: the awaited ranks have not reached the collective. `queued`: they have enqueued it, but their devices are
    at something earlier. `peer`: the call is a send or a receive.
    """

    kind: Literal["absent", "queued", "peer"]
    call: Call
    awaited: frozenset[int]


Node = int | Wait


class WaitGraph:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._shared: dict[tuple[object, ...], Wait] = {}
        self.waits_of: dict[int, list[Wait]] = defaultdict(list)
        self.waits_for: dict[int, list[Wait]] = defaultdict(list)
        self._add_absences()
        self._add_fronts()
        for wait in dict.fromkeys(wait for waits in self.waits_of.values() for wait in waits):
            for rank in wait.awaited:
                self.waits_for[rank].append(wait)

    def ends(self) -> list[list[int]]:
        """The sets of ranks that wait for nobody but each other. Nearly always each is one rank."""
        ranks = {*self.waits_for, *(rank for rank, dump in self._job.dumps.items() if dump.front)}
        edges: dict[Node, Iterable[Node]] = {rank: self.waits_of.get(rank, []) for rank in sorted(ranks)}
        edges |= self.waits_of.items()
        edges |= {wait: sorted(wait.awaited) for waits in self.waits_of.values() for wait in waits}
        return sorted(sorted(node for node in nodes if isinstance(node, int)) for nodes in _closed_sets(edges))

    def _add(self, rank: int, wait: Wait) -> None:
        # What a record that has stopped shows as unfinished says nothing about whom its rank waits for.
        if wait.awaited and rank not in wait.awaited and rank not in self._job.left_behind:
            self.waits_of[rank].append(wait)

    def _add_absences(self) -> None:
        for group in self._job.groups.values():
            for rank, progress in group.progress.items():
                if not len(progress.open_rows):
                    continue
                # Whoever is absent from an earlier collective is absent from the last one too.
                dump, row = self._job.dumps[rank], int(progress.open_rows[-1])
                key = ("absent", group.name, int(dump.sequences[row]), int(dump.states[row]))
                if key not in self._shared:
                    call = dump.call(row)
                    self._shared[key] = Wait("absent", call, frozenset(group.absent_from(call)))
                self._add(rank, self._shared[key])

    def _add_fronts(self) -> None:
        for rank, dump in self._job.dumps.items():
            for call in dump.front:
                if call.is_collective:
                    key = ("queued", call.group, call.sequence)
                    if key not in self._shared:
                        self._shared[key] = Wait("queued", call, frozenset(self._not_yet_running(call)))
                    self._add(rank, self._shared[key])
                elif (peer := self._job.groups[call.group].peer_of(call)) is not None:
                    self._add(rank, Wait("peer", call, frozenset([peer])))

    def _not_yet_running(self, call: Call) -> list[int]:
        """The members that have enqueued a collective, but whose devices have surely not begun it."""
        at_it: dict[int, CallState] = {}
        earlier = []
        for rank, progress in self._job.groups[call.group].progress.items():
            dump = self._job.dumps[rank]
            rows = progress.open_rows[dump.sequences[progress.open_rows] == call.sequence]
            if not len(rows) or dump.states[rows[0]] < CallState.STARTED:
                continue
            state, first = CallState(dump.states[rows[0]]), dump.front[0]
            is_first = first.is_collective and (first.group, first.sequence) == (call.group, call.sequence)
            if (is_first or state == CallState.STARTED) and rank not in self._job.left_behind:
                at_it[rank] = state
            else:
                earlier.append(rank)
        if CallState.STARTED in at_it.values():
            return earlier + [rank for rank, state in at_it.items() if state == CallState.PENDING]
        return earlier


def _closed_sets(edges: Mapping[Node, Iterable[Node]]) -> list[set[Node]]:
    """The strongly connected components that no edge leaves, by Kosaraju's two passes."""
    backwards: dict[Node, list[Node]] = {node: [] for node in edges}
    for node, targets in edges.items():
        for target in targets:
            backwards[target].append(node)
    finished = _in_finishing_order(backwards, backwards, set())
    seen: set[Node] = set()
    components = [set(_in_finishing_order([node], edges, seen)) for node in reversed(finished)]
    return [nodes for nodes in components if nodes and all(nodes.issuperset(edges[node]) for node in nodes)]


def _in_finishing_order(starts: Iterable[Node], edges: Mapping[Node, Iterable[Node]], seen: set[Node]) -> list[Node]:
    """A depth-first search without recursion, since a pipeline's chain of waits can be long."""
    finished: list[Node] = []
    path: list[Node] = []
    remaining = [iter(starts)]
    while remaining:
        node = next((node for node in remaining[-1] if node not in seen), None)
        if node is None:
            remaining.pop()
            if path:
                finished.append(path.pop())
        else:
            seen.add(node)
            path.append(node)
            remaining.append(iter(edges[node]))
    return finished
