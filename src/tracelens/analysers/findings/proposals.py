"""A finding that a replay has yet to weigh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tracelens.analysers.replay.arrays import Floats
from tracelens.analysers.replay.changes import as_recorded, scaled
from tracelens.analysers.replay.replay import Outcome, Replay
from tracelens.model.columns import Mask
from tracelens.model.findings import Finding


@dataclass(eq=False)
class Remedy:
    """The removal of a fault, in a replay: other own times for its pieces, and pieces that wait no longer."""

    change: Callable[[Replay, Floats], Floats] = lambda replay, own_ns: own_ns
    released: Mask | None = None
    _outcome: Outcome | None = field(default=None, init=False)

    @classmethod
    def scaling(cls, choose: Callable[[Replay], Mask], factor: float = 0) -> "Remedy":
        return cls(lambda replay, own_ns: scaled(own_ns, choose(replay), factor))

    def applies_to(self, replay: Replay) -> bool:
        """Whether the replay holds any of what it changes."""
        return self.outcome(replay) is not replay.recorded

    def outcome(self, replay: Replay) -> Outcome:
        """The steps with this remedy alone."""
        if self._outcome is None:
            self._outcome = outcome_of(replay, [self])
        return self._outcome

    def gain_ns(self, replay: Replay) -> int:
        return replay.recorded.step_ns - self.outcome(replay).step_ns


def outcome_of(replay: Replay, remedies: Sequence[Remedy]) -> Outcome:
    own_ns, released = as_recorded(replay), np.zeros(len(replay.pieces), np.bool_)
    for remedy in remedies:
        own_ns = remedy.change(replay, own_ns)
        if remedy.released is not None:
            released |= remedy.released
    is_unchanged = (own_ns == replay.own_ns).all() and not released.any()
    return replay.recorded if is_unchanged else replay.outcome(own_ns, released)


@dataclass(frozen=True)
class Proposal:
    """It becomes a finding if the replay says that its remedy gains the rule's threshold.

    Until then the finding's gain is an upper bound from totals, and it stays that where no replay is possible.
    A rule that has replayed the gain itself says so in `gain_basis`; its remedy then serves only the step's account.
    """

    finding: Finding
    remedy: Remedy
    # The remedy removes more than this one finding, so the finding's own bound stays in force.
    is_bounded: bool = False
    # It delays some ranks, and can hide behind another cause that delays others.
    can_hide: bool = False
    # It may be the effect of a cause that an earlier rule has found, and is then left out.
    may_be_effect: bool = False
    # It counts even if it strikes in only one of the replayed steps.
    is_rare: bool = False


# What a rule gives.
Answer = Finding | Proposal
