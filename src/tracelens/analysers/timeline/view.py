"""One recording's timeline, as all timeline analysers address it."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from tracelens.analysers.rows import KIND_LABELS
from tracelens.model.columns import Ints, Mask, ints, whole
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.queries import Index, RankQuery
from tracelens.model.schemas.mindspore import SCOPE_PROCESS
from tracelens.model.tables import KindLabel
from tracelens.model.vocabulary.places import Lane
from tracelens.store.reader import Recording, RunData

_LEVEL = re.compile(r"[0-9]{1,4}").fullmatch
NO_TIMELINE = "timeline. It comes from a Chrome trace, such as trace_view.json or *.pt.trace.json."


class TimelineQuery(RankQuery):
    recording: Index | None = Field(
        default=None, description="Which of the rank's recordings. Default: the first, or the first with device work."
    )


class ScopedQuery(TimelineQuery):
    scope_depth: Index | None = Field(
        default=None, description="Levels of MindSpore's name scopes to include; 0 for none. Default: all."
    )


class Span(BaseModel):
    id: int = Field(description="Valid within this recording, until its files change.")
    name: str
    category: str | None
    kind: KindLabel
    lane: int
    start_ns: int = Field(description="Offset from the run's origin.")
    duration_ns: int


@dataclass(frozen=True)
class Timeline:
    recording: Recording
    number: int
    origin_ns: int

    @classmethod
    def of(cls, run: RunData, query: TimelineQuery) -> "Timeline":
        rank = run.rank_with("lanes", query.rank, NO_TIMELINE)
        recordings = run.ranks[rank]
        number = query.recording
        if number is None:
            drawn = [number for number, recording in enumerate(recordings) if recording.has("lanes")]
            number = next((number for number in drawn if recordings[number].has("kernel_totals")), drawn[0])
        if number >= len(recordings):
            raise NotFoundError(f"Rank {rank} has no recording {number}; they count from 0.")
        if not recordings[number].has("lanes"):
            raise NotRecordedError(f"Recording {number} of rank {rank} has no {NO_TIMELINE}")
        return cls(recordings[number], number, run.origin_ns)

    @property
    def spans(self) -> pa.Table:
        return self.recording.table("spans")

    @property
    def bounds(self) -> tuple[int, int]:
        """The first and last instant, as offsets."""
        info = self.recording.info
        if info.start_ns is None or info.end_ns is None:
            return 0, 0
        return info.start_ns - self.origin_ns, info.end_ns - self.origin_ns

    def lanes(self) -> list[Lane]:
        return [Lane(**{field: text or "" for field, text in row.items()}) for row in self.recording.rows("lanes")]

    def scope_levels(self) -> Ints:
        """For each lane, the depth of the name scopes that it shows, or -1."""
        levels = [lane.tid if lane.process == SCOPE_PROCESS and _LEVEL(lane.tid) else "-1" for lane in self.lanes()]
        return np.array(list(map(int, levels)), np.int64)

    def shown_lanes(self, query: ScopedQuery) -> Mask:
        if query.scope_depth is None:
            return np.ones(len(self.recording.table("lanes")), np.bool_)
        return self.scope_levels() < query.scope_depth

    def column(self, name: str) -> Ints:
        return ints(self.spans[name])

    def texts(self, name: str, ids: Ints) -> list[str]:
        texts: list[str] = whole(self.spans[name]).take(ids).dictionary_decode().to_pylist()
        return texts

    def describe(self, ids: Ints) -> list[Span]:
        kinds, lanes, starts, durations = (
            self.column(name)[ids].tolist() for name in ("kind", "lane", "start_ns", "duration_ns")
        )
        names, categories = self.texts("name", ids), self.texts("category", ids)
        return [
            Span(
                id=span,
                name=names[row] or "",
                category=categories[row] or None,
                kind=KIND_LABELS[kinds[row]],
                lane=lanes[row],
                start_ns=starts[row] - self.origin_ns,
                duration_ns=durations[row],
            )
            for row, span in enumerate(ids.tolist())
        ]
