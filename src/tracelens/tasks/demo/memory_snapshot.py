"""A memory snapshot of a job that keeps its logits until the device is full."""

import contextlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tracelens.tasks.demo.base import DemoRun

MIB = 2**20
Frames = Sequence[dict[str, object]]

_START_US = 1_750_000_000_000_000
_LAYERS = 12


def frame(filename: str, line: int, name: str) -> dict[str, object]:
    return {"filename": filename, "line": line, "name": name}


MODULE_CALL = frame("/venv/site-packages/torch/nn/modules/module.py", 1784, "_call_impl")


class DeviceFullError(Exception):
    """The refusal is in the history."""


@dataclass
class _Segment:
    address: int
    size: int
    # Of the block that is in use, if any.
    requested: int | None = None
    frames: Frames = ()


@dataclass
class Allocator:
    """A caching allocator in which each block has a segment of its own."""

    capacity: int
    history: list[dict[str, object]] = field(default_factory=list)
    _segments: dict[int, _Segment] = field(default_factory=dict)

    def allocate(self, size: int, frames: Frames = ()) -> int:
        cached = (each for each in self._segments.values() if each.requested is None and each.size == size)
        segment = next(cached, None) or self._reserve(size, frames)
        segment.requested, segment.frames = size, frames
        self._log("alloc", addr=segment.address, size=size, frames=list(frames))
        return segment.address

    def free(self, *addresses: int) -> None:
        for address in addresses:
            segment = self._segments[address]
            for action in ("free_requested", "free_completed"):
                self._log(action, addr=address, size=segment.size, frames=[])
            segment.requested, segment.frames = None, ()

    def snapshot(self) -> dict[str, object]:
        segments = []
        for each in self._segments.values():
            state = "inactive" if each.requested is None else "active_allocated"
            block = {"address": each.address, "size": each.size, "requested_size": each.size, "state": state}
            blocks = [block | {"frames": list(each.frames)}]
            segments.append({"device": 0, "address": each.address, "total_size": each.size, "blocks": blocks})
        return {"segments": segments, "device_traces": [list(self.history)]}

    def _reserve(self, size: int, frames: Frames) -> _Segment:
        if self._device_free() < size:
            for cached in [each for each in self._segments.values() if each.requested is None]:
                self._log("segment_free", addr=cached.address, size=cached.size, frames=[])
                del self._segments[cached.address]
        if self._device_free() < size:
            self._log("oom", size=size, device_free=self._device_free(), frames=list(frames))
            raise DeviceFullError
        segment = _Segment((len(self.history) + 1) << 40, size)
        self._segments[segment.address] = segment
        self._log("segment_alloc", addr=segment.address, size=size, frames=[])
        return segment

    def _device_free(self) -> int:
        return self.capacity - sum(segment.size for segment in self._segments.values())

    def _log(self, action: str, **fields: object) -> None:
        self.history.append({"action": action, "stream": 0, "time_us": _START_US + 900 * len(self.history), **fields})


def _in_train(line: int, *inner: dict[str, object]) -> Frames:
    return [*inner, frame("/job/train.py", line, "train"), frame("/job/train.py", 92, "<module>")]


def _in_model(line: int, name: str) -> Frames:
    return _in_train(61, frame("/job/model.py", line, name), MODULE_CALL)


def _step(allocator: Allocator) -> None:
    batch = allocator.allocate(16 * MIB, _in_train(59))
    activations = []
    for _ in range(_LAYERS):
        scores = allocator.allocate(512 * MIB, _in_model(34, "attention"))
        activations.append(allocator.allocate(192 * MIB, _in_model(37, "attention")))
        allocator.free(scores)
        activations.append(allocator.allocate(256 * MIB, _in_model(52, "feed_forward")))
    logits = allocator.allocate(768 * MIB, _in_model(78, "head"))
    allocator.allocate(384 * MIB, _in_train(66, frame("/job/metrics.py", 18, "remember")))
    allocator.free(logits)
    backward = [frame("??", 0, "torch::autograd::generated::MmBackward0::apply()")]
    for activation in reversed(activations):
        allocator.free(allocator.allocate(256 * MIB, backward), activation)
    allocator.free(batch)


def _write(folder: Path) -> None:
    allocator = Allocator(capacity=16 * 1024 * MIB)
    for _ in range(_LAYERS):
        allocator.allocate(128 * MIB, _in_train(41, frame("/job/model.py", 21, "__init__")))
        allocator.allocate(256 * MIB, _in_train(44, frame("/job/optimiser.py", 30, "init_state")))
    with contextlib.suppress(DeviceFullError):
        while True:
            _step(allocator)
    (folder / "rank0_memory_snapshot.pickle").write_bytes(pickle.dumps(allocator.snapshot(), protocol=4))


RUNS = [DemoRun("synthetic-out-of-memory", "metrics.py:18 keeps 384 MiB of each step, until the GPU is full.", _write)]
