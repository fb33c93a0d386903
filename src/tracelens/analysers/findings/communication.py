"""Time lost in links and collectives."""

import statistics
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tracelens.analysers.cluster.collectives import matched_collectives
from tracelens.analysers.cluster.links import links_of, load_of, shows_bandwidth
from tracelens.analysers.cluster.rows import is_point_to_point
from tracelens.analysers.cluster.typical import Period, TypicalStep, period_of, typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.wording import in_each, of_the_step, on_ranks, period_evidence, severity_of
from tracelens.analysers.lost_work import cut_off_ranks
from tracelens.analysers.step_time import StepId
from tracelens.model.answers.report import Link
from tracelens.model.columns import ints
from tracelens.model.findings import Finding
from tracelens.model.nesting import equal_runs
from tracelens.model.units import duration, size
from tracelens.store.reader import RunData

# Links are held against those that carry up to this many times more or less.
_SIMILAR_LOAD = 8
_SLOWER_LINK = 0.8
_MOST_NAMED = 20
_SMALL_BYTES = 256 * 1024
_MANY_PER_STEP = 10


@rule("slow_link", threshold=0.02)
def slow_link(run: RunData, threshold: float) -> list[Finding]:
    period = period_of(run)
    by_transport = defaultdict(list)
    for link in links_of(run):
        # An NCCL send's time includes waiting for its receiver.
        if link.transport != "NCCL" and shows_bandwidth(link):
            by_transport[link.transport].append(link)
    found = []
    for links in by_transport.values():
        links.sort(key=load_of)
        loads, rates = [load_of(link) for link in links], np.array([link.gb_per_s for link in links])
        for position in np.flatnonzero(rates < _SLOWER_LINK * rates.max()).tolist():
            link = links[position]
            low, high = (
                bisect_left(loads, load_of(link) / _SIMILAR_LOAD),
                bisect_right(loads, load_of(link) * _SIMILAR_LOAD),
            )
            others = np.r_[rates[low:position], rates[position + 1 : high]]
            if len(others) and rates[position] < _SLOWER_LINK * (usual := float(np.median(others))):
                gain = round((link.time_ns - link.bytes / usual) / link.steps)
                if gain >= threshold * (period.ns if period else 0):
                    found.append(_link_finding(link, usual, gain, period))
    return sorted(found, key=lambda finding: -(finding.estimated_gain_ns or 0))[:_MOST_NAMED]


def _link_finding(link: Link, usual: float, gain: int, period: Period | None) -> Finding:
    positions = (link.unmapped.src_position, link.unmapped.dst_position) if link.unmapped else (None, None)
    ends = [
        f"position {position} of the group" if end is None else f"rank {end}"
        for end, position in zip((link.src, link.dst), positions, strict=True)
    ]
    known = [end for end in (link.src, link.dst) if end is not None]
    return Finding(
        code="slow_link",
        severity=severity_of(gain, period.ns if period else 0),
        message=f"The {link.transport} link from {ends[0]} to {ends[1]} carries {link.gb_per_s:.3g} GB/s; "
        f"others with a similar load carry {usual:.3g} GB/s.",
        advice="Check the cable, port and switch between them, and their error and retransmission counters.",
        ranks=known or ([link.unmapped.reported_by] if link.unmapped else []),
        evidence={
            "transport": link.transport,
            "rate_gb_per_s": link.gb_per_s,
            "usual_gb_per_s": usual,
            "per_step_bytes": round(load_of(link)),
            **period_evidence(period),
        },
        analysis="links",
        estimated_gain_ns=min(gain, period.ns) if period else gain,
    )


@rule("exposed_communication", threshold=0.15)
def exposed_communication(run: RunData, threshold: float) -> Iterator[Finding]:
    typical = {rank: step for rank, step in typical_steps(run).items() if step.exposed_communication_ns is not None}
    typical = {rank: step for rank, step in typical.items() if step.communication_ns or step.exposed_communication_ns}
    # The others may be waiting for a rank whose work was lost.
    if not typical or any(rank not in typical for rank in cut_off_ranks(run)):
        return
    # The rank with the least waits for nobody; what the others have beyond that belongs to another finding.
    least = min(typical.values(), key=lambda step: step.exposed_communication_ns or 0)
    exposed = min(least.exposed_communication_ns or 0, _least_in_each_step(list(typical.values())), least.period.ns)
    amount = of_the_step(exposed, least.period)
    if len(typical) > 1:
        amount = f"at least {amount}"
    if exposed >= max(threshold * least.period.ns, 1):
        yield Finding(
            code="exposed_communication",
            severity=severity_of(exposed, least.period.ns),
            message=f"{on_ranks(list(typical))} communication that no computation hides takes {amount}.",
            advice="Overlap it with computation, send less (larger batches, lower precision, fewer shards), or fuse "
            "messages. If ranks are missing from the profile, it may be waiting for one of them.",
            ranks=list(typical),
            evidence={
                "exposed_ns": exposed,
                "communication_ns": least.communication_ns,
                **period_evidence(least.period),
            },
            analysis="steps",
            estimated_gain_ns=exposed,
        )


def _least_in_each_step(ranks: list[TypicalStep]) -> int:
    """In a large job another rank is late in every step, so every rank's median includes waiting."""
    least: dict[StepId, int] = {}
    for rank in ranks:
        for step, exposed in rank.exposed_by_step.items():
            least[step] = min(exposed, least.get(step, exposed))
    return statistics.median_low(least.values())


@rule("small_packets", threshold=0.05)
def small_packets(run: RunData, threshold: float) -> Iterator[Finding]:
    if (matched := matched_collectives(run)) is None:
        return
    exchange = ints(matched.calls["exchange"])
    sizes, carried, shortest = (
        ints(matched.exchanges[name])[exchange] for name in ("bytes", "carried_bytes", "min_ns")
    )
    # Only a timeline or database has a message's size. What the links carried is half to twice that.
    sizes = np.where(sizes >= 0, sizes, carried)
    small = np.flatnonzero((sizes >= 0) & (sizes < _SMALL_BYTES) & ~is_point_to_point(matched.calls))
    ranks = ints(matched.calls["rank"])[small]
    costs = {}
    for rows in equal_runs(ranks):
        if step := typical_steps(run).get(rank := int(ranks[rows.start])):
            # Their number times their median, since the few long ones are waiting for a late rank.
            count = (rows.stop - rows.start) / step.steps
            cost = round(count * float(np.median(shortest[small[rows]])))
            if count >= _MANY_PER_STEP and cost >= threshold * step.step_ns:
                costs[rank] = cost, count, step.period
    if costs:
        cost, count, period = max(costs.values(), key=lambda item: item[0])
        yield Finding(
            code="small_packets",
            severity=severity_of(cost, period.ns),
            message=f"{on_ranks(list(costs))} {count:,.0f} collectives {in_each(period)} carry less than "
            f"{size(_SMALL_BYTES)} each, and take {duration(cost)}.",
            advice="Fuse them: raise the gradient bucket or fusion size, and reduce statistics together.",
            ranks=list(costs),
            evidence={"per_step_count": count, "time_ns": cost, **period_evidence(period)},
            analysis="collectives",
            estimated_gain_ns=min(cost, period.ns),
        )
