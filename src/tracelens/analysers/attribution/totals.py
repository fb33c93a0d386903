"""Device time by phase, module, source line, annotation or category."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.device_work.labels import Labels
from tracelens.analysers.device_work.origins import Origins
from tracelens.analysers.device_work.work import NO_DEVICE_WORK, device_work
from tracelens.analysers.memo import per_rank
from tracelens.analysers.ordering import sorted_page
from tracelens.model.queries import Order, Page, PageQuery, RankQuery
from tracelens.store.reader import RunData

Grouping = Literal["phase", "module", "line", "forward_line", "annotation", "category"]

_NO_STACKS = "The profile has no Python frames around its launches. Record with with_stack=True."
_NOTHING_NAMED: dict[Grouping, str] = {
    "phase": "The profile has no operators or scopes that tell the phases apart. Record with ProfilerActivity.CPU too.",
    "module": _NO_STACKS,
    "line": _NO_STACKS,
    "forward_line": _NO_STACKS,
    "annotation": "No work was launched inside an annotation. Mark your code with torch.profiler.record_function.",
}


class Owner(BaseModel):
    name: str | None = Field(description="Null for the work that has none, so that the rows add up.")
    device_ns: int
    share: float | None = Field(description="Of `device_ns` of all rows.")
    count: int = Field(description="Kernels and copies.")
    backward_ns: int = Field(description="The part of `device_ns` that is known to be of the backward pass.")


class Attribution(Page[Owner]):
    rank: int
    by: Grouping
    device_ns: int = Field(description="The durations of all the rank's kernels and copies, summed.")
    missing: str | None = Field(description="If no work has a name: what the profile lacks, and how to record it.")


class AttributionQuery(PageQuery, RankQuery):
    by: Grouping = Field(
        default="module",
        description="`line` is the function around the launch. `forward_line`, like `module`, charges backward work "
        "to where its forward operator ran.",
    )
    sort: Literal["device_ns", "count", "backward_ns", "name"] = "device_ns"
    order: Order = "desc"


@per_rank
def origins_of(run: RunData, rank: int) -> dict[int, Origins]:
    """By the number of each of the rank's recordings that has device work."""
    recordings = enumerate(run.ranks[rank])
    return {number: Origins(device_work(each)) for number, each in recordings if each.has("kernel_totals")}


@analyser("attribution", needs=("kernel_totals",))
def attribution(run: RunData, query: AttributionQuery) -> Attribution:
    """Device time by phase, module, source line or kernel category, with backward work charged to its forward."""
    rank = run.rank_with("kernel_totals", query.rank, NO_DEVICE_WORK)
    times: Counter[str | None] = Counter()
    backward: Counter[str | None] = Counter()
    counts: Counter[str | None] = Counter()
    for origins in origins_of(run, rank).values():
        work, owners = origins.work, _owners(origins, query.by)
        times.update(owners.totals(work.durations))
        backward.update(owners.totals(work.durations * origins.phases.where("backward".__eq__)))
        counts.update(owners.totals(work.counts))
    device_ns = times.total()
    items = [
        Owner(
            name=name,
            device_ns=time_ns,
            share=time_ns / device_ns if device_ns else None,
            count=counts[name],
            backward_ns=backward[name],
        )
        for name, time_ns in times.items()
    ]
    return Attribution(
        items=sorted_page(items, query),
        total=len(items),
        rank=rank,
        by=query.by,
        device_ns=device_ns,
        missing=None if any(times) else _NOTHING_NAMED.get(query.by),
    )


def _owners(origins: Origins, by: Grouping) -> Labels[str]:
    if by == "phase":
        return origins.phases.map(str)
    if by == "category":
        return origins.categories.map(str)
    if by == "line":
        return origins.innermost("line", through_backward=False)
    return origins.innermost("line" if by == "forward_line" else by)
