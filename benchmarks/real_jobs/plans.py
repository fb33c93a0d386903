"""Seeded plans of CPU jobs, each with one planted fault and its fixed twin. Reading them needs no PyTorch."""

import json
import random
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

# Divisible by every number of micro-batches below.
ROWS = 3360
LAYERS_PER_STAGE = 3
DATA_PARALLEL_STEPS = 12
PIPELINE_STEPS = 4


@dataclass(frozen=True)
class Job:
    """Rank r holds stage r // replicas. A field that is left at its default plants nothing."""

    replicas: int
    layers_by_stage: list[int]
    # A layer multiplies matrices, or stands for a device by a timed wait, so that four ranks fit on two cores.
    computes: bool
    # The wait of one layer for a whole batch, forward and backward together.
    layer_ms: float
    steps: int
    stacks: bool
    shapes: bool
    micro_batches: int = 1
    schedule: str = ""
    slow_ranks: list[int] = field(default_factory=list)
    slowdown: float = 1
    starved_ranks: list[int] = field(default_factory=list)
    load_ms: float = 0
    rows_by_rank_and_step: list[list[int]] = field(default_factory=list)
    collecting_rank_by_step: list[int] = field(default_factory=list)
    heap_objects: int = 0

    @property
    def stages(self) -> int:
        return len(self.layers_by_stage)

    @property
    def world_size(self) -> int:
        return self.stages * self.replicas


@dataclass(frozen=True)
class Case:
    """`code` is the right finding. `culprits` is None for a fault that has none."""

    code: str
    culprits: list[int] | None
    faulty: Job
    fixed: Job

    def save(self, folder: Path) -> None:
        (folder / "case.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Case":
        saved = json.loads((folder / "case.json").read_text())
        return cls(saved["code"], saved["culprits"], Job(**saved["faulty"]), Job(**saved["fixed"]))


@dataclass(frozen=True)
class Measurement:
    """Means of the profiled steps, by rank 0's own clock. The twin runs both before and after the faulty job."""

    faulty_ns: float
    fixed_before_ns: float
    fixed_after_ns: float
    load_average: float

    @property
    def fixed_ns(self) -> float:
        return (self.fixed_before_ns + self.fixed_after_ns) / 2

    @property
    def drift(self) -> float:
        """How far the twin's two runs differ, as a share of their mean: the noise of the reference."""
        return abs(self.fixed_after_ns - self.fixed_before_ns) / self.fixed_ns

    def save(self, folder: Path) -> None:
        (folder / "measurement.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Measurement":
        return cls(**json.loads((folder / "measurement.json").read_text()))


def data_parallel(chance: random.Random, computes: bool) -> Job:
    return Job(
        replicas=2 if computes else chance.randint(2, 4),
        layers_by_stage=[LAYERS_PER_STAGE],
        computes=computes,
        layer_ms=chance.uniform(25, 45),
        steps=DATA_PARALLEL_STEPS,
        stacks=chance.random() < 0.25,
        shapes=chance.random() < 0.5,
    )


def pipeline(chance: random.Random, computes: bool, layouts: list[tuple[int, int]]) -> Job:
    stages, replicas = (2, 1) if computes else chance.choice(layouts)
    # With this many, a healthy pipeline's bubble is a fifteenth of its step.
    micro_batches = 14 * (stages - 1)
    return Job(
        replicas=replicas,
        layers_by_stage=[LAYERS_PER_STAGE] * stages,
        computes=computes,
        layer_ms=chance.uniform(8, 11) * micro_batches,
        steps=PIPELINE_STEPS,
        stacks=False,
        shapes=chance.random() < 0.5,
        micro_batches=micro_batches,
        schedule=chance.choice(["GPipe", "1F1B"]),
    )


def slow_rank(chance: random.Random, computes: bool) -> Case:
    in_pipeline = not computes and chance.random() < 0.3
    fixed = pipeline(chance, computes, [(2, 2)]) if in_pipeline else data_parallel(chance, computes)
    culprits = [chance.randrange(fixed.world_size)]
    return Case("slow_rank", culprits, replace(fixed, slow_ranks=culprits, slowdown=chance.uniform(1.2, 1.8)), fixed)


def slow_loader(chance: random.Random, computes: bool) -> Case:
    fixed = data_parallel(chance, computes)
    everyone = list(range(fixed.world_size))
    culprits = everyone if chance.random() < 0.3 else [chance.choice(everyone)]
    return Case("input_bound", culprits, replace(fixed, starved_ranks=culprits, load_ms=chance.uniform(25, 90)), fixed)


def uneven_work(chance: random.Random, computes: bool) -> Case:
    """Every rank gets the same batch lengths in an order of its own, so all have the same work in total."""
    fixed = data_parallel(chance, computes)
    while True:
        weights = [chance.lognormvariate(0, 0.4) for _ in range(fixed.steps)]
        lengths = [round(ROWS * weight / statistics.mean(weights)) for weight in weights]
        rows = [chance.sample(lengths, len(lengths)) for _ in range(fixed.world_size)]
        longest = statistics.mean(max(of_step) for of_step in zip(*rows, strict=True))
        if longest >= 1.2 * ROWS:
            return Case("uneven_work", None, replace(fixed, rows_by_rank_and_step=rows), fixed)


def garbage_collection(chance: random.Random, computes: bool) -> Case:
    # PyTorch records collections only together with stacks.
    fixed = replace(data_parallel(chance, computes), stacks=True, heap_objects=chance.randint(400_000, 1_200_000))
    turns = [step % fixed.world_size for step in range(fixed.steps)]
    chance.shuffle(turns)
    return Case("garbage_collection", None, replace(fixed, collecting_rank_by_step=turns), fixed)


def heavy_stage(chance: random.Random, computes: bool) -> Case:
    """One or two layers of other stages lie on the heavy one."""
    fixed = pipeline(chance, computes, [(2, 1), (2, 2), (3, 1)])
    heavy, *others = chance.sample(range(fixed.stages), fixed.stages)
    layers = list(fixed.layers_by_stage)
    for moved in range(chance.randint(1, 2)):
        layers[others[moved % len(others)]] -= 1
        layers[heavy] += 1
    culprits = [rank for rank in range(fixed.world_size) if rank // fixed.replicas == heavy]
    return Case("stage_imbalance", culprits, replace(fixed, layers_by_stage=layers), fixed)


def pipeline_bubble(chance: random.Random, computes: bool) -> Case:
    """The same batch in few micro-batches.

    This fault never computes, and its waits are long. On shared cores an idle stage's time is not lost, and the cost
    of each further micro-batch would leave the twin no faster.
    """
    fixed = pipeline(chance, False, [(2, 1), (2, 2), (3, 1)])
    fixed = replace(fixed, layers_by_stage=[1] * fixed.stages, layer_ms=chance.uniform(70, 90) * fixed.micro_batches)
    return Case("pipeline_bubble", None, replace(fixed, micro_batches=fixed.stages + chance.randint(0, 1)), fixed)


FAULTS: list[Callable[[random.Random, bool], Case]] = [
    slow_rank,
    slow_loader,
    uneven_work,
    garbage_collection,
    heavy_stage,
    pipeline_bubble,
]


def plan_case(seed: int, number: int) -> Case:
    """The faults take turns. Every third round of them, from the second on, really computes."""
    round_number, turn = divmod(number, len(FAULTS))
    return FAULTS[turn](random.Random(f"{seed}/{number}"), round_number % 3 == 1)
