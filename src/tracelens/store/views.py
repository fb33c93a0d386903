"""Run-wide views of the stored tables: all ranks at once, with words for codes. SQL reads them, and so does export.

A view stores nothing. Its reader gets batches of row numbers, and asks for the columns that it needs.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Column, Ints, ints, text_column, whole
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.failures import CallState
from tracelens.model.schemas.profile import DRAFT_TABLES
from tracelens.model.schemas.types import INT, KIND, TEXT
from tracelens.model.tables import SCHEMAS, Kind
from tracelens.store.reader import Recording, RunData
from tracelens.store.span_index import depths_of, parents_of

BATCH_ROWS = 65_536
# They are stored as row numbers in the recording's argument blocks, and shown as JSON text.
ARGUMENT_COLUMNS = ("args", "end_args")

# These only speed up the timeline, or are never stored.
_HIDDEN_TABLES = {"lane_rows", *DRAFT_TABLES}
_INDEX_COLUMNS = {"spans": ["elapsed_ns"]}
# Other tables point at their rows.
_WITH_IDS = ("captured_spans", "spans", "lanes", "stacks", "frames")
# For each column that is stored as a small number, the words by which it is shown.
_WORDS = {"kind": [kind.label for kind in Kind], "state": [state.name.lower() for state in CallState]}


@dataclass(frozen=True)
class Batch:
    """`values` gives one column, for these rows or for some of them."""

    rows: Ints
    values: Callable[[str, Ints], pa.Array]


class View(Protocol):
    @property
    def schema(self) -> pa.Schema: ...

    @property
    def row_count(self) -> int: ...

    def batches(self, *, with_arguments: bool) -> Iterator[Batch]:
        """`with_arguments` says that the reader will ask for one of ARGUMENT_COLUMNS."""


@dataclass(frozen=True)
class ViewColumn:
    type: pa.DataType
    # For rows of the recording's stored table.
    values: Callable[[Recording, Ints], pa.Array]


class StoredView:
    """One table of every recording, after columns that say whose each row is. `added` columns come last."""

    def __init__(self, run: RunData, name: str, added: Mapping[str, ViewColumn]) -> None:
        self._run = run
        self._name = name
        self._added = added
        self._recordings = [recording for recording in run.recordings if recording.has(name)]

    @property
    def row_count(self) -> int:
        return sum(recording.info.table_rows[self._name] for recording in self._recordings)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema({name: column.type for name, column in self._columns.items()})

    def batches(self, *, with_arguments: bool) -> Iterator[Batch]:
        for recording in self._recordings:
            table, values = recording.table(self._name), partial(self._values, recording)
            if with_arguments and "args" in argument_columns(self._name):
                # In the order of the file, each block of arguments is inflated once.
                order = np.argsort(ints(table["args"]), kind="stable")
                for first in range(0, len(order), BATCH_ROWS):
                    yield Batch(order[first : first + BATCH_ROWS], values)
            else:
                for first in range(0, len(table), BATCH_ROWS):
                    yield Batch(np.arange(first, min(first + BATCH_ROWS, len(table))), values)

    def _values(self, recording: Recording, column: str, rows: Ints) -> pa.Array:
        return self._columns[column].values(recording, rows)

    @cached_property
    def _columns(self) -> dict[str, ViewColumn]:
        stored = _shared_columns(self._name) if self._name in SCHEMAS else self._plug_in_columns()
        owner = _owner_columns(self._run)
        if self._name in _WITH_IDS:
            owner["id"] = ViewColumn(INT, lambda _, rows: pa.array(rows))
        renamed = {f"_{name}" if name in stored else name: column for name, column in owner.items()}
        return {**renamed, **stored, **self._added}

    def _plug_in_columns(self) -> dict[str, ViewColumn]:
        """A plug-in's table may have other columns, and other types, in each recording."""
        schemas = {plain_schema(recording.table(self._name).schema): None for recording in self._recordings}
        try:
            schema = pa.unify_schemas(list(schemas), promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            message = f"The table {self._name} has columns of other types on different ranks: {error}"
            raise UnreadableError(message) from None
        return {field.name: ViewColumn(field.type, partial(_converted, self._name, field)) for field in schema}


def stored_views(run: RunData, added: Mapping[str, Mapping[str, ViewColumn]]) -> dict[str, View]:
    """Every shared table, even if the run lacks it, and those of plug-ins. `added` has more columns, by table."""
    names = {*SCHEMAS, *(name for recording in run.recordings for name in recording.info.table_rows)}
    return {
        name: StoredView(run, name, _place_columns(name) | dict(added.get(name, {}))) for name in names - _HIDDEN_TABLES
    }


def argument_columns(table: str) -> list[str]:
    schema = SCHEMAS.get(table, ())
    return [field.name for field in schema if field.name in ARGUMENT_COLUMNS and field.type == INT]


def argument_texts(recording: Recording, rows: Column) -> pa.Array:
    """Null where an event has none."""
    numbers = ints(rows, -1)
    # In ascending order, each block is inflated once.
    order = np.flatnonzero(numbers >= 0)
    order = order[np.argsort(numbers[order], kind="stable")]
    texts: list[str | None] = [None] * len(numbers)
    for position, text in zip(order.tolist(), recording.arguments(numbers[order]), strict=True):
        if text != b"null":
            texts[position] = text.decode("utf-8", "replace")
    return pa.array(texts, pa.large_string())


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """Without dictionaries."""
    return pa.schema({field.name: _plain_type(field.type) for field in schema})


def plain(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column
    return column.dictionary.cast(_plain_type(column.type)).take(column.indices)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if not pa.types.is_dictionary(kind):
        return kind
    # Long kernel names can add up to more than 32-bit offsets reach.
    return pa.large_string() if kind.value_type == pa.string() else kind.value_type


def _owner_columns(run: RunData) -> dict[str, ViewColumn]:
    # Summaries beside a profile belong to no rank, and have no number.
    numbers = {recording: number for recordings in run.ranks.values() for number, recording in enumerate(recordings)}

    def rank(recording: Recording, rows: Ints) -> pa.Array:
        return pa.repeat(pa.scalar(recording.rank if recording in numbers else None, INT), len(rows))

    def number(recording: Recording, rows: Ints) -> pa.Array:
        return pa.repeat(pa.scalar(numbers.get(recording), INT), len(rows))

    def source(recording: Recording, rows: Ints) -> pa.Array:
        return text_column(np.zeros(len(rows), np.int32), [recording.info.source])

    return {"rank": ViewColumn(INT, rank), "recording": ViewColumn(INT, number), "source": ViewColumn(TEXT, source)}


def _shared_columns(table: str) -> dict[str, ViewColumn]:
    columns = {}
    for field in SCHEMAS[table]:
        if field.name in _WORDS and field.type == KIND:
            columns[field.name] = ViewColumn(TEXT, partial(_as_words, table, field.name))
        elif field.name in argument_columns(table):
            columns[field.name] = ViewColumn(pa.large_string(), partial(_arguments, table, field.name))
        elif field.name not in _INDEX_COLUMNS.get(table, ()):
            columns[field.name] = ViewColumn(field.type, partial(_stored, table, field.name))
    return columns


def _place_columns(table: str) -> dict[str, ViewColumn]:
    """Where an event lies in the timeline."""
    columns: dict[str, ViewColumn] = {}
    if table in SCHEMAS and "lane" in SCHEMAS[table].names:
        columns |= {name: ViewColumn(TEXT, partial(_of_lane, table, name)) for name in ("process", "thread")}
    if table == "spans":
        columns |= {"depth": ViewColumn(INT, depths_of), "parent": ViewColumn(INT, parents_of)}
    return columns


def _stored(table: str, column: str, recording: Recording, rows: Ints) -> pa.Array:
    return whole(recording.table(table)[column]).take(rows)


def _as_words(table: str, column: str, recording: Recording, rows: Ints) -> pa.Array:
    return text_column(ints(_stored(table, column, recording, rows), -1), _WORDS[column])


def _arguments(table: str, column: str, recording: Recording, rows: Ints) -> pa.Array:
    return argument_texts(recording, _stored(table, column, recording, rows))


def _of_lane(table: str, column: str, recording: Recording, rows: Ints) -> pa.Array:
    if not recording.has("lanes"):
        return pa.nulls(len(rows), TEXT)
    names = whole(recording.table("lanes")[column]).dictionary_encode()
    return names.take(_stored(table, "lane", recording, rows))


def _converted(table: str, field: pa.Field, recording: Recording, rows: Ints) -> pa.Array:
    if field.name not in recording.table(table).column_names:
        return pa.nulls(len(rows), field.type)
    return plain(_stored(table, field.name, recording, rows)).cast(field.type)
