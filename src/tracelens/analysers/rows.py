"""Gathering, filtering and grouping table rows for an answer."""

from collections.abc import Callable, Sequence
from typing import TypeVar, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from tracelens.model.columns import Groups, codes, ints, nullable, text_column, where_text, whole, words
from tracelens.model.schemas.cluster import DeviceRow
from tracelens.model.tables import Kind, KindLabel
from tracelens.store.reader import Recording, RowType, RunData

Model = TypeVar("Model", bound=BaseModel)

KIND_LABELS: Sequence[KindLabel] = get_args(KindLabel)


def is_tensor_dump(run: RunData) -> bool:
    return run.has("dump_tensors") or any(each.info.format in ("dump", "msprobe") for each in run.recordings)


def rows_of(recordings: Sequence[Recording], row_type: type[RowType]) -> list[RowType]:
    return [row for recording in recordings for row in recording.rows_as(row_type)]


def device_of(recordings: Sequence[Recording]) -> DeviceRow:
    """Each figure from the first recording that has it."""
    rows = rows_of(recordings, DeviceRow)
    return DeviceRow(
        peak_flops_per_s=next((row.peak_flops_per_s for row in rows if row.peak_flops_per_s is not None), None),
        memory_bytes=next((row.memory_bytes for row in rows if row.memory_bytes is not None), None),
    )


def gathered(recordings: Sequence[Recording], table: str, columns: Sequence[str] | None = None) -> pa.Table:
    """One table from those of several recordings, with one dictionary for each text column."""
    tables = [recording.table(table) for recording in recordings if recording.has(table)] or [
        recordings[0].table(table)
    ]
    tables = [part.select(columns) if columns else part for part in tables]
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables).combine_chunks()


def renamed(table: pa.Table, new_name: Callable[[str], str]) -> pa.Table:
    """Names that become equal get one code, and so fall into one group. A missing name counts as empty."""
    code_of: dict[str, int] = {}
    new_codes = [code_of.setdefault(new_name(name), len(code_of)) for name in (*words(table["name"]), "")]
    names = text_column(np.array(new_codes)[codes(table["name"])], list(code_of))
    return table.set_column(table.column_names.index("name"), "name", names)


def matching(
    table: pa.Table, *, search: str | None = None, kind: str | None = None, step: int | None = None
) -> pa.Table:
    """`search` is a part of the name, in any case."""
    if step is not None:
        table = table.filter(ints(table["step"]) == step)
    if kind is not None:
        table = table.filter(ints(table["kind"]) == Kind[kind.upper()])
    if search:
        wanted = search.casefold()
        table = table.filter(where_text(table["name"], lambda name: wanted in name.casefold()))
    return table


def grouped(table: pa.Table, keys: Sequence[str]) -> tuple[Groups, dict[str, pa.Array]]:
    """The groups, and each one's values of the keys."""
    is_text = {key: pa.types.is_dictionary(table[key].type) for key in keys}
    groups = Groups.by(*(codes(table[key]) if is_text[key] else ints(table[key]) for key in keys))
    samples = {key: whole(table[key]).take(groups.sample_row) for key in keys}
    return groups, {key: values.cast(pa.string()) if is_text[key] else values for key, values in samples.items()}


def summed(table: pa.Table, keys: Sequence[str], values: Sequence[str]) -> pa.Table:
    """A sum is null where none of its rows is known."""
    groups, columns = grouped(table, keys)
    for name in values:
        known = groups.sum(ints(pc.is_valid(table[name]).cast(pa.int64()))) > 0
        columns[name] = pc.if_else(known, nullable(groups.sum(ints(table[name], 0))), None)
    return pa.table(columns)


def as_models(model: type[Model], table: pa.Table) -> list[Model]:
    """Each row as a model of an answer. `kind` becomes its label."""
    rows = table.to_pylist()
    if "kind" in table.column_names:
        rows = [row | {"kind": KIND_LABELS[row["kind"]]} for row in rows]
    return [model.model_validate(row) for row in rows]
