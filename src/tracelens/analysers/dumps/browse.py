"""Listing a dump's tensors, and looking into one."""

from typing import Annotated, Literal

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.dumps.catalog import DumpTensor, catalog_of
from tracelens.analysers.tensors.histogram import BinsQuery, TensorHistogram, tensor_histogram
from tracelens.analysers.tensors.slicing import TensorSlice, dims_of_first_non_finite, tensor_slice
from tracelens.analysers.tensors.statistics import TensorStatistics, tensor_statistics
from tracelens.model.queries import Index, Page, PageQuery, Query, SearchText
from tracelens.model.tensors import Dims
from tracelens.store.reader import RunData

TensorId = Annotated[str, Field(pattern="^[0-9a-f]{16}$", description="From the list of the run's dumped tensors.")]


class DumpsQuery(PageQuery):
    rank: Index | None = None
    device: Index | None = None
    iteration: Index | None = None
    operator: SearchText = Field(default="", description="A part of the operator's name or type, in any case.")
    op_type: SearchText | None = Field(default=None, description="Exactly this type.")
    direction: Literal["input", "output"] | None = None
    slot: SearchText | None = None


@analyser("dumps", needs=("dump_tensors", "dump_overflows"))
def dumps(run: RunData, query: DumpsQuery) -> Page[DumpTensor]:
    """The dumped tensors in order of execution, an operator's inputs before its outputs. No values are read."""
    catalog = catalog_of(run)
    chosen = catalog.where(**query.model_dump(exclude={"limit", "offset", "operator"}))
    rows = np.flatnonzero(chosen & catalog.mentioning(query.operator))
    return Page[DumpTensor](items=[catalog.tensor(row) for row in rows[query.rows].tolist()], total=len(rows))


class DumpSummary(BaseModel):
    tensor_count: int
    operator_count: int = Field(description="Operators that ran. One that ran twice counts twice.")
    overflow_count: int
    ranks: list[int]
    devices: list[int]
    iterations: list[int]
    op_types: list[str]


@analyser("dumps/summary", needs=("dump_tensors", "dump_overflows"))
def dump_summary(run: RunData, query: Query) -> DumpSummary:
    """What the dump holds, and the values that its filters can take."""
    catalog = catalog_of(run)
    columns = {"ranks": "rank", "devices": "device", "iterations": "iteration", "op_types": "op_type"}
    return DumpSummary(
        tensor_count=len(catalog),
        operator_count=int(catalog.execution.max(initial=0)),
        overflow_count=catalog.overflow_count,
        **{name: sorted(pc.unique(catalog.table[column]).drop_null().to_pylist()) for name, column in columns.items()},
    )


class TensorQuery(Query):
    id: TensorId


class DumpStatistics(BaseModel):
    tensor: DumpTensor
    statistics: TensorStatistics | None = Field(description="Null if only `tensor.recorded` was dumped.")


@analyser("dumps/statistics", needs=("dump_tensors",))
def dump_statistics(run: RunData, query: TensorQuery) -> DumpStatistics:
    """The finite minimum, maximum and mean of one dumped tensor, and its counts of NaN, infinities, zeros and signs."""
    catalog = catalog_of(run)
    tensor = catalog.tensor(row := catalog.row_of(query.id))
    is_recorded_only = tensor.recorded and not tensor.has_values
    return DumpStatistics(
        tensor=tensor, statistics=None if is_recorded_only else tensor_statistics(catalog.values(row))
    )


class HistogramQuery(BinsQuery, TensorQuery):
    pass


@analyser("dumps/histogram", needs=("dump_tensors",))
def dump_histogram(run: RunData, query: HistogramQuery) -> TensorHistogram:
    """Equal bins over the finite elements of one dumped tensor."""
    catalog = catalog_of(run)
    return tensor_histogram(catalog.values(catalog.row_of(query.id)), query)


class SliceQuery(TensorQuery):
    dims: Dims | None = None
    seek: bool = Field(
        default=False,
        description="Without `dims`: the plane of the first NaN or infinity; of a difference, the first that differs.",
    )


@analyser("dumps/slice", needs=("dump_tensors",))
def dump_slice(run: RunData, query: SliceQuery) -> TensorSlice:
    """Up to two axes of one dumped tensor. Without `dims`, the start of its first plane."""
    catalog = catalog_of(run)
    values = catalog.values(catalog.row_of(query.id))
    is_sought = query.seek and query.dims is None
    return tensor_slice(values, dims_of_first_non_finite(values) if is_sought else query.dims)
