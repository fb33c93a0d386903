"""The files of every rank at once, keyed `device<rank>`, for MindInsight's overview of a cluster."""

from collections import defaultdict
from itertools import islice
from statistics import fmean

from pydantic import BaseModel, Field, JsonValue

from tracelens.analysers.mindinsight import memory
from tracelens.analysers.mindinsight.flops import flops_summary
from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.traffic import (
    Costs,
    LinkInfo,
    OperatorInfo,
    costs_by_rank,
    figures_of,
    operator_figures,
    steps_by_rank,
)
from tracelens.analysers.mindinsight.units import MEAN, device_key, step_label
from tracelens.model.schemas.mindinsight import StepPointsRow

_TICK_NS = 10


class StepCommunication(BaseModel):
    step_num: str = Field(description="`-` is the mean step.")
    communication_cost: float | None
    wait_cost: float | None
    link_info: LinkInfo
    communication_operator_cost: dict[str, OperatorInfo]


class StepTicks(BaseModel):
    """In ticks of 10 ns."""

    step_num: str = Field(description="`-` is the mean step.")
    start_point: int | None
    end_point: int | None
    fp_point: int | None
    bp_point: int | None
    total: int | None
    iteration_interval: int | None
    fp_and_bp: int | None
    tail: int | None


class DeviceFlops(BaseModel):
    summary: dict[str, float | None]
    details: list[dict[str, JsonValue]] = Field(default=[], description="The rows of flops_N.txt, if there is one.")


class DeviceMemory(BaseModel):
    summary: memory.Totals
    details: memory.DetailsByGraph = Field(description="The first graph only.")


def communication_of_devices(folder: Folder) -> dict[str, list[StepCommunication]]:
    """Every step's communication and that of the mean step, in ms, kB and kB/s."""
    steps = sorted(set().union(*steps_by_rank(folder).values()) - {MEAN})
    rows: dict[int, list[StepCommunication]] = defaultdict(list)
    for step in [*steps, MEAN]:
        for rank, costs in costs_by_rank(folder, step, with_operators=True).items():
            if rank is not None:
                rows[rank].append(_communication(step, costs))
    for *of_steps, last in rows.values():
        if last.step_num == step_label(MEAN):
            _average_bandwidths(last, of_steps)
    return {device_key(rank): rows[rank] for rank in sorted(rows)}


def step_ticks_of_devices(folder: Folder) -> dict[str, list[StepTicks]]:
    """The rows of each rank's step trace."""
    recordings = folder.of_each_rank(StepPointsRow.table_name)
    return {device_key(rank): list(map(_ticks, each.rows_as(StepPointsRow))) for rank, each in recordings.items()}


def flops_of_devices(folder: Folder) -> dict[str, DeviceFlops]:
    """Each rank's FLOPs summary, and its table of operators."""
    found = {}
    for rank in folder.run.ranks:
        summary, details = flops_summary(folder, rank), folder.document(rank, "flops_table")
        if details:
            found[device_key(rank)] = DeviceFlops(summary=summary, details=details)
        elif summary:
            found[device_key(rank)] = DeviceFlops(summary=summary)
    return found


def memory_of_devices(folder: Folder) -> dict[str, DeviceMemory]:
    found = {}
    for rank in folder.run.ranks:
        if totals := memory.totals_of(folder, rank):
            graphs = memory.details(folder, rank) if folder.recording(rank, "graphs") else {}
            found[device_key(rank)] = DeviceMemory(summary=totals, details=dict(islice(graphs.items(), 1)))
    return found


def _communication(step: int, costs: Costs) -> StepCommunication:
    transit, wait, links = figures_of(costs[None])
    return StepCommunication(
        step_num=step_label(step),
        communication_cost=transit,
        wait_cost=wait,
        link_info=links,
        communication_operator_cost=operator_figures(costs, step),
    )


def _average_bandwidths(mean: StepCommunication, steps: list[StepCommunication]) -> None:
    """Here each figure of the mean step is the mean of the steps' figures, and so is the bandwidth."""
    rates: dict[tuple[str | None, str, str], list[float]] = defaultdict(list)
    for step in steps:
        for link, (_, _, rate, *_) in _links_in(step).items():
            if rate is not None:
                rates[link].append(rate)
    for link, figures in _links_in(mean).items():
        if rates[link]:
            figures[2] = fmean(rates[link])


def _links_in(step: StepCommunication) -> dict[tuple[str | None, str, str], list[float | None]]:
    """By operator (None is the whole step), ends and transport."""
    by_operator = {None: step.link_info} | {name: info[3] for name, info in step.communication_operator_cost.items()}
    return {
        (operator, ends, transport): figures
        for operator, links in by_operator.items()
        for ends, transports in links.items()
        for transport, figures in transports.items()
    }


def _ticks(row: StepPointsRow) -> StepTicks:
    times_ns = {
        "start_point": row.start_ns,
        "end_point": row.end_ns,
        "fp_point": row.forward_start_ns,
        "bp_point": row.backward_end_ns,
        "total": row.duration_ns,
        "iteration_interval": row.interval_ns,
        "fp_and_bp": row.forward_backward_ns,
        "tail": row.tail_ns,
    }
    ticks = {name: None if time_ns is None else time_ns // _TICK_NS for name, time_ns in times_ns.items()}
    return StepTicks(step_num=step_label(row.step or MEAN), **ticks)
