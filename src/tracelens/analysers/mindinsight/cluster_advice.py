"""MindInsight's advice for a cluster, with its keys and thresholds. Each rule names its worst offender."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any, TypeVar

from pydantic import BaseModel

from tracelens.analysers.mindinsight.cluster_steps import PIPELINE_PARALLEL, parallel_mode, stage_of, stage_row
from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.step_trace import step_phases
from tracelens.analysers.mindinsight.traffic import LinkCost, costs_by_rank
from tracelens.analysers.mindinsight.units import MEAN
from tracelens.model.schemas.cluster import ReportedFlopsRow

Key = TypeVar("Key")

_OUTLIER_PERCENT = 20
_COMMUNICATION_PERCENT = 10.0
_ABOVE, _BELOW = 1, -1


class Outlier(BaseModel):
    val: float
    percent: float


class RankOutlier(Outlier):
    rank_id: int


class LinkOutlier(Outlier):
    src_rank: int | None
    des_rank: int | None
    link_type: str


class StrategyAdvice(BaseModel):
    val: float
    threshold: float | None = None
    percent: float | None = None
    stage: int | None = None


class ClusterAdvice(BaseModel):
    """Rules that do not fire are left out."""

    step_interval: RankOutlier | None = None
    flops_per_second: RankOutlier | None = None
    cluster_link: list[LinkOutlier] = []
    parallel_strategy: dict[str, StrategyAdvice] = {}


def cluster_advice(folder: Folder) -> ClusterAdvice:
    """Advice from the mean step. Empty without MindSpore's cluster_analyse files."""
    if not folder.of_each_rank("stage_times"):
        return ClusterAdvice()
    intervals = {
        rank: row.interval_ns / 1e6
        for rank, recording in folder.of_each_rank("step_phases").items()
        if (row := step_phases(recording, MEAN)) and row.interval_ns is not None
    }
    advice: dict[str, Any] = {"cluster_link": _slow_links(folder), "parallel_strategy": _strategy(folder)}
    if late := _outlier(intervals, _ABOVE):
        advice["step_interval"] = {"rank_id": late[0], **late[1]}
    if slow := _outlier(_reported_flops(folder, "flops_per_s", 1e9), _BELOW):
        advice["flops_per_second"] = {"rank_id": slow[0], **slow[1]}
    return ClusterAdvice.model_validate({name: value for name, value in advice.items() if value})


def _outlier(values: Mapping[Key, float], direction: int) -> tuple[Key, dict[str, float]] | None:
    if not values or not (mean := fmean(values.values())):
        return None
    worst = max(values, key=lambda key: direction * values[key])
    percent = direction * (values[worst] - mean) / mean * 100
    if percent <= _OUTLIER_PERCENT:
        return None
    return worst, {"val": round(values[worst], 4), "percent": round(percent, 2)}


def _reported_flops(folder: Folder, column: str, unit: float) -> dict[int, float]:
    return {
        rank: figure / unit
        for rank in folder.run.ranks
        for row in folder.rows(rank, ReportedFlopsRow)
        if row.name is None and (figure := getattr(row, column)) is not None
    }


def _slow_links(folder: Folder) -> list[dict[str, Any]]:
    by_transport: dict[str, dict[LinkCost, float]] = defaultdict(dict)
    for costs in costs_by_rank(folder, MEAN, with_operators=False).values():
        for link in costs[None].links:
            if link.kb_per_s is not None and (link.src != link.dst or link.src is None):
                by_transport[link.transport][link] = link.kb_per_s
    slowest = filter(None, (_outlier(rates, _BELOW) for rates in by_transport.values()))
    return [{"src_rank": link.src, "des_rank": link.dst, "link_type": link.transport, **how} for link, how in slowest]


def _strategy(folder: Folder) -> dict[str, dict[str, float]]:
    rows = {rank: row for rank in folder.run.ranks if (row := stage_row(folder, rank, MEAN))}

    def percent(column: str, ranks: list[int]) -> float:
        whole = sum(rows[rank].computation_ns + rows[rank].communication_alone_ns for rank in ranks)
        return float(sum(getattr(rows[rank], column) or 0 for rank in ranks) / whole * 100) if whole else 0

    def excess(name: str, value: float, **more: int) -> dict[str, dict[str, float]]:
        found = {"val": round(value, 2), "threshold": _COMMUNICATION_PERCENT, **more}
        return {name: found} if value > _COMMUNICATION_PERCENT else {}

    mode = parallel_mode(folder)
    if mode != PIPELINE_PARALLEL or not rows:
        return excess(f"{mode.replace('-', '_')}_communication_rate", percent("communication_alone_ns", list(rows)))
    stages: dict[int, list[int]] = defaultdict(list)
    for rank in rows:
        stages[stage_of(folder, rank)].append(rank)
    worst = max(stages, key=lambda stage: percent("collective_alone_ns", stages[stage]))
    advice = excess("pipeline_parallel_between_stage", percent("receive_alone_ns", list(rows)))
    advice |= excess("pipeline_parallel_within_stage", percent("collective_alone_ns", stages[worst]), stage=worst)
    amounts = _reported_flops(folder, "flops", 1e6)
    known = {stage: [amounts[rank] for rank in ranks if rank in amounts] for stage, ranks in stages.items()}
    if heavy := _outlier({stage: fmean(values) for stage, values in known.items() if values}, _ABOVE):
        advice["pipeline_parallel_flops"] = {"stage": heavy[0], **heavy[1]}
    return advice
