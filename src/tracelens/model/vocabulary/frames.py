"""Names of Python frames, of autograd's nodes and of MindSpore's scopes: whose work a kernel is."""

import re
from typing import Literal

from tracelens.model.vocabulary.kernels import is_graph_node
from tracelens.model.vocabulary.patterns import Names
from tracelens.model.vocabulary.stacks import is_framework_file

Phase = Literal["forward", "backward", "optimizer"]

BACKWARD_FLOW = "fwdbwd"

is_module_frame = Names(r"^nn\.Module: ")
_is_source_line = Names(r"\(\d+\): ")
_is_built_in = Names(r"^<built-in")

is_backward_node = Names(r"^autograd::engine::evaluate_function: ")
# Before PyTorch 1.10 the engine put no span of its own around a node.
is_bare_backward_node = Names(r"^\w+Backward\d*$", r"^torch::autograd::")
is_gradient_accumulation = Names(r"torch::autograd::AccumulateGrad$")
is_optimizer_step = Names(r"^Optimizer\.step#")

_is_backward_scope = Names(r"^(Gradients|recompute_Default)/")
_is_optimizer_scope = Names(r"(^|/)optimizer-\w+/")
_is_backward_type = Names(r"^[A-Z]\w*(Grad|Backprop|Backward)")
_is_optimizer_type = Names(r"^(Fused\w*|Sparse)?Apply[A-Z]", r"^(Adam\w*|Lamb[A-Z]\w*|Lamb|SGD)$")

_MODULE = re.compile(r"nn\.Module: (.*?)(?:_\d+)?", re.DOTALL)
# A cell is written as its attribute and its class: conv1-Conv2d. The derivative of an operator is gradConv2D-expand.
_CELL = re.compile(r"\w+-(_?[A-Z]\w*)")
_OPTIMIZER = re.compile(r"Optimizer\.step#(\w+)")


def is_user_frame(name: str) -> bool:
    """Whether a frame is a function outside PyTorch itself, written `path(line): function`."""
    return _is_source_line(name) and not (_is_built_in(name) or is_framework_file(name) or is_module_frame(name))


def module_class(frame: str) -> str:
    """`Conv2d` for `nn.Module: Conv2d_15`."""
    match = _MODULE.fullmatch(frame)
    return match[1] if match else frame


def optimizer_class(annotation: str) -> str | None:
    """`AdamW` for `Optimizer.step#AdamW.step`."""
    match = _OPTIMIZER.match(annotation)
    return match[1] if match else None


def cells_in_name(kernel: str) -> tuple[str, ...]:
    """The classes of the cells in the full name of a MindSpore operator, outermost first."""
    scopes = kernel.split("/")[:-1]
    return tuple(match[1] for match in map(_CELL.fullmatch, scopes) if match)


def phase_in_name(kernel: str) -> Phase | None:
    """The phase that the scopes in the full name of a MindSpore operator show."""
    if not is_graph_node(kernel):
        return None
    if _is_optimizer_scope(kernel):
        return "optimizer"
    if _is_backward_scope(kernel):
        return "backward"
    return "forward" if cells_in_name(kernel) else None


def phase_of_type(operator_type: str) -> Phase | None:
    """For Ascend's operators. Most types, such as MatMul, occur in every phase."""
    if _is_optimizer_type(operator_type):
        return "optimizer"
    return "backward" if _is_backward_type(operator_type) else None
