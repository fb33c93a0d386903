"""Changes to a replay. Each takes the pieces' own times and gives new ones, so changes can follow one another."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Floats
from tracelens.analysers.replay.graph import Part
from tracelens.analysers.replay.replay import Replay
from tracelens.model.columns import Groups, Ints, Mask, is_any
from tracelens.model.vocabulary.host import is_input
from tracelens.model.vocabulary.waits import is_garbage_collection


def as_recorded(replay: Replay) -> Floats:
    return replay.own_ns.astype(np.float64)


def scaled(own_ns: Floats, chosen: Mask, factor: float | Floats) -> Floats:
    return np.where(chosen, own_ns * factor, own_ns)


def with_transfers_scaled(replay: Replay, own_ns: Floats, factor: float) -> Floats:
    transfer_share = replay.transfer_ns / np.maximum(replay.own_ns, 1)
    return own_ns * (1 + transfer_share * (factor - 1))


def input_pieces(replay: Replay) -> Mask:
    return replay.within(replay.named(is_input) & ~replay.events.on_device, launched=False)


def collection_pieces(replay: Replay) -> Mask:
    return replay.within(replay.named(is_garbage_collection), launched=False)


def host_work(replay: Replay) -> Mask:
    """What threads do. Time outside any span counts only where it is not a helper thread's rest."""
    is_work = is_any(replay.pieces.part, (Part.HOST, Part.LAUNCH))
    in_span: Mask = replay.pieces.event != NONE
    return is_work & (in_span | replay.on_main_thread)


def computation(replay: Replay) -> Mask:
    """Compute kernels or, without a device, the host's work other than input and garbage collection."""
    on_host = host_work(replay) & ~replay.has_device & ~input_pieces(replay) & ~collection_pieces(replay)
    return is_any(replay.pieces.part, [Part.COMPUTE]) | on_host


def balanced(replay: Replay, own_ns: Floats, groups: Iterable[Collection[int]] | None = None) -> Floats:
    """Every call of one kernel or operator, with the same shapes, takes their mean over all steps.

    The mean is over all ranks, or else over each of the groups.
    """
    group_of_rank = np.zeros(len(replay.ranks), np.int64) if groups is None else np.full(len(replay.ranks), NONE)
    for number, group in enumerate(groups or ()):
        group_of_rank[np.isin(replay.ranks, list(group))] = number
    rows = np.flatnonzero(computation(replay) & (replay.pieces.event != NONE) & (replay.step != NONE))
    rows = rows[group_of_rank[replay.rank_position[rows]] != NONE]
    calls = Groups.by(replay.pieces.event[rows])
    samples = rows[calls.sample_row]
    shapes = replay.events.shapes[replay.pieces.event[samples]]
    alike = Groups.by(replay.name[samples], shapes, group_of_rank[replay.rank_position[samples]])
    call_ns = sums(calls.of_row, own_ns[rows], len(calls))
    mean_ns = (sums(alike.of_row, call_ns, len(alike)) / alike.count())[alike.of_row]
    changed = own_ns.copy()
    changed[rows] *= ratio(mean_ns, call_ns)[calls.of_row]
    return changed


def like_peers(replay: Replay, own_ns: Floats, work: Mask, rank: int, peers: Collection[int]) -> Floats:
    """Under each name, the rank's work takes as long in a step as the median of its peers'."""
    times = time_by_name(replay, own_ns, work, rank, peers)
    # What only one side runs, such as another variant of a kernel, is compared as a whole.
    is_common = (times.own_ns > 0) & (times.peers_ns > 0)
    own = np.where(is_common, times.own_ns, times.own_ns[~is_common].sum())
    usual = np.where(is_common, times.peers_ns, times.peers_ns[~is_common].sum())
    rows = np.flatnonzero(work & (replay.step != NONE) & (replay.rank == rank))
    changed = own_ns.copy()
    changed[rows] *= ratio(usual, own)[np.searchsorted(times.names, replay.name[rows])]
    return changed


