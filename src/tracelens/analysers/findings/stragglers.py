"""Ranks that their peers wait for: the same one in every step, or another one each time."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tracelens.analysers.cluster.flops import flops_by_rank
from tracelens.analysers.cluster.peers import peer_groups
from tracelens.analysers.cluster.typical import Period, period_of, typical_steps
from tracelens.analysers.cluster.view import cluster_ranks
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.proposals import Proposal, Remedy
from tracelens.analysers.findings.wording import in_each, of_the_step, period_evidence, severity_of
from tracelens.analysers.findings.work import Work, as_table, work_of
from tracelens.analysers.lost_work import cut_off_ranks
from tracelens.analysers.replay import changes
from tracelens.analysers.replay.arrays import NONE, Floats
from tracelens.analysers.replay.cache import joined_replay
from tracelens.analysers.replay.replay import Replay
from tracelens.model.findings import Finding
from tracelens.model.units import duration, ranks_in_words, share
from tracelens.model.vocabulary.short_names import short_names
from tracelens.store.reader import RunData

# A slow rank is behind its peers in this share of the steps.
_STEP_AFTER_STEP = 0.8
_SLOWER_RATE = 0.85
_MOST_NAMED = 20
_MOST_KERNELS_NAMED = 3
_NAME_LENGTH = 80
# A kernel is named if it holds this share of the rank's extra time.
_WORTH_NAMING = 0.1
_FEWEST_STEPS_FOR_TURNS = 3


@dataclass(frozen=True)
class _Straggler:
    rank: int
    peers: list[int]
    extra_ns: int


@rule("slow_rank", threshold=0.05)
def slow_rank(run: RunData, threshold: float) -> Iterator[Proposal]:
    if (period := period_of(run)) is None:
        return
    found = [each for group in _comparable(run) for each in _behind(group, max(threshold * period.ns, 1))]
    found.sort(key=lambda straggler: -straggler.extra_ns)

    # Two slow ranks hide each other, so all are mended at once.
    remedy = Remedy(partial(_like_their_peers if len(found) <= _MOST_NAMED else _less_extra, found))
    for straggler in found[:_MOST_NAMED]:
        finding = _slow_rank_finding(run, straggler, period)
        yield Proposal(finding, remedy, is_bounded=straggler is not found[0], can_hide=True)


def _comparable(run: RunData) -> Iterator[dict[int, Work]]:
    """Groups of peers whose work was measured in the same way."""
    works = work_of(run) if len(run.ranks) > 1 else {}
    for group in peer_groups(run):
        for source in sorted({works[rank].source for rank in group if rank in works}):
            alike = {rank: works[rank] for rank in group if rank in works and works[rank].source == source}
            if len(alike) > 1:
                yield alike


def _behind(group: dict[int, Work], least_ns: float) -> list[_Straggler]:
    """Each step is compared by itself, so that noise which all ranks share, as on a busy machine, cancels."""
    table = as_table(list(group.values()))
    if not table.size:
        return []
    # For a rank that is behind, this is the median of the others.
    usual = np.nanmedian(np.where(np.arange(len(table))[:, None] == np.nanargmax(table, axis=0), np.nan, table), axis=0)
    extras = {}
    for rank, row in zip(group, table - usual, strict=True):
        known = row[~np.isnan(row)]
        if len(known) and np.median(known) >= least_ns and (known > least_ns / 4).mean() >= _STEP_AFTER_STEP:
            extras[rank] = round(np.median(known))
    peers = [rank for rank in group if rank not in extras]
    return [_Straggler(rank, peers, extra_ns) for rank, extra_ns in extras.items() if peers]


def _like_their_peers(stragglers: list[_Straggler], replay: Replay, own_ns: Floats) -> Floats:
    for each in stragglers:
        if each.rank in replay.ranks and (peers := set(each.peers) & set(replay.ranks)):
            own_ns = changes.like_peers(replay, own_ns, changes.computation(replay), each.rank, peers)
    return own_ns


def _less_extra(stragglers: list[_Straggler], replay: Replay, own_ns: Floats) -> Floats:
    """For very many slow ranks: all of a rank's work shrinks alike."""
    work = changes.computation(replay)
    times = np.nanmean(changes.time_by_step(replay, own_ns, work), axis=1)
    extras = {each.rank: each.extra_ns for each in stragglers}
    wanted = np.maximum(times - [extras.get(rank, 0) for rank in replay.ranks], 0)
    return changes.scaled(own_ns, work, changes.ratio(wanted, times)[replay.rank_position])


