"""One draft for each device of a file that holds several."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tracelens.model.arguments import ArgumentFile
from tracelens.model.columns import UNKNOWN, Groups, Mask, ints, nullable
from tracelens.model.drafts import DEVICE, RecordingDraft, lanes_of, set_column, table_of
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.profile import GPUS_OF_PROCESS
from tracelens.model.step_marks import marks_among
from tracelens.model.table_files import link_or_copy
from tracelens.model.tables import Kind, make_table
from tracelens.model.vocabulary.spans import span_kinds

MAX_DEVICES = 64
MAX_MERGED_RANKS = 256
# A device that only appears in memory records was not profiled.
_SHOW_WORK = ("kernels", "lanes", "kernel_totals", "step_summary")
_FOR_ALL = ("step_marks", "groups", "device")
_ROWS_OF_SPANS = {"launches": ("work", "call"), "span_correlations": ("span",), "span_exchanges": ("span",)}
# A process often touches a GPU that is not its own, as when it makes a tensor before it has chosen one.
_STRAY_SHARE = 0.01


def by_device(
    draft: RecordingDraft, others: set[int], *, shares_host: bool = False, are_processes: bool = False
) -> dict[int | None, RecordingDraft]:
    """What belongs to no device, such as the host's work, goes with the first, or with each if it `shares_host`.

    Devices that `are_processes` have a host each, which marks their steps.
    """
    tables = {
        name: table if isinstance(table, pa.Table) else make_table(name, table) for name, table in draft.tables.items()
    }
    devices = sorted(others.union(*(_devices_in(tables[name]) for name in _SHOW_WORK if name in tables)))
    if len(devices) > (limit := MAX_MERGED_RANKS if are_processes else MAX_DEVICES):
        raise UnreadableError(f"The file has {len(devices)} devices; the limit is {limit} devices a file.")
    if len(devices) < 2:
        draft.tables = {name: _without_device(table) for name, table in tables.items()}
        return {devices[0] if devices else None: draft}
    if "spans" in tables and "step_marks" not in tables and not (shares_host or are_processes):
        tables["step_marks"] = make_table("step_marks", marks_among(tables["spans"]))
    shares: dict[int | None, RecordingDraft] = {}
    for device in devices:
        is_first = device == devices[0]
        arguments = draft.arguments if is_first else [_copy(file, device) for file in draft.arguments]
        own = _share(tables, device, devices, has_host=is_first or shares_host)
        shares[device] = replace(draft, tables=dict(own), facts=dict(draft.facts), arguments=arguments)
    return shares


def by_gpu(draft: RecordingDraft) -> dict[int | None, RecordingDraft]:
    """One process, whose lanes name their device. Each GPU keeps the host's spans, which explain its work."""
    if table_of(draft, "spans")["kind"].null_count:
        set_column(draft, "spans", "kind", span_kinds(lanes_of(draft), table_of(draft, "spans")))
    spans, lanes = table_of(draft, "spans"), pa.table(draft.tables["lanes"])
    of_lane = ints(lanes[DEVICE])
    kinds = ints(spans["kind"])
    # A copy to a peer is drawn on either GPU, so only kernels show which are in use.
    is_kernel = kinds == Kind.COMPUTE
    of_kernel = of_lane[ints(spans["lane"])[is_kernel]]
    gpus = Groups.by(of_kernel)
    devices, busy_ns = of_kernel[gpus.sample_row], gpus.sum(ints(spans["duration_ns"])[is_kernel])
    in_use = devices[busy_ns >= _STRAY_SHARE * busy_ns.max(initial=0)]
    busiest = devices[busy_ns.argmax()] if len(devices) else UNKNOWN
    owners = np.where((of_lane == UNKNOWN) | np.isin(of_lane, in_use), of_lane, busiest)
    draft.tables["lanes"] = _with_column(lanes, DEVICE, nullable(owners))
    drafts = by_device(draft, set(), shares_host=True)
    for device, share in drafts.items() if len(drafts) > 1 else ():
        share.facts |= {"device_id": str(device), GPUS_OF_PROCESS: str(len(drafts))}
    return drafts


def _share(tables: dict[str, pa.Table], device: int, devices: list[int], *, has_host: bool) -> dict[str, pa.Table]:
    def owned(table: pa.Table) -> Mask:
        if DEVICE in table.column_names:
            owners = ints(table[DEVICE])
            mask: Mask = (owners == device) | (has_host & ~np.isin(owners, devices))
            return mask
        if "lane" in table.column_names:
            return owned(tables["lanes"])[ints(table["lane"])]
        return np.full(len(table), has_host)

    share = {}
    for name, table in tables.items():
        if name in _ROWS_OF_SPANS:
            rows = _pointing_at(table, _ROWS_OF_SPANS[name], owned(tables["spans"]))
        elif name in _FOR_ALL:
            rows = table
        else:
            rows = table.filter(owned(table))
        if "lane" in rows.column_names:
            rows = _pointing_at(rows, ("lane",), owned(tables["lanes"]))
        if len(rows):
            share[name] = _without_device(rows)
    return share


def _pointing_at(table: pa.Table, columns: tuple[str, ...], kept: Mask) -> pa.Table:
    """The rows whose `columns` point at rows of another table that are `kept`, with those rows' new numbers."""
    table = table.filter(np.all([kept[ints(table[name])] for name in columns], axis=0))
    new_row = np.cumsum(kept) - 1
    for name in columns:
        table = _with_column(table, name, pa.array(new_row[ints(table[name])], table[name].type))
    return table


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)


def _devices_in(table: pa.Table) -> set[int]:
    return set(table[DEVICE].unique().drop_null().to_pylist()) if DEVICE in table.column_names else set()


def _without_device(table: pa.Table) -> pa.Table:
    return table.drop_columns(DEVICE) if DEVICE in table.column_names else table


def _copy(file: ArgumentFile, device: int) -> ArgumentFile:
    """The store takes each recording's files away, so each needs a name of its own."""
    path = file.path.with_name(f"{file.path.name}-{device}")
    link_or_copy(file.path, path)
    return replace(file, path=path)
