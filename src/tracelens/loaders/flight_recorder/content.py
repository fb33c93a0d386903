"""What a dump holds, as a pickle or as JSON."""

from typing import Annotated

import msgspec

from tracelens.readers.stacks import RawFrames

Count = Annotated[int, msgspec.Meta(ge=-1, lt=2**62)]


class Entry(msgspec.Struct, gc=False):
    # The group's name and its description.
    process_group: tuple[str, str]
    collective_seq_id: Count
    profiling_name: str
    # Counts this rank's groups, so one number means different groups on different ranks.
    pg_id: int | None = None
    p2p_seq_id: int = 0
    is_p2p: bool = False
    record_id: int | None = None
    input_sizes: list[list[int]] = []
    input_dtypes: list[str] = []
    state: str = "scheduled"
    retired: bool = False
    time_created_ns: Count | None = None
    # JSON has 0 for a time that is unknown.
    time_discovered_completed_ns: int | None = None
    timeout_ms: int | None = None
    frames: RawFrames = None


class GroupConfig(msgspec.Struct):
    desc: str = ""
    # Text such as "[0, 8]". gloo leaves it empty.
    ranks: str | list[int] = "[]"


class GroupStatus(msgspec.Struct):
    last_enqueued_collective: Count = -1
    last_completed_collective: Count = -1


class Dump(msgspec.Struct):
    # By name.
    pg_config: dict[str, GroupConfig] = {}
    # By pg_id.
    pg_status: dict[int, GroupStatus] = {}
    # Oldest first. JSON leaves the key out when there are none.
    entries: list[Entry] = []
    version: str | None = None
