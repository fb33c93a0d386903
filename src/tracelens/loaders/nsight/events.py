"""The event tables of an export as one, with the categories and names that PyTorch's traces use."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.model.columns import Column, Groups, codes, ints, text_column, where_text, whole, words
from tracelens.model.vocabulary.host import is_operator_name
from tracelens.readers.sqlite_tables import Database, Field, integer, string

# A global id holds the host and the process above these bits, and the thread below.
THREAD_BITS = 24

_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP", 11: "HtoD", 12: "DtoH", 13: "DtoD"}
_MEMORIES = {0: "Pageable", 1: "Pinned", 2: "Device", 3: "Array", 4: "Managed", 5: "Device", 6: "Managed"}
_WAITS = {1: "Event Sync", 2: "Stream Wait Event", 3: "Stream Sync", 4: "Context Sync"}
_CALL_VERSION = re.compile(r"(_v\d+|_pt[sd][sz])+$")
# What PyTorch's emit_nvtx adds to a name.
_TORCH_SUFFIX = r", (stashed seq|seq|op_id|sizes) ?= ?.*$"
_SIZES = r", sizes = \[(?P<sizes>(?:\[[\d, ]*\](?:, )?)*)\]"
_NVTX_MARK = 34
_NVTX_RANGES = (59, 60, 70, 71)

_TIMES = {"start_ns": integer("start"), "end_ns": integer("end")}
_ON_HOST = {**_TIMES, "thread": integer("globalTid")}
_ON_DEVICE = {
    **_TIMES,
    "thread": integer("globalPid"),
    "device": integer("deviceId"),
    "stream": integer("streamId"),
    "correlation": integer("correlationId"),
}


class Events:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._strings = database.read("StringIds", id=integer("id"), text=string("value"))

    def texts(self, ids: Column) -> pa.Array:
        """As a dictionary, because a kernel's name can be thousands of characters long. An unknown one is empty."""
        used = whole(ids).dictionary_encode(null_encoding="encode")
        rows = pc.index_in(used.dictionary, value_set=whole(self._strings["id"]))
        return whole(self._strings["text"].take(rows)).fill_null("").dictionary_encode().take(used.indices)

    def spans(self) -> pa.Table:
        """Host events have no `device`. Device events have their process's id as `thread`."""
        parts = [self._kernels(), self._graphs(), self._copies(), self._fills(), self._waits(), self._calls()]
        return pa.concat_tables([*parts, self._ranges()], promote_options="default").combine_chunks()

    def marks(self) -> pa.Table:
        return self._nvtx(f"eventType = {_NVTX_MARK}")

    def _kernels(self) -> pa.Table:
        sizes = {f"{part}{axis}": integer(f"{part}{axis}") for part in ("grid", "block") for axis in "XYZ"}
        rows = self._activity("KERNEL", name=integer("demangledName", "shortName"), **sizes)
        return _labelled(rows.drop_columns("name"), self.texts(rows["name"]), "kernel")

    def _graphs(self) -> pa.Table:
        """By default a CUDA graph is recorded as a whole, and its kernels are not."""
        rows = self._activity("GRAPH_TRACE", graph=integer("graphId"))
        return _labelled(rows, _named_by(rows, ["graph"], lambda graph: f"CUDA graph {graph}"), "kernel")

    def _copies(self) -> pa.Table:
        kinds = {name: integer(name) for name in ("copyKind", "srcKind", "dstKind")}
        rows = self._activity("MEMCPY", bytes=integer("bytes"), **kinds)
        return _labelled(rows.drop_columns(list(kinds)), _named_by(rows, list(kinds), _copy_name), "gpu_memcpy")

    def _fills(self) -> pa.Table:
        rows = self._activity("MEMSET", bytes=integer("bytes"))
        return _labelled(rows, _repeated("Memset (Device)", len(rows)), "gpu_memset")

    def _waits(self) -> pa.Table:
        rows = self._activity("SYNCHRONIZATION", kind=integer("syncType"))
        names = _named_by(rows, ["kind"], lambda kind: _WAITS.get(kind, "Sync"))
        return _labelled(rows.drop_columns("kind"), names, "cuda_sync")

    def _calls(self) -> pa.Table:
        fields = {"name": integer("nameId"), "correlation": integer("correlationId"), **_ON_HOST}
        rows = self._database.read("CUPTI_ACTIVITY_KIND_RUNTIME", **fields)
        versioned = self.texts(rows["name"])
        plain = pa.array([_CALL_VERSION.sub("", name) for name in words(versioned)], pa.string())
        return _labelled(rows.drop_columns("name"), plain.dictionary_encode().take(versioned.indices), "cuda_runtime")

    def _ranges(self) -> pa.Table:
        rows = self._nvtx(f"eventType IN {_NVTX_RANGES}")
        texts = whole(rows["name"])
        names = pc.replace_substring_regex(texts, _TORCH_SUFFIX, "").dictionary_encode()
        from_torch = pc.match_substring_regex(texts, _TORCH_SUFFIX).to_numpy(zero_copy_only=False)
        # emit_nvtx writes operators and record_function's annotations alike, but only operators have a `seq`.
        is_operator = pc.match_substring(texts, ", seq = ").to_numpy(zero_copy_only=False)
        is_operator |= where_text(names, is_operator_name, among=from_torch)
        rows = rows.drop_columns("name").append_column("name", names)
        rows = rows.append_column("category", text_column(is_operator, ["user_annotation", "cpu_op"]))
        return rows.append_column("input_shapes", _shapes(texts))

    def _nvtx(self, condition: str) -> pa.Table:
        rows = self._database.read("NVTX_EVENTS", condition, text=string("text"), id=integer("textId"), **_ON_HOST)
        names = pc.coalesce(rows["text"], self.texts(rows["id"]).cast(pa.string()))
        return rows.drop_columns(["text", "id"]).append_column("name", names)

    def _activity(self, kind: str, /, **fields: Field) -> pa.Table:
        return self._database.read(f"CUPTI_ACTIVITY_KIND_{kind}", **_ON_DEVICE, **fields)


def _labelled(rows: pa.Table, names: pa.Array, category: str) -> pa.Table:
    return rows.append_column("name", names).append_column("category", _repeated(category, len(rows)))


def _repeated(text: str, count: int) -> pa.Array:
    return text_column(np.zeros(count, np.int32), [text])


def _named_by(rows: pa.Table, keys: list[str], name_of: Callable[..., str]) -> pa.Array:
    values = [ints(rows[key], -1) for key in keys]
    groups = Groups.by(*values)
    names = [name_of(*(int(column[row]) for column in values)) for row in groups.sample_row]
    return pa.array(names, pa.string()).dictionary_encode().take(groups.of_row)


def _copy_name(direction: int, source: int, target: int) -> str:
    memories = f"{_MEMORIES.get(source, 'Unknown')} -> {_MEMORIES.get(target, 'Unknown')}"
    return f"Memcpy {_DIRECTIONS.get(direction, 'Unknown')} ({memories})"


def _shapes(texts: pa.Array) -> pa.Array:
    """`sizes = [[2, 3], []]` becomes `2,3;`."""
    sizes = pc.struct_field(pc.extract_regex(texts, _SIZES), "sizes").dictionary_encode()
    shapes = [re.sub(r"[\[\] ]", "", text.replace("], [", ";")) for text in words(sizes)]
    return text_column(codes(sizes), shapes)
