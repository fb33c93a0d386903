"""Device time as a tree, from phases through modules or functions to operators and kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.attribution.totals import origins_of
from tracelens.analysers.base import analyser
from tracelens.analysers.device_work.origins import Level, Origins
from tracelens.analysers.device_work.work import NO_DEVICE_WORK
from tracelens.model.columns import Groups
from tracelens.model.queries import RankQuery
from tracelens.model.vocabulary.kernels import kernel_type
from tracelens.model.vocabulary.short_names import readable
from tracelens.store.reader import RunData

NodeKind = Literal["all", "phase", "module", "line", "annotation", "operator", "kernel"]
Branch = tuple[NodeKind, str]


class KernelPlace(BaseModel):
    """A kernel on the timeline."""

    recording: int
    span: int = Field(description="Its id for `timeline/event`.")
    start_ns: int = Field(description="Offset from the run's origin.")
    duration_ns: int


class AttributionNode(BaseModel):
    parent: int | None = Field(description="A position in `nodes`, always an earlier one. Null for the root.")
    kind: NodeKind
    name: str
    device_ns: int = Field(description="With all that is below it, listed or not.")
    count: int
    longest: KernelPlace | None = Field(description="The longest kernel below it, if that is on the timeline.")


class AttributionTree(BaseModel):
    rank: int
    nodes: list[AttributionNode] = Field(description="Largest first.")
    total: int = Field(description="Nodes in all. The smallest are left out beyond `limit`.")


class TreeQuery(RankQuery):
    by: Level = "module"
    phases: bool = Field(default=True, description="Whether the phases are the first level, or are added up.")
    limit: int = Field(default=500, ge=1, le=10_000)


@dataclass
class _Sum:
    device_ns: int = 0
    count: int = 0
    examples: list[KernelPlace] = field(default_factory=list)


@analyser("attribution/tree", needs=("kernel_totals",))
def attribution_tree(run: RunData, query: TreeQuery) -> AttributionTree:
    """Device time as a tree for a flame graph: phase, modules or functions, operator, kernel."""
    rank = run.rank_with("kernel_totals", query.rank, NO_DEVICE_WORK)
    sums: dict[tuple[Branch, ...], _Sum] = {}
    for number, origins in origins_of(run, rank).items():
        for path, leaf in _leaves(origins, query, number, run.origin_ns):
            for depth in range(1, len(path) + 1):
                total = sums.setdefault(path[:depth], _Sum())
                total.device_ns += leaf.device_ns
                total.count += leaf.count
                total.examples += leaf.examples
    # A parent is at least as large as its children, and goes first among equals.
    paths = sorted(sums, key=lambda path: (-sums[path].device_ns, len(path)))[: query.limit]
    position = {path: at for at, path in enumerate(paths)}
    nodes = [
        AttributionNode(
            parent=position.get(path[:-1]),
            kind=path[-1][0],
            name=path[-1][1],
            device_ns=sums[path].device_ns,
            count=sums[path].count,
            longest=max(sums[path].examples, key=lambda example: example.duration_ns, default=None),
        )
        for path in paths
    ]
    return AttributionTree(rank=rank, nodes=nodes, total=len(sums))


def _leaves(
    origins: Origins, query: TreeQuery, recording: int, origin_ns: int
) -> Iterator[tuple[tuple[Branch, ...], _Sum]]:
    work, stacks = origins.work, origins.stacks(query.by)
    has_phases = query.phases and origins.phases.known.any()
    kernels = work.names.map(kernel_type).map(readable)
    groups = Groups.by(origins.phases.codes, stacks.codes, origins.operators.codes, kernels.codes)
    times, counts = groups.sum(work.durations).tolist(), groups.sum(work.counts).tolist()
    is_longest = work.durations == groups.max(work.durations)[groups.of_row]
    longest = groups.max(np.where(is_longest, np.arange(len(work)), -1))
    for row, device_ns, count in zip(longest.tolist(), times, counts, strict=True):
        path: list[Branch] = [("all", "All device work")]
        if has_phases:
            path.append(("phase", origins.phases[row] or "unknown phase"))
        path += [(query.by, name) for name in stacks[row] or ()]
        if (operator := origins.operators[row]) and operator != kernels[row]:
            path.append(("operator", operator))
        path.append(("kernel", kernels[row] or ""))
        leaf = _Sum(device_ns, count)
        if (span := int(work.spans[row])) >= 0:
            start_ns, duration_ns = int(work.starts[row]) - origin_ns, int(work.durations[row])
            leaf.examples.append(
                KernelPlace(recording=recording, span=span, start_ns=start_ns, duration_ns=duration_ns)
            )
        yield tuple(path), leaf
