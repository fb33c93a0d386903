"""What to draw for a time range at a given width. The work depends on the pixels, not on the size of the trace."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.rows import KIND_LABELS
from tracelens.analysers.timeline.view import ScopedQuery, Timeline
from tracelens.model.columns import Ints, codes, ints, whole
from tracelens.model.errors import NotFoundError, ParameterError
from tracelens.model.queries import Index, TimeRangeQuery
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.store.reader import RunData

MAX_ROWS = 500
MAX_BLOCKS = 100_000


class ViewportQuery(ScopedQuery, TimeRangeQuery):
    width: int = Field(default=1000, ge=1, le=8000, description="In pixels.")
    lane: list[Index] = Field(default=[], max_length=1000, description="Repeat for several. Default: all lanes.")
    min_depth: Index = Field(default=0, description="Skip the rows above this depth.")


class ViewportRow(BaseModel):
    """The blocks of one depth of one lane, as parallel lists. A block is one span, or several within one pixel."""

    lane: int
    depth: int
    start_ns: list[int]
    duration_ns: list[int]
    count: list[int] = Field(description="Spans in the block.")
    busy_ns: list[int] = Field(description="Their summed duration.")
    id: list[int] = Field(description="The block's first span.")
    name: list[int] = Field(description="That span's name, as a position in `names`.")
    kind: list[int] = Field(description="That span's kind, as a position in `kinds`.")


class Viewport(BaseModel):
    rank: int
    recording: int
    start_ns: int
    end_ns: int
    rows: list[ViewportRow]
    names: list[str]
    kinds: list[str]
    thinned: bool = Field(description="Whether any block stands for several spans.")
    truncated: bool = Field(description=f"Rows past {MAX_ROWS} rows or {MAX_BLOCKS} blocks were left out.")


@dataclass(frozen=True)
class _Blocks:
    lane: int
    depth: int
    first: Ints
    last: Ints


@analyser("timeline/viewport", needs=("lanes",))
def timeline_viewport(run: RunData, query: ViewportQuery) -> Viewport:
    """The spans in a time range, merged where several share a pixel. Each row has at most 2 x width + 1 blocks."""
    timeline = Timeline.of(run, query)
    start = timeline.bounds[0] if query.start_ns is None else query.start_ns
    end = timeline.bounds[1] + 1 if query.end_ns is None else query.end_ns
    if end <= start:
        raise ParameterError(f"start_ns and end_ns give an empty range. The recording covers {timeline.bounds}.")
    if unknown := [lane for lane in query.lane if lane >= len(timeline.recording.table("lanes"))]:
        raise NotFoundError(f"The recording has no lane {unknown[0]}.")
    instants = (run.origin_ns + start + (end - start) * pixel // query.width for pixel in range(query.width + 1))
    edges = np.array([min(max(instant, -TIME_LIMIT_NS), TIME_LIMIT_NS) for instant in instants], np.int64)
    found, truncated = _find_blocks(timeline, edges, query)

    starts, durations, elapsed = (timeline.column(name) for name in ("start_ns", "duration_ns", "elapsed_ns"))
    kinds, name_codes = timeline.column("kind"), codes(timeline.spans["name"])
    used_names = np.unique(np.concatenate([name_codes[:0], *(name_codes[blocks.first] for blocks in found)]))
    rows = [
        ViewportRow.model_construct(
            lane=blocks.lane,
            depth=blocks.depth,
            start_ns=(starts[blocks.first] - run.origin_ns).tolist(),
            duration_ns=(starts[blocks.last] + durations[blocks.last] - starts[blocks.first]).tolist(),
            count=(blocks.last - blocks.first + 1).tolist(),
            busy_ns=(elapsed[blocks.last] - elapsed[blocks.first] + durations[blocks.first]).tolist(),
            id=blocks.first.tolist(),
            name=np.searchsorted(used_names, name_codes[blocks.first]).tolist(),
            kind=kinds[blocks.first].tolist(),
        )
        for blocks in found
    ]
    return Viewport(
        rank=timeline.recording.rank,
        recording=timeline.number,
        start_ns=start,
        end_ns=end,
        rows=rows,
        names=whole(timeline.spans["name"]).dictionary.take(used_names).to_pylist(),
        kinds=list(KIND_LABELS),
        thinned=any((blocks.last > blocks.first).any() for blocks in found),
        truncated=truncated,
    )


def _find_blocks(timeline: Timeline, edges: Ints, query: ViewportQuery) -> tuple[list[_Blocks], bool]:
    table = timeline.recording.table("lane_rows")
    chosen = (ints(table["depth"]) >= query.min_depth) & timeline.shown_lanes(query)[ints(table["lane"])]
    if query.lane:
        chosen &= np.isin(ints(table["lane"]), query.lane)
    starts, durations = timeline.column("start_ns"), timeline.column("duration_ns")
    found: list[_Blocks] = []
    total = 0
    for lane, depth, first, count in zip(*(ints(column)[chosen].tolist() for column in table.columns), strict=True):
        cuts = first + _cuts(starts[first : first + count], durations[first : first + count], edges)
        if len(cuts) > 1:
            total += len(cuts) - 1
            if len(found) == MAX_ROWS or total > MAX_BLOCKS:
                return found, True
            found.append(_Blocks(lane, depth, cuts[:-1], cuts[1:] - 1))
    return found, False


def _cuts(starts: Ints, durations: Ints, edges: Ints) -> Ints:
    """Where blocks begin in one row, and where the last one ends.

    The spans that start in one pixel form a block, but one that is a pixel wide, or enters the view, stands alone.
    """
    at_edge = np.searchsorted(starts, edges)
    before = np.maximum(at_edge - 1, 0)
    reaches_over = (at_edge > 0) & (starts[before] + durations[before] > edges)
    is_wide = durations[before] >= (edges[-1] // (len(edges) - 1) - edges[0] // (len(edges) - 1))
    is_wide[0] = True
    return np.unique(np.r_[at_edge, before[reaches_over & is_wide]])
