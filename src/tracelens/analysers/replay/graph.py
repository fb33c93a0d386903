"""The graph of what waited for what, and computing it again.

A chain is a thread or a stream, cut into pieces that follow one another. A piece may wait for pieces of other chains to
end. It then takes its own time, which is the part of its recorded length that was no waiting:

    end = max(end of the piece before, end of each awaited piece + lag) + own time

Everything that the replay knows about hosts, devices and collectives is said in these terms by the other modules.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from tracelens.analysers.replay.arrays import NONE, Table, greatest, last_where
from tracelens.model.columns import Ints, Mask

# How often the order is mended before the waits that still contradict it are taken for a cycle.
_ROUNDS = 20
# Room between neighbours in the order, so that a mended place seldom displaces another.
_SPACING = 64
_BLOCK = 2**16


class Part(IntEnum):
    """What a piece's own time is spent on."""

    COMPUTE = 0
    COMMUNICATION = 1
    COPY = 2
    HOST = 3
    LAUNCH = 4
    WAIT = 5


@dataclass(frozen=True)
class Pieces(Table):
    """Chain after chain, each in order of time. `event` is the kernel or the innermost span, if there is one."""

    window: Ints
    opens_chain: Mask
    start: Ints
    end: Ints
    part: Ints
    event: Ints

    def narrowed(self) -> "Pieces":
        """The same, in two thirds of the memory."""
        window, event = self.window.astype(np.int32), self.event.astype(np.int32)
        return replace(self, window=window, event=event, part=self.part.astype(np.int8))


@dataclass(frozen=True)
class Waits(Table):
    """`piece` goes on `lag` after the end of `source`. A negative lag allows for clocks that disagree a little."""

    piece: Ints
    source: Ints
    lag: Ints

    @classmethod
    def of(cls, piece: Ints, source: Ints, lag: Ints | int = 0) -> "Waits":
        return cls.filled(len(piece), piece=piece, source=source, lag=lag)


class Graph:
    """Only pieces that wait, or open a chain, are visited one by one. All others follow from a running sum."""

    def __init__(self, pieces: Pieces, waits: Waits) -> None:
        self.pieces = pieces
        # No wait may hold a piece beyond its recorded end.
        lag = np.minimum(waits.lag, pieces.end[waits.piece] - pieces.end[waits.source])
        waits = Waits(waits.piece, waits.source, lag)

        is_junction = pieces.opens_chain.copy()
        is_junction[waits.piece] = True
        junctions, junction_of = np.flatnonzero(is_junction), np.cumsum(is_junction) - 1
        opens = pieces.opens_chain[junctions]
        sources, targets = junction_of[waits.source], junction_of[waits.piece]
        ready = _ready(pieces, waits)
        places = _places(ready[junctions], opens, sources, targets)

        is_sound = places[sources] < places[targets]
        self.waits = waits.take(is_sound)
        self.cycles_cut = len(waits) - len(self.waits)
        self.own_ns: Ints = pieces.end - (_ready(pieces, self.waits) if self.cycles_cut else ready)

        # From here on junctions are numbered in the order of their visits, which also keeps those in the CPU's cache.
        order = np.argsort(places, kind="stable")
        visit = np.empty(len(order), np.int32)
        visit[order] = np.arange(len(order))
        self._junctions, self._junction_of = junctions[order], visit[junction_of]
        followers = np.flatnonzero(~opens)
        sources, targets = visit[np.r_[followers - 1, sources[is_sound]]], visit[np.r_[followers, targets[is_sound]]]
        self._edge_order = np.argsort(targets)
        self._sources, self._targets = sources[self._edge_order], targets[self._edge_order]

    def ends(self, own_ns: Ints, released: Mask | None = None) -> Ints:
        """When each piece ends if the pieces take these own times, and the `released` ones wait for nothing."""
        waits, junctions = self.waits, self._junctions
        elapsed = np.cumsum(own_ns)
        elapsed_before = elapsed - own_ns
        # A junction's shift is its end less `elapsed`. It holds for the pieces that follow, up to the next junction.
        unbound = np.iinfo(np.int64).min
        at_rest = self.pieces.start[junctions] - elapsed_before[junctions]
        shifts = np.where(self.pieces.opens_chain[junctions], at_rest, unbound).tolist()
        weights = np.zeros(len(self._edge_order), np.int64)
        weights[len(weights) - len(waits) :] = elapsed[waits.source] + waits.lag - elapsed_before[waits.piece]
        if released is not None:
            weights[len(weights) - len(waits) :][released[waits.piece]] = unbound
        weights = weights[self._edge_order]
        for first in range(0, len(weights), _BLOCK):
            block = slice(first, first + _BLOCK)
            edges = (column[block].tolist() for column in (self._sources, self._targets, weights))
            for source, target, weight in zip(*edges, strict=True):
                shift = shifts[source] + weight
                if shift > shifts[target]:
                    shifts[target] = shift
        ends: Ints = np.array(shifts, np.int64)[self._junction_of] + elapsed
        return ends

    def path_to(self, last: int, since_ns: int) -> tuple[Ints, Ints]:
        """The pieces that decided when `last` ended in the recording, in order, and the lag before each."""
        pieces, waits = self.pieces, self.waits
        ready = pieces.end - self.own_ns
        decides = (pieces.end[waits.source] + waits.lag == ready[waits.piece]) & (ready > pieces.start)[waits.piece]
        awaited, lags = np.full(len(pieces), NONE), np.zeros(len(pieces), np.int64)
        awaited[waits.piece[decides]] = waits.source[decides]
        lags[waits.piece[decides]] = waits.lag[decides]
        stretch_start = last_where(pieces.opens_chain | (awaited != NONE))

        stretches = []
        while last != NONE and pieces.end[last] > since_ns:
            first = int(stretch_start[last])
            stretches.append(np.arange(first, last + 1))
            last = int(awaited[first])
        path = np.concatenate([np.zeros(0, np.int64), *reversed(stretches)])
        return path, lags[path]


def _ready(pieces: Pieces, waits: Waits) -> Ints:
    """When each piece's waiting was over, in the recording."""
    return greatest(len(pieces), waits.piece, pieces.end[waits.source] + waits.lag, initial=pieces.start)


def _places(ready: Ints, opens_chain: Mask, sources: Ints, targets: Ints) -> Ints:
    """An order of the junctions in which sources come before their targets, unless they form a cycle.

    Recorded time is such an order but for ties and clock errors, which are mended by moving the target back.
    """
    places = np.empty(len(ready), np.int64)
    places[np.argsort(ready, kind="stable")] = np.arange(len(ready)) * _SPACING
    chain_floor = np.cumsum(opens_chain) * (len(ready) + 1) * _SPACING
    for _ in range(_ROUNDS):
        is_early = places[targets] <= places[sources]
        if not is_early.any():
            break
        np.maximum.at(places, targets[is_early], places[sources[is_early]] + 1)
        places = np.maximum.accumulate(places + chain_floor) - chain_floor
    return places
