"""Telling causes from waiting.

One slow operator makes much else longer: the host waits for its device, and every other rank waits in a collective.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracelens.analysers.compare.work import UNTRACKED, Shift, Work
from tracelens.model.answers.comparison import Cause, Victim
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.host import waits_for_device

# An increase below this share of the largest is noise beside it.
_MINOR = 0.05
# Waiting and its cause are measured separately, so they never match exactly.
_UNEXPLAINED = 0.25
# Work that grew by this share of the slowdown is taken to be what the others wait for.
_EXPLAINS = 0.5

# By how many ns some work is to blame.
Increase = tuple[float, Shift]


@dataclass(frozen=True)
class _RankIncreases:
    own: list[Increase]
    # How much longer the rank's own work takes: what grew, less what shrank.
    late_ns: float
    # Its collectives, the largest increase first, and how much longer they take together.
    collectives: list[Shift]
    waited_ns: float


def blame(shifts: Mapping[int, Sequence[Shift]], slowdown_ns: float) -> tuple[list[Cause], list[Victim]]:
    floor = _MINOR * abs(slowdown_ns)
    ranks = {rank: _increases(of_rank, slowdown_ns) for rank, of_rank in shifts.items()}
    latest = max(increases.late_ns for increases in ranks.values())
    # The last rank to arrive waits for nobody, so an increase that every rank has is in the transfer itself.
    on_every_rank = max(min(increases.waited_ns for increases in ranks.values()), 0)
    found = [increase for increases in ranks.values() for increase in increases.own]
    victims = []
    for rank, increases in ranks.items():
        if increases.waited_ns <= floor:
            continue
        behind = latest - increases.late_ns
        waiting = increases.waited_ns - on_every_rank
        # Where collectives overlap compute, one delay is waited for several times, so waits can exceed their cause.
        if latest < _EXPLAINS * slowdown_ns:
            waiting = min(waiting, behind)
        if increases.waited_ns - waiting > _UNEXPLAINED * increases.waited_ns:
            found.append(
                (min(increases.waited_ns - waiting, increases.collectives[0].delta_ns), increases.collectives[0])
            )
        if behind > max(floor, latest / 2) and waiting > max(floor, _UNEXPLAINED * increases.waited_ns):
            victims.append(Victim(rank=rank, name=increases.collectives[0].work.name, delta_ns_per_step=round(waiting)))
    found.sort(key=lambda increase: (-increase[0], increase[1].rank, increase[1].work))
    causes = [shift.as_cause(increase) for increase, shift in found if increase >= _MINOR * found[0][0]]
    return causes, sorted(victims, key=lambda victim: -victim.delta_ns_per_step)


def _increases(shifts: Sequence[Shift], slowdown_ns: float) -> _RankIncreases:
    collectives = [shift for shift in shifts if shift.work.activity == "communication"]
    # The host's call and the device's kernel are the same wait, seen twice.
    sides = [[shift for shift in collectives if shift.work.on_device == on_device] for on_device in (True, False)]
    side = max(sides, key=_net_increase)
    waited = _net_increase(side)
    others = [shift for shift in shifts if shift.work.activity != "communication"]
    blocking = sorted((shift for shift in others if _blocks(shift.work)), key=lambda shift: -shift.delta_ns)
    working = [shift for shift in others if not _blocks(shift.work)]
    # The host spends this much longer waiting, in whichever of its calls blocks.
    blocked = max(waited, 0) + max(_net_increase([shift for shift in working if shift.work.on_device]), 0)
    # If one blocking call got shorter, the host now does that waiting in another.
    blocked -= _net_increase([shift for shift in blocking if shift.delta_ns < 0])
    own = _less_waiting(working, blocked - _net_increase([shift for shift in blocking if shift.delta_ns > 0]))
    saved = _net_increase([shift for shift in working if shift.delta_ns < 0 and not _readiness_to_wait(shift.work)])
    late = max(sum(increase for increase, _ in own) + saved, 0)
    # Several threads can wait for one delay, so each blocking call may hold all of it. Beyond that, such a call is a
    # cause only of what nothing else explains, as when a new synchronisation keeps the host from running ahead.
    for shift in blocking:
        increase = min(shift.delta_ns - blocked, slowdown_ns - max(waited, 0) - late)
        if increase > _UNEXPLAINED * slowdown_ns:
            own.append((increase, shift))
            late += increase
    return _RankIncreases(own, late, sorted(side, key=lambda shift: -shift.delta_ns), waited)


def _less_waiting(shifts: Sequence[Shift], waiting_ns: float) -> list[Increase]:
    """How much each grew, after `waiting_ns` is subtracted from those that are likeliest to be waiting."""
    increases = []
    for shift in sorted(shifts, key=lambda shift: (_readiness_to_wait(shift.work), shift.delta_ns), reverse=True):
        taken = max(min(shift.delta_ns, waiting_ns), 0) if _readiness_to_wait(shift.work) else 0
        waiting_ns -= taken
        if shift.delta_ns - taken >= 1:
            increases.append((shift.delta_ns - taken, shift))
    return increases


def _net_increase(shifts: Sequence[Shift]) -> float:
    return sum(shift.delta_ns for shift in shifts)


def _blocks(work: Work) -> bool:
    return not work.on_device and waits_for_device(work.name)


def _readiness_to_wait(work: Work) -> int:
    """0 for work that computes; higher for work whose time is likelier to be a wait."""
    if work.name == UNTRACKED:
        return 2
    return {Kind.RUNTIME: 3, Kind.ANNOTATION: 1}.get(work.kind, 0)
