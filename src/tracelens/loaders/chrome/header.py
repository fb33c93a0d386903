"""What Kineto's header says about the rank, its groups and its device."""

from typing import TypeVar

import msgspec

from tracelens.model.arguments import DECODE_ERRORS
from tracelens.model.drafts import RecordingDraft
from tracelens.model.rank_lists import MAX_GROUP, ranks_in
from tracelens.readers.chrome.trace import Trace

Value = TypeVar("Value")

# By architecture (9, 4 is gfx94x), compute units and GiB of memory.
_AMD_BY_SHAPE: dict[tuple[int | None, ...], str] = {
    (9, 4, 304, 192): "AMD Instinct MI300X",
    (9, 4, 304, 256): "AMD Instinct MI325X",
}


class _Group(msgspec.Struct):
    pg_name: str | int = ""
    pg_desc: str | None = None
    pg_size: int = 0
    ranks: object = []


class _Groups(msgspec.Struct):
    pg_config: list[_Group] = []


class _Distributed(msgspec.Struct):
    rank: int | None = None
    world_size: int | None = None
    backend: str | None = None


class _Device(msgspec.Struct):
    id: int | None = None
    name: str = ""
    memory: int | None = msgspec.field(name="totalGlobalMem", default=None)
    warp_size: int | None = msgspec.field(name="warpSize", default=None)
    major: int | None = msgspec.field(name="computeMajor", default=None)
    minor: int | None = msgspec.field(name="computeMinor", default=None)
    units: int | None = msgspec.field(name="numSms", default=None)

    def described(self) -> str:
        """ROCm can leave the name empty. Only AMD's GPUs run 64 threads in step."""
        if self.name.strip() or self.warp_size != 64 or not self.units:
            return self.name.strip()
        gib = round((self.memory or 0) / 2**30)
        known = _AMD_BY_SHAPE.get((self.major, self.minor, self.units, gib))
        return known or f"unnamed AMD GPU with {self.units} compute units"


def identify(trace: Trace, busy_devices: set[str], draft: RecordingDraft) -> int | None:
    """Add the facts to the draft, and return the rank if it is recorded."""
    distributed = _header(trace, "distributedInfo", _Distributed) or _Distributed()
    if distributed.world_size is not None and 0 < distributed.world_size < 2**31:
        draft.world_size = distributed.world_size
    listed = _header(trace, "deviceProperties", list[_Device]) or []
    devices = [device for device in listed if str(device.id) in busy_devices]
    # ROCm numbers a kernel's device in another way than this list does.
    if busy_devices and not devices and len({device.described() for device in listed}) == 1:
        devices = listed
    if sizes := [device.memory for device in devices if device.memory and 0 < device.memory < 2**62]:
        draft.tables["device"] = {"memory_bytes": [min(sizes)]}
    groups = (_header(trace, "distributedInfo", _Groups) or _Groups()).pg_config
    draft.tables["groups"] = {
        "group": [str(group.pg_name) for group in groups],
        "purpose": [group.pg_desc for group in groups],
        # The first is the default group, whose list may be left empty.
        "ranks": [
            ranks_in(group.ranks, group.pg_size)
            or (list(range(min(group.pg_size, MAX_GROUP))) if group is groups[0] else [])
            for group in groups
        ],
    }
    facts = {
        "device": ", ".join(sorted({device.described() for device in devices} - {""})),
        "backend": distributed.backend,
        "host": _header(trace, "host_name", str),
    }
    draft.facts |= {key: value for key, value in facts.items() if value}
    return distributed.rank if distributed.rank is not None and 0 <= distributed.rank < 2**31 else None


def _header(trace: Trace, key: str, shape: type[Value]) -> Value | None:
    try:
        return msgspec.json.decode(trace.header.get(key, b""), type=shape, strict=False)
    except DECODE_ERRORS:
        return None
