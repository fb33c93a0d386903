"""A synthetic MindSpore profile: one Ascend card that waits for a slow map operator."""

import itertools
import json
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tracelens.loaders.mindspore.memory import MEMORY_MESSAGES
from tracelens.tasks.demo.base import DemoRun, write_csv, write_json
from tracelens.tasks.demo.graphs import Operator, write_graph

_STEPS = 30
_BATCH = 256
_WIDTHS = (4096, 8192, 8192, 2048, 1000)
_FIRST_TICK = 5_000_000_000
_TICKS_PER_US = 100
_FLOPS_PER_US = 60e6
_WAIT_US = 3000
_HOST_MS = 800_000


@dataclass(frozen=True)
class _Node:
    name: str
    type: str
    inputs: Sequence[tuple[int, ...]]
    output: tuple[int, ...]
    micros: int
    last_use: int


def _nodes() -> list[_Node]:
    """A stack of dense layers. An activation lives until its layer's gradient is made."""
    layers = list(enumerate(itertools.pairwise(_WIDTHS)))
    count = len(layers)
    nodes: list[_Node] = []

    def add(scope: str, kind: str, inputs: list[tuple[int, ...]], output: tuple[int, ...], last_use: int) -> None:
        work = 2 * math.prod(output) * inputs[0][-1] if kind == "MatMul" else 10 * math.prod(output)
        micros = 20 + round(work / _FLOPS_PER_US)
        nodes.append(_Node(f"{scope}/{kind}-op{len(nodes)}", kind, inputs, output, micros, last_use))

    for layer, (wide, out) in layers:
        add(f"Default/fc{layer}-Dense", "MatMul", [(_BATCH, wide), (wide, out)], (_BATCH, out), len(nodes) + 1)
        add(f"Default/fc{layer}-Dense", "ReLU", [(_BATCH, out)], (_BATCH, out), 3 * count - 1 - layer)
    for layer, (wide, out) in reversed(layers):
        add(f"Gradients/fc{layer}-Dense", "MatMul", [(wide, _BATCH), (_BATCH, out)], (wide, out), 3 * count + layer)
    for _, (wide, out) in layers:
        add("Default/optimizer-Momentum", "ApplyMomentum", [(wide, out)], (1,), len(nodes))
    return nodes


def _write_operators(folder: Path, nodes: list[_Node]) -> None:
    def tensors(node: _Node) -> str:
        shapes = {f"input_{slot}": shape for slot, shape in enumerate(node.inputs)} | {"output_0": node.output}
        described = {"format": "DEFAULT", "data_type": "FLOAT16"}
        return json.dumps({name: {**described, "shape": shape} for name, shape in shapes.items()})

    write_csv(
        folder / "framework_raw_0.csv",
        "task_id,stream_id,block_dim,full_op_name,op_name,op_type,subgraph,op_info",
        (
            [task, 2, 32, node.name, node.name.split("/")[-1], node.type, node.name.split("/")[0], tensors(node)]
            for task, node in enumerate(nodes)
        ),
    )
    write_csv(
        folder / "aicore_intermediate_0_detail.csv",
        "full_kernel_name,execution_time,execution_frequency",
        ([node.name, node.micros / 1000, _STEPS] for node in nodes),
    )


