"""Collectives matched across ranks by group and sequence. Hosts' clocks are not aligned, so instants are not used."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.layout import layout_of
from tracelens.analysers.cluster.links import members_by_links
from tracelens.analysers.cluster.rows import is_point_to_point, of_all_ranks
from tracelens.analysers.memo import per_run
from tracelens.analysers.ordering import sorted_page, table_page
from tracelens.analysers.rows import as_models, matching
from tracelens.model.columns import UNKNOWN, Groups, Ints, codes, ints, nullable, where_text, words
from tracelens.model.queries import Index, Order, Page, PageQuery, SearchText
from tracelens.model.vocabulary.collectives import exchanges_shares, is_all_reduce, passes_message_on
from tracelens.store.reader import RunData

_NO_COLLECTIVES = "collectives. They are recorded with the device's activity in a job of several ranks."


class Collective(BaseModel):
    """One collective, summed up over the ranks that recorded it."""

    step: int | None
    group: str | None
    sequence: str | None
    name: str | None
    operator: str | None
    group_size: int | None
    ranks_seen: int
    bytes: int | None = Field(description="The size of the whole message.")
    carried_bytes: int | None = Field(description="The most that one rank's links carried, as HCCL reports it.")
    min_ns: int = Field(description="The shortest duration on any rank, which includes the least waiting.")
    max_ns: int
    last_rank: int | None = Field(description="The last to arrive: the one with the shortest duration.")
    lost_ns: int | None = Field(description="max_ns - min_ns. Null for sends and receives, or with one rank seen.")
    algorithm_gb_per_s: float | None = Field(description="bytes / min_ns.")
    bus_gb_per_s: float | None = Field(description="Times 2(n-1)/n for all-reduce, (n-1)/n for gathers and scatters.")


class CollectivesQuery(PageQuery):
    step: Index | None = None
    group: SearchText | None = None
    search: SearchText | None = Field(default=None, description="A part of the name, in any case.")
    last_rank: Index | None = None
    sort: Literal["lost_ns", "min_ns", "max_ns", "bytes", "step", "algorithm_gb_per_s", "bus_gb_per_s"] = "lost_ns"
    order: Order = "desc"


class Arrivals(BaseModel):
    """How one rank fared in the collectives that could be matched across ranks."""

    rank: int
    collectives: int
    times_last: int
    delay_caused_ns: int = Field(description="The summed lost_ns of the collectives at which it arrived last.")
    waited_ns: int = Field(description="How much longer its calls took than the last rank's, in all.")


class ArrivalsQuery(PageQuery):
    sort: Literal["delay_caused_ns", "waited_ns", "times_last", "rank"] = "delay_caused_ns"
    order: Order = "desc"


@dataclass(frozen=True)
class Matched:
    exchanges: pa.Table
    arrivals: dict[int, Arrivals]
    # One row for each rank's call, with `exchange`, its row in `exchanges`.
    calls: pa.Table


@per_run
def matched_collectives(run: RunData) -> Matched | None:
    calls = of_all_ranks(run, "collectives")
    if calls is None:
        return None
    calls = calls.filter(calls["duration_ns"].is_valid())
    ranks, durations = ints(calls["rank"]), ints(calls["duration_ns"])
    groups = _match(run, calls)
    seen, shortest, longest = groups.count(), groups.min(durations), groups.max(durations)
    last = groups.min(np.where(durations == shortest[groups.of_row], ranks, ranks.max(initial=0)))
    samples = calls.take(groups.sample_row)
    has_delay = (seen > 1) & ~is_point_to_point(samples)
    sizes = _group_sizes(run, samples, groups.max(ints(calls["group_size"])))
    message = groups.max(ints(calls["bytes"]))
    if (unsized := (sizes == UNKNOWN) & (message > 0) & has_delay).any():
        sizes = np.where(unsized & (_of_groups(samples, members_by_links(run)) == seen), seen, sizes)
    rate = np.where((message > 0) & (shortest > 0), message / np.maximum(shortest, 1), np.nan)
    exchanges = {
        **{name: samples[name] for name in ("step", "group", "sequence", "name", "operator")},
        "group_size": nullable(sizes),
        "ranks_seen": seen,
        "bytes": nullable(message),
        "carried_bytes": nullable(groups.max(ints(calls["carried_bytes"]))),
        "min_ns": shortest,
        "max_ns": longest,
        "last_rank": pa.array(last, mask=~has_delay),
        "lost_ns": pa.array(longest - shortest, mask=~has_delay),
        "algorithm_gb_per_s": pa.array(rate, from_pandas=True),
        "bus_gb_per_s": pa.array(rate * _bus_factors(samples, sizes), from_pandas=True),
    }
    counted = has_delay[groups.of_row]
    of_call = groups.of_row[counted]
    came_last = ranks[counted] == last[of_call]
    by_rank = Groups.by(ranks[counted])
    columns = {
        "rank": ranks[counted][by_rank.sample_row],
        "collectives": by_rank.count(),
        "times_last": by_rank.sum(came_last.astype(np.int64)),
        "delay_caused_ns": by_rank.sum((longest - shortest)[of_call] * came_last),
        "waited_ns": by_rank.sum(durations[counted] - shortest[of_call]),
    }
    arrivals = {each.rank: each for each in as_models(Arrivals, pa.table(columns).sort_by("rank"))}
    return Matched(pa.table(exchanges), arrivals, calls.append_column("exchange", [groups.of_row]))


@analyser("collectives", needs=("collectives",))
def collectives(run: RunData, query: CollectivesQuery) -> Page[Collective]:
    """Each collective across its ranks: size, bandwidth, and the time lost to the last rank to arrive."""
    table = matching(_required(run).exchanges, search=query.search, step=query.step)
    if query.group is not None:
        table = table.filter(where_text(table["group"], query.group.__eq__))
    if query.last_rank is not None:
        table = table.filter(ints(table["last_rank"]) == query.last_rank)
    items = as_models(Collective, table_page(table, query.sort, query.order, query.rows))
    return Page[Collective](items=items, total=len(table))


@analyser("collectives/arrivals", needs=("collectives",))
def arrivals(run: RunData, query: ArrivalsQuery) -> Page[Arrivals]:
    """For each rank, how long it kept the others waiting in collectives, and how long it waited itself."""
    found = _required(run).arrivals.values()
    return Page[Arrivals](items=sorted_page(found, query), total=len(found))


def _required(run: RunData) -> Matched:
    run.rank_with("collectives", None, _NO_COLLECTIVES)
    matched = matched_collectives(run)
    assert matched
    return matched


def _match(run: RunData, calls: pa.Table) -> Groups:
    ranks, steps, group_of = ints(calls["rank"]), ints(calls["step"]), codes(calls["group"])
    stage_of = layout_of(run).stage_of
    distinct, position = np.unique(ranks, return_inverse=True)
    # Without a group's id, ranks of different stages may use the same names for different exchanges.
    stage_of_call = np.array([stage_of.get(rank, -1) for rank in distinct.tolist()])[position]
    stages = np.where(group_of < 0, stage_of_call, -1)
    keys = [steps, group_of, codes(calls["sequence"]), stages, ints(calls["repeat"])]
    # A call that has no sequence, or shares it with another call of its rank, cannot be matched and stands alone.
    own = Groups.by(*keys, ranks)
    alone = (codes(calls["sequence"]) < 0) | (own.count()[own.of_row] > 1)
    return Groups.by(*keys, np.where(alone, np.arange(len(calls)), -1))


def _group_sizes(run: RunData, samples: pa.Table, recorded: Ints) -> Ints:
    listed = {name: len(group.ranks) for name, group in layout_of(run).groups.items() if group.ranks}
    return np.where(recorded > 0, recorded, _of_groups(samples, listed))


def _of_groups(samples: pa.Table, counts: dict[str, int]) -> Ints:
    # The last entry serves the code -1, which is a call without a group.
    count_of_code = np.array([*(counts.get(name, UNKNOWN) for name in words(samples["group"])), UNKNOWN])
    return count_of_code[codes(samples["group"])]


def _bus_factors(samples: pa.Table, sizes: Ints) -> np.typing.NDArray[np.float64]:
    share = np.where(sizes > 0, 1 - 1 / np.maximum(sizes, 1), np.nan)
    kinds = [
        where_text(samples["operator"], meaning) for meaning in (is_all_reduce, exchanges_shares, passes_message_on)
    ]
    return np.select(kinds, [2 * share, share, np.ones(len(share))], np.nan)
