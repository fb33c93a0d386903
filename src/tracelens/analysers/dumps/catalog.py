"""All the tensors of a dump, in order of execution, and how to read their values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from tracelens.analysers.memo import per_run
from tracelens.analysers.rows import is_tensor_dump
from tracelens.model.abandoning import stop_if_abandoned
from tracelens.model.columns import Ints, Mask, ints, where_text
from tracelens.model.errors import NotFoundError, NotRecordedError, UnreadableError
from tracelens.model.notices import Notice
from tracelens.model.payloads import Payload, Payloads
from tracelens.model.schemas.dumps import comparable_name
from tracelens.model.tables import with_all_columns
from tracelens.model.tensors import Number, Tensor
from tracelens.store.reader import RunData

_LAST = 2**62
_HOW_TO_RECORD = "MindSpore records them with saved_data set to tensor or full, and msprobe with the task tensor."


class RecordedStatistics(BaseModel):
    """As the dumping tool wrote them."""

    min: Number | None
    max: Number | None
    mean: Number | None
    norm: Number | None


class TensorPlace(BaseModel):
    """Which tensor of which execution of an operator."""

    op_type: str | None
    op_name: str
    direction: Literal["input", "output"]
    slot: str = Field(description="A number; in msprobe's dumps also a keyword, or a path such as 0.1.")
    rank: int
    device: int | None
    iteration: int | None

    @property
    def label(self) -> str:
        places = {"rank": self.rank or None, "device": self.device, "iteration": self.iteration}
        where = ", ".join(f"{name} {value}" for name, value in places.items() if value is not None)
        op_type = None if (self.op_type or "") in self.op_name else self.op_type
        words = op_type, self.op_name, self.direction, self.slot, where and f"({where})"
        return " ".join(filter(None, words))

    def place(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TensorPlace.model_fields}


class DumpTensor(TensorPlace):
    id: str = Field(description="Stays the same as the dump grows.")
    position: int = Field(description="Its operator's place in this rank's iteration, from 0.")
    graph: int | None
    task_id: int | None
    stream_id: int | None
    time_ns: str | None = Field(description="Since 1970.")
    dtype: str | None = Field(description="As dumped. bfloat16 is served as float32, and int4 as int8.")
    shape: list[int] | None = Field(description="As served: the framework's where the device layout can be undone.")
    device_layout: str | None
    device_shape: list[int] | None
    may_hold_padding: bool = Field(description="The device's padding could not be cut off, and counts as values.")
    has_values: bool
    problem: str | None = Field(description="Why the dumped values cannot be read.")
    recorded: RecordedStatistics | None
    file: str


@dataclass(frozen=True)
class Shelf:
    """One recording's `dump_tensors` table, and the function that reads its tensors."""

    rank: int
    table: pa.Table
    fetch: Payloads


