"""Decoding records of scalars a column at a time, which protobuf alone does several times more slowly.

After its time and step, such a record repeats an earlier one but for the four bytes of each value. Protobuf is asked
once what each layout means, so the two ways agree; a record that fits no layout is left to it.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tracelens.model.columns import Ints
from tracelens.model.nesting import equal_runs
from tracelens.readers.records import Block, bytes_at

# The tags and values of an event that holds scalars and nothing else, not even a time or step; otherwise None.
OnlyScalars = Callable[[bytes], Sequence[tuple[str, float]] | None]

_TIME_KEY, _STEP_KEY = 0x09, 0x10
_TIME_BYTES = 9
# Enough for any step that is not negative.
_STEP_BYTES = 9
_LONGEST_BODY = 65_536
_FEWEST_ALIKE = 8
_TRIES = 6
_LAYOUTS_KEPT = 50_000
# What precedes a float: the key of MindSpore's or TensorBoard's scalar, of a tensor's float, or a length of 4.
_BEFORE_FLOAT = b"\x1d\x15\x2d\x04"


@dataclass(frozen=True)
class ScalarRows:
    """`tags` are codes; `records` are places in the block."""

    records: Ints
    tags: Ints
    steps: Ints
    wall_times: NDArray[np.float64]
    values: NDArray[np.float64]


class ScalarLayouts:
    def __init__(self, only_scalars: OnlyScalars, code_of: Callable[[str], int]) -> None:
        self._only_scalars = only_scalars
        self._code_of = code_of
        self._known: dict[tuple[bytes, tuple[int, ...]], list[int] | None] = {}

    def decode(self, block: Block) -> list[ScalarRows]:
        """The scalars of the records that fit a layout."""
        buffer = np.frombuffer(block.data + bytes(_TIME_BYTES + _STEP_BYTES + 1), np.uint8)
        steps, body_starts = _steps(buffer, block.starts + _TIME_BYTES)
        sizes = block.starts + block.lengths - body_starts
        fit = np.flatnonzero(
            (buffer[block.starts] == _TIME_KEY) & (body_starts > 0) & (sizes > 0) & (sizes < _LONGEST_BODY)
        )
        fit = fit[np.argsort(sizes[fit].astype(np.uint16), kind="stable")]
        times = bytes_at(buffer, block.starts + 1, 8).view("<f8").ravel()
        found = []
        for run in equal_runs(sizes[fit]) if len(fit) else ():
            records = fit[run]
            for _ in range(_TRIES):
                if len(records) < _FEWEST_ALIKE:
                    break
                fits, tags, values = self._like_first(buffer, body_starts[records], int(sizes[records[0]]))
                if fits.any():
                    rows = np.repeat(records[fits], tags.shape[1])
                    found.append(ScalarRows(rows, tags.ravel(), steps[rows], times[rows], values.ravel()))
                records = records[1:][~fits[1:]]
        return found

    def _like_first(
        self, buffer: NDArray[np.uint8], starts: Ints, size: int
    ) -> tuple[NDArray[np.bool_], Ints, NDArray[np.float64]]:
        """Which bodies have their values where the first has, with a row of tags and a row of values for each."""
        places = self._likely_places(buffer[starts[0] : starts[0] + size].tobytes())
        if not places:
            return np.zeros(len(starts), np.bool_), np.empty(0, np.int32), np.empty(0)
        bodies = bytes_at(buffer, starts, size)
        columns = np.add.outer(places, range(4)).ravel()
        values = np.ascontiguousarray(bodies[:, columns]).view("<f4")
        bodies[:, columns] = 0
        blanked = pa.Array.from_buffers(pa.binary(size), len(bodies), [None, pa.py_buffer(bodies)])
        distinct = blanked.dictionary_encode()
        layouts = [self._tags(body, places) or [-1] * len(places) for body in distinct.dictionary.to_pylist()]
        tags = np.array(layouts, np.int32)[distinct.indices.to_numpy()]
        fits = tags[:, 0] >= 0
        with np.errstate(invalid="ignore"):
            return fits, tags[fits], values[fits].astype(np.float64)

    def _likely_places(self, body: bytes) -> tuple[int, ...]:
        """A guess, which `_tags` puts to the test."""
        places, at = [], 0
        for tag, value in self._only_scalars(body) or ():
            if abs(value) != np.inf and abs(value) > np.finfo(np.float32).max.item():
                return ()
            at = max(body.find(tag.encode(), at), at) + len(tag.encode())
            packed = struct.pack("<f", value)
            while (at := body.find(packed, at + 1)) > 0 and body[at - 1] not in _BEFORE_FLOAT:
                pass
            if at < 0:
                return ()
            places.append(at)
            at += 4
        return tuple(places)

    def _tags(self, blanked: bytes, places: tuple[int, ...]) -> list[int] | None:
        """The tags of a layout, if whatever is written at these places comes back as its values."""
        if (blanked, places) not in self._known:
            if len(self._known) > _LAYOUTS_KEPT:
                self._known.clear()
            first, second = (self._probe(blanked, places, seed) for seed in (1.2345678, -9876.543))
            self._known[blanked, places] = list(map(self._code_of, first)) if first and first == second else None
        return self._known[blanked, places]

    def _probe(self, blanked: bytes, places: tuple[int, ...], seed: float) -> list[str] | None:
        probes = (np.arange(1, len(places) + 1) * seed).astype(np.float32).tolist()
        body = bytearray(blanked)
        for place, probe in zip(places, probes, strict=True):
            struct.pack_into("<f", body, place, probe)
        scalars = self._only_scalars(bytes(body)) or ()
        return [tag for tag, _ in scalars] if [value for _, value in scalars] == probes else None


def _steps(buffer: NDArray[np.uint8], starts: Ints) -> tuple[Ints, Ints]:
    """Each step, which is 0 if absent, and where the bytes after it start: -1 if it is too long."""
    steps, ends = np.zeros(len(starts), np.int64), starts.copy()
    going_on = np.flatnonzero(buffer[starts] == _STEP_KEY)
    for place in range(_STEP_BYTES):
        at = starts[going_on] + (place + 1)
        digits = buffer[at]
        steps[going_on] |= (digits & 0x7F).astype(np.int64) << 7 * place
        ends[going_on] = at + 1
        going_on = going_on[digits > 0x7F]
    ends[going_on] = -1
    return steps, ends
