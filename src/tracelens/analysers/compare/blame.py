"""Telling causes from waiting.

One slow operator makes much else longer: the host waits for its device, and every other rank waits in a collective.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracelens.analysers.compare.work import UNTRACKED, Shift, Work
from tracelens.model.answers.comparison import Cause, Victim
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.host import waits_for_device

# Gains below this part of the largest are noise beside it.
_MINOR = 0.05
# Waiting and its cause are measured apart, so they never match exactly.
_UNEXPLAINED = 0.25
# Work that gained this part of the slowdown is taken to be what the others wait for.
_EXPLAINS = 0.5

Gain = tuple[float, Shift]


@dataclass(frozen=True)
class _RankGains:
    own: list[Gain]
    # What its own work gained, less what it saved.
    late_ns: float
    # The collectives that gained, largest first, and the gain of all collectives together.
    collectives: list[Shift]
    waited_ns: float


def blame(shifts: Mapping[int, Sequence[Shift]], slowdown_ns: float) -> tuple[list[Cause], list[Victim]]:
    floor = _MINOR * abs(slowdown_ns)
    ranks = {rank: _gains(of_rank, slowdown_ns) for rank, of_rank in shifts.items()}
    latest = max(gains.late_ns for gains in ranks.values())
    # The last rank to arrive waits for nobody, so what even it gained is the exchange itself.
    on_every_rank = max(min(gains.waited_ns for gains in ranks.values()), 0)
    found = [gain for gains in ranks.values() for gain in gains.own]
    victims = []
    for rank, gains in ranks.items():
        if gains.waited_ns <= floor:
            continue
        behind = latest - gains.late_ns
        waiting = gains.waited_ns - on_every_rank
        # Where collectives overlap compute, one delay is waited for several times, so waits can exceed their cause.
        if latest < _EXPLAINS * slowdown_ns:
            waiting = min(waiting, behind)
        if gains.waited_ns - waiting > _UNEXPLAINED * gains.waited_ns:
            found.append((min(gains.waited_ns - waiting, gains.collectives[0].delta_ns), gains.collectives[0]))
        if behind > max(floor, latest / 2) and waiting > max(floor, _UNEXPLAINED * gains.waited_ns):
            victims.append(Victim(rank=rank, name=gains.collectives[0].work.name, delta_ns_per_step=round(waiting)))
    found.sort(key=lambda gain: (-gain[0], gain[1].rank, gain[1].work))
    causes = [shift.as_cause(gain) for gain, shift in found if gain >= _MINOR * found[0][0]]
    return causes, sorted(victims, key=lambda victim: -victim.delta_ns_per_step)


def _gains(shifts: Sequence[Shift], slowdown_ns: float) -> _RankGains:
    collectives = [shift for shift in shifts if shift.work.activity == "communication"]
    # The host's call and the device's kernel are the same wait, seen twice.
    sides = [[shift for shift in collectives if shift.work.on_device == on_device] for on_device in (True, False)]
    side = max(sides, key=_net_gain)
    waited = _net_gain(side)
    others = [shift for shift in shifts if shift.work.activity != "communication"]
    blocking = sorted((shift for shift in others if _blocks(shift.work)), key=lambda shift: -shift.delta_ns)
    working = [shift for shift in others if not _blocks(shift.work)]
    # The host spends this much longer waiting, in whichever of its calls blocks.
    blocked = max(waited, 0) + max(_net_gain([shift for shift in working if shift.work.on_device]), 0)
    # Waiting that one blocking call lost, another has taken over.
    blocked -= _net_gain([shift for shift in blocking if shift.delta_ns < 0])
    own = _less_waiting(working, blocked - _net_gain([shift for shift in blocking if shift.delta_ns > 0]))
    saved = _net_gain([shift for shift in working if shift.delta_ns < 0 and not _readiness_to_wait(shift.work)])
    late = max(sum(gain for gain, _ in own) + saved, 0)
    # Several threads can wait for one delay, so each blocking call may hold all of it. Beyond that, such a call is a
    # cause only of what nothing else explains, as when a new synchronisation keeps the host from running ahead.
    for shift in blocking:
        gain = min(shift.delta_ns - blocked, slowdown_ns - max(waited, 0) - late)
        if gain > _UNEXPLAINED * slowdown_ns:
            own.append((gain, shift))
            late += gain
    return _RankGains(own, late, sorted(side, key=lambda shift: -shift.delta_ns), waited)


def _less_waiting(shifts: Sequence[Shift], waiting_ns: float) -> list[Gain]:
    """What each gained, after `waiting_ns` is taken from those that are likeliest to hold it."""
    gains = []
    for shift in sorted(shifts, key=lambda shift: (_readiness_to_wait(shift.work), shift.delta_ns), reverse=True):
        taken = max(min(shift.delta_ns, waiting_ns), 0) if _readiness_to_wait(shift.work) else 0
        waiting_ns -= taken
        if shift.delta_ns - taken >= 1:
            gains.append((shift.delta_ns - taken, shift))
    return gains


def _net_gain(shifts: Sequence[Shift]) -> float:
    return sum(shift.delta_ns for shift in shifts)


def _blocks(work: Work) -> bool:
    return not work.on_device and waits_for_device(work.name)


def _readiness_to_wait(work: Work) -> int:
    """0 for work that computes; higher for work whose time is likelier to be a wait."""
    return 2 if work.name == UNTRACKED else {Kind.RUNTIME: 3, Kind.ANNOTATION: 1}.get(work.kind, 0)
