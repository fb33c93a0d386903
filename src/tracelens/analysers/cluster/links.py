"""What each link carried, between global ranks."""

from collections import defaultdict
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.layout import layout_of
from tracelens.analysers.cluster.rows import of_all_ranks
from tracelens.analysers.memo import per_run
from tracelens.analysers.ordering import ordered, sorted_page
from tracelens.analysers.rows import grouped
from tracelens.model.answers.report import Link, UnmappedEnds
from tracelens.model.columns import UNKNOWN, Groups, codes, ints, nullable
from tracelens.model.queries import Index, Order, Page, PageQuery, SearchText
from tracelens.store.reader import RunData

LOCAL = "LOCAL"
# Below this many bytes a step, a link's rate measures its latency.
_FLOOR_BYTES = 10**6
NO_LINKS = "link transfers. On Ascend, record with profiler_level=Level1, or in MindSpore with profile_communication."

# HCCL numbers ranks within a group, so a number has meaning only with the file's rank and that group.
_Numbering = tuple[int, str | None]


class LinksQuery(PageQuery):
    step: Index | None = Field(default=None, description="Default: summed over all steps.")
    src: Index | None = None
    dst: Index | None = None
    transport: SearchText | None = Field(default=None, description="Such as HCCS or RDMA, in any case.")
    local: bool = Field(default=True, description="Whether to include copies on one chip.")
    small: bool = Field(
        default=True, description="Whether to include links with under 1 MB in a step, whose rate shows only latency."
    )
    sort: Literal["src", "dst", "transport", "bytes", "time_ns", "gb_per_s"] = "src"
    order: Order = "asc"


class Links(Page[Link]):
    transports: list[str] = Field(description="Every transport in the run, whatever the filters are.")
    steps: list[int] = Field(description="Every step of the run that has transfers.")
    small_count: int = Field(default=0, description="Matching links with under 1 MB in a step, listed or not.")


def load_of(link: Link) -> float:
    """The bytes that the link carries in one step."""
    return link.bytes / link.steps


def shows_bandwidth(link: Link) -> bool:
    return link.transport != LOCAL and bool(link.gb_per_s) and load_of(link) >= _FLOOR_BYTES


@per_run
def links_of(run: RunData) -> list[Link]:
    """Summed over all steps."""
    return links_in_step(run, None)


def links_in_step(run: RunData, step: int | None) -> list[Link]:
    transfers = _global_transfers(run)
    if transfers is None:
        return []
    if step is not None:
        transfers = transfers.filter(ints(transfers["step"]) == step)
    groups, keys = grouped(transfers, ["global_src", "global_dst", "transport", "unmapped"])
    in_steps = Groups.by(groups.of_row, ints(transfers["step"]), ints(transfers["repeat"]))
    sums = {name: groups.sum(ints(transfers[name], 0)) for name in ("bytes", "time_ns")}
    sums["steps"] = np.bincount(groups.of_row[in_steps.sample_row], minlength=len(groups))
    written = {name: transfers[name].take(groups.sample_row) for name in ("rank", "group", "src", "dst")}
    written["group"] = written["group"].cast(pa.string())
    found = map(_link, pa.table(keys | sums | written).to_pylist())
    return ordered(ordered(ordered(found, "transport"), "dst"), "src")


def members_by_links(run: RunData) -> dict[str, int]:
    """Each group's size as far as its links show it. That is the true size only if all those ranks were recorded."""
    if (transfers := _global_transfers(run)) is None:
        return {}
    groups, keys = grouped(transfers, ["group"])
    highest = groups.max(np.maximum(ints(transfers["src"], 0), ints(transfers["dst"], 0)))
    return {name: top + 1 for name, top in zip(keys["group"].to_pylist(), highest.tolist(), strict=True) if name}


