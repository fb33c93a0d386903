"""The dumps of a job that can be held against each other, and its groups."""

import re
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tracelens.analysers.hangs.dumps import Call, RankDump, newest_dumps
from tracelens.analysers.hangs.groups import Group, groups_of
from tracelens.analysers.memo import per_run
from tracelens.model.schemas.failures import CallState
from tracelens.model.vocabulary.recorded_calls import is_described, needs_every_rank
from tracelens.store.reader import RunData

# Far more than the clocks of a cluster's hosts differ by.
_ANOTHER_ATTEMPT_NS = 600 * 10**9
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,6})([^0-9]*)", re.DOTALL)


@dataclass(frozen=True)
class Job:
    dumps: dict[int, RankDump]
    groups: dict[str, Group]
    world_size: int
    # Ranks whose dump is not used: it is from an earlier attempt, or was taken while the others still went on.
    outdated: list[int]
    # Ranks that left several dumps.
    repeated: list[int]

    @cached_property
    def without_dump(self) -> list[int]:
        members = {rank for group in self.groups.values() for rank in group.members}
        return sorted(members.union(range(self.world_size)) - self.dumps.keys())

    def may_lack_a_member(self, group: Group) -> bool:
        """For a group whose members are not listed. A last rank that left no file shows only in its groups' sizes."""
        if self.without_dump or len(group.members) == 1:
            return True
        alike = (other for other in self.groups.values() if other.description == group.description)
        return is_described(group.description) and any(len(other.members) > len(group.members) for other in alike)

    @cached_property
    def left_behind(self) -> dict[int, Call]:
        """Ranks that have not finished a collective that their peers have, with the first such call.

        The peers could not have finished without them, so their record has stopped, as it does after a device error.
        """
        found: dict[int, int] = {}
        for group in self.groups.values():
            for rank in group.progress:
                if (row := _finished_by_peers(group, self.dumps[rank])) is not None:
                    found[rank] = min(row, found.get(rank, row))
        return {rank: self.dumps[rank].call(row) for rank, row in found.items()}

    @property
    def was_still_running(self) -> bool:
        """One fault stops a few ranks' records. If most have stopped early, the dumps are of different moments."""
        return 2 * (len(self.outdated) + len(self.left_behind)) > len(self.dumps) + len(self.outdated)


@per_run
def job_of(run: RunData) -> Job:
    dumps = newest_dumps(run.recordings)
    world_size = _world_size(run, dumps)
    groups = groups_of(dumps, world_size)
    outdated: list[int] = []
    for find in (_of_earlier_attempt, _taken_too_early):
        if ranks := find(dumps, groups):
            outdated += ranks
            dumps = {rank: dump for rank, dump in dumps.items() if rank not in ranks}
            groups = groups_of(dumps, world_size)
    counts = Counter(recording.rank for recording in run.recordings if recording.has("flight_dump"))
    return Job(dumps, groups, world_size, sorted(outdated), [rank for rank, count in counts.items() if count > 1])


def _world_size(run: RunData, dumps: Mapping[int, RankDump]) -> int:
    """gloo does not record it, so the number in the name of a dump that could not be read counts too."""
    sizes = [max(rank + 1, dump.recording.info.world_size or 0) for rank, dump in dumps.items()]
    read = filter(None, (_LAST_NUMBER.fullmatch(dump.recording.info.source) for dump in dumps.values()))
    series = {(match[1], match[3]) for match in read}
    unread = filter(None, (_LAST_NUMBER.fullmatch(notice.file or "") for notice in run.notices))
    sizes += [int(match[2]) + 1 for match in unread if (match[1], match[3]) in series]
    return max(sizes, default=0)


def _of_earlier_attempt(dumps: Mapping[int, RankDump], groups: Mapping[str, Group]) -> set[int]:
    """A rank that writes no dump leaves its old file in place. If that is further on, all others would seem absent."""
    starts = [dump.summary.first_call_ns for dump in dumps.values() if dump.summary.first_call_ns]
    oldest_allowed = statistics.median_high(starts) - _ANOTHER_ATTEMPT_NS if starts else 0
    old = {rank for rank, dump in dumps.items() if 0 < (dump.summary.last_call_ns or 0) < oldest_allowed}
    ahead = set()
    for group in groups.values() if old else ():
        recent = [progress.reached for rank, progress in group.progress.items() if rank not in old]
        if recent:
            furthest = max(recent)
            ahead |= {rank for rank in old & group.progress.keys() if group.progress[rank].reached > furthest}
    return ahead


def _taken_too_early(dumps: Mapping[int, RankDump], groups: Mapping[str, Group]) -> set[int]:
    """A dump that lacks a collective which others have finished, and could not have finished without this rank."""
    early = set()
    for group in groups.values():
        behind = {rank for rank, progress in group.progress.items() if progress.reached < group.finished_somewhere}
        if not behind:
            continue
        leader = dumps[max(group.progress, key=lambda rank: group.progress[rank].finished)]
        rows = leader.collectives_in(group.name)
        finished = rows[leader.states[rows] == CallState.FINISHED].tolist()
        last = next((row for row in reversed(finished) if needs_every_rank(leader.operator(row))), None)
        if last is not None:
            early |= {rank for rank in behind if group.progress[rank].reached < leader.sequences[last]}
    return early


def _finished_by_peers(group: Group, dump: RankDump) -> int | None:
    """If a collective breaks off, some ranks finish it and others do not. So one alone counts only if all did."""
    rows = group.progress[dump.rank].open_rows
    rows = rows[(dump.states[rows] >= CallState.STARTED) & (dump.sequences[rows] <= group.finished_somewhere)]
    joint: list[int] = [row for row in rows.tolist() if needs_every_rank(dump.operator(row))]
    if len(joint) != 1:
        return joint[0] if joint else None
    peers = (group.progress.get(rank) for rank in group.members if rank != dump.rank)
    all_finished = all(progress and progress.finished >= dump.sequences[joint[0]] for progress in peers)
    return joint[0] if all_finished else None
