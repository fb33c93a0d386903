"""The replays that questions share."""

import threading
from collections.abc import Sequence

from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.replay import Replay
from tracelens.analysers.replay.windows import events_per_step, sampled_steps
from tracelens.analysers.step_time import StepId
from tracelens.model.errors import NotRecordedError
from tracelens.store.reader import RunData

# A larger replay holds too much memory to keep for as long as its run is open.
_MOST_PIECES_KEPT = 1_000_000

# Findings replay this many events of each rank, for up to this many ranks. That keeps their cost far below a load's.
_SAMPLED_EVENTS = 30_000
_SAMPLED_RANKS = 5
# Differences between ranks need several steps to show, which are replayed even if they hold more events, up to this.
_STEPS_FOR_A_CLUSTER = 4
_MOST_SAMPLED_EVENTS = 500_000
# Findings rest on totals if a single step has more, in all or for each rank. An event takes about 700 bytes.
MOST_EVENTS_IN_A_STEP = 3_000_000
MOST_EVENTS_OF_A_RANK = 1_000_000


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
    """The one that all findings share. None if the run has nothing to replay, or too much in one step."""
    events = events_per_step(run)
    if events > min(MOST_EVENTS_IN_A_STEP, MOST_EVENTS_OF_A_RANK * len(run.ranks)):
        return None
    fewest = min(_STEPS_FOR_A_CLUSTER, _MOST_SAMPLED_EVENTS // events) if len(run.ranks) > 1 else 1
    most_events = _SAMPLED_EVENTS * min(len(run.ranks), _SAMPLED_RANKS)
    # In a step that a rank has lost, waiting for it would look like transfer.
    steps = sampled_steps(run, most_events, max(fewest, 1), on_all_ranks=True)
    try:
        return replay_of(run, steps)
    except NotRecordedError:
        return None


def joined_replay(run: RunData) -> Replay | None:
    """The same, if collectives join its ranks. Waiting that none explains is kept, and makes every fix seem useless."""
    replay = sample_replay(run)
    return replay if replay and replay.joins_its_ranks else None
