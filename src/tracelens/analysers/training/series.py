"""What was logged under a tag, over all files of a run, without the values that a restart replaced."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator

from tracelens.analysers.training.restarts import Piece, Restarts
from tracelens.model.columns import Ints, codes, where_text, whole, words
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.nesting import equal_runs
from tracelens.model.queries import Query
from tracelens.store.reader import Recording, RunData

SummaryKind = Literal["scalar", "histogram", "image", "tensor", "text"]
TABLES: dict[SummaryKind, str] = {
    "scalar": "scalars",
    "histogram": "histograms",
    "image": "images",
    "tensor": "summary_tensors",
    "text": "texts",
}
Tag = Annotated[str, Field(max_length=10_000, description="From `summaries`.")]
Step = Annotated[int, Field(ge=-(2**63), lt=2**63)]

_STARTED = re.compile(r"(?:summary|tfevents)\.(\d{1,18})")
_TAGS_SUGGESTED_FROM = 2000


class StepRangeQuery(Query):
    start_step: Step | None = Field(default=None, description="The first step to include.")
    end_step: Step | None = Field(default=None, description="The last step to include.")

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.start_step is not None and self.end_step is not None and self.end_step < self.start_step:
            raise ValueError("end_step must not be less than start_step")
        return self


class LoggedAt(BaseModel):
    step: int
    wall_time_s: float | None = Field(description="Seconds since 1970, as the writer's clock gave them.")


@dataclass(frozen=True)
class Series:
    """One tag's values. `kept` indexes the rows of all `pieces` laid end to end, in order of step."""

    tag: str
    steps: Ints
    superseded: int
    pieces: Sequence[Piece]
    kept: Ints

    def __len__(self) -> int:
        return len(self.steps)

    def only(self, places: Any) -> "Series":
        return Series(self.tag, self.steps[places], self.superseded, self.pieces, self.kept[places])

    def within(self, query: StepRangeQuery) -> "Series":
        series = self if query.start_step is None else self.only(self.steps >= query.start_step)
        return series if query.end_step is None else series.only(series.steps <= query.end_step)

    def at(self, step: int | None) -> tuple[Recording, dict[str, Any]]:
        """The row of a step; without one, the last."""
        found = self.only(slice(-1, None) if step is None else self.steps == step)
        if not len(found):
            raise NotFoundError(
                f"The tag {self.tag} has no step {step}. Its {len(self):,} steps lie from {self.steps[0]} to "
                f"{self.steps[-1]}."
            )
        return found.rows()[0]

    def floats(self, column: str) -> NDArray[np.float64]:
        """Null is NaN."""
        parts = [whole(piece.table[column]).to_numpy(zero_copy_only=False)[piece.rows] for piece in self.pieces]
        return np.asarray(np.concatenate(parts)[self.kept], np.float64)

    def rows(self) -> list[tuple[Recording, dict[str, Any]]]:
        """Each row, with the recording that can fetch its locator."""
        found: dict[int, tuple[Recording, dict[str, Any]]] = {}
        first = 0
        for piece in self.pieces:
            places = np.flatnonzero((self.kept >= first) & (self.kept < first + len(piece.rows)))
            rows = piece.table.take(piece.rows[self.kept[places] - first]).to_pylist()
            for place, row in zip(places.tolist(), rows, strict=True):
                row["wall_time_s"] = row["wall_time_s"] if np.isfinite(row["wall_time_s"]) else None
                found[place] = piece.recording, row
            first += len(piece.rows)
        return [found[place] for place in range(len(self))]


def oldest_first(recordings: Sequence[Recording]) -> list[Recording]:
    """By the seconds in the files' names, then by their other numbers. Copying a run would change their dates."""

    def key(recording: Recording) -> tuple[int, str]:
        name = recording.info.source.rpartition("/")[2]
        started = _STARTED.search(name)
        return int(started[1]) if started else 0, re.sub(r"\d+", lambda number: number[0].zfill(20), name)

    return sorted(recordings, key=key)


