"""The device's overflow records, each matched with the operator that overflowed."""

import json
from typing import Any

import numpy as np
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.dumps.catalog import Catalog, DumpTensor, catalog_of
from tracelens.analysers.ordering import ordered
from tracelens.model.columns import ints
from tracelens.model.queries import Index, Page, PageQuery
from tracelens.model.schemas.dumps import DumpOverflowRow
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
    catalog, records = catalog_of(run), _records(run, query.rank, query.iteration)
    items = [_overflow(catalog, rank, row) for rank, row in query.page_of(records)]
    return Page[Overflow](items=items, total=len(records))


def overflows_of(run: RunData, rank: int | None, iteration: int | None) -> list[Overflow]:
    return [_overflow(catalog_of(run), *record) for record in _records(run, rank, iteration)]


def _records(run: RunData, rank: int | None, iteration: int | None) -> list[tuple[int, DumpOverflowRow]]:
    records = [
        (recording.rank, row)
        for recording in run.recordings
        for row in recording.rows_as(DumpOverflowRow)
        if rank in (None, recording.rank) and iteration in (None, row.iteration)
    ]
    by_time = ordered(records, lambda record: record[1].time_ns)
    return ordered(by_time, lambda record: record[1].iteration)


def _overflow(catalog: Catalog, rank: int, row: DumpOverflowRow) -> Overflow:
    is_named = catalog.where(
        rank=rank, device=row.device, graph=row.graph, iteration=row.iteration, task_id=row.task_id
    )
    streams = ints(catalog.table["stream_id"], -1)
    # Old file names have no stream.
    is_named &= (streams == row.stream_id) | (streams < 0)
    tensors = []
    if row.task_id is not None and len(named := np.flatnonzero(is_named)):
        # Task numbers are reused, so take the execution that is nearest in time.
        distances = np.abs(ints(catalog.table["time_ns"], 0)[named] - (row.time_ns or 0))
        execution = catalog.execution[named[distances.argmin()]]
        tensors = list(map(catalog.tensor, named[catalog.execution[named] == execution].tolist()))
    names = {key: getattr(tensors[0], key) if tensors else None for key in ("op_type", "op_name")}
    details = {"rank": rank, "tensors": tensors, "record": json.loads(row.record)}
    return Overflow.model_validate(asdict(row) | names | details)
