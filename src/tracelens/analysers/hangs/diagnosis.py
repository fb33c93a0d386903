"""The root causes of a hang: the ranks at which the waiting ends."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tracelens.analysers.hangs.dumps import Call
from tracelens.analysers.hangs.job import Job, job_of
from tracelens.analysers.hangs.mismatches import Mismatches, mismatches_of
from tracelens.analysers.hangs.waits import Wait, WaitGraph
from tracelens.analysers.memo import per_run
from tracelens.model.schemas.failures import CallState
from tracelens.model.vocabulary.recorded_calls import is_send
from tracelens.store.reader import RunData

CauseKind = Literal["stopped", "left_behind", "not_started", "stuck", "circle", "no_dump"]


@dataclass(frozen=True)
class Cause:
    """One rank's part in a hang."""

    rank: int
    kind: CauseKind
    # The first call in which others wait for it, as one of them recorded it.
    awaited_in: Call
    # Whether it has not even enqueued that call.
    is_absent: bool
    # Its own call that does not finish, if it has one.
    stuck_in: Call | None = None
    # In a circle: the lowest rank of the circle, and the rank in it that this one waits for.
    circle: int | None = None
    waits_for: int | None = None
    # Without a dump: the ranks that others miss too, and that either timed out on this one or stopped by themselves.
    other_suspects: tuple[int, ...] = ()


@dataclass
class Diagnosis:
    job: Job
    mismatches: Mismatches
    causes: list[Cause] = field(default_factory=list)
    # Calls that do not finish, or may have failed, although no rank is known to be missing from them.
    stalls: list[Call] = field(default_factory=list)
    waiting: set[int] = field(default_factory=set)
    # Most ranks left no dump, so that naming them would say nothing.
    has_too_few_dumps: bool = False

    @property
    def first_stall(self) -> Call:
        return min(self.stalls, key=lambda call: call.created_ns or 0)


@per_run
def diagnosis_of(run: RunData) -> Diagnosis:
    job = job_of(run)
    diagnosis = Diagnosis(job, mismatches_of(job))
    if not job.was_still_running:
        _Search(diagnosis).run()
    return diagnosis


