"""Time lost in links and collectives."""

import statistics
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from tracelens.analysers.cluster.collectives import matched_collectives
from tracelens.analysers.cluster.links import links_of, load_of, shows_bandwidth
from tracelens.analysers.cluster.rows import is_point_to_point
from tracelens.analysers.cluster.typical import Period, TypicalStep, period_of, typical_steps
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.proposals import Proposal, Remedy
from tracelens.analysers.findings.wording import in_each, of_the_step, on_ranks, period_evidence, severity_of
from tracelens.analysers.lost_work import cut_off_ranks
from tracelens.analysers.overview import world_size_of
from tracelens.analysers.replay import changes
from tracelens.analysers.replay.arrays import NONE, Floats
from tracelens.analysers.replay.cache import joined_replay
from tracelens.analysers.replay.graph import Part
from tracelens.analysers.replay.replay import Replay
from tracelens.analysers.step_time import StepId
from tracelens.model.answers.report import Link
from tracelens.model.columns import Mask, ints, is_any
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
_OVERLAP = "Overlap it with computation, send less (larger batches, lower precision, fewer shards), or fuse messages."
_RECORD_ALL = "Record all ranks first: it may be waiting for a late one. If it is not,"


@rule("slow_link", threshold=0.02)
def slow_link(run: RunData, threshold: float) -> list[Proposal]:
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
    found = sorted(found, key=lambda finding: -(finding.estimated_gain_ns or 0))[:_MOST_NAMED]
    # Two slow links in one ring hide each other, so all are mended at once.
    remedy = Remedy(partial(_with_links_mended, found))
    return [Proposal(finding, remedy, is_bounded=True, can_hide=True) for finding in found]


def _with_links_mended(findings: list[Finding], replay: Replay, own_ns: Floats) -> Floats:
    """The exchanges of each link's sender shrink, on all their ranks, by the time that the link loses."""
    is_transfer = replay.pieces.part == Part.COMMUNICATION
    factors = np.ones(len(own_ns))
    for finding in findings:
        of_sender = is_transfer & replay.on_ranks(finding.ranks[:1])
        if transfer_ns := replay.own_ns[of_sender].sum() / len(replay.steps):
            meetings = replay.meeting[of_sender]
            chosen = of_sender | np.isin(replay.meeting, meetings[meetings != NONE])
            factors[chosen] = np.minimum(factors[chosen], max(1 - (finding.estimated_gain_ns or 0) / transfer_ns, 0))
    return own_ns * factors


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
def exposed_communication(run: RunData, threshold: float) -> Iterator[Proposal]:
    period, replay = period_of(run), joined_replay(run)
    typical = {rank: step for rank, step in typical_steps(run).items() if step.exposed_communication_ns is not None}
    typical = {rank: step for rank, step in typical.items() if step.communication_ns or step.exposed_communication_ns}
    # The others may be waiting for a rank whose work was lost.
    if period is None or any(rank not in typical for rank in cut_off_ranks(run)):
        return
    remedy = Remedy.scaling(_transfers)
    if replay and _transfers(replay).any():
        # No path holds more transfers than all ranks together, and this spares most jobs a replay.
        if replay.own_ns[_transfers(replay)].sum() >= threshold * period.ns * len(replay.steps):
            finding = _replayed_exposure(run, replay, remedy.gain_ns(replay), period, typical)
            yield Proposal(finding, remedy, may_be_effect=True)
    elif typical:
        yield Proposal(_exposure_in_totals(typical), remedy)


def _transfers(replay: Replay) -> Mask:
    return is_any(replay.pieces.part, [Part.COMMUNICATION])


def _replayed_exposure(
    run: RunData, replay: Replay, gain_ns: int, period: Period, typical: dict[int, TypicalStep]
) -> Finding:
    ranks = sorted({*typical, *np.unique(replay.rank[_transfers(replay)]).tolist()})
    times = changes.time_by_step(replay, changes.as_recorded(replay), _transfers(replay))
    amount = of_the_step(min(gain_ns, period.ns), period)
    message = f"transfers that no computation hides cost {amount}. That leaves out waiting for late ranks."
    advice = _OVERLAP
    # Ranks without a profile may be late, and then nothing shows it.
    if 2 * replay.own_ns[replay.is_incomplete].sum() > replay.own_ns[_transfers(replay)].sum():
        message = f"collectives that no computation hides cost {amount}. "
        message += "That may be waiting for ranks without a profile"
        if (replay.transfer_ns < replay.own_ns)[_transfers(replay)].any():
            in_transit = changes.time_by_step(replay, replay.transfer_ns.astype(np.float64), _transfers(replay))
            message += f": data is in transit for only {duration(float(np.nanmean(in_transit)))} {in_each(period)}"
        message += "."
        advice = f"{_RECORD_ALL} {advice[0].lower()}{advice[1:]}"
    elif world_size_of(run) is None:
        message = f"collectives that no computation hides cost {amount}. The profile does not say how many ranks "
        message += "the job has: if there are more, that may be waiting for one of them."
    return Finding(
        code="exposed_communication",
        severity=severity_of(gain_ns, period.ns),
        message=f"{on_ranks(ranks)} {message}",
        advice=advice,
        ranks=ranks,
        evidence={"exposed_ns": gain_ns, "communication_ns": round(np.nanmean(times)), **period_evidence(period)},
        analysis="critical-path",
        estimated_gain_ns=gain_ns,
    )


def _exposure_in_totals(typical: dict[int, TypicalStep]) -> Finding:
    # The rank with the least waits for nobody; what the others have beyond that belongs to another finding.
    least = min(typical.values(), key=lambda step: step.exposed_communication_ns or 0)
    exposed = min(least.exposed_communication_ns or 0, _least_in_each_step(list(typical.values())), least.period.ns)
    amount = of_the_step(exposed, least.period)
    if len(typical) > 1:
        amount = f"at least {amount}"
    return Finding(
        code="exposed_communication",
        severity=severity_of(exposed, least.period.ns),
        message=f"{on_ranks(list(typical))} communication that no computation hides takes {amount}.",
        advice=f"{_OVERLAP} If ranks are missing from the profile, it may be waiting for one of them.",
        ranks=list(typical),
        evidence={"exposed_ns": exposed, "communication_ns": least.communication_ns, **period_evidence(least.period)},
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
def small_packets(run: RunData, threshold: float) -> Iterator[Proposal]:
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
        finding = Finding(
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
        yield Proposal(finding, Remedy.scaling(lambda replay: np.isin(replay.call, small)), is_bounded=True)
