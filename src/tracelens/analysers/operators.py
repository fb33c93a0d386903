"""Host operators, with their self time and the device time that they launched."""

from collections.abc import Sequence
from typing import Literal

import pyarrow as pa
from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.ordering import table_page
from tracelens.analysers.rows import as_models, gathered, matching, renamed, summed
from tracelens.model.answers.report import OperatorTotal
from tracelens.model.queries import Index, Order, Page, PageQuery, RankQuery, SearchText
from tracelens.model.tables import KindLabel
from tracelens.model.vocabulary.host import is_step_mark
from tracelens.model.vocabulary.inference import served_batch, without_batch
from tracelens.store.reader import Recording, RunData

OPERATOR_SUMS = ["count", "total_ns", "self_ns", "device_ns", "self_device_ns"]
STEP_MARKS = "ProfilerStep"


class Operator(OperatorTotal):
    kind: KindLabel


class Operators(Page[Operator]):
    rank: int


class OperatorsQuery(PageQuery, RankQuery):
    search: SearchText | None = Field(default=None, description="A part of the name, in any case.")
    kind: Literal["operator", "annotation", "runtime"] | None = None
    step: Index | None = None
    sort: Literal["self_ns", "total_ns", "count", "device_ns", "self_device_ns", "name"] = "self_ns"
    order: Order = "desc"


def operator_totals_of(recordings: Sequence[Recording]) -> pa.Table:
    """The marks of all steps share one name, or a long recording's rankings would hold little else."""
    return renamed(gathered(recordings, "operator_totals"), shared_name)


def shared_name(name: str) -> str:
    if served_batch(name):
        return without_batch(name)
    return STEP_MARKS if is_step_mark(name) else name


@analyser("operators", needs=("operator_totals",))
def operators(run: RunData, query: OperatorsQuery) -> Operators:
    """Host operators, annotations and runtime calls, with self time and the device time that they launched."""
    rank = run.rank_with("operator_totals", query.rank, "host operators. Record with ProfilerActivity.CPU.")
    table = matching(operator_totals_of(run.ranks[rank]), search=query.search, kind=query.kind, step=query.step)
    totals = summed(table, ["name", "kind"], OPERATOR_SUMS)
    items = as_models(Operator, table_page(totals, query.sort, query.order, query.rows))
    return Operators(items=items, total=len(totals), rank=rank)
