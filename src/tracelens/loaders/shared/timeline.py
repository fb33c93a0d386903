"""A Chrome trace as a draft, for its own loader and for those whose folders hold one."""

import re

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.loaders.base import LoadContext
from tracelens.model.arguments import DECODE_ERRORS
from tracelens.model.columns import codes, columns_by_name, ints, text_column, words
from tracelens.model.drafts import RecordingDraft
from tracelens.model.notices import NoticeLog
from tracelens.model.spill import spilled, spilled_table
from tracelens.model.tables import SCHEMAS
from tracelens.model.vocabulary.places import Lane, is_ascend_lane, is_npu_process
from tracelens.model.vocabulary.spans import span_kinds
from tracelens.readers.chrome.damage import Damages
from tracelens.readers.chrome.merge import merge_ranges
from tracelens.readers.chrome.ranges import scanned_ranges
from tracelens.readers.chrome.trace import Trace
from tracelens.readers.files import RunFile


def read_trace(file: RunFile, context: LoadContext) -> Trace:
    trace = merge_ranges(scanned_ranges(file.path, context.scratch))
    report_damage(trace.damages, file.name, context.notices)
    return trace


def timeline_draft(trace: Trace, *, on_ascend: bool = False) -> RecordingDraft:
    """The spans have their kinds already, since loaders choose among a folder's files by whether it has device work."""
    on_ascend = on_ascend or any(map(is_ascend_lane, trace.lanes))
    has_tasks = any(is_npu_process(lane.process) for lane in trace.lanes)
    draft = RecordingDraft(arguments=trace.arguments, copies_recorded=has_tasks or not on_ascend)
    draft.tables["lanes"] = {field: [getattr(lane, field) for lane in trace.lanes] for field in Lane._fields}
    for name in trace.tables.keys() & {"instants", "counters", "flows"}:
        draft.tables[name] = trace.tables[name].select(SCHEMAS[name].names)

    spans = columns_by_name(trace.spans)
    spans["kind"] = span_kinds(trace.lanes, trace.spans, on_ascend=on_ascend)
    details = {name: _of_spans(trace, name) for name in ("inputs", "correlations") if name in trace.tables}
    if "inputs" in details:
        spans |= _input_columns(details["inputs"], len(trace.spans))
    draft.tables["spans"] = spans
    if "correlations" in details:
        draft.tables["span_correlations"] = details["correlations"].select(["span", "correlation"])
    exchanges = [table.select(["span", "exchange"]).drop_null() for table in details.values()]
    if exchanges:
        draft.tables["span_exchanges"] = pa.concat_tables(exchanges).rename_columns(["span", "json"])
    return draft


def _of_spans(trace: Trace, name: str) -> pa.Table:
    """The details of the events that became spans, with each one's row in `span`."""
    details = trace.tables[name]
    spans = trace.spans_of_events(ints(details["args"]))
    details = details.append_column("span", spilled(pa.array(spans)))
    return details if (spans >= 0).all() else spilled_table(details.filter(spans >= 0))


def _input_columns(inputs: pa.Table, span_count: int) -> dict[str, pa.Array]:
    """The inputs' shapes and types, written `2,3;3,4` and `float;float` in every format."""
    columns = {}
    for name in ("input_shapes", "input_types", "input_values"):
        if inputs[name].null_count == len(inputs):
            continue
        texts = pa.array([_joined_inputs(text) for text in words(inputs[name])], pa.string()).dictionary_encode()
        # The last item is for inputs without this detail, whose code is -1.
        new_code = np.append(codes(texts), -1)
        of_span = np.full(span_count, -1, np.int32)
        of_span[ints(inputs["span"])] = new_code[codes(inputs[name])]
        columns[name] = spilled(text_column(of_span, texts.dictionary))
    return columns


def _joined_inputs(json_text: str) -> str | None:
    try:
        inputs = msgspec.json.decode(json_text)
    except DECODE_ERRORS:
        return None
    if isinstance(inputs, list):
        return ";".join(re.sub(r"^\[|\]$| ", "", str(item)) if isinstance(item, list) else str(item) for item in inputs)
    return re.sub(r";\s+", ";", inputs) if isinstance(inputs, str) else None


def report_damage(damages: Damages, file: str, notices: NoticeLog) -> None:
    for damage, count in damages.items():
        notices.add(damage.name.lower(), "warning", damage.value, file, count)
