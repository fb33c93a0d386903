"""What a span is by where it stands: its category in PyTorch's traces, its lane in Ascend's."""

import re
from typing import NamedTuple

from tracelens.model.tables import Kind
from tracelens.model.vocabulary.patterns import Names

OPERATOR_CATEGORIES = ("cpu_op", "Operator")
CALL_CATEGORIES = ("cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "xpu_driver", "mtia_runtime")
KERNEL_CATEGORIES = ("kernel", "Kernel")
COPY_CATEGORIES = ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset")

KIND_OF_CATEGORY = {
    **dict.fromkeys(OPERATOR_CATEGORIES, Kind.OPERATOR),
    **dict.fromkeys(CALL_CATEGORIES, Kind.RUNTIME),
    **dict.fromkeys(KERNEL_CATEGORIES, Kind.COMPUTE),
    **dict.fromkeys(COPY_CATEGORIES, Kind.COPY),
    "user_annotation": Kind.ANNOTATION,
    "python_function": Kind.PYTHON,
    "gpu_user_annotation": Kind.DERIVED,
    "cuda_sync": Kind.WAIT,
}

# torch_npu's own events in an Ascend timeline.
KIND_OF_ASCEND_CATEGORY = {
    "cpu_op": Kind.OPERATOR,
    "enqueue": Kind.RUNTIME,
    "dequeue": Kind.RUNTIME,
    "python_function": Kind.PYTHON,
}

# Flows from a launch to its task. The framework's operator goes before the runtime's call.
LAUNCH_FLOWS = ("async_npu", "HostToDevice")

CPU_KERNELS_PROCESS = "CPU OP"

is_npu_process = Names(r"^(Ascend Hardware|Task Scheduler)$")
_is_only_ascends = Names(rf"^(HCCL|CANN|Overlap Analysis|Step Trace|{CPU_KERNELS_PROCESS})$")
_is_calls_thread = Names(r"^(?i:Group .*Communication|Communication Kernel|Communication OP)")
_GROUP_THREAD = re.compile(r"Group (.+) Communication")


class Lane(NamedTuple):
    process: str
    thread: str
    pid: str
    tid: str


def is_ascend_lane(lane: Lane) -> bool:
    return is_npu_process(lane.process) or _is_only_ascends(lane.process)


def is_step_trace_lane(lane: Lane) -> bool:
    return "Step Trace" in lane.process + lane.thread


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
