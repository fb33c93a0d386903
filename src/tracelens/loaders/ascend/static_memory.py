"""static_op_mem_*.csv: the memory that the graph engine plans for a static graph, as the tables of graph memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

import pyarrow as pa

from tracelens.model.columns import ints
from tracelens.model.drafts import DEVICE, RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.schemas.mindspore import GRAPH_POOL, GraphMemoryRow, GraphNodeRow, GraphRow, GraphTensorRow
from tracelens.model.tables import tables_of
from tracelens.model.units import TIME_LIMIT_NS
from tracelens.readers.csv import Column, number, read_csv, text
from tracelens.readers.files import RunFile

# The vendor marks a tensor that lives to the graph's end with the largest 32-bit numbers.
_TO_THE_END = 2**32 - 2
_COLUMNS = {
    "name": text("Op Name"),
    "graph": number("Graph ID"),
    "first_node": number("Node Index Start", required=True),
    "last_node": number("Node Index End", required=True),
    "size_bytes": Column({"Size(KB)": 2**10, "Size(MB)": 2**20}, required=True),
    DEVICE: number("Device_id"),
}


def read_static_memory(file: RunFile, notices: NoticeLog) -> pa.Table:
    rows = read_csv(file, _COLUMNS, notices)
    first, last, sizes = (ints(rows[name]) for name in ("first_node", "last_node", "size_bytes"))
    if sizes.sum(dtype=float) >= TIME_LIMIT_NS:
        raise UnreadableError("The file is damaged: its sizes are impossibly large.")
    possible = (first >= 0) & (last >= first) & (sizes >= 0)
    message = "Tensors with a negative size or lifetime were dropped."
    notices.add("invalid_row", "warning", message, file.name, int((~possible).sum()))
    return rows.filter(possible)


def add_static_memory(tensors: pa.Table, draft: RecordingDraft) -> None:
    graphs: dict[int, list[GraphTensorRow]] = defaultdict(list)
    for row in tensors.to_pylist():
        # This row repeats the graph's whole size.
        if row.get("name") != "TOTAL":
            graph = row.get("graph") or 0
            tensor = GraphTensorRow(
                graph=graph,
                tensor=len(graphs[graph]),
                name=row.get("name"),
                size_bytes=row["size_bytes"],
                first_node=row["first_node"],
                last_node=row["last_node"] if row["last_node"] < _TO_THE_END else None,
            )
            graphs[graph].append(tensor)
    if not graphs:
        return
    nodes = [node for graph, members in graphs.items() for node in _nodes(graph, members)]
    all_tensors = [tensor for members in graphs.values() for tensor in members]
    peak = max(node.used_bytes for node in nodes)
    draft.tables |= tables_of([*nodes, *all_tensors, GraphMemoryRow(peak_bytes=peak, tensors=len(all_tensors))])
    draft.tables |= tables_of(GraphRow(graph=graph, static_bytes=0) for graph in graphs)
    draft.tables["memory_peaks"] = {"pool": [GRAPH_POOL], "allocated_bytes": [peak]}


def _nodes(graph: int, tensors: list[GraphTensorRow]) -> Iterator[GraphNodeRow]:
    """The file names only the nodes that allocate; those after which memory is freed are added without a name."""
    changes: Counter[int] = Counter()
    made: dict[int, list[GraphTensorRow]] = defaultdict(list)
    for tensor in tensors:
        made[tensor.first_node].append(tensor)
        changes[tensor.first_node] += tensor.size_bytes
        if tensor.last_node is not None:
            changes[tensor.last_node + 1] -= tensor.size_bytes
    ids = sorted(changes)
    for node, used in zip(ids, accumulate(changes[node] for node in ids), strict=True):
        yield GraphNodeRow(
            graph=graph,
            node=node,
            name=next((tensor.name for tensor in made[node]), None) or "",
            used_bytes=used,
            change_bytes=changes[node],
            own_bytes=sum(tensor.size_bytes for tensor in made[node]),
            own_tensors=len(made[node]),
        )
