"""What a span is by where it stands: its category in PyTorch's traces, its lane in Ascend's."""

import re
from typing import NamedTuple

from tracelens.model.tables import Kind
from tracelens.model.vocabulary.patterns import Names

OPERATOR_CATEGORIES = ("cpu_op", "Operator")
MTIA_CATEGORY = "mtia_ccp_events"

# Kineto's back ends name their categories alike: cuda_runtime, xpu_runtime, privateuse1_runtime.
_CATEGORIES = (
    (Kind.OPERATOR, Names(rf"^({'|'.join(OPERATOR_CATEGORIES)})$")),
    (Kind.ANNOTATION, Names(r"^user_annotation$")),
    (Kind.PYTHON, Names(r"^python_function$")),
    (Kind.RUNTIME, Names(r"^Runtime$", r"^[a-z0-9]+_(runtime|driver)$")),
    (Kind.COMPUTE, Names(r"^[Kk]ernel$", rf"^{MTIA_CATEGORY}$")),
    (Kind.COMMUNICATION, Names(r"^collective_comm$")),
    (Kind.COPY, Names(r"^(?i:([a-z]+_)?mem(cpy|set))$")),
    (Kind.WAIT, Names(r"^[a-z]+_sync$")),
    (Kind.DERIVED, Names(r"^(?i:[a-z]+_user_annotation)$")),
    (
        Kind.OTHER,
        Names(r"^(overhead|cuda_event|external_correlation|mtia_insight|xpu_scope_profiler|\w+_profiler_range)$"),
    ),
)

# Work whose lanes are no streams.
is_unordered_category = Names(rf"^({MTIA_CATEGORY}|collective_comm)$")

# torch_npu's own events in an Ascend timeline.
KIND_OF_ASCEND_CATEGORY = {
    "cpu_op": Kind.OPERATOR,
    "enqueue": Kind.RUNTIME,
    "dequeue": Kind.RUNTIME,
    "python_function": Kind.PYTHON,
}

# Flows from a launch to its task. The framework's operator goes before the runtime's call.
LAUNCH_FLOWS = ("async_npu", "HostToDevice")

CLOCK_COUNTER = "AI Core Freq"

CPU_KERNELS_PROCESS = "CPU OP"

is_npu_process = Names(r"^(Ascend Hardware|Task Scheduler)$")
_is_only_ascends = Names(rf"^(HCCL|CANN|Overlap Analysis|Step Trace|{CPU_KERNELS_PROCESS})$")
_is_calls_thread = Names(r"^(?i:Group .*Communication|Communication Kernel|Communication OP)")
# The span of a whole iteration on a lane of the step trace.
is_whole_iteration = Names(r"^Iteration [0-9]+$")
_MODEL_THREAD = re.compile(r"Model ID: ?([0-9]{1,10})", re.IGNORECASE)
_GROUP_THREAD = re.compile(r"Group (.+) Communication")
_XLA_GPU = re.compile(r"/(?:device:)?GPU:([0-9]{1,9})", re.IGNORECASE)
_is_xla_stream = Names(r" Stream #\d", r"/(stream:\d+|memcpy) ")
_PARALLEL_LABEL = re.compile(r"\[((?:-?[A-Z]P[0-9]{1,9})+)\]")
_RANK_LABEL = re.compile(r"(?<![a-z])rank[-_ :=]?([0-9]{1,9})(?![0-9])", re.IGNORECASE)


class Lane(NamedTuple):
    process: str
    thread: str
    pid: str
    tid: str


class RankLabel(NamedTuple):
    """What a tool that merges traces puts before each process. Labels sort in the order of their ranks."""

    stage: int
    replica: int
    rank: int
    text: str


def kind_of_category(category: str) -> Kind | None:
    """None for a category that Kineto is not known to write."""
    return next((kind for kind, is_such in _CATEGORIES if is_such(category)), None)


def kind_of_xla_lane(lane: Lane) -> Kind | None:
    """None unless the lane is a GPU's in a trace of TensorFlow or JAX. All but its streams repeat their work."""
    if not _XLA_GPU.search(lane.process):
        return None
    return Kind.COMPUTE if _is_xla_stream(f"{lane.process} {lane.thread}") else Kind.DERIVED


def gpu_of_lane(lane: Lane) -> int | None:
    """For a lane that is known to be a GPU's."""
    match = _XLA_GPU.search(lane.process) or re.search(r"([0-9]{1,9})$", lane.pid)
    return int(match[1]) if match else None


def rank_label(lane: Lane) -> RankLabel | None:
    """From SGLang's `[TP01-DP00-PP00] 4100`, or from `rank 3` in a process's id or name."""
    if match := _PARALLEL_LABEL.match(lane.pid):
        place = {axis: int(number) for axis, number in re.findall(r"([A-Z]P)([0-9]+)", match[1])}
        return RankLabel(place.get("PP", 0), place.get("DP", 0), place.get("TP", 0), match[1])
    match = _RANK_LABEL.search(lane.pid) or _RANK_LABEL.search(lane.process)
    return RankLabel(0, 0, int(match[1]), f"rank {int(match[1])}") if match else None


def is_ascend_lane(lane: Lane) -> bool:
    return is_npu_process(lane.process) or _is_only_ascends(lane.process)


def thread_of(lane: Lane) -> str:
    """The system's number of a host thread. Ascend's databases give it only in the lane's name."""
    match = re.fullmatch(r"Thread (\d+)", lane.thread or "")
    return match[1] if match else lane.tid or ""


def is_step_trace_lane(lane: Lane) -> bool:
    return "Step Trace" in lane.process + lane.thread


def model_of_thread(thread: str) -> int | None:
    """The graph whose iterations a lane of the step trace shows."""
    match = _MODEL_THREAD.search(thread)
    return int(match[1]) if match else None


def is_stream_lane(lane: Lane) -> bool:
    return "Stream" in lane.thread


def is_plane_lane(lane: Lane) -> bool:
    """The planes hold the tasks inside HCCL's calls. They follow the lane of their group."""
    return lane.thread.startswith("Plane")


def group_of_lane(lane: Lane) -> str | None:
    """The name of the group whose calls are on this lane."""
    match = _GROUP_THREAD.fullmatch(lane.thread)
    return match[1] if match else None


def kind_of_ascend_lane(lane: Lane) -> Kind:
    if lane.process in ("Overlap Analysis", "Scope Layer") or is_step_trace_lane(lane):
        return Kind.DERIVED
    if is_npu_process(lane.process):
        return Kind.COMPUTE
    if lane.process in ("HCCL", "Communication"):
        return Kind.COMMUNICATION if _is_calls_thread(lane.thread) else Kind.DERIVED
    if lane.process == "MindSpore":
        return Kind.OPERATOR
    return Kind.RUNTIME if lane.process == "CANN" else Kind.OTHER
