"""Which of a tag's rows a restart of the job made void."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Ints, Mask, ints
from tracelens.model.schemas.training import RestartRow
from tracelens.store.reader import Recording

_NEVER = 2**63
# After step 0, a gap of this many usual ones shows that the job did not go through the steps in it.
_JUMP = 1.5


@dataclass(frozen=True)
class Piece:
    """A tag's rows in one part of one file's table. The parts before it have `rows_before` rows."""

    recording: Recording
    table: pa.Table
    rows: Ints
    rows_before: int

    @property
    def steps(self) -> Ints:
        return ints(self.table["step"])[self.rows]


class Restarts:
    """For one table of some files, which are given oldest first."""

    def __init__(self, recordings: Sequence[Recording], table: str) -> None:
        self._own = {
            recording: [row for row in recording.rows_as(RestartRow) if row.table == table] for recording in recordings
        }
        # For a file, the step from which a newer file of its folder declared it void.
        self._void_from: dict[Recording, int] = {}
        by_folder: dict[str, int] = {}
        for recording in reversed(recordings):
            folder = recording.info.source.rpartition("/")[0]
            self._void_from[recording] = by_folder.get(folder, _NEVER)
            by_folder[folder] = min([self._void_from[recording], *(row.step for row in self._own[recording])])

    def alive(self, pieces: Sequence[Piece], steps: Ints) -> Mask:
        """`steps` are those of all the pieces. A file voids older ones from the step at which it took the tag up."""
        alive = np.concatenate([self._is_not_declared_void(piece) for piece in pieces])
        start = 0
        for recording, own_pieces in groupby(pieces, key=lambda piece: piece.recording):
            end = start + sum(len(piece.rows) for piece in own_pieces)
            own, resumed = steps[start:end], None
            if own.min() == 0:
                older = steps[:start][alive[:start]]
                resumed = _resumed_after_step_0(recording, own, older)
            if resumed:
                # Its point at step 0 is of the resumed model, so it does not replace the first model's.
                alive[start:end] &= (own != 0) | (0 not in older)
            alive[:start] &= steps[:start] < (resumed or own.min())
            start = end
        return alive

    def _is_not_declared_void(self, piece: Piece) -> Mask:
        steps = piece.steps
        alive: Mask = steps < self._void_from[piece.recording]
        for restart in self._own[piece.recording]:
            alive &= (steps < restart.step) | (piece.rows + piece.rows_before >= restart.rows_before)
        return alive


def _resumed_after_step_0(recording: Recording, own: Ints, older: Ints) -> int | None:
    """Where a job went on that first logged a point at step 0, as by validating before it restored its step."""
    if not (older > 0).any():
        return None
    later = np.unique(own[own > 0])
    resumed = int(later[0]) if len(later) else _first_training_step(recording)
    usual_gap = np.median(np.diff(later if len(later) > 1 else np.union1d(older, [0])))
    skips_older_points = ((older > 0) & (older < resumed)).any()
    return resumed if skips_older_points and resumed > _JUMP * usual_gap else None


def _first_training_step(recording: Recording) -> int:
    """The lowest step above 0 of any scalar in the file."""
    parts = (ints(part["step"]) for part in recording.parts("scalars"))
    return min((int(steps[steps > 0].min()) for steps in parts if (steps > 0).any()), default=_NEVER)