class Catalog:
    """Rows go by iteration, then position, then rank: a fault on one rank comes before its spread to the others."""

    def __init__(
        self, name: str, shelves: Sequence[Shelf], notices: Sequence[Notice] = (), overflow_count: int = 0
    ) -> None:
        self.name = name
        self.notices = notices
        self.overflow_count = overflow_count
        # Kept so that further pages of a comparison with another dump read no values.
        self.last_comparison: object = None
        self._fetchers = [shelf.fetch for shelf in shelves]
        tables = [shelf.table for shelf in shelves] or [with_all_columns("dump_tensors", None)]
        table = pa.concat_tables(tables).combine_chunks()
        shelf_of_row = np.repeat(np.arange(len(shelves)), [len(shelf.table) for shelf in shelves] or 0)
        rank = np.array([shelf.rank for shelf in shelves], np.int64)[shelf_of_row]
        device, iteration = ints(table["device"], -1), ints(table["iteration"], _LAST)
        by_rank = np.lexsort((shelf_of_row, ints(table["order_ns"]), iteration, device, rank))
        begins_iteration = _changes(rank[by_rank], device[by_rank], iteration[by_rank])
        begins_operator = begins_iteration | _changes(shelf_of_row[by_rank], ints(table["execution"])[by_rank])
        execution: Ints = np.cumsum(begins_operator, dtype=np.int64)
        position = execution - np.maximum.accumulate(np.where(begins_iteration, execution, 0))
        order = np.lexsort((position, iteration[by_rank]))
        rows = by_rank[order]
        added = {"rank": rank[rows], "shelf": shelf_of_row[rows], "position": position[order]}
        self.table = table.take(rows)
        for column, values in added.items():
            self.table = self.table.append_column(column, pa.array(values))
        self.execution: Ints = execution[order]
        # What has been learnt by reading values, by row.
        self.finiteness: dict[int, bool | None] = {}

    def __len__(self) -> int:
        return len(self.table)

    def where(self, **wanted: int | str | None) -> Mask:
        """The rows with these values in these columns; None is any."""
        chosen = np.ones(len(self), np.bool_)
        for column, value in wanted.items():
            if isinstance(value, str) and pa.types.is_dictionary(self.table[column].type):
                chosen &= where_text(self.table[column], value.__eq__)
            elif value is not None:
                chosen &= pc.equal(self.table[column], value).fill_null(False).to_numpy()
        return chosen

    def mentioning(self, part: str) -> Mask:
        """The rows whose operator has this in its name or its type, in any case."""
        wanted = comparable_name(part).casefold()
        in_name, in_type = (
            where_text(self.table[column], lambda text: wanted in comparable_name(text).casefold())
            for column in ("op_name", "op_type")
        )
        return in_name | in_type

    @cached_property
    def is_unreadable(self) -> Mask:
        """The rows whose values were dumped but cannot be read, and that have no statistics either."""
        return np.asarray(pc.and_(self.table["problem"].is_valid(), self.table["is_finite"].is_null()), np.bool_)

    @cached_property
    def unlisted_damage(self) -> list[Notice]:
        """The notices about damage that left no row, so that it is unknown where in the execution the loss lies."""
        listed = set(self.table["file"].filter(self.is_unreadable).to_pylist())
        damage = [notice for notice in self.notices if notice.severity != "info" and notice.file not in listed]
        # The graphs that lie in a dump hold none of its tensors.
        return [notice for notice in damage if not (notice.file or "").endswith(".pb")]

    def executions(self, rows: Ints) -> Iterator[list[int]]:
        """The rows, split by execution of an operator."""
        starts = np.flatnonzero(_changes(self.execution[rows])).tolist()
        for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
            yield rows[start:end].tolist()

    def row_of(self, tensor_id: str) -> int:
        row: int = pc.index(self.table["id"], tensor_id).as_py()
        if row < 0:
            raise NotFoundError(f"{self.name} has no dumped tensor with the id {tensor_id}.")
        return row

    def cell(self, column: str, row: int) -> Any:
        return self.table[column][row].as_py()

    def tensor(self, row: int) -> DumpTensor:
        (cells,) = self.table.slice(row, 1).to_pylist()
        has_statistics = any(cells[name] is not None for name in RecordedStatistics.model_fields)
        return DumpTensor.model_validate(
            cells
            | {
                "time_ns": None if cells["time_ns"] is None else str(cells["time_ns"]),
                "has_values": cells["locator"] is not None,
                "recorded": cells if has_statistics else None,
            }
        )

    def payload(self, row: int) -> Payload:
        """Bytes if numpy has no type for the elements."""
        if (locator := self.cell("locator", row)) is not None:
            stop_if_abandoned()
            return self._fetchers[int(self.cell("shelf", row))](locator)
        if problem := self.cell("problem", row):
            raise UnreadableError(f"{self.cell('file', row)}: {problem}")
        raise NotRecordedError(f"Only statistics of this tensor were dumped, not its values. {_HOW_TO_RECORD}")

    def values(self, row: int) -> Tensor:
        if isinstance(payload := self.payload(row), bytes):
            raise UnreadableError(f"The tensor holds {self.cell('dtype', row)}, which cannot be read as numbers.")
        return payload


def _changes(*columns: Ints) -> Mask:
    changed = np.zeros(len(columns[0]), np.bool_)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def catalog_of(run: RunData, shown: str | None = None) -> Catalog:
    """Made once for each load of the run. `shown` replaces the run's name in messages."""
    if not is_tensor_dump(run):
        raise NotRecordedError(
            f"{shown or run.name} holds no tensor dump. MindSpore records one as MINDSPORE_DUMP_CONFIG says, "
            "and msprobe with its PrecisionDebugger."
        )
    return _catalog_named(run, shown) if shown else _own_catalog(run)


@per_run
def _own_catalog(run: RunData) -> Catalog:
    return _catalog_named(run, run.name)


def _catalog_named(run: RunData, name: str) -> Catalog:
    shelves = [
        Shelf(recording.rank, recording.table("dump_tensors"), recording.fetch)
        for recording in run.recordings
        if recording.has("dump_tensors")
    ]
    overflow_count = sum(recording.info.table_rows.get("dump_overflows", 0) for recording in run.recordings)
    return Catalog(name, shelves, run.notices, overflow_count)
