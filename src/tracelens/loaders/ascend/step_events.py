"""The events of step_trace_*.json, kept with their arguments for MindInsight's merged timeline."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from tracelens.loaders.ascend.files import numbers_in_name
from tracelens.model.columns import UNKNOWN
from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.rows import columns_of
from tracelens.model.schemas.mindinsight import StepEventRow
from tracelens.readers.decimals import scaled_integer
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json


class _Event(msgspec.Struct):
    ph: str
    name: str = ""
    tid: int | str = 0
    cat: str | None = None
    id: int | str | None = None
    ts: Decimal | None = None
    dur: Decimal | None = None
    args: dict[str, Any] | None = None


def add_step_events(files: Sequence[RunFile], draft: RecordingDraft) -> None:
    """A file that is no clean list of events is passed over. The iterations are read apart, with their notices."""
    by_model: dict[object, list[_Event]] = {}
    for file in files:
        # Each of a model's timelines repeats all its iterations.
        model = numbers_in_name(file)[:-1] or file.name
        if model not in by_model:
            with suppress(UnreadableError, OSError):
                by_model[model] = read_json(file, list[_Event])
    if rows := [_row(event) for events in by_model.values() for event in events]:
        draft.tables[StepEventRow.table_name] = columns_of(rows)


def _row(event: _Event) -> StepEventRow:
    return StepEventRow(
        name=event.name,
        phase=event.ph,
        tid=str(event.tid),
        category=event.cat,
        id=None if event.id is None else str(event.id),
        time_ns=_nanoseconds(event.ts),
        duration_ns=_nanoseconds(event.dur),
        arguments=None if event.args is None else msgspec.json.encode(event.args).decode(),
    )


def _nanoseconds(microseconds: Decimal | None) -> int | None:
    value = scaled_integer(str(microseconds), 3)
    return None if value == UNKNOWN else value
