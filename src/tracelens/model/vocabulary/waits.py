"""Names that tell what waits for what."""

from tracelens.model.vocabulary.patterns import Names

# Runtime calls that return only when the device has caught up.
is_blocking_call = Names(
    r"(?i:(stream|device|event|ctx|context|thread|host)_?synchronize)",
    r"(?i:synchronize_?(stream|device|event))",
    r"^(cuda|hip)(Memcpy(2D|3D|Peer|ToSymbol|FromSymbol|WithStream|DtoH|HtoD)?|Free(Host)?|HostFree)(_v\d+)?$",
    r"^cuMem(cpy(DtoH|HtoD)?|Free)(_v\d+)?$",
    r"(^|@)aclrtMemcpy$",
    r"^(ur|pi)(QueueFinish|Events?Wait)$",
)

# Where a profile has no runtime calls, these operators may hold one that blocks.
is_blocking_operator = Names(r"^aten::(_local_scalar_dense|item|copy_|nonzero|masked_select|equal)$")

# An asynchronous copy from or to memory that is not pinned holds the host all the same.
is_blocking_copy = Names(r"Pageable", r"DtoH(?!.*Pinned)")

# Runtime calls that hold a stream until another has reached an event.
is_stream_wait_call = Names(r"(?i:stream_?wait_?event)")
is_event_record_call = Names(r"(?i:event_?record|record_?event)")
# Kineto's record of such a wait, which names both streams.
is_stream_wait_record = Names(r"^Stream Wait Event$")

# Operators that hand a collective to the back end, and those that only wait for one.
is_collective_issue = Names(r"^c10d::")
is_collective_wait = Names(r"^_?c10d_functional::wait", r"^c10d::(monitored_)?barrier")

is_garbage_collection = Names(r"^Python GC$", r"^<built-in function collect>$")

# The operators of collectives.
is_send = Names(r"^(?i:i?send)$")
is_receive = Names(r"^(?i:i?recv(_?any_?source)?|receive)$")
# No member of these can finish before the last has begun, so all finish together.
ends_together = Names(r"(?i:all_?(reduce|gather|to_?all)|reduce_?scatter|barrier)")
