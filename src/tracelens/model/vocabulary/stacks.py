"""What the frames of a recorded call stack tell."""

import re

from tracelens.model.vocabulary.patterns import Names

# Python names code that has no file in angle brackets. <artificial> is the C++ linker's.
is_python_file = Names(r"\.(py|pyw|ipynb)$", r"^<(?!artificial>)[^>]+>")

# Only a whole folder's name counts: pytorch_backend.py is a user's file.
is_framework_file = Names(r"(^|[/\\])torch(_npu)?[/\\]")

is_npu_file = Names(r"(^|[/\\])torch_npu[/\\]")

# Loops below such a frame run over layers or parameters. The loop over steps is above it.
enters_model_or_optimiser = Names(r"(^|[/\\])torch[/\\](nn|optim)[/\\]")

_BACKWARD_NODE = re.compile(r"torch::autograd::(?:generated::)?(\w+Backward\d*|AccumulateGrad)::apply")
_OPERATOR_CALL = re.compile(r"at::_ops::(\w+?)(?:_[A-Z]\w*)?::call")
_PYTHON_SPAN = re.compile(r"(.+)\(([0-9]{1,9})\): (.+)")


def frame_in_span_name(name: str) -> dict[str, str | int] | None:
    """A profile names a Python function's span `train.py(12): forward`."""
    match = _PYTHON_SPAN.fullmatch(name)
    return {"filename": match[1], "line": int(match[2]), "name": match[3]} if match else None


def operator_in_function(function: str) -> str | None:
    """The operator that a C++ frame runs, as the profiler would name it."""
    if node := _BACKWARD_NODE.match(function):
        return node[1]
    call = _OPERATOR_CALL.match(function)
    return f"aten::{call[1]}" if call else None
