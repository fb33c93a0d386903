"""What a snapshot's pickle holds."""

from typing import Annotated

import msgspec

from tracelens.readers.stacks import RawFrames

MAX_DEVICES = 256

Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Microseconds = Annotated[int, msgspec.Meta(ge=-1, lt=2**62 // 1000)]


class OldHistory(msgspec.Struct, gc=False):
    real_size: Bytes | None = None
    frames: RawFrames = None


class Block(msgspec.Struct, gc=False):
    size: Bytes
    state: str
    requested_size: Bytes | None = None
    # In the old layout, blocks have no address but tile their segment in order, and the frames are in `history`.
    address: int | None = None
    frames: RawFrames = None
    history: list[OldHistory] | None = None


class Segment(msgspec.Struct, gc=False):
    address: int
    total_size: Bytes
    blocks: list[Block]
    device: Annotated[int, msgspec.Meta(ge=0, lt=MAX_DEVICES)] = 0
    is_expandable: bool = False


class Entry(msgspec.Struct, gc=False):
    action: str
    addr: int = 0
    size: Bytes = 0
    time_us: Microseconds | None = None
    device_free: Bytes | None = None
    frames: RawFrames = None


class AllocatorSettings(msgspec.Struct):
    expandable_segments: bool = False


class Snapshot(msgspec.Struct):
    # The state at the dump, of all devices.
    segments: list[Segment]
    # For each device, its history, oldest first.
    device_traces: Annotated[list[list[Entry]], msgspec.Meta(max_length=MAX_DEVICES)] = []
    allocator_settings: AllocatorSettings | None = None