def evened(replay: Replay, own_ns: Floats, groups: Collection[Collection[int]]) -> Floats:
    """Peers share each step's work evenly, among ranks and micro-batches. One that is slower on average stays so."""
    work = computation(replay)
    wanted = time_by_step(replay, own_ns, work)
    for group in groups:
        rows = np.isin(replay.ranks, list(group)) & ~np.isnan(wanted).any(axis=1)
        if rows.any():
            pace = ratio(wanted[rows].mean(axis=1, keepdims=True), wanted[rows].mean(keepdims=True))
            wanted[rows] = pace * wanted[rows].mean(axis=0)
    own_ns = balanced(replay, own_ns, groups)
    return scaled_by_step(replay, own_ns, work, ratio(wanted, time_by_step(replay, own_ns, work)))


def with_equal_stages(replay: Replay, own_ns: Floats, stages: Collection[Collection[int]]) -> Floats:
    """Each stage runs what the lightest one does, and the rest of the work is shared out evenly among them."""
    members = [np.isin(replay.ranks, list(ranks)) for ranks in stages]
    members = [is_member for is_member in members if is_member.any()]
    stage_of_rank = np.select(members, list(range(len(members))), NONE) if members else np.full(len(replay.ranks), NONE)
    rows = np.flatnonzero(computation(replay) & (replay.step != NONE) & (stage_of_rank[replay.rank_position] != NONE))
    if len(members) < 2 or not len(rows):
        return own_ns
    stage = stage_of_rank[replay.rank_position[rows]]
    calls = Groups.by(replay.name[rows], np.append(replay.events.shapes, NONE)[replay.pieces.event[rows]])
    times = sums(stage * len(calls) + calls.of_row, own_ns[rows], len(members) * len(calls)).reshape(len(members), -1)
    times /= np.bincount(stage_of_rank[stage_of_rank != NONE])[:, None]
    totals = times.sum(axis=1, keepdims=True)
    shared = np.where(times > 0, times[totals.argmin()], 0)
    # A stage that has little in common with the lightest keeps its own mix of work.
    mix = np.where(2 * shared.sum(axis=1, keepdims=True) > totals.min(), shared, times)
    wanted = mix * ratio(totals.mean(keepdims=True), mix.sum(axis=1, keepdims=True))
    changed = own_ns.copy()
    changed[rows] *= ratio(wanted, times)[stage, calls.of_row]
    return changed


def scaled_by_step(replay: Replay, own_ns: Floats, chosen: Mask, factors: Floats) -> Floats:
    """`factors` has a row for each rank and a column for each step."""
    return scaled(own_ns, chosen & (replay.step != NONE), factors[replay.rank_position, replay.step])


def time_by_step(replay: Replay, own_ns: Floats, chosen: Mask) -> Floats:
    """A row for each rank and a column for each step. NaN where a rank lacks the step."""
    rows = np.flatnonzero(chosen & (replay.step != NONE))
    shape = len(replay.ranks), len(replay.steps)
    cells = replay.rank_position[rows] * shape[1] + replay.step[rows]
    totals = sums(cells, own_ns[rows], shape[0] * shape[1]).reshape(shape)
    is_recorded = np.zeros(shape, np.bool_)
    is_recorded[replay.rank_position[replay.step_ends], replay.step_of_end] = True
    return np.where(is_recorded, totals, np.nan)


class TimeByName(NamedTuple):
    """For each name's code, its time in a step: on one rank, and the median on its peers."""

    names: Ints
    own_ns: Floats
    peers_ns: Floats


def time_by_name(replay: Replay, own_ns: Floats, work: Mask, rank: int, peers: Collection[int]) -> TimeByName:
    ranks = np.array(sorted({rank, *peers}))
    rows = np.flatnonzero(work & (replay.step != NONE) & replay.on_ranks(ranks.tolist()))
    names, column = np.unique(replay.name[rows], return_inverse=True)
    cells = np.searchsorted(ranks, replay.rank[rows]) * len(names) + column
    totals = sums(cells, own_ns[rows], len(ranks) * len(names)).reshape(len(ranks), len(names))
    totals /= np.bincount(np.searchsorted(replay.ranks, replay.rank_of_end))[np.searchsorted(replay.ranks, ranks), None]
    return TimeByName(names, totals[ranks == rank][0], np.median(totals[ranks != rank], axis=0))


def sums(group: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(group, values, count).astype(np.float64)


def ratio(wanted: Floats, actual: Floats) -> Floats:
    """1 where there is nothing to scale."""
    factors: Floats = np.divide(wanted, actual, out=np.ones(np.broadcast(wanted, actual).shape), where=actual > 0)
    return factors
