"""Which hyperparameters go with better or worse results, over many runs."""

import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from tracelens.analysers.training.lineage_search import LineageFilter, RunLineage, SkippedRun
from tracelens.model.queries import Page

LEAST_RUNS = 3

_TUNABLE = ("learning_rate", "epoch", "batch_size")
_Z_95 = statistics.NormalDist().inv_cdf(0.975)
# Equal correlations differ by rounding, which must not decide their order.
_DIGITS = 12

Values = list[float | None]


class ParameterImportance(BaseModel):
    field: str
    runs: int = Field(description="Those that have a finite value of both it and the target.")
    importance: float | None = Field(default=None, description="The size of the correlation, from 0 to 1.")
    correlation: float | None = Field(default=None, description="Pearson's. Positive if the target rises with it.")
    interval: tuple[float, float] | None = Field(
        default=None, description="Where the correlation lies, with 95% confidence. If it holds 0, it may be chance."
    )
    rests_on_one_run: bool = Field(
        default=False, description="The interval leaves out 0, but would hold it without the most extreme run."
    )
    problem: Literal["too_few_runs", "no_variation"] | None = None


class TargetImportance(BaseModel):
    field: str = Field(description="`loss`, or metric/NAME.")
    non_finite_runs: int = Field(description="Left out because their target is NaN or infinite.")
    parameters: list[ParameterImportance] = Field(description="The most important first.")


class Importances(Page[TargetImportance]):
    runs: int = Field(description="Those that match the conditions.")
    not_numeric: list[str] = Field(description="User-defined values that are not always numbers, and so are left out.")
    skipped: list[SkippedRun] = Field(description="Runs that could not be read.")


@dataclass(frozen=True)
class NumericColumns:
    """By field, with a value for each run. None is one that is missing or not finite."""

    parameters: dict[str, Values]
    targets: dict[str, Values]
    not_numeric: list[str]


def numeric_columns(rows: Sequence[RunLineage]) -> NumericColumns:
    own = list(dict.fromkeys(f"user_defined/{name}" for row in rows for name in row.user_defined))
    metrics = sorted({f"metric/{name}" for row in rows for name in row.metric})

    def numeric(fields: Sequence[str]) -> dict[str, Values]:
        columns = {field: [_plain(row.value_of(field)) for row in rows] for field in fields}
        return {field: list(map(_finite, column)) for field, column in columns.items() if _is_numeric(column)}

    parameters = numeric([*_TUNABLE, *own])
    return NumericColumns(parameters, numeric([*metrics, "loss"]), [field for field in own if field not in parameters])


def ranked(parameters: dict[str, Values], target: Values) -> list[ParameterImportance]:
    found = [_importance(field, values, target) for field, values in parameters.items()]
    return sorted(found, key=lambda each: (-round(each.importance or 0, _DIGITS), "/" in each.field, each.field))


def importances(rows: Sequence[RunLineage], query: LineageFilter, skipped: list[SkippedRun]) -> Importances:
    rows = query.matches(rows)
    columns = numeric_columns(rows)
    items = [
        TargetImportance(
            field=field,
            non_finite_runs=target.count(None) - sum(row.value_of(field) is None for row in rows),
            parameters=ranked(columns.parameters, target),
        )
        for field, target in query.page_of(list(columns.targets.items()))
    ]
    return Importances(
        items=items, total=len(columns.targets), runs=len(rows), not_numeric=columns.not_numeric, skipped=skipped
    )


def _plain(value: object) -> object:
    """Scripts log these two as text."""
    return math.nan if isinstance(value, str) and value.lower() in ("nan", "inf") else value


def _is_numeric(column: Sequence[object]) -> bool:
    types = {type(value) for value in column if value is not None}
    return bool(types) and types <= {int, float}


def _finite(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def _importance(field: str, values: Values, target: Values) -> ParameterImportance:
    pairs = [(x, y) for x, y in zip(values, target, strict=True) if x is not None and y is not None]
    if len(pairs) < LEAST_RUNS:
        return ParameterImportance(field=field, runs=len(pairs), problem="too_few_runs")
    xs, ys = map(_scaled, zip(*pairs, strict=True))
    correlation = _correlation(xs, ys)
    if correlation is None:
        return ParameterImportance(field=field, runs=len(pairs), problem="no_variation")
    return ParameterImportance(
        field=field,
        runs=len(pairs),
        importance=abs(correlation),
        correlation=correlation,
        interval=_interval(correlation, len(pairs)),
        rests_on_one_run=_is_clear(xs, ys) and not _is_clear(*_without_extreme(xs, ys)),
    )


def _correlation(xs: Sequence[float], ys: Sequence[float]) -> float | None:
    if len(set(xs)) == 1 or len(set(ys)) == 1:
        return None
    return min(max(statistics.correlation(_scaled(xs), _scaled(ys)), -1), 1)


def _is_clear(xs: Sequence[float], ys: Sequence[float]) -> bool:
    low, high = _interval(_correlation(xs, ys) or 0, len(xs))
    return not low <= 0 <= high


def _without_extreme(xs: list[float], ys: list[float]) -> tuple[list[float], list[float]]:
    """Without the run that weighs most in the correlation, which is often one that diverged."""
    mean_x, mean_y = statistics.fmean(xs), statistics.fmean(ys)
    extreme = max(range(len(xs)), key=lambda run: abs((xs[run] - mean_x) * (ys[run] - mean_y)))
    return xs[:extreme] + xs[extreme + 1 :], ys[:extreme] + ys[extreme + 1 :]


def _scaled(values: Sequence[float]) -> list[float]:
    """The square of a diverged loss would overflow."""
    largest = max(map(abs, values)) or 1
    return [value / largest for value in values]


def _interval(correlation: float, runs: int) -> tuple[float, float]:
    """By Fisher's transformation, for which three runs say nothing."""
    if runs == LEAST_RUNS:
        return -1, 1
    spread = math.tanh(_Z_95 / math.sqrt(runs - 3))
    return (correlation - spread) / (1 - correlation * spread), (correlation + spread) / (1 + correlation * spread)
