"""The calls of MindSpore's operators on a GPU. They have the shapes, and the CUDA kernels run inside them."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from tracelens.loaders.shared.mindspore_operators import Operators
from tracelens.model.columns import Groups, codes, ints, nullable, whole, words
from tracelens.model.schemas.mindspore import ReportedOperatorRow


def totals_of(calls: pa.Table, operators: Operators) -> list[ReportedOperatorRow]:
    """In the form of the operator table's rows."""
    groups = Groups.by(codes(calls["name"]))
    names = calls["name"].take(groups.sample_row).to_pylist()
    sums = zip(names, groups.count().tolist(), groups.sum(ints(calls["duration_ns"])).tolist(), strict=True)
    return [
        ReportedOperatorRow(listing="gpu_detail", name=name, type=operators.type_of(name), count=count, total_ns=total)
        for name, count, total in sums
    ]


def with_shapes(
    kernels: pa.Table, calls: pa.Table, activities: list[ReportedOperatorRow], operators: Operators
) -> pa.Table:
    """Each kernel gets the input shapes of the call in which it started.

    Unless the profiler waits for each operator, a kernel may run during a later one. So the activity table, which
    names one operator for each kernel, must agree on the type.
    """
    calls = calls.take(np.argsort(ints(calls["start_ns"]), kind="stable"))
    starts, opens = ints(kernels["start_ns"]), ints(calls["start_ns"])
    call = np.searchsorted(opens, starts, side="right") - 1
    inside = (call >= 0) & (starts <= (opens + ints(calls["duration_ns"]))[call])
    types: dict[str, set[str]] = defaultdict(set)
    for row in activities:
        if row.name and row.operator:
            types[row.name].add(operators.type_of(row.operator))
    pairs = Groups.by(codes(kernels["name"]), codes(calls["name"])[call])
    kernel_names, call_names = words(kernels["name"]), words(calls["name"])
    shapes = []
    for kernel, caller in zip(
        codes(kernels["name"])[pairs.sample_row], codes(calls["name"])[call[pairs.sample_row]], strict=True
    ):
        agrees = operators.type_of(call_names[caller]) in types[kernel_names[kernel]]
        shapes.append(operators[call_names[caller]].kernel_columns()["input_shapes"] if agrees else None)
    column = whole(pa.array(shapes, pa.string()).dictionary_encode())
    return kernels.append_column("input_shapes", column.take(nullable(np.where(inside, pairs.of_row, -1), -1)))
