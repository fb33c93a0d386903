"""The one builder of collectives: from a vendor's analysis where there is one, else the timeline, else the kernels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tracelens.derive.collectives import hccl, torch
from tracelens.derive.collectives.call import Call
from tracelens.derive.derivation import Derivation
from tracelens.derive.kernels import steps_of_work
from tracelens.model.columns import UNKNOWN, Ints, ints, nullable, where_text
from tracelens.model.drafts import lanes_of
from tracelens.model.step_marks import step_at
from tracelens.model.tables import SCHEMAS, Kind
from tracelens.model.vocabulary.collectives import is_host_collective, operator_in_name
from tracelens.model.vocabulary.kernels import is_collective_twin, is_graph_node
from tracelens.model.vocabulary.places import group_of_lane, is_ascend_lane


def add_collectives(tables: Derivation) -> None:
    reported = _calls(tables["collectives"])
    for call in reported:
        # A vendor's analysis gives a call the same name on every rank.
        call.sequence = call.sequence or hccl.sequence_of(call) or call.name

    on_ascend = any(is_ascend_lane(lane) or group_of_lane(lane) for lane in lanes_of(tables.draft))
    rows, timed = _timeline_calls(tables)
    if timed:
        (hccl if on_ascend else torch).describe(tables, rows, timed)
    calls = reported or timed or _kernel_calls(tables["kernels"])
    if not calls:
        return
    hccl.name_groups(tables, [*reported, *timed] or calls)
    for call in (*calls, *timed):
        call.operator = call.operator or operator_in_name(call.name or "")
    _complete_groups(tables, calls)
    hccl.add_sizes(calls, timed)
    _add_sequences(calls, has_steps="step_marks" in tables)

    tables["collectives"] = {name: [getattr(call, name) for call in calls] for name in SCHEMAS["collectives"].names}
    if timed and "transfers" not in tables:
        tables["transfers"] = hccl.transfers(tables, rows, timed) if on_ascend else torch.transfers(timed)


def _calls(table: pa.Table) -> list[Call]:
    known = [name for name in table.column_names if table[name].null_count < len(table)]
    return [Call(**row) for row in table.select(known).to_pylist()]


def _kernel_calls(kernels: pa.Table) -> list[Call]:
    communicates = ints(kernels["kind"]) == Kind.COMMUNICATION
    is_twin = where_text(kernels["name"], is_collective_twin, among=communicates)
    if (communicates & ~is_twin).any():
        communicates &= ~is_twin
    return _calls(kernels.select(["step", "name", "start_ns", "duration_ns"]).filter(communicates))


def _timeline_calls(tables: Derivation) -> tuple[Ints, list[Call]]:
    """The rows of `spans` that are collectives, in order of time, and their calls."""
    spans = tables["spans"]
    kinds, starts = ints(spans["kind"]), ints(spans["start_ns"])
    on_host = where_text(spans["name"], is_host_collective, among=kinds == Kind.ANNOTATION)
    rows = np.flatnonzero((kinds == Kind.COMMUNICATION) | on_host)
    if not len(rows):
        return rows, []
    steps = np.where(on_host[rows], step_at(tables["step_marks"], starts[rows]), _steps_on_device(tables, rows))
    order = np.argsort(starts[rows], kind="stable")
    found = spans.select(["name", "start_ns", "duration_ns"]).take(rows).append_column("step", nullable(steps))
    return rows[order], _calls(found.take(order))


def _steps_on_device(tables: Derivation, rows: Ints) -> Ints:
    """A vendor's kernel table knows the steps best. Its times are rounded apart from the timeline's."""
    kernels = tables["kernels"].select(["step", "start_ns", "kind"])
    kernels = kernels.filter((ints(kernels["kind"]) == Kind.COMMUNICATION) & (ints(kernels["step"]) != UNKNOWN))
    if not len(kernels):
        return steps_of_work(tables, rows)
    kernels = kernels.sort_by("start_ns")
    known = ints(kernels["start_ns"])
    midpoints = known[:-1] + np.diff(known) // 2
    return ints(kernels["step"])[np.searchsorted(midpoints, ints(tables["spans"]["start_ns"])[rows])]


def _complete_groups(tables: Derivation, calls: Sequence[Call]) -> None:
    groups = tables["groups"]
    members = dict(zip(groups["group"].to_pylist(), groups["ranks"].to_pylist(), strict=True))
    # With one group in the job, a call that names none belongs to it.
    only = next(iter(members)) if len(members) == 1 else None
    for call in calls:
        call.group = call.group or only
        call.group_size = call.group_size or len(members.get(call.group) or ()) or None


def _add_sequences(calls: Sequence[Call], *, has_steps: bool) -> None:
    """Without a recorded number, "the 2nd of 5" of its kind in the step: ranks that saw other counts do not match."""
    keys = [(call.group, call.step, call.operator) for call in calls]
    counts, seen = Counter(keys), Counter[object]()
    for call, key in zip(calls, keys, strict=True):
        seen[key] += 1
        call.sequence = call.sequence or _recorded_sequence(call)
        if call.sequence is None and (call.step is not None or not has_steps):
            call.sequence = f"{call.operator} {seen[key]}/{counts[key]}"


def _recorded_sequence(call: Call) -> str | None:
    if call.number is not None:
        return f"{call.operator} {call.number}"
    # Ranks that run the same graph give a node the same name.
    return hccl.sequence_of(call) or (call.name if is_graph_node(call.name or "") else None)
