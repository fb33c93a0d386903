"""What a trace's dialect decides, and the parts that PyTorch's two dialects share."""

import re
from collections.abc import Callable
from typing import Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import Ints, Mask, codes, ints, text_column, whole, words
from tracelens.model.drafts import RecordingDraft
from tracelens.model.spill import release, spilled
from tracelens.model.tables import SCHEMAS, Columns
from tracelens.readers.chrome.events import DECODE_ERRORS
from tracelens.readers.chrome.trace import Lane, Trace

STEP_NAME = re.compile(r"ProfilerStep#(\d{1,18})").fullmatch


class Dialect(Protocol):
    def speaks(self, trace: Trace) -> bool: ...

    def classify(self, trace: Trace) -> Ints:
        """The Kind of every span."""

    def complete(self, trace: Trace, kinds: Ints, draft: RecordingDraft) -> None:
        """Add launches, steps, memory and identity to the draft."""


def step_marks(trace: Trace, among: Mask, pattern: Callable[[str], re.Match[str] | None] = STEP_NAME) -> Columns:
    marks = trace.spans.select(["name", "start_ns", "duration_ns"]).filter(trace.named(pattern, among))
    release()
    numbers = [int(match[1]) for match in map(pattern, marks["name"].to_pylist()) if match]
    return {"step": numbers, "start_ns": marks["start_ns"], "duration_ns": marks["duration_ns"]}


def match_keys(wanted: pa.Array, offered: pa.Array) -> Ints:
    """For each wanted key, the position of the first equal one offered, or -1."""
    # Profilers often write both ends of each flow in turn, with rising ids. Millions of those are slow to hash.
    if wanted.equals(offered) and not offered.null_count and not pc.less(offered[:-1], offered[1:]).false_count:
        return np.arange(len(wanted), dtype=np.int32)
    return ints(pc.index_in(wanted, value_set=offered, skip_nulls=True), -1)


def event_tables(trace: Trace, kinds: Ints) -> dict[str, Columns | pa.Table]:
    """The tables that every dialect gives alike."""
    spans = dict(zip(trace.spans.column_names, trace.spans.columns, strict=True))
    points = trace.tables.keys() & {"instants", "counters", "flows"}
    return {
        "lanes": {field: [getattr(lane, field) for lane in trace.lanes] for field in Lane._fields},
        "spans": {**spans, "kind": kinds, **_operator_inputs(trace)},
        **{name: trace.tables[name].select(SCHEMAS[name].names) for name in points},
    }


def _operator_inputs(trace: Trace) -> dict[str, pa.Array]:
    """Span columns with the inputs' shapes and types, written `2,3;3,4` and `float;float` in every format."""
    if "inputs" not in trace.tables:
        return {}
    inputs = trace.tables["inputs"]
    spans = trace.spans_of_events(ints(inputs["args"]))
    columns = {}
    for name in ("input_shapes", "input_types", "input_values"):
        if inputs[name].null_count == len(inputs):
            continue
        texts = pa.array([_joined_inputs(text) for text in words(inputs[name])], pa.string()).dictionary_encode()
        of_span = np.full(len(trace.spans), -1, np.int32)
        of_span[spans[spans >= 0]] = np.r_[codes(texts), -1][codes(inputs[name])][spans >= 0]
        columns[name] = spilled(text_column(of_span, whole(texts).dictionary))
    return columns


def _joined_inputs(json_text: str) -> str | None:
    try:
        inputs = msgspec.json.decode(json_text)
    except DECODE_ERRORS:
        return None
    if isinstance(inputs, list):
        return ";".join(re.sub(r"^\[|\]$| ", "", str(item)) if isinstance(item, list) else str(item) for item in inputs)
    return re.sub(r";\s+", ";", inputs) if isinstance(inputs, str) else None
