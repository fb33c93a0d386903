"""Sample tensor dumps: a small float16 classifier in the Ascend format, once sound and once with a wrong scale."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tracelens.loaders.dumps.container import DUMP_MESSAGES
from tracelens.loaders.dumps.dtypes import DTYPES
from tracelens.loaders.dumps.layouts import LAYOUTS, to_fractal_z
from tracelens.model.tensors import Tensor
from tracelens.tasks.demo.base import DemoRun
from tracelens.tasks.demo.graphs import Operator, write_graph

_ITERATIONS = 3
_BAD_ITERATION = 1
_STREAM = 7
_FIRST_TIME_US = 1_760_000_000_000_000
_BLOCK = 16


@dataclass(frozen=True)
class _Slot:
    host: Tensor
    layout: str = "ND"

    def device(self) -> Tensor:
        if self.layout == "FRACTAL_Z":
            return to_fractal_z(self.host)
        if self.layout == "NC1HWC0":
            count, channels, height, width = self.host.shape
            padded = np.pad(self.host, [(0, 0), (0, -channels % _BLOCK), (0, 0), (0, 0)])
            return padded.reshape(count, -1, _BLOCK, height, width).transpose(0, 1, 3, 4, 2)
        if self.layout == "FRACTAL_NZ":
            padded = np.pad(self.host, [(0, -length % _BLOCK) for length in self.host.shape])
            return padded.reshape(len(padded) // _BLOCK, _BLOCK, -1, _BLOCK).transpose(2, 0, 1, 3)
        return self.host


def _operators(iteration: int, scale: float) -> Iterator[tuple[str, Sequence[_Slot], _Slot]]:
    """Each operator's name, inputs and output, in order."""
    weights, batch = np.random.default_rng(0), np.random.default_rng(1 + iteration)
    kernel = _Slot(weights.normal(0, 0.3, (20, 3, 3, 3)).astype("<f2"), "FRACTAL_Z")
    dense = _Slot(weights.normal(0, 0.5, (20, 10)).astype("<f2"), "FRACTAL_NZ")
    images = _Slot(batch.normal(0, 1, (8, 3, 12, 12)).astype("<f2"), "NC1HWC0")
    windows = np.lib.stride_tricks.sliding_window_view(images.host.astype(np.float32), (3, 3), (2, 3))
    features = _Slot(np.einsum("nchwij,fcij->nfhw", windows, kernel.host).astype("<f2"), "NC1HWC0")
    yield "conv/Conv2D", [images, kernel], features
    active = _Slot(np.maximum(features.host, 0), "NC1HWC0")
    yield "conv/Relu", [features], active
    pooled = _Slot(active.host.mean((2, 3)), "FRACTAL_NZ")
    yield "pool/ReduceMean", [active], pooled
    logits = _Slot(pooled.host @ dense.host, "FRACTAL_NZ")
    yield "head/MatMul", [pooled, dense], logits
    scaled = _Slot(logits.host * np.float16(scale))
    yield "head/Muls", [logits], scaled
    powers = _Slot(np.exp(scaled.host))
    yield "softmax/Exp", [scaled], powers
    totals = _Slot(powers.host.sum(1, keepdims=True))
    yield "softmax/ReduceSum", [powers], totals
    yield "softmax/RealDiv", [powers, totals], _Slot(powers.host / totals.host)


def _write_model_graph(folder: Path) -> None:
    executed = list(_operators(0, 0.25))
    names = {id(output): f"Default/{scope}-op{task}" for task, (scope, _, output) in enumerate(executed, 1)}
    given = [slot for _, inputs, _ in executed for slot in inputs if id(slot) not in names]
    names.update(zip(map(id, given), ("images", "conv.weight", "head.weight"), strict=True))
    operators = [
        Operator(names[id(output)], [names[id(slot)] for slot in inputs], output.host.shape)
        for _, inputs, output in executed
    ]
    parameters = {names[id(slot)]: slot.host.shape for slot in given}
    write_graph(folder / "rank_0" / "graphs" / "ms_output_trace_code_graph_0.pb", operators, parameters)


def _write(folder: Path, *, is_faulty: bool) -> None:
    _write_model_graph(folder)
    for iteration in range(_ITERATIONS):
        (place := folder / "rank_0" / "Classifier" / "0" / str(iteration)).mkdir(parents=True)
        with np.errstate(all="ignore"):
            operators = list(_operators(iteration, 16 if is_faulty and iteration >= _BAD_ITERATION else 0.25))
        for task, (scope, inputs, output) in enumerate(operators, 1):
            time_us = _FIRST_TIME_US + iteration * 100_000 + task * 400
            name = f"Default/{scope}-op{task}"
            file = f"{scope.partition('/')[2]}.{name.replace('/', '_')}.{task}.{_STREAM}.{time_us}"
            (place / file).write_bytes(_container(name, time_us, inputs, output))
            if not np.isfinite(output.host).all() and all(np.isfinite(slot.host).all() for slot in inputs):
                record = _container("Node_OpDebug", time_us + 50, [], _Slot(_overflow_record(task)))
                (place / f"Opdebug.Node_OpDebug.0.25.{time_us + 50}").write_bytes(record)


def _overflow_record(task: int) -> Tensor:
    words = (0, _STREAM, task, 0, 0xFFFF, 0xFFFF, 0x1240_0000_0000, 0x1240_0001_0000, 2, 0, 32)
    return np.frombuffer(struct.pack("<6I11Q", 0x5A5A5A5A, 0, 1, 1, 0, 88, *words).ljust(2048, b"\0"), np.uint8)


def _container(name: str, time_us: int, inputs: Sequence[_Slot], output: _Slot) -> bytes:
    header = DUMP_MESSAGES.message_class("Header")(version=b"2.0", time_us=time_us, op_name=name.encode())
    for slot in (*inputs, output):
        device = slot.device()
        (header.output if slot is output else header.input).add(
            dtype=DTYPES.index(device.dtype.name),
            layout=LAYOUTS.index(slot.layout),
            shape={"axes": device.shape},
            size=device.nbytes,
            original_shape={"axes": slot.host.shape},
        )
    payloads = b"".join(slot.device().tobytes() for slot in (*inputs, output))
    return b"".join([struct.pack("<Q", header.ByteSize()), header.SerializeToString(), payloads])


RUNS = [
    DemoRun(
        "synthetic-dump-good",
        "A healthy dump, to compare synthetic-dump-overflow with.",
        partial(_write, is_faulty=False),
    ),
    DemoRun(
        "synthetic-dump-overflow",
        f"From iteration {_BAD_ITERATION}, Muls uses the wrong scale, and Exp overflows float16.",
        partial(_write, is_faulty=True),
    ),
]
