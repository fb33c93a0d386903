"""Synthetic traces of any size, with the mix of events and arguments of a real training profile."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

OPERATORS_PER_STEP = 2000
_TYPES = ("mm", "addmm", "bmm", "add", "mul", "gelu", "native_layer_norm", "_softmax", "copy_", "sum", "index", "cat")


def _microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03d}"


def _span(category: str, name: str, lane: str, ts: str, duration_ns: int, args: str) -> str:
    return (
        f'{{"ph": "X", "cat": "{category}", "name": "{name}", {lane}, "ts": {ts}, '
        f'"dur": {_microseconds(duration_ns)}, "args": {{{args}}}}}'
    )


def _kineto(number: int, now: int, length: int, kind: str, size: int) -> list[str]:
    host, is_collective = '"pid": 4242, "tid": 4242', number % 100 == 99
    stream = 20 if is_collective else 7
    device, ids = f'"pid": 0, "tid": {stream}', f'"External id": {number}, "correlation": {number}'
    inputs = (
        f'"External id": {number}, "Sequence number": {number}, "Fwd thread id": 0, "Ev Idx": {number}, '
        f'"Input Dims": [[{size}, 1024], [1024, {size}]], "Input type": ["c10::BFloat16", "c10::BFloat16"]'
    )
    shape = (
        f'{ids}, "device": 0, "context": 1, "stream": {stream}, "registers per thread": 64, "shared memory": 0, '
        f'"blocks per SM": 1.2, "warps per SM": 4.8, "grid": [{size}, 1, 1], "block": [128, 1, 1]'
    )
    kernel = (
        "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
        if is_collective
        else f"void at::native::{kind}_kernel<{size}, 4>(int)"
    )
    flow = f'"id": {number}, "cat": "ac2g", "name": "ac2g"'
    return [
        _span(
            "cpu_op",
            "autograd::engine::evaluate_function",
            host,
            _microseconds(now),
            19_000,
            f'"External id": {number}',
        ),
        _span("cpu_op", f"aten::{kind}", host, _microseconds(now + 1000), 15_000, inputs),
        _span("cuda_runtime", "cudaLaunchKernel", host, _microseconds(now + 6000), 5000, f'{ids}, "cbid": 211'),
        f'{{"ph": "s", {flow}, {host}, "ts": {_microseconds(now + 6000)}}}',
        _span("kernel", kernel, device, _microseconds(now + 14_000), length, shape),
        f'{{"ph": "f", {flow}, {device}, "ts": {_microseconds(now + 14_000)}, "bp": "e"}}',
    ]


def _ascend(number: int, now: int, length: int, kind: str, size: int) -> list[str]:
    def at(offset: int) -> str:
        return f'"{_microseconds(1_767_225_600 * 10**9 + now + offset)}"'

    host, runtime, is_collective = '"pid": 1, "tid": 1', '"pid": 2, "tid": 1', number % 100 == 99
    device = '"pid": 4, "tid": 1' if is_collective else '"pid": 3, "tid": 2'
    name = f"hcom_allReduce__123_{number}_1" if is_collective else f"aclnn_{kind}_{size}"
    task = '"Model Id": 4294967295, "Task Type": "AI_CORE", "Physic Stream Id": 2, '
    task += f'"Task Id": {number % 65536}, "connection_id": {number}'
    flow = f'"id": {1_767_225_600 * 10**9 + number}, "cat": "async_npu", "name": "torch_to_npu"'
    return [
        _span(
            "cpu_op",
            f"aten::{kind}",
            host,
            at(0),
            15_000,
            f'"Input Dims": "{size},1024;\\r\\n1024,{size}", "Input type": "float;\\r\\nfloat"',
        ),
        _span("enqueue", f"Enqueue@{kind}", host, at(2000), 2000, f'"correlation_id": {number}'),
        _span(
            "",
            "Node@launch",
            runtime,
            at(6000),
            5000,
            f'"Thread Id": 1, "Mode": "launch", "level": "node", "connection_id": {number}',
        ),
        f'{{"ph": "s", {flow}, {host}, "ts": {at(0)}}}',
        _span("", name, device, at(14_000), length, task),
        f'{{"ph": "f", {flow}, {device}, "ts": {at(14_000)}, "bp": "e"}}',
    ]


def _steps(dialect: str, operators: int) -> Iterator[str]:
    chance, now, number = random.Random(1), 0, 0
    for step in range(10**9):
        began, events = now, []
        for _ in range(operators):
            length = chance.randrange(3000, 60_000)
            write = _kineto if dialect == "kineto" else _ascend
            events += write(number, now + 1000, length, chance.choice(_TYPES), 64 * chance.randrange(1, 17))
            now, number = now + max(length + chance.randrange(3000), 21_000), number + 1
        if dialect == "kineto":
            mark = _span(
                "user_annotation",
                f"ProfilerStep#{step}",
                '"pid": 4242, "tid": 4242',
                _microseconds(began),
                now - began,
                "",
            )
        else:
            start = f'"{_microseconds(1_767_225_600 * 10**9 + began)}"'
            mark = _span("cpu_op", f"ProfilerStep#{step}", '"pid": 1, "tid": 1', start, now - began, "")
        yield ",\n".join([mark, *events]) + ",\n"


def write_big_trace(path: Path, dialect: str, megabytes: float, operators_per_step: int = OPERATORS_PER_STEP) -> int:
    """`dialect` is kineto or ascend. Returns the number of events."""
    names = [
        (1, "process", "Python"),
        (2, "process", "CANN"),
        (3, "process", "Ascend Hardware"),
        (4, "process", "HCCL"),
    ]
    names = [(4242, "process", "python")] if dialect == "kineto" else [*names, (4, "thread", "Group 0 Communication")]
    labels = ",\n".join(
        json.dumps({"ph": "M", "name": f"{what}_name", "pid": pid, "tid": 1, "args": {"name": name}})
        for pid, what, name in names
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    events = 0
    with path.open("w") as stream:
        stream.write(
            '{"schemaVersion": 1, "distributedInfo": {"rank": 0}, "traceEvents": [\n' if dialect == "kineto" else "["
        )
        for text in _steps(dialect, operators_per_step):
            stream.write(text)
            events += text.count("\n")
            if stream.tell() >= megabytes * 1e6:
                break
        stream.write(labels + ("]}" if dialect == "kineto" else "]"))
    return events
