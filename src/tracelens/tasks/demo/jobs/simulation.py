"""Playing a plan: every rank has a clock, and collectives make the early ones wait.

The noise: each kernel 3%, each step of a rank 2%, each device 1% and each link 4% for the whole job, a slow first
step, and now and then a stall. Every host's clock has its own offset.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tracelens.tasks.demo.jobs.plan import RANKS_PER_HOST, Plan

MS = 10**6
MIB = 2**20
_EPOCH_NS = 1_767_225_600 * 10**9
_RATE_BYTES_PER_NS = {"HCCS": 19.0, "RDMA": 23.0}
_LATENCY_NS = 120_000
_BUCKET_BYTES = 40 * 10**6
_ACTIVATION_BYTES = 16 * 10**6
_STALL_CHANCE = 0.02


class Operator(NamedTuple):
    type: str
    host_name: str
    duration_ns: int
    core: str = "AI_VECTOR_CORE"
    input_shapes: str = "4096,4096"
    output_shapes: str = "4096,4096"


_LAYER = (
    Operator("LayerNorm", "aten::native_layer_norm", 350_000),
    Operator("MatMulV2", "aten::mm", 2_400_000, "AI_CORE", "4096,4096;4096,12288", "4096,12288"),
    Operator("Softmax", "aten::_softmax", 600_000),
    Operator("MatMulV2", "aten::mm", 850_000, "AI_CORE", "4096,4096;4096,4096"),
    Operator("Gelu", "aten::gelu", 300_000),
    Operator("Cast", "aten::_to_copy", 60_000),
)
_OPTIMISER = Operator("ApplyAdamW", "aten::_fused_adamw_", 2 * MS)
_OUTPUT_LAYER = Operator("MatMulV2", "aten::mm", 3_200_000, "AI_CORE", "4096,4096;4096,16384", "4096,16384")


class Kernel(NamedTuple):
    step: int
    start_ns: int
    duration_ns: int
    operator: Operator


class Exchange(NamedTuple):
    """One rank's part in a collective. `sent` is what went to `receiver`, in `transit_ns`."""

    step: int
    start_ns: int
    duration_ns: int
    operator: str
    group: list[int]
    sequence: int
    bytes: int
    receiver: int
    sent: int
    transit_ns: int


class StepMark(NamedTuple):
    step: int
    start_ns: int
    duration_ns: int
    input_ns: int


@dataclass
class RankLog:
    rank: int
    # Added to every instant when it is written.
    clock_offset_ns: int
    speed: float
    link_speed: float
    now: int = 0
    link_free_at: int = 0
    pace: float = 1
    kernels: list[Kernel] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    steps: list[StepMark] = field(default_factory=list)
    # Instants, and the bytes allocated from then on.
    memory: list[tuple[int, int]] = field(default_factory=list)


def transport_between(sender: int, receiver: int) -> str:
    return "HCCS" if sender // RANKS_PER_HOST == receiver // RANKS_PER_HOST else "RDMA"


def simulate(plan: Plan) -> list[RankLog]:
    job = _Job(plan)
    for step in range(1, plan.steps + 1):
        job.play(step)
    return job.logs


