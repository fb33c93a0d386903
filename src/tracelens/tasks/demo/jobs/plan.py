"""What a synthetic job is like, and which findings would be right about it."""

from dataclasses import dataclass
from typing import Literal, get_args

Fault = Literal[
    "slow_rank",
    "slow_link",
    "stage_imbalance",
    "input_bound",
    "exposed_communication",
    "host_bound",
    "ai_cpu_fallback",
    "conversion",
    "small_packets",
    "memory_imbalance",
    "memory_growth",
]
FAULTS: tuple[Fault, ...] = get_args(Fault)
RANKS_PER_HOST = 8

_OF_ONE_RANK = ("slow_rank", "input_bound", "host_bound", "memory_imbalance", "memory_growth")


@dataclass(frozen=True)
class Plan:
    """`strength` runs from 0, a mild fault that still matters, to 1. `culprit` is a rank of the faulty part."""

    seed: int = 0
    ranks: int = 4
    stages: int = 1
    steps: int = 8
    layers: int = 4
    fault: Fault | None = None
    culprit: int = 0
    strength: float = 0.5
    # Whether the profile names its groups, as only some frameworks' do.
    records_groups: bool = True

    @property
    def stage_size(self) -> int:
        return self.ranks // self.stages

    def stage_of(self, rank: int) -> int:
        return rank // self.stage_size

    def data_group(self, rank: int) -> list[int]:
        first = self.stage_of(rank) * self.stage_size
        return list(range(first, first + self.stage_size))

    def pipeline_group(self, rank: int) -> list[int]:
        return list(range(rank % self.stage_size, self.ranks, self.stage_size))

    def next_in_ring(self, rank: int) -> int:
        return self.data_group(rank)[(rank + 1) % self.stage_size]

    def between(self, mild: float, severe: float) -> float:
        return mild + self.strength * (severe - mild)

    def has(self, fault: Fault, rank: int) -> bool:
        """Whether the fault acts on this rank. A slow link acts on its sender."""
        return self.fault == fault and (rank == self.culprit if fault == "slow_link" else rank in self.blamed)

    @property
    def blamed(self) -> range | tuple[int, ...]:
        """The ranks that the finding should name."""
        if self.fault == "slow_link":
            return self.culprit, self.next_in_ring(self.culprit)
        if self.fault == "stage_imbalance":
            first = self.stage_of(self.culprit) * self.stage_size
            return range(first, first + self.stage_size)
        return (self.culprit,) if self.fault in _OF_ONE_RANK else range(self.ranks if self.fault else 0)
