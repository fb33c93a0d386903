"""Collectives in which the ranks disagree about the operator, the input sizes or the type."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tracelens.analysers.hangs.dumps import Call, RankDump
from tracelens.analysers.hangs.job import Job
from tracelens.model.columns import Groups, Ints, codes, words

Aspect = Literal["operator", "sizes", "types"]
# Sizes and types mean little once the operators differ.
_ASPECTS: tuple[Aspect, ...] = ("operator", "sizes", "types")


@dataclass(frozen=True)
class Side:
    """The ranks that agree with each other, and the call of the first."""

    ranks: list[int]
    call: Call


@dataclass(frozen=True)
class Mismatch:
    aspect: Aspect
    # The largest first.
    sides: list[Side]

    @property
    def has_majority(self) -> bool:
        return len(self.sides[0].ranks) > len(self.sides[1].ranks)

    @property
    def odd_ranks(self) -> list[int]:
        """Without a majority, nothing tells which side is wrong, so all are named."""
        odd = self.sides[1:] if self.has_majority else self.sides
        return sorted(rank for side in odd for rank in side.ranks)


@dataclass(frozen=True)
class Mismatches:
    # In each group, the first mismatch of each set of odd ranks.
    firsts: list[Mismatch]
    # The group and sequence number of every one.
    collectives: set[tuple[str, int]]

    def includes(self, call: Call) -> bool:
        return call.is_collective and (call.group, call.sequence) in self.collectives


class _GroupCalls:
    """The collectives of all members of one group, with each aspect's texts numbered alike."""

    def __init__(self, group: str, dumps: list[RankDump]) -> None:
        self._dumps = dumps
        rows = [dump.collectives_in(group) for dump in dumps]
        self._rows = np.concatenate(rows)
        self._members = np.repeat(np.arange(len(dumps)), list(map(len, rows)))
        self._sequences = np.concatenate([dump.sequences[own] for dump, own in zip(dumps, rows, strict=True)])
        self._values = {aspect: self._numbered(aspect, rows) for aspect in _ASPECTS}

    def _numbered(self, aspect: Aspect, rows: list[Ints]) -> Ints:
        numbers: dict[str, int] = {}
        parts = []
        for dump, own in zip(self._dumps, rows, strict=True):
            column = dump.table[aspect]
            number_of_code = np.array([*(numbers.setdefault(text, len(numbers)) for text in words(column)), -1])
            parts.append(number_of_code[codes(column)[own]])
        return np.concatenate(parts)

    def disputed(self) -> dict[int, Ints]:
        """For each collective with a disagreement, in order, the positions of its calls."""
        collectives = Groups.by(self._sequences)
        differs = np.zeros(len(collectives), np.bool_)
        for values in self._values.values():
            highest = collectives.max(values)
            # A value that was not recorded agrees with any.
            lowest = collectives.min(np.where(values < 0, highest[collectives.of_row], values))
            differs |= lowest < highest
        positions = np.flatnonzero(differs[collectives.of_row])
        positions = positions[np.argsort(self._sequences[positions], kind="stable")]
        sequences, starts = np.unique(self._sequences[positions], return_index=True)
        return dict(zip(sequences.tolist(), np.split(positions, starts[1:]), strict=False))

    def sides(self, positions: Ints) -> tuple[Aspect, list[Ints]]:
        for aspect in _ASPECTS:
            values = self._values[aspect][positions]
            sides = [positions[values == value] for value in np.unique(values[values >= 0])]
            if len(sides) > 1:
                break
        return aspect, sorted(sides, key=lambda side: (-len(side), side[0]))

    def members_of(self, positions: Ints) -> Ints:
        members: Ints = self._members[positions]
        return members

    def side(self, positions: Ints) -> Side:
        dumps = [self._dumps[member] for member in self._members[positions].tolist()]
        return Side(sorted({dump.rank for dump in dumps}), dumps[0].call(int(self._rows[positions[0]])))


def mismatches_of(job: Job) -> Mismatches:
    firsts: list[Mismatch] = []
    collectives = set()
    for group in job.groups.values():
        dumps = [job.dumps[rank] for rank in group.progress if len(job.dumps[rank].collectives_in(group.name))]
        if len(dumps) > 1:
            calls = _GroupCalls(group.name, dumps)
            disputed = calls.disputed()
            collectives |= {(group.name, sequence) for sequence in disputed}
            firsts += _firsts(calls, list(disputed.values()))
    return Mismatches(sorted(firsts, key=lambda mismatch: mismatch.sides[0].call.created_ns or 0), collectives)


def _firsts(calls: _GroupCalls, disputed: list[Ints]) -> list[Mismatch]:
    # At the start of a wrapped buffer only some ranks remember a collective, and their majority may be the wrong one.
    fullest = max(map(len, disputed), default=0)
    firsts = []
    known: dict[Aspect, set[int]] = defaultdict(set)
    for positions in (each for each in disputed if len(each) == fullest):
        aspect, sides = calls.sides(positions)
        odd = set(calls.members_of(np.concatenate(sides[1:])).tolist())
        if not odd <= known[aspect]:
            known[aspect] |= odd
            firsts.append(Mismatch(aspect, [calls.side(side) for side in sides]))
        if aspect == "operator":
            # A rank that left out a call, or added one, is out of step from here on.
            break
    return firsts
