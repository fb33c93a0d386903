"""Names of operators, annotations and runtime calls on the host."""

import re

from tracelens.model.vocabulary.collectives import COLLECTIVE_LABEL
from tracelens.model.vocabulary.inference import served_batch
from tracelens.model.vocabulary.patterns import Names

_STEP_MARK = re.compile(r"ProfilerStep#(\d{1,18})")

is_torch_operator = Names(r"^aten::")

# Where only the name tells an operator from an annotation, as in NVTX ranges.
is_operator_name = Names(r"^\w+::[\w:.]+$", r"^autograd::", r"Backward\d*$", r"^record_param_comms$")
# An operator of PyTorch or of an extension, as against the type of an Ascend kernel.
is_library_operator = Names(r"^\w+::")

is_input = Names(
    r"(?i:enumerate\(DataLoader\))",
    r"^(?i:data_?load(er|ing)?|(load|get|next|fetch|read)_?(batch|data))$",
)

is_loader_without_workers = Names(r"_SingleProcessDataLoaderIter")

is_launch_call = Names(
    r"^[a-z]+\w*Launch\w*Kernel",  # CUDA, HIP, Level Zero and their kin
    r"^[a-z]+GraphLaunch",
    r"^(ur|pi)EnqueueKernelLaunch",  # SYCL
    r"^runFunction",  # MTIA
)

# The self time of these is no work of the rank's own.
is_waiting = Names(
    r"^ProfilerStep#",
    COLLECTIVE_LABEL,
    r"^(c10d::|_c10d_functional::wait|record_param_comms)",
)

waits_for_device = Names(r"Synchroni[sz]e|WaitEvent", r"aten::(item|_local_scalar_dense)$", r"[Ww]ait_tensor")

# Their outputs are whatever was in the memory.
leaves_output_uninitialised = Names(r"^(?i:(new_?)?empty(_?like|_?strided|_with_format)?)$")


def without_level(call: str) -> str:
    """Ascend's timelines put the level before a call's name, and its databases do not."""
    return re.sub(r"^(AscendCL|Runtime|Node|Model)@", "", call)


def is_step_mark(name: str) -> bool:
    return marked_step(name) is not None or served_batch(name) is not None


def marked_step(name: str) -> int | None:
    """The number of the step that an annotation marks. A server's marks have none."""
    match = _STEP_MARK.fullmatch(name)
    return int(match[1]) if match else None
