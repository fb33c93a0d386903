"""Cutting a large trace into byte ranges for the workers, and proving afterwards that the cuts were sound."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from tracelens.readers.chrome.reader import LIKELY_CUT
from tracelens.readers.chrome.scan import ScannedRange, saved_range, scan_range
from tracelens.readers.chrome.window import Window

RANGE_BYTES = 24 * 2**20
_SEARCH_BYTES = 64 * 1024
# Less than any real trace inflates.
_LEAST_EXPANSION = 4


def range_jobs(path: Path, scratch: Path) -> list[Callable[[], object]]:
    """No jobs for a file that is small, or that is not plain UTF-8."""
    with closing(Window(path)) as window:
        if window.is_packed:
            return _gzip_jobs(path, scratch)
        starts = _range_starts(path) if window.can_seek else [0]
    if len(starts) == 1:
        return []
    limits = [*starts[1:], None]
    return [partial(_scan_piece, path, start, limit, scratch) for start, limit in zip(starts, limits, strict=True)]


def scanned_ranges(path: Path, scratch: Path) -> list[ScannedRange]:
    """A range counts only if the one before it stopped at its first byte. What is missing is scanned here."""
    starts = sorted(int(folder.name.removeprefix("range-")) for folder in scratch.glob("range-*"))
    ranges: list[ScannedRange] = []
    position = 0
    while not ranges or not ranges[-1].finished:
        scanned = saved_range(position, scratch)
        if scanned is None:
            scanned = _scan_from(path, position, next((start for start in starts if start > position), None), scratch)
        ranges.append(scanned)
        position = scanned.stop
    return ranges


def _scan_from(path: Path, start: int, limit: int | None, scratch: Path) -> ScannedRange:
    with closing(Window(path)) as window:
        window.start_at(start)
        return scan_range(window, limit, scratch)


def _scan_piece(path: Path, start: int, limit: int | None, scratch: Path) -> None:
    _scan_from(path, start, limit, scratch)


def _gzip_jobs(path: Path, scratch: Path) -> list[Callable[[], object]]:
    """Two only, since each job inflates all that lies before its range. For that, the second gets a little less."""
    least = path.stat().st_size * _LEAST_EXPANSION
    if least < RANGE_BYTES:
        return []
    with path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        # The trailer holds the size modulo 4 GiB. A wrong one, as in a cut file, only shares the work badly.
        size = least + (int.from_bytes(stream.read(4), "little") - least) % 2**32
    middle = size * 53 // 100
    return [partial(_scan_piece, path, 0, middle, scratch), partial(_scan_rest, path, middle, scratch)]


def _scan_rest(path: Path, middle: int, scratch: Path) -> None:
    """From where the first job is likely to stop: the first event that starts at or after `middle`."""
    with closing(Window(path)) as window:
        window.start_at(max(middle - _SEARCH_BYTES, 0))
        window.fill(2 * _SEARCH_BYTES)
        for cut in LIKELY_CUT.finditer(window.text):
            if window.offset + cut.end() >= middle:
                window.drop(cut.end())
                scan_range(window, None, scratch)
                return


def _range_starts(path: Path) -> list[int]:
    starts = [0]
    size = path.stat().st_size
    with path.open("rb") as stream:
        # An even count keeps two workers busy to the end.
        count = size // RANGE_BYTES + size // RANGE_BYTES % 2
        for number in range(1, count):
            offset = stream.seek(size * number // count)
            cut = LIKELY_CUT.search(stream.read(_SEARCH_BYTES))
            if cut and offset + cut.end() > starts[-1]:
                starts.append(offset + cut.end())
    return starts