class _Search:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis
        self._job = diagnosis.job
        self._graph = WaitGraph(self._job)
        self._kinds: dict[int, CauseKind] = {}
        self._circles: dict[int, int] = {}
        self._first_calls: dict[tuple[Wait, int], Call] = {}
        self._standing: dict[tuple[str, int], list[int]] = {}
        self._lacks_others: dict[tuple[str, int], bool] = {}

    def run(self) -> None:
        diagnosis = self._diagnosis
        for ranks in self._graph.ends():
            if len(ranks) == 1:
                self._judge_rank(ranks[0])
            else:
                self._judge_set(ranks)
        silent = [rank for rank, kind in self._kinds.items() if kind == "no_dump"]
        if len(silent) > len(self._job.dumps):
            diagnosis.has_too_few_dumps = True
            diagnosis.stalls += [wait.call for wait in self._graph.waits_for[silent[0]] if wait.call.is_unfinished]
            self._kinds = {rank: kind for rank, kind in self._kinds.items() if kind != "no_dump"}
        diagnosis.causes = [self._cause(rank, kind) for rank, kind in self._kinds.items()]
        diagnosis.causes = diagnosis.causes or self._unseen_members()
        busy = {rank for rank, dump in self._job.dumps.items() if dump.front or self._graph.waits_of.get(rank)}
        diagnosis.waiting = busy - self._kinds.keys()

    def _unseen_members(self) -> list[Cause]:
        """Where groups list no members, a call that lacks no known rank most likely lacks one without a dump."""
        silent = self._job.without_dump
        calls = [call for call in self._diagnosis.stalls if not self._job.groups[call.group].is_listed]
        if not calls or len(silent) > len(self._job.dumps):
            return []
        first = min(calls, key=lambda call: call.created_ns or 0)
        return [Cause(rank, "no_dump", first, is_absent=True, other_suspects=self._maybe_stopped) for rank in silent]

    def _judge_rank(self, rank: int) -> None:
        dump, is_awaited = self._job.dumps.get(rank), bool(self._graph.waits_for.get(rank))
        if dump is None:
            self._kinds[rank] = "no_dump"
            return
        if self._is_held_by_mismatch(rank):
            return
        at = dump.current_call
        if at and at.is_collective and not is_awaited and self._is_only_late(at):
            return
        if rank in self._job.left_behind:
            if is_awaited:
                self._kinds[rank] = "left_behind"
        elif at and self._may_wait_for_unknown_rank(at):
            self._diagnosis.stalls.append(at)
        elif not at or not at.is_unfinished:
            self._kinds[rank] = "stopped"
        elif any(wait.kind == "queued" and _is_same(wait.call, at) for wait in self._graph.waits_for.get(rank, ())):
            self._kinds[rank] = "not_started"
        else:
            self._judge_stall(rank, self._standing_in(at) or [rank])

    def _is_held_by_mismatch(self, rank: int) -> bool:
        call = self._job.dumps[rank].current_call
        return call is not None and call.state != CallState.FINISHED and self._diagnosis.mismatches.includes(call)

    def _may_wait_for_unknown_rank(self, call: Call) -> bool:
        """gloo lists no members, so a rank without a call in the group, or without a dump, cannot be seen in it."""
        group = self._job.groups[call.group]
        if group.is_listed or call.state == CallState.FINISHED:
            return False
        # Nobody is missing from a call after which a member went on. One that has ended may have timed out.
        current_calls = (self._job.dumps[rank].current_call for rank in group.members)
        is_everyones = all(current and _is_same(current, call) for current in current_calls)
        return is_everyones and (call.is_unfinished or self._job.may_lack_a_member(group))

    def _is_only_late(self, call: Call) -> bool:
        """gloo marks a call as over a moment after it returns, so a healthy rank's last call can look unfinished."""
        group = self._job.groups[call.group]
        peers = [self._job.dumps.get(rank) for rank in group.members if rank != call.rank]
        return bool(peers) and all(peer and not peer.front for peer in peers)

    def _standing_in(self, call: Call) -> list[int]:
        key = (call.group, call.sequence)
        if key not in self._standing:
            dumps = (self._job.dumps[rank] for rank in self._job.groups[call.group].progress)
            self._standing[key] = [dump.rank for dump in dumps if dump.front and _is_same(dump.front[0], call)]
        return self._standing[key]

    def _judge_set(self, ranks: list[int]) -> None:
        if any(map(self._is_held_by_mismatch, ranks)):
            return
        # A call that all its ranks have entered holds up the rest, whatever their hosts have enqueued behind it.
        entered = {rank: together for rank in ranks if (together := self._entered_together(rank))}
        for rank, together in entered.items():
            self._judge_stall(rank, together)
        if entered:
            return
        # After a device error, a send or receive looks unfinished although its peer is done with it. So a rank that
        # waits in nothing else is the cause, unless that very peer stands in a collective and waits for it.
        absent = filter(self._is_absent, ranks)
        causes = [rank for rank in absent if all(wait.kind != "absent" for wait in self._graph.waits_of[rank])]
        if causes and not any(map(self._is_awaited_by_peer, causes)) and not any(map(self._is_head_on, causes)):
            self._kinds |= dict.fromkeys(causes, "stuck")
        else:
            self._kinds |= dict.fromkeys(ranks, "circle")
            self._circles |= dict.fromkeys(ranks, ranks[0])

    def _judge_stall(self, rank: int, together: list[int]) -> None:
        """Of the ranks that stand in one call, any may be at fault.

        One is named only if others miss it because its host gave up early, or if they miss all of them.
        """
        dumps = self._job.dumps
        if self._is_absent(rank):
            gave_up_early = any(dumps[other].unfinished_count > dumps[rank].unfinished_count for other in together)
            if gave_up_early or all(map(self._is_absent, together)):
                self._kinds[rank] = "stuck"
                return
        self._diagnosis.stalls.append(dumps[rank].front[0])

    def _entered_together(self, rank: int) -> list[int]:
        """The ranks of the call at which this one's device stands, if all their devices stand there too."""
        front = self._job.dumps[rank].front
        if not front:
            return []
        call, group = front[0], self._job.groups[front[0].group]
        if call.is_collective:
            standing = self._standing_in(call)
            return standing if len(standing) == len(group.members) else []
        answers = self._answers_to(call)
        is_answered = any(is_send(answer.operator) != is_send(call.operator) for answer in answers)
        return [rank, answers[0].rank] if is_answered else []

    def _answers_to(self, call: Call) -> list[Call]:
        """What the peer of a send or receive is running towards its rank: one call, or the calls of a batch."""
        group = self._job.groups[call.group]
        peer = group.peer_of(call)
        front = self._job.dumps[peer].front if peer is not None and peer in self._job.dumps else []
        running = [each for each in front if each.batch == front[0].batch] if front and front[0].batch else front[:1]
        return [each for each in running if each.group == call.group and group.peer_of(each) == call.rank]

    def _is_head_on(self, rank: int) -> bool:
        """Both send, or both receive."""
        return any(self._answers_to(call) for call in self._job.dumps[rank].front[:1])

    def _is_absent(self, rank: int) -> bool:
        return any(wait.kind == "absent" for wait in self._graph.waits_for.get(rank, ()))

    def _is_awaited_by_peer(self, rank: int) -> bool:
        peers = {peer for wait in self._graph.waits_of[rank] for peer in wait.awaited}
        fronts = [call for peer in peers for call in self._job.dumps[peer].front if call.is_collective]
        return any(rank in self._job.groups[call.group].absent_from(call) for call in fronts)

    def _cause(self, rank: int, kind: CauseKind) -> Cause:
        waits = self._graph.waits_for[rank]
        missed = [self._first_missed(rank, wait) for wait in waits if wait.kind == "absent"]
        if missed:
            awaited_in = min(missed, key=lambda call: (self._lacks_waiting_ranks(call), call.created_ns or 0))
        else:
            awaited_in = min((wait.call for wait in waits), key=lambda call: call.created_ns or 0)
        if kind == "circle":
            wait = self._graph.waits_of[rank][0]
            following = min(wait.awaited)
            call = self._first_missed(following, wait) if wait.kind == "absent" else wait.call
            return Cause(rank, kind, awaited_in, bool(missed), call, self._circles[rank], following)
        if kind == "no_dump":
            return Cause(rank, kind, awaited_in, bool(missed), other_suspects=self._maybe_stopped)
        front = self._job.dumps[rank].front
        stuck_in = self._job.left_behind.get(rank) or next(iter(front), None)
        return Cause(rank, kind, awaited_in, bool(missed), stuck_in)

    @cached_property
    def _maybe_stopped(self) -> tuple[int, ...]:
        """Ranks that others miss, and whose last call is over. It timed out on a rank without a dump, or succeeded."""
        dumps, silent = self._job.dumps, set(self._job.without_dump)
        missed = [rank for rank in sorted(dumps) if rank not in self._kinds and self._is_absent(rank)]
        return tuple(
            rank
            for rank in missed
            if not dumps[rank].front and all(wait.awaited <= silent for wait in self._graph.waits_of.get(rank, ()))
        )

    def _first_missed(self, rank: int, wait: Wait) -> Call:
        group, waiter = self._job.groups[wait.call.group], self._job.dumps[wait.call.rank]
        if rank in group.progress:
            sequence = group.progress[rank].reached + 1
        else:
            rows = group.progress[waiter.rank].open_rows
            # Calls that have merely ended most likely succeeded.
            unfinished = waiter.sequences[rows[waiter.states[rows] >= CallState.STARTED]]
            unfinished = unfinished[unfinished > group.finished_somewhere]
            sequence = int(unfinished[0]) if len(unfinished) else wait.call.sequence
        if (wait, sequence) not in self._first_calls:
            self._first_calls[wait, sequence] = waiter.collective_from(group.name, sequence) or wait.call
        return self._first_calls[wait, sequence]

    def _lacks_waiting_ranks(self, call: Call) -> bool:
        key = (call.group, call.sequence)
        if key not in self._lacks_others:
            self._lacks_others[key] = not self._kinds.keys() >= set(self._job.groups[call.group].absent_from(call))
        return self._lacks_others[key]


def _is_same(call: Call, other: Call) -> bool:
    return call.is_collective and other.is_collective and (call.group, call.sequence) == (other.group, other.sequence)
