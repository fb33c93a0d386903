"""Device time by operator and shape. These stay the same where the kernels' names do not, as between two vendors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tracelens.analysers.compare.timing import Timing
from tracelens.analysers.ordering import ordered
from tracelens.analysers.rows import grouped
from tracelens.model.answers.comparison import OperatorChange, ShapeChange
from tracelens.model.columns import ints, is_any
from tracelens.model.tables import DEVICE_WORK, Kind
from tracelens.store.reader import RunData

_SHAPES_LISTED = 20


@dataclass
class _Work:
    ns: float = 0
    kernels: float = 0


_ByShape = dict[str | None, _Work]


def operator_changes(baseline: RunData, before: Timing, candidate: RunData, after: Timing) -> list[OperatorChange]:
    """The largest change first. There are none unless both runs have device work."""
    old, new = _work_of(baseline, before), _work_of(candidate, after)
    if not old or not new:
        return []
    changes = [_change(name, old.get(name, {}), new.get(name, {})) for name in sorted(old.keys() | new.keys())]
    return ordered(changes, lambda change: abs(change.delta_ns_per_step), "desc")


def _change(name: str, old: Mapping[str | None, _Work], new: Mapping[str | None, _Work]) -> OperatorChange:
    shapes = [
        ShapeChange(input_shapes=shape, **_figures(old.get(shape, _Work()), new.get(shape, _Work())))
        for shape in sorted(old.keys() | new.keys(), key=lambda shape: shape or "")
    ]
    # Shapes that only one run recorded would all seem to be added or removed.
    if any(side and side.keys() == {None} for side in (old, new)):
        shapes = []
    totals = (_Work(sum(w.ns for w in side.values()), sum(w.kernels for w in side.values())) for side in (old, new))
    return OperatorChange(
        name=name,
        **_figures(*totals),
        shapes=ordered(shapes, lambda change: abs(change.delta_ns_per_step), "desc")[:_SHAPES_LISTED],
        shape_count=len(shapes),
    )


def _figures(old: _Work, new: _Work) -> dict[str, float]:
    return {
        "baseline_ns": round(old.ns),
        "candidate_ns": round(new.ns),
        "delta_ns_per_step": round(new.ns) - round(old.ns),
        "baseline_kernels": round(old.kernels, 2),
        "candidate_kernels": round(new.kernels, 2),
    }


def _work_of(run: RunData, timing: Timing) -> dict[str, _ByShape]:
    """The mean over the typical steps and the ranks."""
    found: dict[str, _ByShape] = defaultdict(lambda: defaultdict(_Work))
    ranks = [
        rank
        for rank in timing.ranks
        if timing.has_all_work(run, rank) and any(recording.has("kernel_totals") for recording in run.ranks[rank])
    ]
    for rank in ranks:
        for table, steps in _kernels(run, timing, rank):
            table = table.filter(is_any(ints(table["kind"], Kind.COMPUTE), DEVICE_WORK))
            groups, keys = grouped(table, ["type", "input_shapes"])
            sums = (groups.sum(ints(table[column], 0)).tolist() for column in ("total_ns", "count"))
            names, shapes = keys["type"].to_pylist(), keys["input_shapes"].to_pylist()
            for name, shape, time_ns, count in zip(names, shapes, *sums, strict=True):
                work = found[name or ""][shape or None]
                work.ns += time_ns / steps / len(ranks)
                work.kernels += count / steps / len(ranks)
    return found


def _kernels(run: RunData, timing: Timing, rank: int) -> Iterator[tuple[pa.Table, int]]:
    """Each recording's work in the columns of `kernel_totals` and with shapes, and the steps that it is spread over."""
    typical = [step for step in timing.typical_steps(rank) if timing.is_numbered and step.row.window_ns is not None]
    # Where only some steps have kernels, totals are of those.
    with_kernels = [step for step in timing.all_steps(rank) if step.row.window_ns is not None]
    for number, recording in enumerate(run.ranks[rank]):
        steps = len(with_kernels) or timing.step_count(rank)
        if not recording.has("kernels"):
            totals = recording.table("kernel_totals")
            yield totals.append_column("input_shapes", pa.nulls(len(totals), totals["type"].type)), steps
            continue
        kernels = recording.table("kernels").select(["type", "input_shapes", "kind", "step", "duration_ns"])
        if typical and kernels["step"].null_count < len(kernels):
            chosen = [step.row.step for step in typical if step.recording == number]
            kernels, steps = kernels.filter(np.isin(ints(kernels["step"]), chosen)), len(typical)
        kernels = kernels.rename_columns({"duration_ns": "total_ns"})
        yield kernels.append_column("count", pa.array(np.ones(len(kernels), np.int64))), steps