def all_series(
    run: RunData, kind: SummaryKind, wanted: Callable[[str], object] | None = None, *, keep_superseded: bool = False
) -> dict[str, Series]:
    """By tag, sorted. With `keep_superseded`, every row is kept, in the order in which it was logged."""
    table = TABLES[kind]
    recordings = oldest_first([each for each in run.recordings if each.has(table) or each.has("restarts")])
    pieces: dict[str, list[Piece]] = {}
    for recording in recordings:
        rows_before = 0
        for part in recording.parts(table):
            for tag, rows in _rows_by_tag(part, wanted):
                pieces.setdefault(tag, []).append(Piece(recording, part, rows, rows_before))
            rows_before += len(part)
    restarts = None if keep_superseded else Restarts(recordings, table)
    found = (_series(tag, pieces[tag], restarts) for tag in sorted(pieces))
    return {series.tag: series for series in found if len(series)}


def tags_of(run: RunData, kind: SummaryKind) -> set[str]:
    return {word for each in run.recordings for part in each.parts(TABLES[kind]) for word in words(part["tag"])}


def rows_that_count(run: RunData, kind: SummaryKind) -> dict[Recording, Ints]:
    """The row numbers in each recording's table that no restart or later row has superseded."""
    found: dict[Recording, list[Ints]] = {}
    for series in all_series(run, kind).values():
        first = 0
        for piece in series.pieces:
            places = series.kept[(series.kept >= first) & (series.kept < first + len(piece.rows))]
            found.setdefault(piece.recording, []).append(piece.rows_before + piece.rows[places - first])
            first += len(piece.rows)
    return {recording: np.concatenate(rows) for recording, rows in found.items()}


def series_of(run: RunData, kind: SummaryKind, tag: str, *, keep_superseded: bool = False) -> Series:
    if found := all_series(run, kind, tag.__eq__, keep_superseded=keep_superseded):
        return found[tag]
    tags = tags_of(run, kind)
    if not tags:
        raise NotRecordedError(
            f"This run has no {kind} summaries. MindSpore's SummaryRecord and TensorBoard's SummaryWriter record them."
        )
    if tag in tags:
        raise NotFoundError(f"A restart voided every step of the {kind} tag {tag}.")
    alike = difflib.get_close_matches(tag[:200], sorted(tags)[:_TAGS_SUGGESTED_FROM], cutoff=0.4)
    raise NotFoundError(f"There is no {kind} tag {tag}." + (f" The nearest: {', '.join(alike)}." if alike else ""))


def _rows_by_tag(part: pa.Table, wanted: Callable[[str], object] | None) -> list[tuple[str, Ints]]:
    tags = words(part["tag"])
    rows = np.arange(len(part)) if wanted is None else np.flatnonzero(where_text(part["tag"], wanted))
    # numpy sorts 16-bit keys in linear time.
    keys: NDArray[Any] = codes(part["tag"])[rows].astype(np.int16 if len(tags) < 2**15 else np.int32)
    order = np.argsort(keys, kind="stable")
    return [(tags[keys[order[run.start]]], rows[order[run]]) for run in equal_runs(keys[order])]


def _series(tag: str, pieces: Sequence[Piece], restarts: Restarts | None) -> Series:
    """Of the rows of one step, the last counts. Without `restarts`, all do."""
    steps = np.concatenate([piece.steps for piece in pieces])
    if restarts is None:
        return Series(tag, steps, 0, pieces, np.arange(len(steps)))
    kept = np.flatnonzero(restarts.alive(pieces, steps))
    alive = steps[kept]
    if not (alive[1:] > alive[:-1]).all():
        kept = kept[np.argsort(alive, kind="stable")]
        kept = kept[np.append(steps[kept[1:]] != steps[kept[:-1]], True)]
    return Series(tag, steps[kept], len(steps) - len(kept), pieces, kept)