def _write_steps(folder: Path, nodes: list[_Node], waits: list[int]) -> None:
    events: list[dict[str, object]] = []
    steps = []
    now = 0

    def span(name: str, lane: int, start: int, end: int, **more: int) -> None:
        events.append({"name": name, "ph": "X", "pid": 0, "tid": lane, "ts": start, "dur": end - start, **more})

    for step, wait in enumerate(waits, 1):
        start = now
        forward = backward_end = now = now + wait
        for node in nodes:
            *scopes, name = node.name.split("/")
            span(name, 2, now, now + node.micros)
            for level, scope in enumerate(scopes):
                span(scope, 100001, now, now + node.micros, scope_level=level)
            now += node.micros
            backward_end = now if scopes[0] == "Gradients" else backward_end
        span(str(step), 100000, start, now)
        points = [_FIRST_TICK + micros * _TICKS_PER_US for micros in (start, now, forward, backward_end)]
        phases = [micros * _TICKS_PER_US for micros in (now - start, wait, backward_end - forward, now - backward_end)]
        steps.append([step, *points[:2], phases[0], *points[2:], *phases[1:]])
    mean = ["-", *(sum(column) // (len(steps) - 1) for column in list(zip(*steps[1:], strict=True))[1:])]
    header = "step_num,start_point,end_point,total,fp_point,bp_point,iteration_interval,fp_and_bp,tail"
    write_csv(folder / "step_trace_raw_0_detail_time.csv", header, [*steps, mean])
    (folder / "min_cycle_counter_0.txt").write_text(str(_FIRST_TICK), encoding="utf-8")
    lanes = {2: "Stream 2", 100000: "Steps"}
    labels = [{"name": "thread_name", "ph": "M", "pid": 0, "tid": tid, "args": {"name": lanes[tid]}} for tid in lanes]
    write_json(folder / "ascend_timeline_display_0.json", [*labels, *events])


def _write_memory(folder: Path, nodes: list[_Node]) -> None:
    memory = MEMORY_MESSAGES.message_class("Memory")(capacity_bytes=30 * 2**30)
    weights = sum(math.prod(node.inputs[0]) for node in nodes if node.type == "ApplyMomentum")
    last_gradient = [node for node in nodes if node.name.startswith("Gradients")][-1]
    graph = memory.graphs.add(
        id=1, static_bytes=8 * weights, forward_start=nodes[0].name.encode(), backward_end=last_gradient.name.encode()
    )
    for number, node in enumerate(nodes):
        graph.nodes.add(name=node.name.encode(), id=number, outputs=[number])
        size = 2 * math.prod(node.output)
        graph.tensors.add(id=number, size=size, life_start=number, life_end=node.last_use, lifetime=b"LifeLongNone")
    (folder / "memory_usage_0.pb").write_bytes(memory.SerializeToString())


def _write_pipeline(folder: Path, waits: list[int], chance: random.Random) -> None:
    queues = {"BatchOp": (0, 0, 0, 1), "MapOp": (0, 0, 0, 0, 1), "ImageFolderOp": (15, 16, 16, 16)}
    operators = [
        {
            "op_id": number,
            "op_type": kind,
            "num_workers": 1,
            "children": [number + 1] if number + 1 < len(queues) else [],
            "metrics": {"output_queue": {"length": 16, "size": chance.choices(fills, k=_STEPS)}},
        }
        for number, (kind, fills) in enumerate(queues.items())
    ]
    write_json(folder / "pipeline_profiling_0.json", {"sampling_interval": 5, "op_info": operators})
    stamps = [_HOST_MS + 5 * step for step in range(_STEPS)]
    lines = [
        f"{kind} {extra} {batch} {value} {stamp}\n"
        for batch, (wait, stamp) in enumerate(zip(waits, stamps, strict=True), 1)
        for kind, extra, value in ((0, 0, wait // 1000), (0, 1, 1), (0, 2, wait // 1000 + 1), (1, 16, int(wait < 1000)))
    ]
    (folder / "device_queue_profiling_0.txt").write_text("".join(lines), encoding="utf-8")

    def use(**percents: int) -> dict[str, list[int]]:
        return {f"{name}_utilization": [percent] * _STEPS for name, percent in percents.items()}

    cpu = {
        "sampling_interval": 5,
        "cpu_processor_num": 8,
        "time_stamp": stamps,
        "device_info": use(user=16, sys=2, io=1, idle=81),
        "process_info": use(user=15, sys=2),
        "op_info": [{"op_id": number, "metrics": use(user=user, sys=0)} for number, user in enumerate((1, 12, 2))],
    }
    write_json(folder / "minddata_cpu_utilization_0.json", cpu)


def _write_model_graph(run: Path, nodes: list[_Node]) -> None:
    count = len(_WIDTHS) - 1
    gradients, updates = nodes[2 * count : 3 * count][::-1], nodes[3 * count :]
    activations = ["images", *(node.name for node in nodes[1 : 2 * count : 2])]
    parameters: dict[str, Sequence[int]] = {"images": (_BATCH, _WIDTHS[0])}
    inputs = {}
    for layer in range(count):
        weight, product, active = f"fc{layer}.weight", nodes[2 * layer], nodes[2 * layer + 1]
        parameters[weight] = product.inputs[1]
        later = gradients[layer + 1] if layer + 1 < count else active
        inputs[product.name] = [activations[layer], weight]
        inputs[active.name] = [product.name]
        inputs[gradients[layer].name] = [activations[layer], later.name]
        inputs[updates[layer].name] = [weight, gradients[layer].name]
    operators = [Operator(node.name, inputs[node.name], node.output) for node in nodes]
    write_graph(run / "ms_output.pb", operators, parameters)


def write_slow_input(run: Path) -> None:
    folder = run / "profiler"
    folder.mkdir()
    chance = random.Random(1)
    nodes = _nodes()
    waits = [0, *(_WAIT_US + chance.randrange(600) for _ in range(_STEPS - 1))]
    info = {"context_mode": "graph", "rank_id": "0", "rank_size": 1, "stage_num": 1, "ms_version": "synthetic"}
    write_json(folder / "profiler_info_0.json", info)
    _write_operators(folder, nodes)
    _write_steps(folder, nodes, waits)
    _write_memory(folder, nodes)
    _write_pipeline(folder, waits, chance)
    _write_model_graph(run, nodes)


RUNS = [
    DemoRun(
        "synthetic-mindspore-slow-input",
        "The dataset's map operator is too slow, so the device waits for input.",
        write_slow_input,
    )
]
