"""Host operators' totals for each step."""

import numpy as np

from tracelens.derive.derivation import Derivation, Launches
from tracelens.model.columns import Groups, Ints, codes, ints, is_any, nullable, text_column, whole
from tracelens.model.spill import blocks, spilled_ints
from tracelens.model.step_marks import step_at
from tracelens.model.tables import HOST_WORK

_KEYS = ("name", "kind", "step")


def add_operator_totals(tables: Derivation) -> None:
    spans, marks, launches = tables["spans"], tables["step_marks"], tables.launches
    kinds, starts, durations = (ints(spans[name]) for name in ("kind", "start_ns", "duration_ns"))
    times = {"total_ns": durations, "self_ns": tables.tree.self_ns}
    if len(launches.work):
        times |= {"device_ns": tables.launched_ns, "self_device_ns": _launched_directly(durations, launches)}
    names, parts = codes(spans["name"]), []
    for block in blocks(len(spans)):
        host = block.start + np.flatnonzero(is_any(kinds[block], HOST_WORK))
        rows = {"name": names[host], "kind": kinds[host], "step": step_at(marks, starts[host])}
        parts.append(
            _summed(rows | {"count": np.ones(len(host), np.int64)} | {name: times[name][host] for name in times})
        )
    totals = _summed({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    named = text_column(totals["name"], whole(spans["name"]).dictionary).dictionary_decode()
    tables["operator_totals"] = {**totals, "name": named, "step": nullable(totals["step"])}


def _launched_directly(durations: Ints, launches: Launches) -> Ints:
    own = np.zeros(len(durations), np.int64)
    launchers = np.where(launches.operator >= 0, launches.operator, launches.call)
    np.add.at(own, launchers, durations[launches.work].view(np.int64))
    return spilled_ints(own)


def _summed(rows: dict[str, Ints]) -> dict[str, Ints]:
    groups = Groups.by(*(rows[name] for name in _KEYS))
    return {name: values[groups.sample_row] if name in _KEYS else groups.sum(values) for name, values in rows.items()}
