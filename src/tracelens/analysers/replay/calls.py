"""Every rank's calls of collectives, and which of them are one exchange as far as the profile says."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa

from tracelens.analysers.cluster.collectives import matched_collectives
from tracelens.analysers.cluster.layout import layout_of
from tracelens.analysers.cluster.links import members_by_links
from tracelens.analysers.cluster.rows import is_point_to_point
from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.arrays import NONE, Table, opens_run, place_in_run
from tracelens.model.columns import UNKNOWN, Groups, Ints, Mask, codes, ints, where_text, words
from tracelens.model.vocabulary.waits import ends_together, is_receive, is_send
from tracelens.store.reader import RunData


class Role(IntEnum):
    # Such as an all-reduce, whose members end together.
    SYMMETRIC = 0
    # Such as a broadcast.
    ROOTED = 1
    SEND = 2
    RECEIVE = 3
    # Sends and receives in one call.
    BATCH = 4


@dataclass(frozen=True)
class Calls(Table):
    """Instants are on each rank's own clock, and UNKNOWN where only durations were recorded."""

    rank: Ints
    step: Ints
    group: Ints
    role: Ints
    start: Ints
    duration: Ints
    transit_ns: Ints
    group_size: Ints
    exchange: Ints
    # A send or receive that names no peer: its sequence number counts its own rank's calls, and may match another's.
    is_guessed: Mask


@per_run
def calls_of(run: RunData) -> Calls:
    matched = matched_collectives(run)
    if matched is None:
        return Calls.filled(0, is_guessed=False)
    table = matched.calls
    roles, exchanges = _roles(table), ints(table["exchange"])
    pairs = _pairs(table, roles)
    sizes = ints(matched.exchanges["group_size"])[exchanges]
    # Ascend's links show a group's members even where their profiles are missing.
    members = members_by_links(run) if (sizes == UNKNOWN).any() else {}
    linked = [members.get(group, UNKNOWN) for group in words(table["group"])]
    return Calls(
        rank=ints(table["rank"]),
        step=ints(table["step"]),
        group=_groups(run, table, roles),
        role=roles,
        start=ints(table["start_ns"]),
        duration=ints(table["duration_ns"]),
        transit_ns=ints(table["transit_ns"]),
        group_size=np.where(sizes == UNKNOWN, np.array([*linked, UNKNOWN])[codes(table["group"])], sizes),
        exchange=np.where(pairs == NONE, exchanges, len(matched.exchanges) + pairs),
        is_guessed=(roles >= Role.SEND) & (pairs == NONE),
    )


def absent_members(run: RunData) -> dict[int, list[int]]:
    """By the `group` of calls: the members that are listed, but have no profile."""
    matched, listed = matched_collectives(run), layout_of(run).groups
    names = words(matched.calls["group"]) if matched else []
    members = {code: listed[name].ranks for code, name in enumerate(names) if name in listed}
    return {code: [rank for rank in ranks if rank not in run.ranks] for code, ranks in members.items()}


def _groups(run: RunData, calls: pa.Table, roles: Ints) -> Ints:
    """Sends and receives that name no group are of their rank's pipeline."""
    groups, pipeline_of = codes(calls["group"]).astype(np.int64), layout_of(run).pipeline_of
    if pipeline_of:
        rows = np.flatnonzero((groups == NONE) & (roles >= Role.SEND))
        pipelines = [pipeline_of[rank] for rank in ints(calls["rank"])[rows].tolist()]
        groups[rows] = groups.max() + 1 + np.array(pipelines, np.int64)
    return groups


def _roles(calls: pa.Table) -> Ints:
    operators = calls["operator"]
    receives = where_text(operators, is_receive)
    tests = {
        # Where nobody receives, a batch has been named for its first part.
        Role.SEND: where_text(operators, is_send) & receives.any(),
        Role.RECEIVE: receives,
        Role.BATCH: is_point_to_point(calls),
        Role.SYMMETRIC: where_text(operators, ends_together),
    }
    return np.select(list(tests.values()), list(tests), Role.ROOTED)


def _pairs(calls: pa.Table, roles: Ints) -> Ints:
    """In a step, the n-th send from one rank to another goes with the n-th receive. NONE for all other calls."""
    pairs = np.full(len(calls), NONE)
    rows = np.flatnonzero(np.isin(roles, (Role.SEND, Role.RECEIVE)) & (ints(calls["peer"]) != UNKNOWN))
    if not len(rows):
        return pairs
    ranks, peers, steps, repeats, starts = (
        ints(calls[name])[rows] for name in ("rank", "peer", "step", "repeat", "start_ns")
    )
    sends = roles[rows] == Role.SEND
    senders, receivers = np.where(sends, ranks, peers), np.where(sends, peers, ranks)
    routes = Groups.by(senders, receivers, steps, repeats, codes(calls["group"])[rows])
    # Where a call is missing on one side, counting would pair the wrong ones.
    is_even = routes.sum(np.where(sends, 1, -1))[routes.of_row] == 0
    sides = routes.of_row * 2 + sends
    order = np.lexsort((starts, sides))
    order = order[is_even[order]]
    # A route's receives come first and its sends next, so the n-th of each lie half the route's calls apart.
    route_opens = np.flatnonzero(opens_run(routes.of_row[order]))
    route_first = np.repeat(route_opens, np.diff(route_opens, append=len(order)))
    pairs[rows[order]] = route_first + place_in_run(sides[order])
    return pairs
