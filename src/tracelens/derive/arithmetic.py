"""The arithmetic table: from kernels where they carry shapes or counters, and otherwise from host operators."""

from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.derive.derivation import Derivation
from tracelens.derive.formulas import Call, arithmetic_of, family_of, is_countable
from tracelens.derive.span_tree import SpanTree
from tracelens.model.columns import UNKNOWN, Groups, Ints, Mask, codes, ints, nullable, where_text, whole, words
from tracelens.model.shapes import largest, precision_of, tensors_of
from tracelens.model.tables import Columns, Kind, make_table, with_all_columns
from tracelens.model.vocabulary.categories import category_of_kernel, category_of_operator, is_tf32_kernel
from tracelens.model.vocabulary.host import is_library_operator, is_step_mark

_CALL_CELLS = [field.name for field in fields(Call)]


def of_kernels(tables: Derivation) -> None:
    kernels = tables["kernels"]
    chosen = where_text(kernels["type"], lambda name: is_countable(name) and not is_library_operator(name))
    chosen |= pc.greater(kernels["counted_flops"], 0).fill_null(False).to_numpy()
    if not chosen.any():
        return
    kept = [
        name
        for name in ("name", "type", "counted_flops", "memory_bound", "step", "start_ns", "duration_ns", *_CALL_CELLS)
        if name in kernels.schema.names
    ]
    calls = kernels.select(kept).filter(chosen)
    scopes = pa.array([name.rpartition("/")[0] or None for name in words(calls["name"])], pa.string())
    calls = calls.append_column("scope", scopes.dictionary_encode().take(whole(calls["name"]).indices))
    tables["arithmetic"] = _grouped(tables, calls, ints(calls["duration_ns"]))


def of_operators(tables: Derivation) -> None:
    spans, tree = tables.as_given("spans"), tables.tree
    if "input_shapes" not in spans.column_names:
        return
    rows = np.flatnonzero(_counted_operators(spans, tree))
    if not len(rows):
        return
    if "kernels" in tables:
        launched_ns = tables.launched_ns[rows]
        times = np.where(launched_ns > 0, launched_ns, UNKNOWN)
    else:
        times = ints(spans["duration_ns"])[rows]
    tables["arithmetic"] = _grouped(tables, _calls(spans, tree, rows), times)


def add_replayed_calls(tables: Derivation, tree: SpanTree, launches: Ints, replayed_at: Ints, durations: Ints) -> None:
    """Each replay of a graph runs its captured operators once more. The arrays have an item for each kernel."""
    captured = tables["captured_spans"]
    operators = tree.innermost(launches, _counted_operators(captured, tree))
    operators, replayed_at, durations = (values[operators >= 0] for values in (operators, replayed_at, durations))
    if not len(operators):
        return
    runs = Groups.by(replayed_at, operators)
    calls = _calls(captured, tree, operators[runs.sample_row]).drop_columns("start_ns")
    calls = calls.append_column("start_ns", pa.array(replayed_at[runs.sample_row]))
    if added := _grouped(tables, calls, runs.sum(durations)):
        replayed = with_all_columns("arithmetic", make_table("arithmetic", added))
        tables["arithmetic"] = pa.concat_tables([tables["arithmetic"], replayed])


def _counted_operators(spans: pa.Table, tree: SpanTree) -> Mask:
    countable = where_text(spans["name"], lambda name: is_library_operator(name) and is_countable(name))
    countable &= (ints(spans["kind"]) == Kind.OPERATOR) & (codes(spans["input_shapes"]) >= 0)
    rows = np.flatnonzero(countable)
    # A convolution or batched product may call matrix products: only the outermost counts.
    countable[rows[tree.innermost(tree.parent[rows], countable) >= 0]] = False
    return countable


def _calls(spans: pa.Table, tree: SpanTree, rows: Ints) -> pa.Table:
    calls = spans.select([name for name in ("name", "start_ns", *_CALL_CELLS) if name in spans.column_names]).take(rows)
    return calls.append_column("type", calls["name"]).append_column("scope", _scopes(spans, tree, rows))


