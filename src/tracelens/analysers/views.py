"""The views that SQL and export offer: the stored tables, and what only an analysis can add to them."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.links import links_of
from tracelens.analysers.step_time import StepId, TimedStep, recorded_step_times
from tracelens.analysers.training.series import TABLES, rows_that_count
from tracelens.model.columns import Ints, whole
from tracelens.model.descriptions import column_description, view_description
from tracelens.model.errors import UnreadableError
from tracelens.model.queries import Query
from tracelens.model.schemas.profile import StepRow
from tracelens.model.schemas.types import FLOAT, INT
from tracelens.store.reader import Recording, RunData
from tracelens.store.views import Batch, View, ViewColumn, argument_columns, stored_views

_SQL_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
    pa.large_string(): "VARCHAR",
}


class ColumnInfo(BaseModel):
    name: str
    type: str
    description: str | None


class ViewInfo(BaseModel):
    name: str
    description: str | None
    rows: int = Field(description="0 if the run did not record this.")
    columns: list[ColumnInfo]


class QueryLimits(BaseModel):
    rows: int
    seconds: float
    memory_mb: int


class Views(BaseModel):
    items: list[ViewInfo]
    limits: QueryLimits


class LinksView:
    """`transfers`, summed and in global ranks, as the `links` analysis has them."""

    schema = pa.schema(
        {
            "rank": INT,
            "src": INT,
            "dst": INT,
            "transport": pa.string(),
            "bytes": INT,
            "time_ns": INT,
            "gb_per_s": FLOAT,
            "steps": INT,
        }
    )

    def __init__(self, run: RunData) -> None:
        self._run = run

    @property
    def row_count(self) -> int:
        return len(links_of(self._run))

    def batches(self, *, with_arguments: bool) -> Iterator[Batch]:
        table = pa.Table.from_pylist([dict(link, rank=link.src) for link in links_of(self._run)], self.schema)
        if len(table):
            yield Batch(np.arange(len(table)), lambda column, rows: whole(table[column]).take(rows))


def views_of(run: RunData) -> dict[str, View]:
    """By name. Nothing is read or worked out until a view's rows are asked for."""
    added = {"steps": _step_columns(run)}
    for kind, table in TABLES.items():
        counting = cache(partial(rows_that_count, run, kind))
        added[table] = {"is_superseded": ViewColumn(pa.bool_(), partial(_is_superseded, counting))}
    views = {"links": LinksView(run), **stored_views(run, added)}
    return dict(sorted(views.items()))


@analyser("query/views")
def query_views(run: RunData, query: Query) -> Views:
    """The views that SQL can read, with a line about each column, and the limits of a query."""
    items = []
    for name, view in views_of(run).items():
        try:
            columns = [_column_info(name, field) for field in view.schema]
            description = view_description(name)
        except UnreadableError as error:
            columns, description = [], str(error)
        items.append(ViewInfo(name=name, description=description, rows=view.row_count, columns=columns))
    settings = run.settings
    limits = QueryLimits(rows=settings.query_rows, seconds=settings.query_seconds, memory_mb=settings.query_memory_mb)
    return Views(items=items, limits=limits)


def _column_info(view: str, field: pa.Field) -> ColumnInfo:
    sql_type = "JSON" if field.name in argument_columns(view) else _sql_type(field.type)
    return ColumnInfo(name=field.name, type=sql_type, description=column_description(view, field.name))


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return _sql_type(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    if pa.types.is_decimal(kind):
        return f"DECIMAL({kind.precision},{kind.scale})"
    return _SQL_TYPES.get(kind, str(kind))


def _is_superseded(counting: Callable[[], dict[Recording, Ints]], recording: Recording, rows: Ints) -> pa.Array:
    return pa.array(~np.isin(rows, counting().get(recording, [])))


def _step_columns(run: RunData) -> dict[str, ViewColumn]:
    """The one step time, beside each stored row."""

    def column(kind: pa.DataType, value: Callable[[StepId, TimedStep], object]) -> ViewColumn:
        def values(recording: Recording, rows: Ints) -> pa.Array:
            timed = _timed_steps(run, recording)
            return pa.array([value(*step) if step else None for step in timed], kind).take(rows)

        return ViewColumn(kind, values)

    def left_out(key: StepId, step: TimedStep) -> str | None:
        times = recorded_step_times(run)
        return times.left_out.get(key) if times else None

    return {
        "time_ns": column(INT, lambda key, step: step.time_ns),
        "pause_ns": column(INT, lambda key, step: step.pause_ns),
        "left_out": column(pa.string(), left_out),
    }


def _timed_steps(run: RunData, recording: Recording) -> list[tuple[StepId, TimedStep] | None]:
    """For each row of the recording's `steps`; None for one that has no step time."""
    times = recorded_step_times(run)
    of_rank = times.by_rank.get(recording.rank, {}) if times else {}
    timed = {
        (step.row.step, step.row.start_ns): (key, step)
        for key, step in of_rank.items()
        if run.ranks[recording.rank][step.recording] is recording
    }
    return [timed.get((row.step, row.start_ns)) for row in recording.rows_as(StepRow)]
