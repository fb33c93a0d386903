"""The bytes that operators with little arithmetic must move: elementwise ones, normalisations, reductions, casts."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.device_work.labels import Labels, no_labels, text_labels
from tracelens.analysers.device_work.origins import Origins
from tracelens.model.columns import Groups, Ints, Mask, ints
from tracelens.model.shapes import bytes_moved, largest, precision_of, tensors_of
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.categories import Category, category_of_operator, writes_no_new_tensor
from tracelens.model.vocabulary.host import is_torch_operator
from tracelens.model.vocabulary.kernels import is_converting_type


@dataclass(frozen=True)
class Traffic:
    """All calls of one operator with the same inputs."""

    operator: str
    category: Category
    input_shapes: str
    precision: str | None
    count: int
    bytes: int
    time_ns: int


@dataclass(frozen=True)
class _Calls:
    """A row for each kernel. A call may have launched several."""

    operators: Labels[str]
    shapes: Labels[str]
    types: Labels[str]
    results: Labels[str]
    durations: Ints
    opens_call: Mask


def traffic_of(origins: Origins, counted: Collection[str]) -> Iterator[Traffic]:
    """Leaves out the work of the `counted` operators, and of those inside them."""
    kernels = origins.work.recording.table("kernels")
    has_results = kernels["output_shapes"].null_count < len(kernels)
    calls = _in_kernel_table(origins) if has_results else _of_operators(origins, counted)
    groups = Groups.by(calls.operators.codes, calls.shapes.codes, calls.types.codes, calls.results.codes)
    counts, times = groups.sum(calls.opens_call.astype(np.int64)).tolist(), groups.sum(calls.durations).tolist()
    for row, count, time_ns in zip(groups.sample_row.tolist(), counts, times, strict=True):
        operator, shapes = calls.operators[row] or "", calls.shapes[row] or ""
        tensors = tensors_of(shapes, calls.types[row] or "")
        category = _streaming_category(operator)
        if not tensors or category is None or operator in counted:
            continue
        if has_results:
            results = sum(tensor.elements for tensor in tensors_of(calls.results[row] or "", ""))
        elif category == "reduction" or writes_no_new_tensor(operator):
            results = 0
        else:
            results = largest(tensors).elements
        if moved := bytes_moved(tensors, results):
            yield Traffic(
                operator, category, shapes, precision_of(largest(tensors).type), count, moved * count, time_ns
            )


def _streaming_category(operator: str) -> Category | None:
    """Other copies, such as slices, read only a part of their input."""
    category = category_of_operator(operator)
    if category in ("elementwise", "normalisation", "reduction") or is_converting_type(operator):
        return category
    return None


def _in_kernel_table(origins: Origins) -> _Calls:
    kernels = origins.work.recording.table("kernels")
    rows = np.flatnonzero(ints(kernels["kind"]) == Kind.COMPUTE)
    texts = (text_labels(kernels[name], rows) for name in ("type", "input_shapes", "input_types", "output_shapes"))
    operators, shapes, types, results = texts
    return _Calls(operators, shapes, types, results, ints(kernels["duration_ns"])[rows], np.ones(len(rows), np.bool_))


def _of_operators(origins: Origins, counted: Collection[str]) -> _Calls:
    work = origins.work
    chosen = (work.kinds == Kind.COMPUTE) & origins.operators.where(is_torch_operator)
    rows = np.flatnonzero(chosen & ~origins.inside(counted.__contains__).known)
    opens_call = np.zeros(len(rows), np.bool_)
    opens_call[Groups.by(origins.operator_calls.of_row[rows]).sample_row] = True
    shapes, types = (origins.of_operators(column).take(rows) for column in ("input_shapes", "input_types"))
    return _Calls(origins.operators.take(rows), shapes, types, no_labels(len(rows)), work.durations[rows], opens_call)
