"""One draft for each device of an export that holds several."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tracelens.model.arguments import ArgumentFile
from tracelens.model.columns import Mask, ints
from tracelens.model.drafts import DEVICE, RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.profile import DRAFT_TABLES
from tracelens.model.step_marks import marks_among
from tracelens.model.tables import make_table

MAX_DEVICES = 64

# A device that only appears in memory records was not profiled.
_SHOW_WORK = ("kernels", "lanes", "kernel_totals", "step_summary")
_FOR_ALL = ("step_marks",)


def by_device(draft: RecordingDraft, others: set[int]) -> dict[int | None, RecordingDraft]:
    """What belongs to no device, such as the host's work, goes with the first, so that it is counted once."""
    tables = {
        name: table if isinstance(table, pa.Table) else make_table(name, table) for name, table in draft.tables.items()
    }
    devices = sorted(others.union(*(_devices_in(tables[name]) for name in _SHOW_WORK if name in tables)))
    if len(devices) > MAX_DEVICES:
        raise UnreadableError(f"Device_id has {len(devices)} values; the limit is {MAX_DEVICES} devices an export.")
    if len(devices) < 2:
        draft.tables = {name: _without_device(table) for name, table in tables.items()}
        return {devices[0] if devices else None: draft}
    if "spans" in tables and "step_marks" not in tables:
        tables["step_marks"] = make_table("step_marks", marks_among(tables["spans"]))
    return {device: _share(draft, tables, device, devices) for device in devices}


def _devices_in(table: pa.Table) -> set[int]:
    return set(table[DEVICE].unique().drop_null().to_pylist()) if DEVICE in table.column_names else set()


def _without_device(table: pa.Table) -> pa.Table:
    return table.drop_columns(DEVICE) if DEVICE in table.column_names else table


def _share(draft: RecordingDraft, tables: dict[str, pa.Table], device: int, devices: list[int]) -> RecordingDraft:
    is_first = device == devices[0]

    def owned(table: pa.Table) -> Mask:
        if DEVICE in table.column_names:
            owners = ints(table[DEVICE])
            mask: Mask = (owners == device) | (is_first & ~np.isin(owners, devices))
            return mask
        if "lane" in table.column_names:
            return owned(tables["lanes"])[ints(table["lane"])]
        return np.full(len(table), is_first)

    share = {}
    for name, table in tables.items():
        rows = table if name in _FOR_ALL else table.filter(owned(table))
        if "lane" in rows.column_names:
            lanes = (np.cumsum(owned(tables["lanes"])) - 1).astype(np.int32)[ints(rows["lane"])]
            rows = rows.set_column(rows.column_names.index("lane"), "lane", pa.array(lanes))
        if len(rows) and name != "launches" and name not in DRAFT_TABLES:
            share[name] = _without_device(rows)
    if "launches" in tables and "spans" in share:
        kept, work, call = owned(tables["spans"]), ints(tables["launches"]["work"]), ints(tables["launches"]["call"])
        new_row, both = np.cumsum(kept) - 1, kept[work] & kept[call]
        share["launches"] = pa.table({"work": new_row[work[both]], "call": new_row[call[both]]})
    arguments = draft.arguments if is_first else [_copy(file, device) for file in draft.arguments]
    return replace(draft, tables=share, facts=dict(draft.facts), arguments=arguments)


def _copy(file: ArgumentFile, device: int) -> ArgumentFile:
    """The store takes each recording's files away."""
    return ArgumentFile(shutil.copyfile(file.path, file.path.with_name(f"{file.path.name}-{device}")), file.block_rows)
