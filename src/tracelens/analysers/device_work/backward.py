"""From a node of the backward pass to the forward operator that made it."""

import msgspec
import numpy as np
import pyarrow.compute as pc

from tracelens.analysers.device_work.host import NO_SPAN, NO_THREAD, Host, Moments
from tracelens.model.columns import Ints, ints, where_text, whole
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.frames import BACKWARD_FLOW


class _Numbers(msgspec.Struct, rename={"sequence": "Sequence number", "forward_thread": "Fwd thread id"}):
    sequence: int = -1
    # 0 in a forward operator.
    forward_thread: int = 0


_NUMBERS = msgspec.json.Decoder(_Numbers, strict=False)


def forward_moments(host: Host, launches: Moments) -> Moments:
    """For each launch, where the forward operator of the node around it began; on NO_THREAD if there is none."""
    nodes = host.backward_nodes.innermost(launches)
    nowhere = Moments(np.full(len(nodes), NO_THREAD), launches.instants)
    # What links the two passes is not kept of a capture.
    if host.is_captured or (nodes == NO_SPAN).all():
        return nowhere
    backward, forward = _links_by_flows(host) or _links_by_sequence_numbers(host)
    linked_nodes, link_of = np.unique(host.backward_nodes.innermost(backward), return_index=True)
    if not len(linked_nodes):
        return nowhere
    position = np.minimum(np.searchsorted(linked_nodes, nodes), len(linked_nodes) - 1)
    is_linked = (linked_nodes[position] == nodes) & (nodes != NO_SPAN)
    return forward.take(link_of[position]).otherwise(is_linked, nowhere)


def _links_by_flows(host: Host) -> tuple[Moments, Moments] | None:
    flows = host.recording.table("flows")
    flows = flows.filter(where_text(flows["category"], BACKWARD_FLOW.__eq__))
    starts, finishes = (flows.filter(where_text(flows["phase"], phase.__eq__)) for phase in "sf")
    start_of = ints(pc.index_in(finishes["id"], value_set=whole(starts["id"]), skip_nulls=True), -1)
    if (start_of < 0).all():
        return None
    backward, forward = (
        Moments(host.thread_of_lane[ints(ends["lane"])], ints(ends["time_ns"])) for ends in (finishes, starts)
    )
    return backward.take(start_of >= 0), forward.take(start_of[start_of >= 0])


def _links_by_sequence_numbers(host: Host) -> tuple[Moments, Moments]:
    """Several forward operators can share a number. The last to start before the node made it."""
    operators = host.select(Kind.OPERATOR)
    operators = operators[np.argsort(host.starts[operators], kind="stable")]
    last_forward: dict[int, int] = {}
    links = []
    for operator, numbers in zip(operators.tolist(), _numbers_of(host, operators), strict=True):
        if numbers.sequence < 0:
            continue
        if not numbers.forward_thread:
            last_forward[numbers.sequence] = operator
        elif numbers.sequence in last_forward:
            links.append((operator, last_forward[numbers.sequence]))
    backward, forward = np.array(links, np.int64).reshape(-1, 2).T
    return host.beginnings(backward), host.beginnings(forward)


def _numbers_of(host: Host, operators: Ints) -> list[_Numbers]:
    rows = ints(host.spans["args"].take(operators), -1)
    # In ascending order, each block of arguments is inflated once.
    order = np.argsort(rows)[np.count_nonzero(rows < 0) :]
    found = [_Numbers()] * len(operators)
    for position, text in zip(order.tolist(), host.recording.arguments(rows[order]), strict=True):
        try:
            found[position] = _NUMBERS.decode(text)
        except msgspec.DecodeError:
            continue  # the load has given a notice about arguments that cannot be read
    return found
