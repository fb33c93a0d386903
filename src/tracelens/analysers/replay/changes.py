"""Changes to a replay. Each takes the pieces' own times and gives new ones, so changes can follow one another."""

from collections.abc import Collection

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


def balanced(replay: Replay, own_ns: Floats) -> Floats:
    """Every call of one kernel or operator, with the same shapes, takes their mean over all ranks and steps."""
    rows = np.flatnonzero(computation(replay) & (replay.pieces.event != NONE) & (replay.step != NONE))
    calls = Groups.by(replay.pieces.event[rows])
    events = replay.pieces.event[rows][calls.sample_row]
    alike = Groups.by(replay.events.name[events], replay.events.shapes[events])
    call_ns = sums(calls.of_row, own_ns[rows], len(calls))
    mean_ns = (sums(alike.of_row, call_ns, len(alike)) / alike.count())[alike.of_row]
    changed = own_ns.copy()
    changed[rows] *= ratio(mean_ns, call_ns)[calls.of_row]
    return changed


def like_peers(replay: Replay, own_ns: Floats, work: Mask, rank: int, peers: Collection[int]) -> Floats:
    """Under each name, the rank's work takes as long in a step as the median of its peers'."""
    rows, column, own, usual = time_by_name(replay, own_ns, work, rank, peers)[1:]
    # What only one side runs, such as another variant of a kernel, is compared as a whole.
    is_common = (own > 0) & (usual > 0)
    own = np.where(is_common, own, own[~is_common].sum())
    usual = np.where(is_common, usual, usual[~is_common].sum())
    changed = own_ns.copy()
    changed[rows] *= ratio(usual, own)[column]
    return changed


def time_by_name(
    replay: Replay, own_ns: Floats, work: Mask, rank: int, peers: Collection[int]
) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """The names in the work, the rank's pieces with the position of their name, and each name's time in a step.

    The times are the rank's, and the median of its peers'.
    """
    ranks = np.array(sorted({rank, *peers}))
    rows = np.flatnonzero(work & (replay.step != NONE) & replay.on_ranks(ranks.tolist()))
    names, column = np.unique(replay.name[rows], return_inverse=True)
    cells = np.searchsorted(ranks, replay.rank[rows]) * len(names) + column
    totals = sums(cells, own_ns[rows], len(ranks) * len(names)).reshape(len(ranks), len(names))
    totals /= np.bincount(replay.rank_of_end)[ranks, None]
    is_own = replay.rank[rows] == rank
    return names, rows[is_own], column[is_own], totals[ranks == rank][0], np.median(totals[ranks != rank], axis=0)


def sums(group: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(group, values, count).astype(np.float64)


def ratio(wanted: Floats, actual: Floats) -> Floats:
    """1 where there is nothing to scale."""
    factors: Floats = np.divide(wanted, actual, out=np.ones(np.broadcast(wanted, actual).shape), where=actual > 0)
    return factors
