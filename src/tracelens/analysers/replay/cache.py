"""The replays that questions share."""

import threading
from collections.abc import Sequence

from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.replay import Replay
from tracelens.analysers.step_time import StepId
from tracelens.store.reader import RunData

# A larger replay holds too much memory to keep for as long as its run is open.
_MOST_PIECES_KEPT = 1_000_000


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
