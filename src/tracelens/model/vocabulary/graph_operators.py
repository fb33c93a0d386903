"""Names in MindSpore's compiled graphs: operators' types, and the instance names of those that it inserts."""

import re
from typing import Literal

from tracelens.model.vocabulary.kernels import is_collective_type
from tracelens.model.vocabulary.patterns import Names

Purpose = Literal["redistribution", "gradient_aggregation", "partial_results", "weight_gathering", "pipeline", "other"]

_PURPOSE_OF_INSTANCE: dict[Purpose, Names] = {
    "gradient_aggregation": Names(r"grad_mirror"),
    "redistribution": Names(r"redistribution"),
    "weight_gathering": Names(r"parallel_optimizer"),
    "partial_results": Names(r"forward_op"),
}

# Until the backward pass is made, these stand for the exchange of a parameter's gradient.
is_mirror_type = Names(r"^_Mirror\w*Operator$")
_is_step_gather_type = Names(r"^_(Mini|Micro)StepAllGather$")

# These hand their first input on, and compute nothing.
is_plumbing_type = Names(r"^(Load|Depend|TupleGetItem|MakeTuple)$")
is_parameter_load = Names(r"^Load$")
is_tuple_maker = Names(r"^MakeTuple$")
is_tuple_reader = Names(r"^TupleGetItem$")
# It only orders side effects, and uses no value.
is_ordering_type = Names(r"^UpdateState$")

# What the simplified view of a graph leaves out: the backward pass and the optimizer, and operators that it bridges.
is_training_operator = Names(r"^Gradients", r"optimizer")
is_optimizer_instance = Names(r"opt")
is_bridged_type = Names(r"^(Load|TupleGetItem|MakeTuple|UpdateState)$")
# An operator that writes a summary has its tag in place of a name.
is_summary_tag = Names(r"(?i:\[:(scalar|image|histogram|tensor|graph)\])$")
is_dynamic_shape_attribute = Names(r"^(input|output)_is_dynamic_shape$")
_OPERATOR_NUMBER = re.compile(r"-op[0-9]+$")

# In timelines.
is_graph_operator = Names(r"-op")
is_housekeeping_operator = Names(r"AtomicAddrClean|StreamSend|StreamReceive")
has_name_scopes = Names(r"^(Default|Gradients|recompute_Default)")


def is_communication_type(operator_type: str) -> bool:
    return is_collective_type(operator_type) or is_mirror_type(operator_type) or _is_step_gather_type(operator_type)


def purpose_of_instance(instance: str) -> Purpose | None:
    """Why automatic parallelism inserted an operator; None for one of the model's own."""
    return next((purpose for purpose, matches in _PURPOSE_OF_INSTANCE.items() if matches(instance)), None)


def without_number(operator: str) -> str:
    """The scope and the type. Some releases number the operators anew between the graph and its execution."""
    return _OPERATOR_NUMBER.sub("", operator)
