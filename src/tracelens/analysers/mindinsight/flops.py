"""FLOPs (millions of operations in a step) and FLOPS (10^9 a second)."""

from collections import Counter

from pydantic import BaseModel, ConfigDict, Field

from tracelens.analysers.cluster.flop_groups import work_of
from tracelens.analysers.cluster.flops import flops_of
from tracelens.analysers.mindinsight.folders import Folder


class FlopsOfRank(BaseModel):
    """With every other key of the rank's summary."""

    model_config = ConfigDict(extra="allow")

    rank_id: int
    FLOPs: float
    FLOPs_norm: float | None = Field(description="As a share of the largest rank's.")


class ScopeName(BaseModel):
    name: str


class ScopeLink(BaseModel):
    source: str
    target: str
    value: float


class ScopeTree(BaseModel):
    nodes: list[ScopeName]
    links: list[ScopeLink]


class Scopes(BaseModel):
    data: ScopeTree | None = None
    max_scope_num: int = 0


def flops_summary(folder: Folder, rank: int) -> dict[str, float | None]:
    """Amount, rate and utilisation in percent. Empty without FLOPs."""
    written: dict[str, float | None] | None = folder.document(rank, "flops_summary")
    if written or not folder.is_other_format(rank) or not (counted := flops_of(folder.run, rank)):
        return written or {}
    return {
        "FLOPs": counted.per_step / 1e6,
        "FLOPS": counted.tflops_per_s and counted.tflops_per_s * 1000,
        "FLOPS_Utilization": counted.utilisation and counted.utilisation * 100,
    }


def flops_of_ranks(folder: Folder) -> list[FlopsOfRank]:
    """The summary of every rank that has one."""
    summaries = {rank: summary for rank in folder.run.ranks if (summary := flops_summary(folder, rank))}
    amounts = {
        rank: summary.get("FLOPs") or (summary.get("cube_FLOPs") or 0) + (summary.get("vec_FLOPs") or 0)
        for rank, summary in summaries.items()
    }
    largest = max(amounts.values(), default=0)
    return [
        FlopsOfRank.model_validate(
            summaries[rank] | {"rank_id": rank, "FLOPs": amount, "FLOPs_norm": amount / largest if largest else None}
        )
        for rank, amount in amounts.items()
    ]


def flops_by_scope(folder: Folder, rank: int) -> Scopes:
    """Amounts down the tree of scopes. Empty without FLOPs."""
    if written := folder.document(rank, "flops_scope"):
        return Scopes.model_validate(written)
    if not folder.is_other_format(rank) or not (counted := flops_of(folder.run, rank)) or not counted.total:
        return Scopes()
    amounts: Counter[tuple[str, ...]] = Counter()
    for work in work_of(folder.run, rank):
        path = tuple((work.scope or "Default").split("/"))
        amounts.update({path[:depth]: work.flops for depth in range(1, len(path) + 1)})
    scale = counted.per_step / counted.total / 1e6
    links = [
        ScopeLink(source="/".join(path[:-1]) or "Total", target="/".join(path), value=amount * scale)
        for path, amount in amounts.most_common()
    ]
    nodes = [ScopeName(name=name) for name in ("Total", *(link.target for link in links))]
    return Scopes(data=ScopeTree(nodes=nodes, links=links), max_scope_num=max(map(len, amounts), default=0) + 1)
