"""Process groups, and how far each member has come.

A collective is its group's name and its sequence number. Buffers wrap at different points, so what lies before a
rank's first entry is forgotten, not missed.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tracelens.analysers.hangs.dumps import Call, RankDump
from tracelens.model.columns import Ints
from tracelens.model.schemas.failures import CallState
from tracelens.model.vocabulary.recorded_calls import is_world_group, needs_every_rank


@dataclass(frozen=True)
class Progress:
    """One member's place in one group, in sequence numbers."""

    reached: int
    # 0 if no collective is known to have finished.
    finished: int
    # The dump's rows of the collectives that are unfinished, or that may have failed.
    open_rows: Ints


@dataclass
class Group:
    name: str
    description: str
    # In the order of their positions.
    members: list[int]
    # False if the dumps list no members. These are then the ranks that have calls in it, and there may be more.
    is_listed: bool
    # Lacks the members without a dump, and those whose dump does not tell.
    progress: dict[int, Progress] = field(default_factory=dict)

    @cached_property
    def finished_somewhere(self) -> int:
        return max((progress.finished for progress in self.progress.values()), default=0)

    def everyone_came_to(self, sequence: int, operator: str) -> bool:
        return sequence <= self.finished_somewhere and needs_every_rank(operator)

    def absent_from(self, call: Call) -> list[int]:
        """A member of which nothing is known counts only if the call has surely not finished well."""
        if self.everyone_came_to(call.sequence, call.operator):
            return []
        behind = [rank for rank, progress in self.progress.items() if progress.reached < call.sequence]
        if not behind and not call.is_unfinished:
            return []
        return sorted(behind + [rank for rank in self.members if rank not in self.progress])

    def peer_of(self, call: Call) -> int | None:
        if not self.is_listed or call.peer is None or call.peer >= len(self.members):
            return None
        return self.members[call.peer]


def groups_of(dumps: Mapping[int, RankDump], world_size: int) -> dict[str, Group]:
    naming: dict[str, list[RankDump]] = defaultdict(list)
    for dump in dumps.values():
        for name in dump.groups:
            naming[name].append(dump)
    groups = {name: _group(name, named_by, world_size) for name, named_by in naming.items()}
    for group in groups.values():
        _add_progress(group, [dumps[rank] for rank in group.members if rank in dumps])
    return groups


def _group(name: str, named_by: list[RankDump], world_size: int) -> Group:
    rows = [dump.groups[name] for dump in named_by]
    description = rows[0].description
    if listed := next((row.members for row in rows if row.members), None):
        return Group(name, description, list(dict.fromkeys(json.loads(listed))), is_listed=True)
    if is_world_group(description):
        return Group(name, description, list(range(world_size)), is_listed=True)
    return Group(name, description, [dump.rank for dump in named_by], is_listed=False)


def _add_progress(group: Group, dumps: list[RankDump]) -> None:
    with_calls = [dump for dump in dumps if len(dump.rows_in(group.name))]
    for dump in with_calls:
        group.progress[dump.rank] = _progress_from_calls(dump, group.name)
    furthest = max((progress.reached for progress in group.progress.values()), default=0)
    has_sends = any(not dump.is_collective[dump.rows_in(group.name)].all() for dump in with_calls)
    for dump in dumps:
        if dump.rank in group.progress:
            continue
        row, no_rows = dump.groups.get(group.name), dump.rows_in(group.name)
        if row is None or row.last_enqueued is None:
            if dump.summary.names_every_used_group:
                group.progress[dump.rank] = Progress(0, 0, no_rows)
        # Nobody finishes what the others have not enqueued, so a higher number is a count of sends and receives.
        elif not has_sends and row.last_enqueued <= furthest:
            finished = min(row.last_completed or 0, row.last_enqueued)
            group.progress[dump.rank] = Progress(row.last_enqueued, finished, no_rows)


def _progress_from_calls(dump: RankDump, group: str) -> Progress:
    rows, collectives = dump.rows_in(group), dump.collectives_in(group)
    reached = int(dump.sequences[rows].max())
    is_finished = dump.states[collectives] == CallState.FINISHED
    open_rows = collectives[~is_finished]
    finished = int(dump.sequences[collectives[is_finished]].max(initial=0))
    # A dump may hold unfinished calls only. The counter then tells, unless it counts sends and receives.
    counters = dump.groups[group]
    is_all_unfinished = bool((dump.states[rows] >= CallState.STARTED).all())
    if is_all_unfinished and len(rows) == len(collectives) and counters.last_enqueued == reached:
        finished = min(counters.last_completed or 0, int(dump.sequences[rows[0]]) - 1)
    return Progress(reached, finished, open_rows)
