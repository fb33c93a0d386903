"""The kernel table of a timeline that has none of its own, and kernel totals."""

import re

import numpy as np
import pyarrow as pa

from tracelens.derive.steps import step_at
from tracelens.model.columns import UNKNOWN, Groups, Ints, codes, ints, is_any, nullable, text_column, whole, words
from tracelens.model.tables import DEVICE_WORK, Columns

_BASE_NAME = re.compile(r"(?:void )?((?:\(anonymous namespace\)|[^<(])*)")
_CALL_NUMBERS = re.compile(r"^(hcom_[A-Za-z]+_)[_\d]+$")


def kernels_from_spans(spans: pa.Table, lanes: pa.Table, launches: dict[str, Ints], marks: pa.Table) -> Columns:
    """A kernel takes its type and inputs from the operator that launched it, and its step from the launch."""
    kinds, starts = ints(spans["kind"]), ints(spans["start_ns"])
    rows = np.flatnonzero(is_any(kinds, DEVICE_WORK))
    launched = np.isin(launches["work"], rows)
    position = np.searchsorted(rows, launches["work"][launched])
    if len(position):
        steps = np.full(len(rows), UNKNOWN)
        steps[position] = step_at(marks, starts[launches["call"][launched]])
    else:
        steps = step_at(marks, starts[rows])
    operators = np.full(len(rows), -1)
    operators[position] = launches["operator"][launched]
    of_operator = nullable(operators, -1)

    names = _used_only(whole(spans["name"]).take(rows))
    operator_names = _used_only(whole(spans["name"]).take(of_operator))
    types = pa.array([*words(operator_names), *map(base_name, words(names))], pa.string()).dictionary_encode()
    type_of = np.where(operators >= 0, codes(operator_names), codes(names) + len(operator_names.dictionary))
    inputs = {"input_shapes", "input_types"} & set(spans.column_names)
    return {
        "name": names,
        "type": types.take(type_of),
        "kind": kinds[rows],
        "stream": whole(lanes["thread"]).dictionary_encode().take(ints(spans["lane"])[rows]),
        "step": nullable(steps),
        "start_ns": starts[rows],
        "duration_ns": ints(spans["duration_ns"])[rows],
        **{name: spans[name].take(of_operator) for name in inputs},
    }


def base_name(kernel: str) -> str:
    """A kernel's name without template arguments, parameters or the numbers of one call."""
    match = _BASE_NAME.match(kernel)
    return _CALL_NUMBERS.sub(r"\1", match[1].strip() if match else "") or kernel


def kernel_totals(kernels: pa.Table) -> Columns:
    groups = Groups.by(codes(kernels["name"]), codes(kernels["type"]), ints(kernels["kind"]))
    keys = {name: kernels[name].take(groups.sample_row) for name in ("name", "type", "kind")}
    return {**keys, "count": groups.count(), "total_ns": groups.sum(ints(kernels["duration_ns"]))}


def _used_only(texts: pa.Array) -> pa.Array:
    recoded = texts.indices.dictionary_encode()
    return text_column(codes(recoded), texts.dictionary.take(recoded.dictionary))
