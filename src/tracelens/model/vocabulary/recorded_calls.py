"""Names of the calls in a flight recorder's dump, without the back end's prefix."""

import re

from tracelens.model.vocabulary.patterns import Names

# No rank can finish one of these before every rank has begun it. The source of a broadcast can.
needs_every_rank = Names(r"(?i:all_?reduce|all_?gather|all_?to_?all|reduce_?scatter|barrier)")

# Sizes differ by right in all-to-all, scatter, gather, and the list forms of all-gather and reduce-scatter.
needs_equal_sizes = Names(
    r"^(all_reduce|allreduce_coalesced|broadcast|reduce)$",
    r"^_(all_?gather|reduce_scatter)_base$",
    r"^(all_gather_into|reduce_scatter)_tensor_coalesced$",
)

# Only the source of a scatter has an input, so not even its type can be compared.
needs_equal_types = Names(r"^_?(all_?reduce|all_?gather|all_?to_?all|reduce|broadcast|gather)")

# The entry that follows a batch of calls, and alone tells whether they have finished.
closes_batch = Names(r"^coalesced$", r"^[A-Z_]+_coalesced$")

# One of the calls into which an uneven all-gather or reduce-scatter is split.
is_part_of_batch = Names(r"^_(broadcast|reduce)_oop$")

is_send = Names(r"^send\b")
is_send_or_receive = Names(r"^(send|recv)\b")

# What PyTorch calls the group of all ranks.
is_world_group = Names(r"^default_pg$")

# PyTorch's description of a group that the program did not describe is "undefined".
is_described = Names(r"^(?!undefined$).")

_PEER = re.compile(r"(?:send|recv) \d+(?:->|<-)(\d{1,9})")


def peer_position(call: str) -> int | None:
    """The other end of `send 1->2` or `recv 1<-2`, as a position in the group."""
    match = _PEER.fullmatch(call)
    return int(match[1]) if match else None
