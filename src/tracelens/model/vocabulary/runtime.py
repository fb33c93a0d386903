"""Names of the runtime's calls that keep a device waiting: CUDA's, HIP's and AscendCL's."""

from tracelens.model.vocabulary.patterns import Names
from tracelens.model.vocabulary.places import Lane

is_allocation_call = Names(
    r"Malloc|Free(Host|Async|Physical)?$", r"HostAlloc|^(cu|hip)Mem(Alloc|Free|Create|Map|Unmap)"
)

is_synchronising_call = Names(r"Synchronize", r"Memcpy(2D|3D|WithStream|[HD]to[HD](_v2)?)?$")

# Despite their name, these block when the host's side is pageable memory.
is_asynchronous_copy_call = Names(r"Memcpy\w*Async")

is_stream_wait_call = Names(r"StreamWaitEvent")
is_stream_wait_task = Names(r"^(?i:(event|notify)[ _]wait)", r"^(?i:mem_wait_value)")

is_graph_launch = Names(r"^(cuda|cu|hip)GraphLaunch")

# torch_npu's operators put their launches into a queue, from which another thread takes them.
is_queued_launch = Names(r"^Dequeue")


def is_runtime_lane(lane: Lane) -> bool:
    """Ascend draws a thread's runtime calls apart from its operators, on a lane with the same thread's name."""
    return lane.process == "CANN"
