"""The kernel table of a timeline that has none of its own, each kernel's step, and kernel totals."""

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import UNKNOWN, Groups, Ints, codes, ints, is_any, nullable, text_column, whole, words
from tracelens.model.drafts import arguments_of, set_column
from tracelens.model.spill import spilled_table
from tracelens.model.step_marks import step_at
from tracelens.model.tables import DEVICE_WORK, make_table
from tracelens.model.vocabulary.kernels import is_graph_node, kernel_type


class _Task(msgspec.Struct, gc=False):
    core: str = msgspec.field(default="", name="Task Type")


def add_kernels(tables: Derivation) -> None:
    """A kernel takes its type and inputs from the operator that launched it."""
    spans = tables["spans"]
    rows = np.flatnonzero(is_any(ints(spans["kind"]), DEVICE_WORK))
    if not len(rows):
        return
    names = _used_only(whole(spans["name"]).take(rows))
    # A graph's kernels have no operator on the host: their names give the type, and their own time the step.
    is_graph = "step_phases" in tables or any(map(is_graph_node, words(names)))
    operators = np.full(len(rows), -1) if is_graph else tables.launches.operator_of(rows)
    starts = ints(spans["start_ns"])[rows]
    columns = {
        "name": names,
        "type": _types(names, _used_only(whole(spans["name"]).take(nullable(operators, -1)))),
        "kind": ints(spans["kind"])[rows],
        "stream": whole(tables["lanes"]["thread"]).dictionary_encode().take(ints(spans["lane"])[rows]),
        "step": nullable(step_at(tables["step_marks"], starts) if is_graph else steps_of_work(tables, rows)),
        "start_ns": starts,
        "duration_ns": ints(spans["duration_ns"])[rows],
    }
    described_by = np.where(operators >= 0, operators, rows)
    for name in {"input_shapes", "input_types"}.intersection(tables.as_given("spans").column_names):
        columns[name] = spans[name].take(described_by)
    if is_graph:
        # The other task types in a timeline are unreliable.
        tasks = arguments_of(tables.draft, spans.select(["args"]).take(rows), _Task)
        columns["core"] = pa.array([task.core if task.core == "AI_CPU" else None for task in tasks], pa.string())
    tables["kernels"] = spilled_table(make_table("kernels", columns))


def steps_of_work(tables: Derivation, rows: Ints, marks: pa.Table | None = None) -> Ints:
    """For rows of `spans`: the step of the launch, since the device lags behind the host.

    Work without a launch was launched before the recording, unless the recording has no launches at all.
    """
    starts = ints(tables["spans"]["start_ns"])
    marks = tables["step_marks"] if marks is None else marks
    if "launches" not in tables:
        return step_at(marks, starts[rows])
    calls = tables.launches.call_of(rows)
    return np.where(calls >= 0, step_at(marks, starts[calls]), UNKNOWN)


def number_kernels(tables: Derivation) -> None:
    """Where a kernel table has no steps, each kernel gets the one in which it started."""
    kernels = tables["kernels"]
    if "step_marks" in tables and kernels["step"].null_count == len(kernels):
        set_column(tables.draft, "kernels", "step", nullable(step_at(tables["step_marks"], ints(kernels["start_ns"]))))


def add_kernel_totals(tables: Derivation) -> None:
    kernels = tables["kernels"]
    groups = Groups.by(codes(kernels["name"]), codes(kernels["type"]), ints(kernels["kind"]))
    keys = {name: kernels[name].take(groups.sample_row) for name in ("name", "type", "kind")}
    tables["kernel_totals"] = {**keys, "count": groups.count(), "total_ns": groups.sum(ints(kernels["duration_ns"]))}


def _types(names: pa.Array, operators: pa.Array) -> pa.Array:
    types = pa.array([*words(operators), *map(kernel_type, words(names))], pa.string()).dictionary_encode()
    by_name = codes(names) + len(operators.dictionary)
    return types.take(np.where(codes(operators) >= 0, codes(operators), by_name))


def _used_only(texts: pa.Array) -> pa.Array:
    recoded = texts.indices.dictionary_encode()
    return text_column(codes(recoded), texts.dictionary.take(recoded.dictionary))
