"""The replays that questions share."""

import threading
from collections.abc import Sequence

from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.replay import Replay
from tracelens.analysers.replay.windows import sampled_steps
from tracelens.analysers.step_time import StepId
from tracelens.store.reader import RunData

# A larger replay holds too much memory to keep for as long as its run is open.
_MOST_PIECES_KEPT = 1_000_000
# About so many events are replayed for the findings, or else one step.
_SAMPLED_EVENTS = 30_000


class _Latest:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.replay: Replay | None = None


@per_run
def _latest(run: RunData) -> _Latest:
    return _Latest()


def replay_of(run: RunData, steps: Sequence[StepId]) -> Replay:
    """The latest one is kept, since a user tries one change after another on the same steps."""
    latest = _latest(run)
    with latest.lock:
        if latest.replay is not None and latest.replay.steps == list(steps):
            return latest.replay
        latest.replay = None
        replay = Replay(run, steps)
        if len(replay.pieces) <= _MOST_PIECES_KEPT:
            latest.replay = replay
        return replay


@per_run
def sample_replay(run: RunData) -> Replay | None:
    """The one that all findings share. None if the run has nothing to replay."""
    steps = sampled_steps(run, _SAMPLED_EVENTS)
    return Replay(run, steps) if steps else None