def _slow_rank_finding(run: RunData, straggler: _Straggler, period: Period) -> Finding:
    rank, peers, extra_ns = straggler.rank, straggler.peers, straggler.extra_ns
    works = work_of(run)
    rate, usual_rate = _flop_rates(run, straggler)
    is_slow_device = bool(rate and usual_rate and rate < _SLOWER_RATE * usual_rate and works[rank].source != "host")
    waits = [
        waited / typical_steps(run)[peer].steps for peer in peers if (waited := cluster_ranks(run)[peer].waited_ns)
    ]
    usual_wait = round(statistics.median(waits)) if waits else None
    slower = _slower_names(run, straggler)

    message = f"Rank {rank} is busier than its peers by {of_the_step(extra_ns, period)}"
    if is_slow_device:
        message += f", and computes at {share(rate, usual_rate)} of their FLOP rate"
    # Collectives that run beside each other would count one wait several times.
    if usual_wait is not None and extra_ns / 4 <= usual_wait <= 1.25 * extra_ns:
        message += f"; they wait {duration(usual_wait)} {in_each(period)} in collectives"
    if slower:
        message += f". The extra time is in {', '.join(text for _, text in slower)}"
    if len(works[rank].by_step) == 1 and period.is_step:
        message += ". One step cannot tell a slow rank from one unlucky batch"
    advice = "Check this device's clock, temperature and other users, or swap it."
    if not is_slow_device:
        advice = "Look for extra work or larger inputs on this rank, or for a busy or throttled machine."
    return Finding(
        code="slow_rank",
        severity=severity_of(extra_ns, period.ns),
        message=f"{message}.",
        advice=advice,
        ranks=[rank],
        evidence={
            "busy_ns": works[rank].median_ns,
            "peers_busy_ns": statistics.median_low(works[peer].median_ns for peer in peers),
            "peers": len(peers),
            **period_evidence(period),
            "rate_tflops_per_s": rate,
            "peers_rate_tflops_per_s": usual_rate,
            "peers_wait_ns": usual_wait,
            "largest": slower[0][0] if slower else None,
        },
        analysis="cluster",
        estimated_gain_ns=extra_ns,
    )


def _flop_rates(run: RunData, straggler: _Straggler) -> tuple[float | None, float | None]:
    # Operators whose kernels were lost would count without their time.
    flops = {rank: counted for rank, counted in flops_by_rank(run).items() if rank not in cut_off_ranks(run)}
    of_peers = [rate for peer in straggler.peers if peer in flops and (rate := flops[peer].tflops_per_s)]
    own = flops[straggler.rank].tflops_per_s if straggler.rank in flops else None
    return own, statistics.median_high(of_peers) if of_peers else None


def _slower_names(run: RunData, straggler: _Straggler) -> list[tuple[str | None, str]]:
    """The kernels or operators that take longest beyond the peers', each with its description."""
    replay = joined_replay(run)
    peers = set(straggler.peers) & set(replay.ranks) if replay else set()
    if not replay or not peers or straggler.rank not in replay.ranks:
        return []
    times = changes.time_by_name(
        replay, changes.as_recorded(replay), changes.computation(replay), straggler.rank, peers
    )
    extras, words = times.own_ns - times.peers_ns, replay.names.words()
    columns = np.argsort(-extras)[:_MOST_KERNELS_NAMED]
    columns = columns[extras[columns] >= _WORTH_NAMING * straggler.extra_ns].tolist()
    names = [None if times.names[column] == NONE else words[times.names[column]] for column in columns]
    shown = short_names(filter(None, names), _NAME_LENGTH)
    labels = [shown[name] if name else "code outside any operator" for name in names]
    return [
        (name, f"{label} ({duration(times.own_ns[column])} against {duration(times.peers_ns[column])})")
        for name, label, column in zip(names, labels, columns, strict=True)
    ]


@rule("uneven_work", threshold=0.1)
def uneven_work(run: RunData, threshold: float) -> Iterator[Proposal]:
    if (period := period_of(run)) is None or not period.is_step:
        return
    groups, worst = [], None
    for group in _comparable(run):
        # Without a replay, the ups and downs of a host's totals may be waiting.
        if joined_replay(run) is None and any(work.source == "host" for work in group.values()):
            continue
        table = as_table(list(group.values()))
        ranks = [rank for rank, row in zip(group, table, strict=True) if not np.isnan(row).any()]
        table = table[~np.isnan(table).any(axis=1)]
        if min(table.shape) < 2 or table.shape[1] < _FEWEST_STEPS_FOR_TURNS:
            continue
        # What is left once each rank's lasting difference from the others is taken out.
        beyond_ns = float((table.max(axis=0) - table.mean(axis=1).max()).mean())
        if beyond_ns >= threshold * period.ns / 2:
            groups.append(ranks)
            if worst is None or beyond_ns > worst[0]:
                worst = beyond_ns, table
    if worst is None:
        return
    beyond_ns, table = worst
    ranks = sorted(rank for group in groups for rank in group)
    takers = len(set(table.argmax(axis=0).tolist()))
    finding = Finding(
        code="uneven_work",
        severity=severity_of(beyond_ns, period.ns),
        message=f"Work is spread unevenly over {ranks_in_words(ranks)}, and the last rank changes from step to step: "
        f"{takers} took turns in {table.shape[1]} steps. The last works for {duration(table.max(axis=0).mean())} a "
        f"step, the average one for {duration(table.mean())}.",
        advice="Give each rank the same amount of work in a step: balance sequence lengths or tokens across ranks. If "
        "the batches are alike, look for other users of the machines.",
        ranks=ranks,
        evidence={
            "last_busy_ns": round(table.max(axis=0).mean()),
            "mean_busy_ns": round(table.mean()),
            "ranks_last": takers,
            **period_evidence(period),
        },
        analysis="steps/spread",
        estimated_gain_ns=round(beyond_ns),
    )
    remedy = Remedy(lambda replay, own_ns: changes.evened(replay, own_ns, groups))
    yield Proposal(finding, remedy, can_hide=True, may_be_effect=True)
