"""From a loader's draft to the full set of tables. Whatever the loader gave itself is kept."""

import pyarrow as pa
import pyarrow.compute as pc

from tracelens.derive.arithmetic import arithmetic_of_kernels, arithmetic_of_operators
from tracelens.derive.kernels import kernel_totals, kernels_from_spans
from tracelens.derive.memory import by_pool_and_time, memory_peaks
from tracelens.derive.operators import operator_totals
from tracelens.derive.overheads import Row, host_steps, kernel_overheads, late_launches
from tracelens.derive.spans import index_tables, span_tree
from tracelens.derive.steps import device_time_tables, with_marks, with_stub_marked
from tracelens.model.columns import ints
from tracelens.model.drafts import RecordingDraft
from tracelens.model.spill import release, spilled_table
from tracelens.model.tables import SCHEMAS, Columns, Kind, make_table, with_all_columns


class _Tables:
    def __init__(self) -> None:
        self.stored: dict[str, pa.Table] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.stored

    def __getitem__(self, name: str) -> pa.Table:
        return with_all_columns(name, self.stored.get(name))

    def __setitem__(self, name: str, columns: Columns | pa.Table) -> None:
        if len(table := make_table(name, columns)):
            self.stored[name] = table
        release()

    def add_missing(self, name: str, columns: Columns | pa.Table) -> None:
        if name not in self:
            self[name] = columns


def derive_tables(draft: RecordingDraft) -> dict[str, pa.Table]:
    tables, has_device_spans = _Tables(), draft.has_device_spans
    while draft.tables:
        name, columns = draft.tables.popitem()
        tables[name] = columns
    # A kernel table's own shapes are those that the device saw, so they go before those of host operators.
    if "kernels" in tables:
        tables.add_missing("arithmetic", arithmetic_of_kernels(tables["kernels"]))
    overheads = _derive_from_spans(tables, has_device_spans) if "spans" in tables else []
    if "kernels" in tables:
        tables.add_missing("kernel_totals", kernel_totals(tables["kernels"]))
        overall, by_step = device_time_tables(tables["kernels"], draft.copies_recorded)
        tables.add_missing("device_time", overall)
        tables.add_missing("steps", by_step)
    if "kernel_totals" in tables:
        overheads += kernel_overheads(tables["kernels"], tables["kernel_totals"])
        tables.add_missing("overheads", pa.Table.from_pylist(overheads, SCHEMAS["overheads"]))
    if "operator_totals" in tables:
        tables.add_missing("host_steps", host_steps(tables["operator_totals"]))
    if "step_marks" in tables:
        tables["steps"] = with_stub_marked(with_marks(tables["steps"], tables["step_marks"]), tables["operator_totals"])
    if "memory_samples" in tables:
        tables["memory_samples"] = by_pool_and_time(tables.stored["memory_samples"])
        tables.add_missing("memory_peaks", memory_peaks(tables["memory_samples"]))
    return tables.stored


def time_bounds(tables: dict[str, pa.Table]) -> tuple[int | None, int | None]:
    """The first and last instant of anything recorded."""
    instants = []
    for name, table in tables.items():
        if name in ("spans", "kernels", "step_marks"):
            instants += [pc.min(table["start_ns"]), pc.max(pc.add(table["start_ns"], table["duration_ns"]))]
            release()
        elif name == "memory_samples" and "time_ns" in table.column_names:
            instants += [pc.min(table["time_ns"]), pc.max(table["time_ns"])]
    known = [instant.as_py() for instant in instants if instant.is_valid]
    return min(known, default=None), max(known, default=None)


def _derive_from_spans(tables: _Tables, has_device_spans: bool) -> list[Row]:
    spans, marks = tables.stored["spans"], tables["step_marks"]
    tree = span_tree(spans)
    launches = {name: ints(tables["launches"][name]) for name in ("work", "call")}
    launches["operator"] = tree.innermost(launches["call"], ints(spans["kind"]) == Kind.OPERATOR)
    launched_ns = tree.summed_upwards(launches["call"], ints(spans["duration_ns"])[launches["work"]])
    tables.add_missing("operator_totals", operator_totals(spans, launches, tree, launched_ns, marks))
    if "arithmetic" not in tables:
        on_device = has_device_spans or "kernels" in tables
        tables["arithmetic"] = arithmetic_of_operators(spans, tree, launched_ns if on_device else None)
    if "kernels" not in tables:
        tables["kernels"] = spilled_table(
            make_table("kernels", kernels_from_spans(spans, tables["lanes"], launches, marks))
        )
    for name, columns in index_tables(spans, launches, tree).items():
        tables[name] = columns
    return late_launches(spans, launches)
