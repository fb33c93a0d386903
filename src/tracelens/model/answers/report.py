"""What a report says."""

from typing import Literal

from pydantic import BaseModel, Field

from tracelens.model.findings import Account, Finding
from tracelens.model.notices import Notice
from tracelens.model.vocabulary.inference import Phase

StepBasis = Literal["marked", "device_window", "inferred"]
LeftOut = Literal["warm_up", "pause_unknown", "outlier"]


class SpanTotals(BaseModel):
    count: int
    total_ns: int = Field(description="A plain sum: spans nest and overlap, so this is not elapsed time.")


class DeviceTime(BaseModel):
    """compute + exposed communication + exposed memory + idle = window."""

    window_ns: int
    compute_ns: int
    communication_ns: int
    overlap_ns: int
    exposed_communication_ns: int
    exposed_memory_ns: int | None = Field(description="Null where copies were not recorded; idle then includes them.")
    idle_ns: int


class Step(BaseModel):
    rank: int
    recording: int = Field(description="Which of the rank's recordings, from 0.")
    step: int
    start_ns: int | None = Field(description="Offset from the run's origin.")
    duration_ns: int = Field(description="The profiler's mark; without one, the device's window.")
    duration_source: StepBasis = Field(description="`inferred`: nothing is marked, but the work repeats.")
    device_time: DeviceTime | None
    is_stub: bool = Field(description="Empty, as the step after the last batch is. Medians and verdicts leave it out.")
    step_time_ns: int | None = Field(
        default=None, description="From the end of the step before to the end of this one and of its device work."
    )
    left_out: LeftOut | None = Field(default=None, description="Why the job's step time does not count this step.")
    phase: Phase | None = Field(default=None, description="Of an inference server's step.")
    tokens: int | None = Field(default=None, description="Prompt tokens and new ones, of all its requests.")
    tokens_per_s: float | None = Field(default=None, description="tokens / step_time_ns.")


class PhaseTime(BaseModel):
    """An inference server's steps of one phase, without warm-up and outliers."""

    phase: Phase
    steps: int
    median_ns: int
    median_tokens: int | None
    tokens_per_s: float | None = Field(description="All their tokens over all their time.")


class StepTime(BaseModel):
    """The job's step time. Findings, comparisons, history and the pages all use it."""

    basis: StepBasis = Field(description="What bounds a step. `inferred`: nothing is marked, but the work repeats.")
    median_ns: int = Field(description="Over the steps used, each on its slowest rank.")
    steps: int
    steps_used: int = Field(description="Without warm-up steps and outliers, and only those of `phase`.")
    phase: Phase | None = Field(default=None, description="For an inference server, its commonest phase.")
    by_phase: list[PhaseTime] = []


class OperatorTotal(BaseModel):
    name: str
    count: int
    total_ns: int
    self_ns: int = Field(description="Total minus the operators and runtime calls directly inside.")
    device_ns: int | None = Field(description="Device work launched inside it. Null if no launch was recorded.")
    self_device_ns: int | None = Field(description="The part that no operator inside it launched.")


class MemoryPool(BaseModel):
    """Pools can include each other, so they must not be added up."""

    rank: int
    pool: str
    peak_allocated_bytes: int | None
    peak_reserved_bytes: int | None
    peak_at_ns: int | None = Field(description="Offset from the run's origin.")
    peak_at_event: int | None = Field(default=None, description="In its place, for a snapshot that has no times.")


Method = Literal["counters", "shapes", "reported"]


class RankFlops(BaseModel):
    rank: int
    total: int
    method: Method = Field(description="Where `total` comes from. The three families always come from shapes.")
    matmul: int | None
    convolution: int | None
    attention: int | None
    per_step: float = Field(description="total / steps; the total itself if no steps are marked.")
    normalised: float = Field(default=0, description="per_step, as a share of the largest rank's.")
    time_ns: int | None = Field(description="The summed duration of the counted work.")
    coverage: float | None = Field(description="time_ns, as a share of all compute kernels' duration.")
    tflops_per_s: float | None
    peak_tflops_per_s: float | None = Field(
        description="Given by you, recorded, or built in for the named device; for its mix of precisions."
    )
    utilisation: float | None = Field(description="tflops_per_s / peak_tflops_per_s: only while counted work runs.")
    mfu: float | None = Field(default=None, description="Model FLOPs utilisation: over whole steps, idle time too.")
    assumptions: list[str]


class UnmappedEnds(BaseModel):
    reported_by: int
    group: str | None
    src_position: int | None
    dst_position: int | None


class Link(BaseModel):
    src: int | None
    dst: int | None
    transport: str = Field(description="LOCAL is a copy on one chip. The time of NCCL includes waiting for the peer.")
    bytes: int
    time_ns: int
    gb_per_s: float | None = Field(description="bytes / time_ns.")
    steps: int = Field(description="The steps in which it carried anything; 1 if none are marked.")
    unmapped: UnmappedEnds | None = Field(description="The ends as written, if one has no known global rank.")


class KernelTotal(BaseModel):
    name: str
    count: int | None
    total_ns: int


class RankReport(BaseModel):
    rank: int
    spans: SpanTotals | None
    device_time: DeviceTime | None
    steps: list[Step]
    kernels: list[KernelTotal]
    kernel_types: list[KernelTotal]
    operators: list[OperatorTotal]
    rows_omitted: dict[str, int] = Field(description="For each of the three rankings, the rows beyond `top`.")
    memory: list[MemoryPool]
    flops: RankFlops | None
    step_time_ns: int | None = Field(default=None, description="The median over the steps used, on this rank.")
    step_idle_ns: int | None = Field(default=None, description="The part of a typical step in which the device idles.")
    device: str | None = Field(default=None, description="Its name, if the profile records one.")
    kernel_time_ns: int | None = Field(default=None, description="The sum of all kernels and copies, shown or not.")
    operator_time_ns: int | None = Field(default=None, description="The self time of all operators, shown or not.")


class Report(BaseModel):
    name: str
    account: Account | None = Field(default=None, description="Null if the run has no timings.")
    findings: list[Finding] = Field(description="Most valuable first.")
    notices: list[Notice]
    missing_ranks: list[int]
    links: list[Link] = Field(description="Summed over all steps.")
    ranks: list[RankReport]
    step_time: StepTime | None = Field(default=None, description="Null if no steps are marked or inferred.")
    caveats: list[str] = Field(default=[], description="What the findings could not take into account.")
    has_lost_work: bool = Field(default=False, description="If so, an empty list of findings clears nothing.")
