"""Overflow records, each led to its operator."""

import json
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.dumps.catalog import Catalog, DumpTensor, catalog_of
from tracelens.analysers.ordering import ordered
from tracelens.model.columns import ints
from tracelens.model.queries import Index, Page, PageQuery
from tracelens.store.reader import RunData


class Overflow(BaseModel):
    rank: int
    device: int | None
    iteration: int | None
    unit: str = Field(description="The part of the device that overflowed.")
    task_id: int | None
    stream_id: int | None
    op_type: str | None
    op_name: str | None = Field(description="Null if no operator with this task and stream was dumped beside it.")
    tensors: list[DumpTensor] = Field(description="The operator's inputs and outputs.")
    record: dict[str, Any] = Field(description="As `tracelens convert` writes it.")
    file: str


class OverflowsQuery(PageQuery):
    rank: Index | None = None
    iteration: Index | None = None


@analyser("dumps/overflows", needs=("dump_overflows",))
def dump_overflows(run: RunData, query: OverflowsQuery) -> Page[Overflow]:
    """The device's overflow records, earliest first, each with the operator that it names."""
    catalog = catalog_of(run)
    records = [row for row in _records(run) if query.rank in (None, row["rank"])]
    records = [row for row in records if query.iteration in (None, row["iteration"])]
    records = ordered(ordered(records, itemgetter("time_ns")), itemgetter("iteration"))
    return Page[Overflow](items=[_overflow(catalog, row) for row in query.page_of(records)], total=len(records))


def _records(run: RunData) -> Iterator[dict[str, Any]]:
    for recording in run.recordings:
        yield from (row | {"rank": recording.rank} for row in recording.rows("dump_overflows"))


def _overflow(catalog: Catalog, record: dict[str, Any]) -> Overflow:
    keys = ("rank", "device", "graph", "iteration", "task_id")
    streams = ints(catalog.table["stream_id"], -1)
    # Old file names have no stream.
    is_named = catalog.where(**{key: record[key] for key in keys}) & ((streams == record["stream_id"]) | (streams < 0))
    tensors = []
    if record["task_id"] is not None and len(rows := np.flatnonzero(is_named)):
        # Task numbers come round again; the execution nearest in time is meant.
        nearest = rows[np.abs(ints(catalog.table["time_ns"], 0)[rows] - (record["time_ns"] or 0)).argmin()]
        tensors = [catalog.tensor(row) for row in rows[catalog.execution[rows] == catalog.execution[nearest]].tolist()]
    names = {key: getattr(tensors[0], key) if tensors else None for key in ("op_type", "op_name")}
    return Overflow.model_validate(record | names | {"tensors": tensors, "record": json.loads(record["record"])})
