"""What a comparison says."""

from typing import Literal

from pydantic import BaseModel, Field

from tracelens.model.findings import Finding
from tracelens.model.notices import Notice
from tracelens.model.vocabulary.inference import Phase

Basis = Literal[
    "marked", "device_window", "inferred", "whole_device_window", "whole_kernel_time", "whole_recording", "not_timed"
]
Activity = Literal["operator", "kernel", "communication", "untracked"]
MetricName = Literal[
    "step_time_ns",
    "compute_ns",
    "communication_ns",
    "exposed_communication_ns",
    "exposed_communication_share",
    "exposed_memory_ns",
    "idle_ns",
    "peak_memory_bytes",
    "tflops_per_s",
    "slowest_link_gb_per_s",
    "recording_ns",
]


class ComparedRun(BaseModel):
    name: str
    ranks: list[int] = Field(description="The ranks that have a step time or a recording's length.")
    steps: int
    steps_used: int = Field(description="Without warm-up steps and outliers.")
    step_times_ns: list[int] = Field(description="Each step's time on its slowest rank, in order; the first 1000.")


class StepTimeChange(BaseModel):
    basis: Basis = Field(
        description="What is timed. With `whole_...` there are no steps, so the whole recording is timed. "
        "With `not_timed`, the runs hold only memory, and the other fields here mean nothing."
    )
    method: Literal["rank_test", "values"] = Field(description="`values`: too few steps for a test.")
    baseline_ns: int = Field(description="The baseline's median step time.")
    candidate_ns: int
    change: float = Field(description="0.2 is 20% slower.")
    change_low: float | None = Field(description="With 99% confidence, the change is at least this.")
    change_high: float | None = Field(description="With 99% confidence, the change is at most this.")
    max_slowdown: float
    is_regression: bool
    phase: Phase | None = Field(default=None, description="Of an inference server: the steps that were compared.")

    @property
    def has_steps(self) -> bool:
        return self.is_timed and not self.basis.startswith("whole_")

    @property
    def is_timed(self) -> bool:
        return self.basis != "not_timed"

    @classmethod
    def not_timed(cls, max_slowdown: float) -> "StepTimeChange":
        """Clients are promised numbers in these fields, so they cannot be null."""
        return cls(
            basis="not_timed",
            method="values",
            baseline_ns=0,
            candidate_ns=0,
            change=0,
            change_low=None,
            change_high=None,
            max_slowdown=max_slowdown,
            is_regression=False,
        )


class Cause(BaseModel):
    rank: int
    name: str
    kind: Activity
    delta_ns_per_step: int = Field(description="How much its self time grew, less any waiting for another cause.")
    baseline_ns_per_step: int
    candidate_ns_per_step: int


class Victim(BaseModel):
    rank: int
    name: str = Field(description="The collective in which it waits.")
    delta_ns_per_step: int


class Change(Cause):
    delta_ns_per_step: int
    status: Literal["added", "removed", "changed"]


class WorkChange(BaseModel):
    """Device work in a step, as a mean over the typical steps and the ranks. Without steps, in the recording."""

    baseline_ns: int
    candidate_ns: int
    delta_ns_per_step: int
    baseline_kernels: float
    candidate_kernels: float


class ShapeChange(WorkChange):
    input_shapes: str | None


class OperatorChange(WorkChange):
    name: str = Field(description="The innermost operator around the launch; without one, the kernel's bare name.")
    shapes: list[ShapeChange] = Field(description="The 20 largest changes. Empty unless both runs recorded shapes.")
    shape_count: int


class MetricChange(BaseModel):
    name: MetricName
    baseline: int | float | None
    candidate: int | float | None
    change: float | None = Field(description="candidate / baseline - 1. Null if FLOPs were counted differently.")


class LinkChange(BaseModel):
    src: int
    dst: int
    transport: str
    baseline_gb_per_s: float | None
    candidate_gb_per_s: float | None
    change: float | None


class OwnerChange(BaseModel):
    rank: int
    pool: str
    owner: str | None = Field(description="A line of code; without stacks, an operator. Null for all that has none.")
    baseline_bytes: int = Field(description="What it held at the peak.")
    candidate_bytes: int
    delta_bytes: int


class BudgetCheck(BaseModel):
    name: str
    limit: str = Field(description="As it was written; for a forbidden finding, its code.")
    metric: MetricName | None
    value: int | float = Field(description="The metric in the candidate, or the number of such findings.")
    is_met: bool


class Comparison(BaseModel):
    verdict: Literal["pass", "regression"] = Field(description="A regression is a slowdown or a broken budget.")
    summary: str
    baseline: ComparedRun
    candidate: ComparedRun
    step_time: StepTimeChange
    causes: list[Cause] = Field(description="What caused the slowdown, the likeliest first; or empty.")
    victims: list[Victim] = Field(description="Ranks that are slower only because they wait for a cause.")
    budgets: list[BudgetCheck]
    metrics: list[MetricChange] = Field(description="Times are for one step, on the rank where each is largest.")
    changes: list[Change] = Field(description="Operators and kernels, the largest change first.")
    links: list[LinkChange] = Field(description="The largest loss of bandwidth first.")
    owners: list[OwnerChange] = Field(
        default=[], description="Memory by owner, on the rank whose peak grew most. The largest growth first."
    )
    new_findings: list[Finding] = Field(description="Findings of the candidate that the baseline does not have.")
    rows_omitted: dict[str, int] = Field(description="For each list, how many rows `top` left out.")
    notices: list[Notice]
    caveats: list[str] = Field(default=[], description="What either run lacks. `summary` ends with these.")
    by_operator: list[OperatorChange] = Field(default=[], description="Device time, the largest change first.")
    by_phase: list[StepTimeChange] = Field(default=[], description="Each inference phase. Any can be a regression.")


class Differences(BaseModel):
    """How two runs differ, without a verdict."""

    verdict: None = None
    summary: str = "These are differences, and no verdict."
    baseline: ComparedRun
    candidate: ComparedRun
    per: Literal["step", "recording"] = Field(description="What the times are for; a step only if both runs have them.")
    metrics: list[MetricChange]
    by_operator: list[OperatorChange] = Field(description="Device time, the largest change first.")
    rows_omitted: dict[str, int] = Field(description="The rows beyond `top`.")
    notices: list[Notice]


def relative_change(baseline: float | None, candidate: float | None) -> float | None:
    return candidate / baseline - 1 if baseline and candidate is not None else None
