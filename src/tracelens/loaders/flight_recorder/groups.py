"""The process groups that one dump names, with their members and the recorder's counters."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from tracelens.loaders.flight_recorder.content import Dump, GroupConfig, GroupStatus
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.failures import ProcessGroupRow
from tracelens.model.vocabulary.recorded_calls import is_world_group
from tracelens.readers.stacks import stored_text

MAX_RANKS = 1_000_000
MAX_GROUPS = 10_000

_Ranks = list[Annotated[int, msgspec.Meta(ge=0, lt=MAX_RANKS)]]


@dataclass(frozen=True)
class DumpGroups:
    rows: list[ProcessGroupRow]
    world_size: int | None
    names_every_used_group: bool


def groups_of(dump: Dump) -> DumpGroups:
    descriptions = {name: config.desc for name, config in dump.pg_config.items() if name}
    descriptions |= dict(entry.process_group for entry in dump.entries)
    if len(descriptions) > MAX_GROUPS:
        raise UnreadableError(f"The dump names more than the limit of {MAX_GROUPS:,} process groups.")
    ids = _ids_by_name(dump)
    members = {name: _members(config) for name, config in dump.pg_config.items()}
    rows = []
    for name, description in descriptions.items():
        status = dump.pg_status.get(ids[name], GroupStatus()) if name in ids else GroupStatus()
        rows.append(
            ProcessGroupRow(
                group=stored_text(name),
                description=stored_text(description),
                members=msgspec.json.encode(members[name]).decode() if members.get(name) else None,
                last_enqueued=status.last_enqueued_collective if status.last_enqueued_collective >= 0 else None,
                last_completed=status.last_completed_collective if status.last_completed_collective >= 0 else None,
            )
        )
    # gloo lists the whole job under an empty name, until there is a second group.
    world = [ranks for name, ranks in members.items() if not name or is_world_group(descriptions[name])]
    return DumpGroups(
        rows=rows,
        world_size=max((max(ranks) + 1 for ranks in world if ranks), default=None),
        names_every_used_group=bool(dump.pg_status) and dump.pg_status.keys() <= set(ids.values()),
    )


def _members(config: GroupConfig) -> list[int]:
    try:
        if isinstance(config.ranks, str):
            return msgspec.json.decode(config.ranks or "[]", type=_Ranks)
        return msgspec.convert(config.ranks, _Ranks)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableError(f"The dump is damaged in the ranks of a group: {error}.") from error


def _ids_by_name(dump: Dump) -> dict[str, int]:
    """Entries tell which counters are which group's. For a group without entries, only the order of creation does."""
    known = {entry.process_group[0]: entry.pg_id for entry in dump.entries if entry.pg_id is not None}
    are_counted = all(name.isascii() and name.isdigit() and len(name) < 10 for name in dump.pg_config)
    if not are_counted or len(dump.pg_config) != len(dump.pg_status):
        return known
    in_order = dict(zip(sorted(dump.pg_config, key=int), sorted(dump.pg_status), strict=True))
    return in_order if known.items() <= in_order.items() else known