def _scopes(spans: pa.Table, tree: SpanTree, rows: Ints) -> pa.Array:
    """The annotations around each operator, outermost first."""
    is_scope = ints(spans["kind"]) == Kind.ANNOTATION
    is_scope &= ~where_text(spans["name"], is_step_mark)
    names, name_of = words(spans["name"]), codes(spans["name"])
    scopes = np.flatnonzero(is_scope)
    paths: dict[int, str] = {}
    outer = tree.innermost(tree.parent[scopes], is_scope)
    for position in np.argsort(tree.depth[scopes], kind="stable").tolist():
        above, name = paths.get(int(outer[position])), names[name_of[scopes[position]]]
        paths[int(scopes[position])] = f"{above}/{name}"[:1000] if above else name
    return pa.array(map(paths.get, tree.innermost(rows, is_scope).tolist()), pa.string()).dictionary_encode()


def _grouped(tables: Derivation, calls: pa.Table, times: Ints) -> Columns:
    keys = [name for name in ("name", "type", "scope", *_CALL_CELLS) if name in calls.column_names]
    untimed = times == UNKNOWN
    groups = Groups.by(*(codes(calls[name]) for name in keys), untimed.view(np.int8))
    samples = {name: calls[name].take(groups.sample_row).cast(pa.string()).to_pylist() for name in keys}
    cells = zip(*(samples.get(name, [""] * len(groups)) for name in _CALL_CELLS), strict=True)
    of_call = cache(arithmetic_of)
    calls_of_groups = [Call(*(cell or "" for cell in call)) for call in cells]
    found = list(map(of_call, samples["type"], calls_of_groups))
    families = list(map(family_of, samples["type"]))
    counted = np.zeros(len(groups))
    if "counted_flops" in calls.column_names:
        counted += np.bincount(groups.of_row, calls["counted_flops"].fill_null(0).to_numpy(), len(groups))
    columns: dict[str, Any] = {
        **{name: samples[name] for name in ("name", "type", "scope", "input_shapes")},
        "family": families,
        "precision": _precisions(tables["kernels"], families, calls_of_groups),
        "count": groups.count(),
        "count_in_steps": _count_in_steps(tables["step_marks"], calls, groups),
        "time_ns": nullable(np.where(untimed[groups.sample_row], UNKNOWN, groups.sum(np.maximum(times, 0)))),
        "shape_flops": pa.array([item and item.flops for item in found], pa.int64()),
        "counted_flops": pa.array(counted, mask=~((counted > 0) & np.isfinite(counted))),
        "bytes": pa.array([item and item.bytes for item in found], pa.int64()),
    }
    if "memory_bound" in calls.column_names:
        bound = ints(calls["memory_bound"], -1)
        unknown = groups.min(bound.astype(np.int64)) < 0
        columns["memory_bound_ns"] = pa.array(groups.sum(np.where(bound == 1, times, 0)), mask=unknown)
    # Calls without a count stay, so that their family is unknown instead of 0; but only beside some that have one.
    has_counts = any(found) or columns["counted_flops"].null_count < len(groups)
    return columns if has_counts else {}


def _precisions(kernels: pa.Table, families: list[str | None], calls: list[Call]) -> list[str | None]:
    """That of each call's largest input. PyTorch allows tf32 for a whole family at once, which its kernels show."""
    inputs = (tensors_of(call.input_shapes, call.input_types) for call in calls)
    given = [precision_of(largest(tensors).type) if tensors else None for tensors in inputs]
    in_tf32 = set()
    if "fp32" in given:
        rounding = kernels.select(["name", "type"]).filter(where_text(kernels["name"], is_tf32_kernel))
        rounding = rounding.take(Groups.by(codes(rounding["name"]), codes(rounding["type"])).sample_row)
        for name, operator in zip(rounding["name"].to_pylist(), rounding["type"].to_pylist(), strict=True):
            in_tf32.add(category_of_operator(operator or "") or category_of_kernel(name))
    rounds = [family is not None and family in in_tf32 for family in families]
    return ["tf32" if precision == "fp32" and rounds[row] else precision for row, precision in enumerate(given)]


def _count_in_steps(marks: pa.Table, calls: pa.Table, groups: Groups) -> pa.Array:
    if not len(marks):
        return pa.nulls(len(groups), pa.int64())
    opens = ints(marks["start_ns"])
    starts = ints(calls["start_ns"])
    in_steps = (starts >= opens.min()) & (starts <= (opens + ints(marks["duration_ns"])).max())
    if "step" in calls.column_names:
        # A kernel may run after the mark of the step that launched it.
        in_steps |= ints(calls["step"]) != UNKNOWN
    return pa.array(groups.sum(in_steps.astype(np.int64)))
