"""Host operators' totals for each step."""

import numpy as np

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import Groups, Ints, Mask, codes, ints, is_any, nullable, text_column, whole
from tracelens.model.spill import blocks, spilled_ints
from tracelens.model.step_marks import step_at
from tracelens.model.tables import HOST_WORK

_KEYS = ("name", "kind", "step")


def add_operator_totals(tables: Derivation) -> None:
    spans, marks, launches = tables["spans"], tables["step_marks"], tables.launches
    kinds, starts, durations = (ints(spans[name]) for name in ("kind", "start_ns", "duration_ns"))
    times = {"total_ns": durations, "self_ns": tables.tree.self_ns}
    if len(launches.work):
        times |= {"device_ns": tables.launched_ns, "self_device_ns": _launched_directly(tables)}
    names, parts = codes(spans["name"]), []
    for block in blocks(len(spans)):
        host = block.start + np.flatnonzero(is_any(kinds[block], HOST_WORK))
        rows = {"name": names[host], "kind": kinds[host], "step": step_at(marks, starts[host])}
        rows["count"] = np.ones(len(host), np.int64)
        rows |= {name: values[host] for name, values in times.items()}
        # The outer call's total holds such a call already.
        is_inner = _inside_same_name(host, names, tables.tree.parent)
        for name in rows.keys() & {"total_ns", "device_ns"}:
            rows[name][is_inner] = 0
        parts.append(_summed(rows))
    totals = _summed({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    named = text_column(totals["name"], whole(spans["name"]).dictionary).dictionary_decode()
    tables["operator_totals"] = {**totals, "name": named, "step": nullable(totals["step"])}


def _launched_directly(tables: Derivation) -> Ints:
    own, launches = np.zeros(len(tables["spans"]), np.int64), tables.launches
    launchers = np.where(launches.operator >= 0, launches.operator, launches.call)
    np.add.at(own, launchers, tables.work_ns.view(np.int64))
    return spilled_ints(own)


def _inside_same_name(rows: Ints, names: Ints, parent: Ints) -> Mask:
    found = np.zeros(len(rows), np.bool_)
    climbing, above = np.arange(len(rows)), parent[rows]
    while len(climbing):
        climbing, above = climbing[above >= 0], above[above >= 0]
        is_same = names[above] == names[rows[climbing]]
        found[climbing[is_same]] = True
        climbing, above = climbing[~is_same], parent[above[~is_same]]
    return found


def _summed(rows: dict[str, Ints]) -> dict[str, Ints]:
    groups = Groups.by(*(rows[name] for name in _KEYS))
    return {name: values[groups.sample_row] if name in _KEYS else groups.sum(values) for name, values in rows.items()}
