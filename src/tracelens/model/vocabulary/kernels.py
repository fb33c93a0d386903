"""Names of device work."""

import re

from tracelens.model.tables import Kind
from tracelens.model.vocabulary.patterns import Names

# The start of a function's name, with its namespaces. Triton names a fused kernel after all that it stands in for,
# and a product that is fused with its collective keeps the cores computing.
_FUNCTION = r"^(?![^<(]*(?i:triton_|matmul|gemm))(void )?(\w|::|\(anonymous namespace\))*?"

# On Ascend, the task that carries out a collective on a core. The collective has a row of its own beside it.
_TWIN = r"(Aicpu|Aiv)Kernel$"
is_collective_twin = Names(_TWIN)

is_collective_kernel = Names(
    r"^(void )?(_Z\d+)?(n|r|x|m|ms|one)ccl",  # NCCL with its symmetric kernels, RCCL, MSCCL, oneCCL and their kin
    r"^hcom_",  # HCCL
    _TWIN,
    # Most custom collectives say what they are: multimem, one and two shot, quickreduce, FlashInfer's fusions.
    _FUNCTION + r"(?i:all_?reduce|all_?gather|reduce_?scatter|all_?(to|2)_?all)(?![^<(]*/)",
    _FUNCTION + r"cross_device_reduce",  # vLLM, SGLang and AITER
    _FUNCTION + r"(deep_ep|dpsk(::|2)ep)[\w:]*?(::|\d)(dispatch|combine|(cached_)?notify|barrier)",  # DeepEP
    _FUNCTION + r"Ep(Dispatch|Combine)",  # MORI
    r"^(void )?(k?userbuffers_|nvshmemi?_)",  # Transformer Engine and NVSHMEM
)

# PyTorch's own kernels, which a collective may launch to pack its tensors or to check them.
is_torch_kernel = Names(r"\bat::|\bc10d::.*checkForNaN|^_ZN2at")

# MTIA's device events have one category, whatever they are.
is_mtia_copy = Names(r"^dma_request$")
is_mtia_wait = Names(r"^event_(wait|record)$")

# The types of MindSpore's operators.
is_collective_type = Names(
    r"^(?i:AllReduce|AllGather|ReduceScatter|Broadcast|AlltoAllv?|NeighborExchange(V2)?|Send|Receive|hcom_.*)$"
)

is_cuda_copy = Names(r"^(?i:(cu(da)?)?mem(cpy|set))")

# The task type in an Ascend task's arguments is unreliable, so tasks that are no kernels are told by name.
is_copy_task = Names(r"^(?i:(mem_?cpy|mem_?set)[ _]?async|memcpy|sdma(_sqe)?|pcie_dma(_sqe)?)$")
is_control_task = Names(
    r"^(?i:(event|notify)[ _](record|wait|reset)(_sqe)?)$",
    r"^(?i:write[ _]value(_sqe)?|mem_(wait|write)_value)$",
    r"^(?i:reduce[ _](async(_v2)?|inline)|rdma[ _]?send)$",
    r"^(?i:profil(ing|er)_\w+|task_timeout_set|place_holder_sqe)$",
    r"^(?i:model_(execute|maintaince|end_graph)|label_\w+|stream_(active|switch))$",
)

# The cores that Ascend's kernel tables name.
is_link_core = Names(r"^(?i:HCCL|COMMUNICATION)$")
is_cpu_core = Names(r"(?i:CPU)")
is_ai_cpu_core = Names(r"^(?i:AI_?CPU)$")

# Fetching a batch is the AI CPU's proper job, and its time is waiting.
is_batch_fetch = Names(r"^GetNext$")

# Changes of layout or precision: as an operator's type, and as a kernel that cuDNN or MIOpen runs inside another.
is_converting_type = Names(r"^(TransData|Transpose|TransposeD|Cast)$", r"^aten::(_to_copy|copy_|contiguous)$")
is_converting_kernel = Names(r"nchwToNhwc|nhwcToNchw", r"batched_transpose")

is_ascend_convolution = Names(r"^Conv2D")

_BASE_NAME = re.compile(r"(?:void )?((?:\(anonymous namespace\)|[^<(])*)")
_CALL_NUMBERS = re.compile(r"^(hcom_[A-Za-z]+_)[_\d]+$")
# MindSpore's: Default/network/conv1-Conv2d/Conv2D-op12.
_SCOPED_NAME = re.compile(r"(?:^|/)([A-Za-z]\w*)-op\d+[^/]*$")


def base_name(kernel: str) -> str:
    """A kernel's name without template arguments, parameters or the numbers of one call."""
    match = _BASE_NAME.match(kernel)
    return _CALL_NUMBERS.sub(r"\1", match[1].strip() if match else "") or kernel


def is_graph_node(kernel: str) -> bool:
    """Whether the name is that of one node in a compiled graph."""
    return _SCOPED_NAME.search(kernel) is not None


def kernel_type(kernel: str) -> str:
    """The nearest thing to a type, for a kernel whose operator is not recorded."""
    scoped = _SCOPED_NAME.search(kernel)
    return scoped[1] if scoped else base_name(kernel)


def cuda_kind(kernel: str) -> Kind:
    if is_collective_kernel(kernel):
        return Kind.COMMUNICATION
    return Kind.COPY if is_cuda_copy(kernel) else Kind.COMPUTE


def operator_kind(operator_type: str) -> Kind:
    return Kind.COMMUNICATION if is_collective_type(operator_type) else Kind.COMPUTE