@analyser("links", needs=("transfers",))
def links(run: RunData, query: LinksQuery) -> Links:
    """Bytes, time and bandwidth of every link, in global ranks."""
    run.rank_with("transfers", None, NO_LINKS)
    found = [
        link
        for link in (links_of(run) if query.step is None else links_in_step(run, query.step))
        if query.src in (None, link.src)
        and query.dst in (None, link.dst)
        and (query.transport is None or query.transport.casefold() == link.transport.casefold())
        and (query.local or link.transport != LOCAL)
    ]
    large = [link for link in found if load_of(link) >= _FLOOR_BYTES]
    listed = found if query.small else large
    return Links(
        items=sorted_page(listed, query),
        total=len(listed),
        small_count=len(found) - len(large),
        transports=sorted({link.transport for link in links_of(run)}),
        steps=_steps(run),
    )


@per_run
def _steps(run: RunData) -> list[int]:
    transfers = _global_transfers(run)
    return [] if transfers is None else sorted(transfers["step"].unique().drop_null().to_pylist())


def _link(row: dict[str, Any]) -> Link:
    ends = UnmappedEnds(reported_by=row["rank"], group=row["group"], src_position=row["src"], dst_position=row["dst"])
    return Link(
        src=row["global_src"],
        dst=row["global_dst"],
        transport=row["transport"] or "unknown",
        bytes=row["bytes"],
        time_ns=row["time_ns"],
        gb_per_s=row["bytes"] / row["time_ns"] if row["time_ns"] > 0 else None,
        steps=row["steps"],
        unmapped=ends if row["unmapped"] >= 0 else None,
    )


@per_run
def _global_transfers(run: RunData) -> pa.Table | None:
    """With `global_src`, `global_dst`, and `unmapped`, which keeps apart the links that have an unknown end."""
    transfers = of_all_ranks(run, "transfers")
    if transfers is None:
        return None
    pairs = Groups.by(*(ints(transfers[name]) for name in ("rank", "src", "dst")), codes(transfers["group"]))
    written = transfers.select(["rank", "group", "src", "dst"]).take(pairs.sample_row)
    written = written.set_column(1, "group", written["group"].cast(pa.string()))
    rows = list(zip(*written.to_pydict().values(), strict=True))
    ends = np.array(_global_ends(run, rows), np.int64).reshape(-1, 2)
    unmapped = np.where((ends == UNKNOWN).any(axis=1), np.arange(len(ends)), -1)
    added = {"global_src": nullable(ends[:, 0]), "global_dst": nullable(ends[:, 1]), "unmapped": pa.array(unmapped)}
    for name, values in added.items():
        transfers = transfers.append_column(name, values.take(pairs.of_row))
    return transfers


def _global_ends(run: RunData, rows: list[tuple[Any, ...]]) -> list[tuple[int, int]]:
    written: dict[_Numbering, list[tuple[int, int]]] = defaultdict(list)
    for rank, group, src, dst in rows:
        if src is not None:
            written[rank, group].append((src, dst))
    are_global = all(rank in pair for (rank, group), pairs in written.items() if group is None for pair in pairs)
    # Without a group's id, a position means something only within the file that wrote it.
    rank_at: dict[tuple[str | int, int | None], int] = {
        (rank if group is None else group, position): rank
        for (rank, group), pairs in written.items()
        if (position := _own_position(pairs, is_sender=group is not None)) is not None
    }
    used = {group for _, group in written}
    for name, listed in layout_of(run).groups.items():
        if name in used:
            rank_at |= {(name, position): rank for position, rank in enumerate(listed.ranks)}

    def global_rank(rank: int, group: str | None, position: int | None) -> int:
        if group is None and are_global and position is not None:
            return position
        return rank_at.get((rank if group is None else group, position), UNKNOWN)

    return [
        (rank if src is None else global_rank(rank, group, src), global_rank(rank, group, dst))
        for rank, group, src, dst in rows
    ]


def _own_position(pairs: list[tuple[int, int]], *, is_sender: bool) -> int | None:
    """The file's own number in its group: the end that all its links share, or else their one sender."""
    common = set.intersection(*map(set, pairs))
    if len(common) == 1:
        return common.pop()
    sources = {src for src, _ in pairs}
    return sources.pop() if is_sender and len(sources) == 1 else None
