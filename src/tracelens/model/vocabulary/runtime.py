"""Names of the runtime's calls that keep a device waiting: CUDA's, HIP's and AscendCL's."""

from tracelens.model.vocabulary.patterns import Names
from tracelens.model.vocabulary.places import Lane

is_allocation_call = Names(
    r"Malloc|Free(Host|Async|Physical)?$", r"HostAlloc|^(cu|hip)Mem(Alloc|Free|Create|Map|Unmap)"
)

# Despite their name, these block when the host's side is pageable memory.
is_asynchronous_copy_call = Names(r"Memcpy\w*Async")

is_stream_wait_task = Names(r"^(?i:(event|notify)[ _]wait)", r"^(?i:mem_wait_value)")

is_graph_launch = Names(r"^(cuda|cu|hip)GraphLaunch")

# torch_npu's operators put their launches into a queue, from which another thread takes them.
is_queued_launch = Names(r"^Dequeue")


def is_runtime_lane(lane: Lane) -> bool:
    """Ascend draws a thread's runtime calls apart from its operators, on a lane with the same thread's name."""
    return lane.process == "CANN"


# AscendCL's aclopCompileAndExecute is how every older operator runs, compiled or not.
is_compilation = Names(r"(^|@)(acl)?opCompile$", r"^_compile\.\w+ \(dynamo_timed\)$", r"^entire_frame_compile")

# What Ascend's host does at each launch of an operator whose shapes were not known beforehand.
is_shape_work = Names(r"(^|[_@])(Tiling|InferShape|KernelResize)$")

is_event_wait_call = Names(r"(?i:event_?synchronize|synchronize_?event)")

# Operators that hold the host, by what they are for.
is_value_read = Names(r"^aten::(item|_local_scalar_dense|is_nonzero|equal|allclose)$")
is_copy_operator = Names(r"^aten::(to|_to_copy|copy_)$")