class _Job:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._chance = chance = random.Random(plan.seed)
        self._step = 0
        self._sequence = 0
        offsets = [_EPOCH_NS + chance.randrange(50 * MS) for _ in range(plan.ranks // RANKS_PER_HOST + 1)]
        self.logs = [
            RankLog(rank, offsets[rank // RANKS_PER_HOST], chance.gauss(1, 0.01), chance.gauss(1, 0.04))
            for rank in range(plan.ranks)
        ]

    def play(self, step: int) -> None:
        plan, self._step = self._plan, step
        starts = [log.now for log in self.logs]
        waits = [self._read_input(log) for log in self.logs]
        bucket = int(_BUCKET_BYTES * (plan.between(8, 25) if plan.fault == "exposed_communication" else 1))
        self._each(self._forward)
        self._between_stages()
        self._each(self._output_layer)
        self._each(lambda log: self._layers(log, 1))
        self._all_reduce(bucket, blocks=False)
        self._each(lambda log: self._layers(log, -1))
        self._between_stages()
        self._all_reduce(bucket, blocks=True)
        for _ in range(int(plan.between(50, 200)) if plan.fault == "small_packets" else 2):
            self._all_reduce(4096, blocks=True)
        self._each(lambda log: self._run(log, _OPTIMISER))
        for log, start, wait in zip(self.logs, starts, waits, strict=True):
            log.now += 50_000
            log.steps.append(StepMark(step, start, log.now - start, wait))

    def _each(self, act: Callable[[RankLog], None]) -> None:
        for log in self.logs:
            act(log)

    def _read_input(self, log: RankLog) -> int:
        plan, chance = self._plan, self._chance
        slowness = plan.between(1.12, 1.6) if plan.has("slow_rank", log.rank) else 1
        log.pace = slowness / log.speed * chance.gauss(1, 0.02) * (1.4 if self._step == 1 else 1)
        wait = chance.uniform(0.3, 1.2) + (plan.between(12, 60) if plan.has("input_bound", log.rank) else 0)
        wait_ns = int((wait + (chance.uniform(5, 30) if chance.random() < _STALL_CHANCE else 0)) * MS)
        log.now += wait_ns + 200_000
        return wait_ns

    def _forward(self, log: RankLog) -> None:
        plan = self._plan
        self._layers(log, 1)
        self._output_layer(log)
        if plan.has("ai_cpu_fallback", log.rank):
            self._run(log, Operator("Sort", "aten::sort", int(plan.between(4, 20) * MS), "AI_CPU"))
        if plan.has("conversion", log.rank):
            for _ in range(round(plan.between(10, 40))):
                self._run(log, Operator("TransData", "aten::contiguous", 500_000))

    def _output_layer(self, log: RankLog) -> None:
        if self._plan.has("stage_imbalance", log.rank):
            for _ in range(round(self._plan.between(2, 6))):
                self._run(log, _OUTPUT_LAYER)

    def _layers(self, log: RankLog, memory_change: int) -> None:
        plan = self._plan
        # Earlier stages hold the activations of more micro-batches.
        held: float = (6000 + 1500 * (plan.stages - plan.stage_of(log.rank))) * MIB
        held *= plan.between(1.4, 2) if plan.has("memory_imbalance", log.rank) else 1
        held += int(self._step * plan.between(40, 150) * MIB) if plan.has("memory_growth", log.rank) else 0
        for layer in range(plan.layers):
            alive = layer if memory_change > 0 else plan.layers - layer - 1
            log.memory.append((log.now + 100_000, int(held) + alive * 400 * MIB + self._chance.randrange(8) * MIB))
            for operator in _LAYER:
                self._run(log, operator)

    def _run(self, log: RankLog, operator: Operator) -> None:
        chance, is_starved = self._chance, self._plan.has("host_bound", log.rank)
        log.now += chance.randrange(2000, 9000) + (int(self._plan.between(0.25, 1) * MS) if is_starved else 0)
        duration = int(operator.duration_ns * log.pace * chance.gauss(1, 0.03))
        log.kernels.append(Kernel(self._step, log.now, duration, operator))
        log.now += duration

    def _between_stages(self) -> None:
        if self._plan.stages > 1:
            for rank in range(self._plan.stage_size):
                group = self._plan.pipeline_group(rank)
                self._exchange("batchSendRecv", group, _ACTIVATION_BYTES, _ACTIVATION_BYTES, blocks=True)
            self._sequence += 1

    def _all_reduce(self, size: int, *, blocks: bool) -> None:
        count = self._plan.stage_size
        for rank in range(0, self._plan.ranks, count):
            self._exchange(
                "allReduce", self._plan.data_group(rank), size, 2 * size * (count - 1) // count, blocks=blocks
            )
        self._sequence += 1

    def _exchange(self, operator: str, group: list[int], size: int, sent: int, *, blocks: bool) -> None:
        plan, members = self._plan, [self.logs[rank] for rank in group]
        receivers = group[1:] + group[:1]
        transits = []
        for log, receiver in zip(members, receivers, strict=True):
            rate = (
                _RATE_BYTES_PER_NS[transport_between(log.rank, receiver)] * log.link_speed * self._chance.gauss(1, 0.02)
            )
            if operator == "allReduce" and plan.has("slow_link", log.rank):
                rate /= plan.between(1.7, 5)
            transits.append(int(sent / rate) + 1)
        starts = [max(log.now, log.link_free_at) + 3000 for log in members]
        end = max(starts) + max(transits) + _LATENCY_NS
        for log, start, receiver, transit in zip(members, starts, receivers, transits, strict=True):
            log.link_free_at = end + self._chance.randrange(5000)
            duration = log.link_free_at - start
            log.exchanges.append(
                Exchange(self._step, start, duration, operator, group, self._sequence, size, receiver, sent, transit)
            )
            log.now = log.link_free_at if blocks else log.now
