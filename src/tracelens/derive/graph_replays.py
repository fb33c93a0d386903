"""Joining a graph's replay to its capture, which alone knows the operators, shapes and modules of its kernels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tracelens.derive.arithmetic import add_replayed_calls
from tracelens.derive.derivation import Derivation
from tracelens.derive.span_tree import span_tree
from tracelens.model.columns import UNKNOWN, Ints, ints, is_any, nullable, where_text, whole
from tracelens.model.drafts import set_column
from tracelens.model.nesting import equal_runs
from tracelens.model.step_marks import step_at
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.model.vocabulary.inference import is_copy_call
from tracelens.model.vocabulary.runtime import is_graph_launch

_NO_CAPTURE = (
    "The kernels of graph replays have no operator, shape or module. They get them from traces of the capture in a "
    "folder capture_traces beside this file, when the whole folder is opened."
)
_NO_MATCH = (
    "Graph replays were not joined to a capture, so their kernels have no operator, shape or module: no single capture "
    "in capture_traces launches the same kernels by number and name."
)


@dataclass(frozen=True)
class _Graph:
    capture: int
    batch_size: int | None
    # Rows of `captured_spans`, in order of time.
    calls: Ints
    # None for a copy, whose call does not name its work.
    kernels: list[str | None]

    def launches(self, names: Sequence[str]) -> bool:
        if len(names) != len(self.kernels):
            return False
        return all(kernel in (None, name) for kernel, name in zip(self.kernels, names, strict=True))


def join_replays(tables: Derivation) -> None:
    spans, launches = tables["spans"], tables.launches
    is_replayed = where_text(spans["name"].take(launches.call), is_graph_launch)
    is_replayed &= is_any(ints(spans["kind"])[launches.work], DEVICE_WORK)
    work, replays = launches.work[is_replayed], launches.call[is_replayed]
    if "captured_spans" not in tables:
        tables.notices.add("graph_not_joined", "info", _NO_CAPTURE, tables.source, len(np.unique(replays)))
        return
    starts = ints(spans["start_ns"])
    order = np.lexsort((starts[work], replays, starts[replays]))
    work, replays = work[order], replays[order]
    calls = _captured_calls(tables, work, replays)
    is_joined = calls >= 0
    tables.notices.add("graph_not_joined", "info", _NO_MATCH, tables.source, len(np.unique(replays[~is_joined])))
    if not is_joined.any():
        tables["captured_spans"] = {}
        return
    work, replays, calls = work[is_joined], replays[is_joined], calls[is_joined]
    captured = tables["captured_spans"]
    # Spans of different captures never nest.
    tree = span_tree(captured.rename_columns({"capture": "lane"}))
    operators = tree.innermost(calls, ints(captured["kind"]) == Kind.OPERATOR)
    tables["captured_launches"] = {"work": work, "call": calls, "operator": nullable(operators, -1)}
    _describe_kernels(tables, work[operators >= 0], operators[operators >= 0])
    add_replayed_calls(tables, tree, calls, starts[replays], ints(spans["duration_ns"])[work])


def _captured_calls(tables: Derivation, work: Ints, replays: Ints) -> Ints:
    """For each replayed piece of work, in order of time within its replay: its captured launch, or -1."""
    spans, marks = tables["spans"], tables["step_marks"]
    graphs = _graphs(tables["captured_spans"])
    tokens_in = dict(zip(marks["step"].to_pylist(), marks["tokens"].to_pylist(), strict=True))
    steps = step_at(marks, ints(spans["start_ns"])[replays])
    names = whole(spans["name"]).take(work)
    matching: dict[bytes, list[_Graph]] = {}
    earlier: Counter[tuple[int, bytes]] = Counter()
    calls = np.full(len(work), -1)
    for replay in equal_runs(replays):
        step, sequence = int(steps[replay.start]), ints(names.indices[replay]).tobytes()
        if sequence not in matching:
            texts = names[replay].to_pylist()
            matching[sequence] = [graph for graph in graphs if graph.launches(texts)]
        if pieces := _of_one_capture(matching[sequence], tokens_in.get(step)):
            # The pieces of a piecewise capture can launch the same kernels, and are replayed in their order.
            calls[replay] = pieces[earlier[step, sequence] % len(pieces)].calls
            earlier[step, sequence] += 1
    return calls


def _graphs(captured: pa.Table) -> list[_Graph]:
    captures, numbers = ints(captured["capture"]), ints(captured["graph"])
    rows = np.flatnonzero(numbers != UNKNOWN)
    rows = rows[np.lexsort((ints(captured["start_ns"])[rows], captures[rows]))]
    is_copy = where_text(captured["name"], is_copy_call)
    graphs = []
    for run in equal_runs(captures[rows].astype(np.int64) << 32 | numbers[rows]):
        calls = rows[run]
        kernels = captured["kernel"].take(calls).to_pylist()
        # CUDA's launch calls name no kernel, and a count alone could join the wrong graph.
        if any(kernels) and all(kernel or copies for kernel, copies in zip(kernels, is_copy[calls], strict=True)):
            graphs.append(
                _Graph(int(captures[calls[0]]), captured["batch_size"][int(calls[0])].as_py(), calls, kernels)
            )
    return graphs


def _of_one_capture(graphs: list[_Graph], tokens: int | None) -> list[_Graph]:
    """Captures for several batch sizes can launch the same kernels. A server pads a batch to the next size."""
    if tokens is not None and all(graph.batch_size for graph in graphs):
        fitting = min((size for graph in graphs if (size := graph.batch_size or 0) >= tokens), default=None)
        graphs = [graph for graph in graphs if graph.batch_size == fitting]
    elif len({graph.capture for graph in graphs}) > 1:
        return []
    return [graph for graph in graphs if graph.capture == graphs[0].capture]


def _describe_kernels(tables: Derivation, work: Ints, operators: Ints) -> None:
    """`kernels` has a row for each piece of device work in `spans`, in their order."""
    kernels, captured = tables["kernels"], tables["captured_spans"]
    rows = np.searchsorted(np.flatnonzero(is_any(ints(tables["spans"]["kind"]), DEVICE_WORK)), work)
    source = np.arange(len(kernels))
    source[rows] = len(kernels) + operators
    for column, captured_column in (("type", "name"), ("input_shapes", "input_shapes"), ("input_types", "input_types")):
        both = pa.concat_arrays([whole(kernels[column]), whole(captured[captured_column])])
        set_column(tables.draft, "kernels", column, both.take(source))
