"""The traces of graph captures, which AMD's builds of vLLM and SGLang write into a folder beside the replay's trace."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import mkdtemp

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.loaders.base import LoadContext
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.loaders.shared.timeline import read_trace, timeline_draft
from tracelens.model.columns import UNKNOWN, Ints, Mask, ints, nullable, where_text
from tracelens.model.drafts import RecordingDraft, arguments_of, table_of
from tracelens.model.tables import SCHEMAS, Kind, make_table, with_all_columns
from tracelens.model.vocabulary.host import is_launch_call
from tracelens.model.vocabulary.inference import begins_capture, captured_batch_size, ends_capture, is_copy_call
from tracelens.model.vocabulary.runtime import is_graph_launch
from tracelens.readers.files import RunFile

CAPTURE_FOLDER = "capture_traces"


class _Launch(msgspec.Struct, gc=False):
    kernel: str | None = None


def add_captures(draft: RecordingDraft, files: Sequence[RunFile], context: LoadContext) -> None:
    """Keep the captured launches and the spans around them. They are read only if the draft replays a graph."""
    own = [file for file in files if rank_in_name(file.name) in (None, draft.rank)]
    if not own or not where_text(table_of(draft, "spans")["name"], is_graph_launch).any():
        return
    captures: list[pa.Table] = []
    for file in own:
        with context.reading(file):
            # Each trace needs a scratch folder of its own.
            capture = timeline_draft(read_trace(file, LoadContext(Path(mkdtemp(dir=context.scratch)), context.notices)))
            captures += _captures_in(capture)
    if not captures:
        return
    numbered = [
        part.set_column(0, "capture", pa.array(np.full(len(part), number, np.int32)))
        for number, part in enumerate(captures)
    ]
    draft.tables["captured_spans"] = pa.concat_tables(numbered).combine_chunks()


def _captures_in(draft: RecordingDraft) -> Iterator[pa.Table]:
    """A table for each annotated capture, which may hold several graphs. Without annotations, one for each thread."""
    spans = table_of(draft, "spans")
    lanes, starts, kinds = ints(spans["lane"]), ints(spans["start_ns"]), ints(spans["kind"])
    ends = starts + ints(spans["duration_ns"])
    is_call = kinds == Kind.RUNTIME
    begins, finishes = (where_text(spans["name"], test, among=is_call) for test in (begins_capture, ends_capture))
    is_node = where_text(spans["name"], lambda name: is_launch_call(name) or is_copy_call(name), among=is_call)
    is_mark = where_text(spans["name"], captured_batch_size, among=kinds == Kind.ANNOTATION)
    for lane in np.unique(lanes[begins]):
        on_lane = lanes == lane
        graphs = _graph_at(starts, np.sort(starts[begins & on_lane]), np.sort(starts[finishes & on_lane]))
        graphs[~(is_node & on_lane)] = UNKNOWN
        marks = np.flatnonzero(is_mark & on_lane).tolist()
        stretches = [(captured_batch_size(spans["name"][mark].as_py()), starts[mark], ends[mark]) for mark in marks]
        for batch_size, opens, closes in stretches or [(None, starts.min(), ends.max())]:
            is_launch = (graphs != UNKNOWN) & (starts >= opens) & (starts <= closes)
            if is_launch.any():
                # A step's mark around the capture is not a part of what is replayed.
                is_kept = on_lane & ~is_mark & _holds_any(starts, ends, np.sort(starts[is_launch]))
                yield _capture(draft, spans.filter(is_kept), np.where(is_launch, graphs, UNKNOWN)[is_kept], batch_size)


def _graph_at(instants: Ints, begins: Ints, finishes: Ints) -> Ints:
    """The number of the graph that was being captured at each instant, or UNKNOWN."""
    begun = np.searchsorted(begins, instants, side="right")
    return np.where(begun > np.searchsorted(finishes, instants, side="right"), begun, UNKNOWN)


def _holds_any(starts: Ints, ends: Ints, ascending: Ints) -> Mask:
    holds: Mask = np.searchsorted(ascending, ends, side="right") > np.searchsorted(ascending, starts)
    return holds


def _capture(draft: RecordingDraft, spans: pa.Table, graphs: Ints, batch_size: int | None) -> pa.Table:
    launches = np.flatnonzero(graphs != UNKNOWN)
    kernels: list[str | None] = [None] * len(spans)
    for row, launch in zip(launches, arguments_of(draft, spans.take(launches), _Launch), strict=True):
        kernels[row] = launch.kernel or None
    columns = {name: spans[name] for name in SCHEMAS["captured_spans"].names if name in spans.column_names}
    columns |= {"graph": nullable(graphs), "kernel": kernels, "batch_size": [batch_size] * len(spans)}
    return with_all_columns("captured_spans", make_table("captured_spans", columns))
