"""What ranks and links spent on communication in one step, or on average: ms, kB and kB/s."""

from collections import defaultdict
from dataclasses import dataclass, field
from operator import itemgetter

from tracelens.analysers.cluster.links import NO_LINKS, links_in_step, links_of
from tracelens.analysers.mindinsight.folders import (
    Folder,
    NoStepError,
)
from tracelens.analysers.mindinsight.units import MEAN, ms, step_label
from tracelens.analysers.ordering import ordered
from tracelens.model.columns import ints
from tracelens.model.errors import NotRecordedError
from tracelens.model.schemas.mindspore import (
    ReportedCommunicationRow,
    ReportedLinkRow,
)
from tracelens.store.reader import Recording, RowType

_UNKNOWN_END = "?"


@dataclass(frozen=True)
class LinkCost:
    src: int | None
    dst: int | None
    transport: str
    size_bytes: float
    time_ns: float
    wait_ns: float | None = None

    @property
    def name(self) -> str:
        return "-".join(_UNKNOWN_END if end is None else str(end) for end in (self.src, self.dst))

    @property
    def kb_per_s(self) -> float | None:
        return self.size_bytes / self.time_ns * 1e6 if self.time_ns else None

    @property
    def figures(self) -> list[float | None]:
        return [self.time_ns / 1e6, self.size_bytes / 1000, self.kb_per_s]


@dataclass
class Cost:
    transit_ns: float | None = None
    wait_ns: float | None = None
    links: list[LinkCost] = field(default_factory=list)


# A rank's costs by operator; None is the whole step.
Costs = dict[str | None, Cost]
# By ends and transport: time, size, bandwidth, and perhaps waiting.
LinkInfo = dict[str, dict[str, list[float | None]]]
OperatorInfo = tuple[str, float | None, float | None, LinkInfo]


def steps_by_rank(folder: Folder) -> dict[int, set[int]]:
    steps: dict[int, set[int]] = defaultdict(set)
    for recording in folder.run.recordings:
        for table in filter(recording.has, ("reported_communication", "collectives", "transfers")):
            steps[recording.rank].update(recording.table(table)["step"].unique().drop_null().to_pylist())
    return steps


def costs_by_rank(folder: Folder, step: int, *, with_operators: bool) -> dict[int | None, Costs]:
    """Ranks that lack the step are left out. None holds the links whose sender is not among the ranks."""
    if step != MEAN and not any(step in steps for steps in steps_by_rank(folder).values()):
        raise NoStepError(f"No rank has communication data for step {step}.")
    if reported := folder.of_each_rank("reported_communication"):
        ranks = _ranks_at(folder)
        found = {
            rank: _reported(recording, step, ranks.get(rank), with_operators) for rank, recording in reported.items()
        }
        return {rank: costs for rank, costs in found.items() if costs}
    costs: dict[int | None, Costs] = {}
    for rank in folder.run.ranks:
        if timed := _timed(folder.recordings(rank, "collectives"), step):
            costs[rank] = timed
    for link in links_of(folder.run) if step == MEAN else links_in_step(folder.run, step):
        sender = link.unmapped.reported_by if link.unmapped else link.src
        of_sender = costs.setdefault(sender if sender in folder.run.ranks else None, {None: Cost()})
        means = link.bytes / link.steps, link.time_ns / link.steps
        of_sender[None].links.append(LinkCost(link.src, link.dst, link.transport, *means))
    return dict(ordered(costs.items(), itemgetter(0)))


def figures_of(cost: Cost) -> tuple[float | None, float | None, LinkInfo]:
    links: LinkInfo = {}
    for link in cost.links:
        waiting = [] if link.wait_ns is None else [ms(link.wait_ns)]
        of_name = links.setdefault(link.name, {})
        # Links to different unknown peers share a name.
        key = link.transport if link.transport not in of_name else f"{link.transport} ({len(of_name) + 1})"
        of_name[key] = [*link.figures, *waiting]
    return ms(cost.transit_ns), ms(cost.wait_ns), links


def operator_figures(costs: Costs, step: int) -> dict[str, OperatorInfo]:
    return {name: (step_label(step), *figures_of(cost)) for name, cost in costs.items() if name is not None}


def require_communication(folder: Folder) -> None:
    if not steps_by_rank(folder):
        raise NotRecordedError(f"This run has no {NO_LINKS}")


def _reported(recording: Recording, step: int, ranks: dict[int, int] | None, with_operators: bool) -> Costs:
    def rows(row_type: type[RowType]) -> list[RowType]:
        table = recording.table(row_type.table_name)
        table = table.filter(ints(table["step"], MEAN) == step)
        table = table if with_operators else table.filter(table["operator"].is_null())
        return [row_type(**row) for row in table.to_pylist()]

    costs = {row.operator: Cost(row.transit_ns, row.wait_ns) for row in rows(ReportedCommunicationRow)}
    for row in rows(ReportedLinkRow):
        ends = [end if ranks is None else ranks.get(end) for end in (row.src, row.dst)]
        if row.src == row.dst:
            ends = [recording.rank] * 2
        costs[row.operator].links.append(LinkCost(ends[0], ends[1], row.transport, row.bytes, row.time_ns, row.wait_ns))
    return costs


def _ranks_at(folder: Folder) -> dict[int, dict[int, int]]:
    """For each file whose ids are not global ranks, the rank behind each id.

    MindInsight's shape has no place for an unknown end, so a peer gets a rank if both files number their ranks
    from the same one.
    """
    own: dict[int, int | None] = {}
    for link in links_of(folder.run):
        if ends := link.unmapped:
            positions = {link.src: ends.src_position, link.dst: ends.dst_position}
            own[ends.reported_by] = positions.get(ends.reported_by)
    by_base: dict[int, dict[int, int]] = defaultdict(dict)
    for rank, position in own.items():
        if position is not None:
            by_base[rank - position][position] = rank
    return {rank: {} if position is None else by_base[rank - position] for rank, position in own.items()}


def _timed(recordings: list[Recording], step: int) -> Costs:
    tables = [recording.table("collectives") for recording in recordings]
    calls = [
        row for table in tables for row in table.filter((ints(table["step"]) == step) | (step == MEAN)).to_pylist()
    ]
    steps = len({call["step"] for call in calls})
    costs: Costs = {}
    for call in calls:
        for name in (None, call["name"] or ""):
            cost = costs.setdefault(name, Cost())
            # Where the profiler does not tell transit from waiting, the whole call counts as transit.
            transit = call["duration_ns"] if call["transit_ns"] is None else call["transit_ns"]
            if transit is not None:
                cost.transit_ns = (cost.transit_ns or 0) + transit / steps
            if call["wait_ns"] is not None:
                cost.wait_ns = (cost.wait_ns or 0) + call["wait_ns"] / steps
    return costs
