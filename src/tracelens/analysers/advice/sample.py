"""One rank in the steps that the findings replay, and what a fix found there would gain the whole job."""

import threading
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from tracelens.analysers.advice.fix import Fix, Floats
from tracelens.analysers.advice.products import CountedWork
from tracelens.analysers.device_work.origins import Origins
from tracelens.analysers.device_work.window import Window, window_of
from tracelens.analysers.device_work.work import device_work
from tracelens.analysers.idle.gaps import Gaps, gaps_in, siblings_of
from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.cache import sample_replay
from tracelens.analysers.replay.changes import host_work, ratio, sums
from tracelens.analysers.replay.replay import Replay
from tracelens.analysers.roofline.peaks import peaks_of
from tracelens.model.columns import Groups, Ints, Mask
from tracelens.model.intervals import Union
from tracelens.model.vocabulary.places import Lane, is_ascend_lane
from tracelens.store.reader import RunData


class Sample:
    """Only one rank's events are examined. The other ranks' work changes like its work of the same name and shapes."""

    def __init__(self, run: RunData, replay: Replay, number: int) -> None:
        self.replay = replay
        replayed = replay.windows[number]
        self.rank, self.steps, self.recording = replayed.rank, len(replayed.steps), replayed.recording
        self.peaks = peaks_of(run, self.rank)
        self._number, self._zero_ns = number, replayed.zero_ns
        self._siblings = siblings_of(run, self.recording)
        on_device = Window(int(replayed.finishes[0]), int(replayed.finishes[-1]))
        self.window = on_device if replay.has_steps else window_of(self.recording) or on_device
        self.work = work = device_work(self.recording, Window(replayed.start_ns, on_device.end_ns))
        self.origins = Origins(work)

        # The rows of `work` that belong to these steps, and not to those around them.
        self.in_steps: Mask = (work.starts >= on_device.start_ns) & (work.starts < on_device.end_ns)
        launched = np.flatnonzero(work.calls >= 0)
        launched_at = work.host.starts[work.calls[launched]]
        self.in_steps[launched] = (launched_at >= replayed.start_ns) & (launched_at < replayed.step_ends[-1])

    @cached_property
    def gaps(self) -> Gaps:
        return gaps_in(self.work, self.window, self._siblings)

    @cached_property
    def counted(self) -> CountedWork:
        return CountedWork(self.origins, self.peaks)

    @property
    def shares_process(self) -> bool:
        return bool(self._siblings)

    @cached_property
    def is_ascend(self) -> bool:
        kernels = self.recording.table("kernels")
        has_cores = kernels["core"].null_count < len(kernels)
        return has_cores or any(is_ascend_lane(Lane(**row)) for row in self.recording.rows("lanes"))

    def per_step(self, times: Ints | Floats) -> int:
        return round(float(times.sum()) / self.steps)

    def gain_ns(self, fix: Fix, given: Sequence[Fix] = ()) -> int:
        """What the fix would save in a step, once the `given` ones have been made."""
        given = [each for each in given if each.most_ns]
        before_ns = self._step_ns(given) if given else self.replay.recorded.step_ns
        return before_ns - self._step_ns([*given, fix])

    def effect_of(self, fix: Fix) -> tuple[Floats, Mask]:
        """For each piece of the replay: the share of its own time that is left, and whether it waits no longer."""
        own_ns = self.replay.own_ns.astype(np.float64)
        return ratio(own_ns - self._saved(fix), own_ns), self._released([fix])

    def ranks_helped(self, fix: Fix) -> list[int]:
        """Those on which the fix does at least half as much as on this one."""
        replay = self.replay
        effect = self._released([fix]).astype(np.float64) if fix.released else self._saved(fix)
        known = replay.rank >= 0
        by_rank = sums(replay.rank_position[known], effect[known], len(replay.ranks))
        least = by_rank[replay.ranks.index(self.rank)] / 2
        return [rank for rank, amount in zip(replay.ranks, by_rank, strict=True) if amount >= least]

    def _step_ns(self, fixes: Sequence[Fix]) -> int:
        own_ns = np.maximum(self.replay.own_ns - reduce(np.maximum, map(self._saved, fixes)), 0)
        return self.replay.outcome(own_ns, released=self._released(fixes)).step_ns

    def _released(self, fixes: Sequence[Fix]) -> Mask:
        names = frozenset().union(*(fix.released for fix in fixes))
        return self.replay.names.where(self.replay.name, names.__contains__) & self.replay.on_host

    def _saved(self, fix: Fix) -> Floats:
        """For each piece of the replay."""
        replay, pieces = self.replay, self.replay.pieces
        saved = np.zeros(len(pieces))
        if fix.saved_ns is not None:
            kernels, rows = self._kernel_pieces
            saved[kernels] = fix.saved_ns[rows]
        saved[self._host_pieces] = fix.host_share * self._covered(self._host_pieces, fix.host)
        saved[self._rest_pieces] = self._covered(self._rest_pieces, fix.rests)
        saved = np.minimum(saved, replay.own_ns)
        if len(replay.windows) == 1:
            return saved
        here, alike = pieces.window == self._number, self._alike
        shares = ratio(*(sums(alike.of_row, times, len(alike)) for times in (saved, replay.own_ns * here)))
        is_seen = sums(alike.of_row, saved, len(alike)) > 0
        return np.where(here, saved, replay.own_ns * (shares * is_seen)[alike.of_row])

    def _covered(self, rows: Ints, stretches: Union) -> Ints:
        """Of each piece's own time, which is its end: what comes before is waiting."""
        ends = self.replay.pieces.end[rows] + self._zero_ns
        return stretches.within(ends - self.replay.own_ns[rows], ends)

    @cached_property
    def _host_pieces(self) -> Ints:
        return np.flatnonzero(host_work(self.replay) & (self.replay.pieces.window == self._number))

    @cached_property
    def _rest_pieces(self) -> Ints:
        return np.flatnonzero(self.replay.is_device_gap & (self.replay.pieces.window == self._number))

    @cached_property
    def _kernel_pieces(self) -> tuple[Ints, Ints]:
        """The pieces that are this rank's kernels, and their rows in `work`, which start at the same instants."""
        replay, work = self.replay, self.work
        is_kernel = np.append(replay.events.on_device, False)[replay.pieces.event] & ~replay.is_device_gap
        kernels = np.flatnonzero(is_kernel & ~replay.on_host & (replay.pieces.window == self._number))
        events = replay.pieces.event[kernels]
        starts, ends = replay.events.start[events] + self._zero_ns, replay.events.end[events] + self._zero_ns
        same = Groups.by(np.r_[work.starts, starts], np.r_[work.ends, ends])
        row_of = np.full(len(same), -1)
        row_of[same.of_row[: len(work)]] = np.arange(len(work))
        rows = row_of[same.of_row[len(work) :]]
        return kernels[rows >= 0], rows[rows >= 0]

    @cached_property
    def _alike(self) -> Groups:
        replay = self.replay
        shapes = np.append(replay.events.shapes, -1)[replay.pieces.event]
        return Groups.by(replay.name, shapes, replay.pieces.part, replay.is_device_gap.view(np.int8))


@per_run
def _samples(run: RunData) -> tuple[threading.Lock, dict[int, Sample | None]]:
    return threading.Lock(), {}


def sample_of(run: RunData, rank: int) -> Sample | None:
    """None if the rank's steps cannot be replayed, or have no device work."""
    lock, samples = _samples(run)
    with lock:
        if rank not in samples:
            samples[rank] = _new_sample(run, rank)
        return samples[rank]


def _new_sample(run: RunData, rank: int) -> Sample | None:
    replay = sample_replay(run)
    if replay is None:
        return None
    own = [at for at, window in enumerate(replay.windows) if window.rank == rank and window.recording.has("kernels")]
    return Sample(run, replay, max(own, key=lambda at: len(replay.windows[at].steps))) if own else None
