"""From a loader's draft to the full set of tables. The steps run for every format, plug-ins included."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tracelens.derive import (
    arithmetic,
    clocks,
    graph_replays,
    kernels,
    kinds,
    launches,
    memory,
    operators,
    overheads,
    repetition,
    span_index,
    steps,
)
from tracelens.derive.collectives.builder import add_collectives
from tracelens.derive.derivation import Derivation
from tracelens.model.drafts import RecordingDraft
from tracelens.model.notices import NoticeLog
from tracelens.model.schemas.profile import DRAFT_TABLES
from tracelens.model.settings import Settings
from tracelens.model.spill import release


@dataclass(frozen=True)
class Step:
    """It runs if the recording has any table that it `needs`, and still lacks one that it `gives`.

    So whatever a loader gave itself is kept. A step that `amends` tables runs whoever gave them.
    """

    run: Callable[[Derivation], None]
    needs: tuple[str, ...]
    gives: tuple[str, ...] = ()
    amends: tuple[str, ...] = ()

    def is_due(self, tables: Derivation) -> bool:
        has_work = bool(self.amends) or not all(name in tables for name in self.gives)
        return has_work and any(name in tables for name in self.needs)


_WORK = ("spans", "kernels", "kernel_totals")

STEPS = [
    Step(kinds.classify, needs=_WORK, amends=_WORK),
    Step(launches.by_correlation, needs=("span_correlations",), gives=("launches",)),
    Step(launches.by_flow, needs=("flows",), gives=("launches",)),
    Step(kinds.classify_by_launch, needs=("launches",), amends=("spans",)),
    Step(kinds.note_unknown_categories, needs=("spans",), amends=("spans",)),
    Step(steps.add_annotated_marks, needs=("spans",), gives=("step_marks",)),
    Step(steps.add_iteration_marks, needs=("step_phases",), gives=("step_marks",)),
    Step(kernels.number_kernels, needs=("kernels",), amends=("kernels",)),
    Step(
        add_collectives,
        needs=("spans", "kernels", "collectives"),
        gives=("transfers",),
        amends=("collectives", "groups"),
    ),
    Step(kernels.add_kernels, needs=("spans",), gives=("kernels",)),
    # A kernel table's own shapes are those that the device saw, so they go before those of host operators.
    Step(arithmetic.of_kernels, needs=("kernels",), gives=("arithmetic",)),
    Step(arithmetic.of_operators, needs=("spans",), gives=("arithmetic",)),
    Step(graph_replays.join_replays, needs=("launches",), amends=("kernels", "arithmetic", "captured_launches")),
    Step(operators.add_operator_totals, needs=("spans",), gives=("operator_totals",)),
    Step(kernels.add_kernel_totals, needs=("kernels",), gives=("kernel_totals",)),
    Step(steps.add_device_time, needs=("kernels",), gives=("device_time", "steps")),
    Step(steps.join_marks, needs=("step_marks",), amends=("steps",)),
    Step(repetition.add_iterations, needs=("spans", "kernels"), gives=("iterations",)),
    Step(clocks.add_clock, needs=("counters",), gives=("clock",)),
    Step(overheads.add_overheads, needs=("kernel_totals", "operator_totals"), gives=("overheads",)),
    Step(overheads.add_host_steps, needs=("operator_totals",), gives=("host_steps",)),
    Step(memory.add_peaks, needs=("memory_samples",), amends=("memory_samples", "memory_peaks")),
    # Last, because it moves the rows that `Derivation.tree` and `Derivation.launches` point at.
    Step(span_index.index_spans, needs=("spans",), gives=("lane_rows", "span_totals"), amends=("spans", "launches")),
]


def derive_tables(draft: RecordingDraft, settings: Settings, notices: NoticeLog, source: str) -> dict[str, pa.Table]:
    """The draft's own tables are used up. `source` is the file that notices name."""
    tables = Derivation(draft, settings, notices, source)
    for name in list(draft.tables):
        tables[name] = draft.tables[name]
    for step in STEPS:
        if step.is_due(tables):
            step.run(tables)
            release()
    derived = {name: tables.as_given(name) for name in draft.tables if name not in DRAFT_TABLES}
    draft.tables.clear()
    return derived


def time_bounds(tables: dict[str, pa.Table]) -> tuple[int | None, int | None]:
    """The first and last instant of anything recorded."""
    instants = []
    for name, table in tables.items():
        if name in ("spans", "kernels", "step_marks"):
            instants += [pc.min(table["start_ns"]), pc.max(pc.add(table["start_ns"], table["duration_ns"]))]
        elif name == "memory_samples" and "time_ns" in table.column_names:
            instants += [pc.min(table["time_ns"]), pc.max(table["time_ns"])]
    known = [instant.as_py() for instant in instants if instant.is_valid]
    return min(known, default=None), max(known, default=None)
