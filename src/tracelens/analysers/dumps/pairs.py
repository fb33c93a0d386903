"""Pairing the tensors of two dumps, and judging one pair."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from tracelens.analysers.dumps.catalog import Catalog, DumpTensor, TensorPlace
from tracelens.analysers.tensors.metrics import DifferenceMetrics, difference_metrics
from tracelens.analysers.tensors.statistics import tensor_statistics
from tracelens.model.columns import Ints
from tracelens.model.errors import NotRecordedError, UnreadableError
from tracelens.model.schemas.dumps import comparable_name

Outcome = Literal["same", "values", "shape", "non_finite", "statistics", "bytes", "uncompared"]


class TensorPair(TensorPlace):
    """Two tensors that were compared. The operator's name and place are the left one's."""

    outcome: Outcome = Field(description="What differs; or `same`, or `uncompared`.")
    detail: str
    metrics: DifferenceMetrics | None = Field(description="Null unless both sides have values of one shape.")
    left: DumpTensor
    right: DumpTensor


@dataclass(frozen=True, slots=True)
class Judgement:
    outcome: Outcome
    detail: str
    metrics: DifferenceMetrics | None = None
    by_statistics: bool = False

    @property
    def differs(self) -> bool:
        return self.outcome not in ("same", "uncompared")


@dataclass(frozen=True)
class Pairing:
    pairs: list[tuple[int, int]]
    only_left: list[int]
    only_right: list[int]


def pair_rows(left: Catalog, left_rows: Ints, right: Catalog, right_rows: Ints, by_slot_alone: bool) -> Pairing:
    """By rank, device, iteration, operator, direction and slot; a repeated operator in order.

    Where each side has a single rank, device or iteration, those two are compared whatever their numbers.
    """
    sides = left.table.take(left_rows), right.table.take(right_rows)
    if by_slot_alone:
        columns = [] if len(left_rows) == len(right_rows) == 1 else ["direction", "slot"]
    else:
        varied = [
            name for name in ("rank", "device", "iteration") if any(len(side[name].unique()) > 1 for side in sides)
        ]
        columns = [*varied, "op_name", "direction", "slot"]
    left_keys, right_keys = (_keys([side[name].to_pylist() for name in columns], columns, len(side)) for side in sides)
    partners = dict(zip(right_keys, right_rows.tolist(), strict=True))
    pairs, only_left = [], []
    for key, row in zip(left_keys, left_rows.tolist(), strict=True):
        if key in partners:
            pairs.append((row, partners.pop(key)))
        else:
            only_left.append(row)
    return Pairing(pairs, only_left, list(partners.values()))


def _keys(values: list[list[object]], columns: Sequence[str], count: int) -> list[tuple[object, int]]:
    if "op_name" in columns:
        at = columns.index("op_name")
        spelling = {name: comparable_name(str(name)) for name in set(values[at])}
        values[at] = [spelling[name] for name in values[at]]
    turns: Counter[object] = Counter()
    keys: list[tuple[object, int]] = []
    for key in zip(*values, strict=True) if values else [()] * count:
        turns[key] += 1
        keys.append((key, turns[key]))
    return keys


def judge(left: Catalog, left_row: int, right: Catalog, right_row: int, rtol: float, atol: float) -> Judgement:
    sides = (left, left_row), (right, right_row)
    left_shape, right_shape = (catalog.cell("shape", row) for catalog, row in sides)
    if None not in (left_shape, right_shape) and left_shape != right_shape:
        return Judgement("shape", f"The shapes are {left_shape} and {right_shape}.")
    try:
        if any(catalog.cell("locator", row) is None for catalog, row in sides):
            return _by_statistics(_statistics(left, left_row), _statistics(right, right_row), rtol, atol)
        first, second = left.payload(left_row), right.payload(right_row)
    except (UnreadableError, NotRecordedError) as error:
        return Judgement("uncompared", str(error))
    if isinstance(first, bytes) or isinstance(second, bytes):
        is_same = isinstance(first, bytes) and isinstance(second, bytes) and first == second
        return Judgement(
            "same" if is_same else "bytes", f"Compared as bytes, which {'agree' if is_same else 'differ'}."
        )
    if first.shape != second.shape:
        return Judgement("uncompared", "A file has changed since the dump was listed.")
    metrics = difference_metrics(first, second, rtol, atol)
    left.finiteness[left_row] = not metrics.left_non_finite_count
    right.finiteness[right_row] = not metrics.right_non_finite_count
    return _by_values(metrics, any(catalog.cell("may_hold_padding", row) for catalog, row in sides))


def _by_values(metrics: DifferenceMetrics, may_hold_padding: bool) -> Judgement:
    if not metrics.differing_count:
        return Judgement("same", "The values agree.", metrics)
    caveat = " They may be the device's padding." if may_hold_padding else ""
    if count := metrics.non_finite_mismatches:
        detail = f"{count:,} of {metrics.count:,} elements differ in being NaN or infinite.{caveat}"
        return Judgement("non_finite", detail, metrics)
    detail = (
        f"{metrics.differing_count:,} of {metrics.count:,} elements differ, by up to {metrics.max_absolute_error:.4g}."
    )
    return Judgement("values", detail + caveat, metrics)


def _statistics(catalog: Catalog, row: int) -> dict[str, float | None]:
    """As recorded, or else from the values."""
    recorded = {name: catalog.cell(name, row) for name in ("is_finite", "max", "min", "mean", "norm")}
    if any(value is not None for value in recorded.values()):
        return recorded
    if catalog.cell("locator", row) is None and catalog.cell("problem", row) is None:
        raise NotRecordedError("Neither values nor statistics were dumped.")
    computed = tensor_statistics(catalog.values(row))
    if computed.finite_count < computed.count:
        return {"is_finite": False}
    return {"is_finite": True, "max": computed.max, "min": computed.min, "mean": computed.mean}


def _by_statistics(
    left: dict[str, float | None], right: dict[str, float | None], rtol: float, atol: float
) -> Judgement:
    shared = {
        name: (first, second)
        for name, first in left.items()
        if first is not None and (second := right.get(name)) is not None
    }
    if not shared:
        return Judgement("uncompared", "The two sides recorded no statistic in common.")
    for name, (first, second) in shared.items():
        if name == "is_finite":
            if first != second:
                detail = f"Only the {'right' if first else 'left'} holds NaN or an infinity."
                return Judgement("non_finite", detail, by_statistics=True)
        elif not (np.isclose(first, second, rtol, atol) or (math.isnan(first) and math.isnan(second))):
            return Judgement("statistics", f"The {name} is {first:.7g} against {second:.7g}.", by_statistics=True)
    return Judgement("same", "The recorded statistics agree.", by_statistics=True)
