"""Names of collectives, and what they tell about a call."""

import re
from functools import lru_cache
from typing import NamedTuple

from tracelens.model.vocabulary.kernels import kernel_type
from tracelens.model.vocabulary.patterns import Names

# PyTorch's annotation around the launch of a collective, such as nccl:all_reduce.
COLLECTIVE_LABEL = r"^(gloo|mpi|ucc|[hmnrx]ccl|cncl):(?!:)"
is_collective_label = Names(COLLECTIVE_LABEL)

# The kernels that these launch themselves are the back end's, whatever they are called.
is_collective_operator = Names(r"^c10d::", r"^record_param_comms$")

# Calls that were launched as one batch, of which only the kernel tells the kind.
is_batch = Names(r"^coalesced$")

# These back ends have no kernels: the label is the exchange itself.
is_host_collective = Names(r"^(gloo|mpi):(?!:)")

# Whatever a host does for a collective: the label, the operator or the library's call.
is_collective_call = Names(
    r"^(gloo|nccl|hccl|rccl|mpi|ucc|xccl):", r"^(_?c10d(_functional)?::|record_param_comms|Hccl)"
)

is_gather = Names(r"gather")

is_point_to_point_operator = Names(r"(?i:send|recv|receive)")

# By the share of the message that each link carries: 2(n-1)/n, (n-1)/n, or all of it. The first that matches counts.
is_all_reduce = Names(r"(?i:all_*reduce)")
exchanges_shares = Names(r"(?i:gather|scatter|all_*to_*all)")
passes_message_on = Names(r"(?i:broadcast|reduce|send|recv|receive)")

# A framework's word for the purpose of a group that joins the stages of a pipeline.
is_pipeline_purpose = Names(r"^(?i:(mesh_)?pp|pipeline(_model)?(_parallel)?(_group)?)$")

# HCCL counts the elements of the whole message for the first, and those of one rank's share for the second.
counts_whole_message = Names(r"^(?i:allreduce|broadcast|reduce|send|receive)$")
counts_one_share = Names(r"^(?i:allgather|reducescatter|scatter)$")

# The tasks inside an HCCL call that carry its data.
is_transfer_task = Names(r"^(?i:memcpy|reduce[ _]inline|rdma[ _]?send)$")

# In place of a rank, HCCL writes this for a copy within one chip.
THIS_CHIP = 2**32 - 1

_HCCL_CALL = re.compile(r"(?:^|/)hcom_[A-Za-z]+_+(\d{1,3})_(\d+(?:_\d+)?)")
_OPERATOR_IN_NAME = re.compile(
    r"^(?:void )?nccl(?:Symk?)?(?:Dev)?Kernel_([A-Za-z]+)"
    r"|(?:^|/)hcom_([A-Za-z]+)[^/]*$"
    r"|^stream_\d+_(?:\d+_)?([A-Za-z]+)[^/]*$"
    r"|^([A-Za-z]+)_\d+$"
)


class HcclCall(NamedTuple):
    """From hcom_<operator>__<the last three digits of the group's number>_<sequence>."""

    group_digits: int
    sequence: str


def hccl_call(name: str) -> HcclCall | None:
    match = _HCCL_CALL.search(name)
    return HcclCall(int(match[1]), match[2]) if match else None


@lru_cache(maxsize=256)
def operator_in_name(name: str) -> str:
    """The kind of exchange, as the vendor spells it in a kernel's name."""
    match = _OPERATOR_IN_NAME.search(name)
    return match[match.lastindex] if match and match.lastindex else kernel_type(name)


def stream_in_name(name: str) -> str:
    """The stream of a segment in MindSpore's step trace, such as stream_5. Empty if the name has none."""
    match = re.match(r"stream_\d+", name)
    return match[0] if match else ""


def without_call_numbers(name: str) -> str:
    """HCCL numbers every call."""
    return re.sub(r"(?<=^hcom_)([A-Za-z]+)_[_\d]+$", r"\1", name)


def operator_in_label(label: str) -> str:
    return label.partition(":")[2]


def group_id(name: str) -> str:
    """The number under which HCCL's files list the group of this name."""
    high = low = 0
    for character in name:
        high, low = (high * 29 + ord(character)) % 2**32, (low * 131 + ord(character)) % 2**32
    return str(high << 32 | low)
