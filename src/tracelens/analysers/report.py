"""The report: the main answers for every rank, read from the small tables alone."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.caveats import caveats_of, has_lost_work
from tracelens.analysers.cluster.flops import flops_of
from tracelens.analysers.cluster.links import links_of
from tracelens.analysers.cluster.typical import typical_steps
from tracelens.analysers.findings.findings import account_of, findings_of
from tracelens.analysers.memo import per_run
from tracelens.analysers.memory.pools import pools_of
from tracelens.analysers.operators import OPERATOR_SUMS, operator_totals_of
from tracelens.analysers.overview import missing_ranks_of, span_totals_of
from tracelens.analysers.roofline.peaks import peaks_of
from tracelens.analysers.rows import gathered
from tracelens.analysers.step_time import step_time_of, step_times_of
from tracelens.analysers.steps import device_time_of, steps_of
from tracelens.model.answers.report import (
    KernelTotal,
    OperatorTotal,
    RankReport,
    Report,
)
from tracelens.model.columns import UNKNOWN, Groups, codes, exact_sum, ints, words
from tracelens.model.queries import Index, Query
from tracelens.store.reader import RunData

_KERNEL_SUMS = ["total_ns", "count"]
_USUAL_TOP = 10

Total = TypeVar("Total", bound=BaseModel)


class ReportQuery(Query):
    top: Index = Field(default=_USUAL_TOP, description="Rows in each list of kernels or operators; 0 for all.")


@analyser("report")
def report(run: RunData, query: ReportQuery) -> Report:
    """The findings and links, and for every rank its steps, device time, largest kernels, memory and FLOPs."""
    return _usual_report(run).model_copy() if query.top == _USUAL_TOP else _report(run, query.top)


@per_run
def _usual_report(run: RunData) -> Report:
    return _report(run, _USUAL_TOP)


def _report(run: RunData, top: int) -> Report:
    return Report(
        name=run.name,
        account=account_of(run),
        findings=findings_of(run),
        notices=run.notices,
        missing_ranks=missing_ranks_of(run),
        links=links_of(run),
        ranks=[_rank_report(run, rank, top) for rank in run.ranks],
        step_time=step_time_of(run),
        caveats=caveats_of(run),
        has_lost_work=has_lost_work(run),
    )


def _rank_report(run: RunData, rank: int, top: int) -> RankReport:
    recordings = run.ranks[rank]
    kernels = gathered(recordings, "kernel_totals")
    by_name, more_names = _ranking(KernelTotal, kernels, "name", _KERNEL_SUMS, "total_ns", top)
    by_type, more_types = _ranking(KernelTotal, kernels, "type", _KERNEL_SUMS, "total_ns", top)
    calls = operator_totals_of(recordings)
    operators, more_operators = _ranking(OperatorTotal, calls, "name", OPERATOR_SUMS, "self_ns", top)
    times, typical = step_times_of(run), typical_steps(run).get(rank)
    return RankReport(
        rank=rank,
        spans=span_totals_of(recordings),
        device_time=device_time_of(recordings),
        steps=steps_of(run, rank),
        kernels=by_name,
        kernel_types=by_type,
        operators=operators,
        rows_omitted={"kernels": more_names, "kernel_types": more_types, "operators": more_operators},
        memory=pools_of(run, rank),
        flops=flops_of(run, rank),
        step_time_ns=times.median_on(rank) if times and rank in times.by_rank else None,
        step_idle_ns=typical.idle_ns if typical and typical.period.is_step else None,
        device=peaks_of(run, rank).device,
        kernel_time_ns=exact_sum(ints(kernels["total_ns"], 0)) if len(kernels) else None,
        operator_time_ns=exact_sum(ints(calls["self_ns"], 0)) if len(calls) else None,
    )


def _ranking(
    total_type: type[Total], table: pa.Table, key: str, sums: Sequence[str], sort: str, top: int
) -> tuple[list[Total], int]:
    """The largest totals, and how many more there are. In numpy, since a cluster has thousands of such tables."""
    if not len(table):
        return [], 0
    labels, of_row = [*words(table[key]), ""], codes(table[key])
    used, sample_row, group = np.unique(
        np.where(of_row < 0, labels.index(""), of_row), return_index=True, return_inverse=True
    )
    groups, names = Groups(group, sample_row), [labels[code] for code in used.tolist()]
    totals = {}
    for name in sums:
        values = ints(table[name])
        added = groups.sum(np.where(values == UNKNOWN, 0, values))
        totals[name] = np.where(groups.max(values) == UNKNOWN, UNKNOWN, added).tolist()

    def total_at(row: int) -> Total:
        known = {name: None if totals[name][row] == UNKNOWN else totals[name][row] for name in sums}
        return total_type(name=names[row], **known)

    shown = sorted(range(len(names)), key=lambda row: (-totals[sort][row], names[row]))[: top or None]
    return [total_at(row) for row in shown], len(names) - len(shown)
