"""A run's views as Parquet or CSV: one file for each."""

from collections.abc import Iterator, Mapping
from typing import IO

import pyarrow as pa
from pyarrow import csv

from tracelens.model.errors import NotFoundError
from tracelens.store.views import View, plain, plain_schema
from tracelens.tasks.export.csv_cells import for_csv


def table_names(views: Mapping[str, View], only: str | None = None) -> list[str]:
    names = [name for name, view in views.items() if view.row_count]
    if only is not None and only not in names:
        raise NotFoundError(f"The run has no table {only}. It has: {', '.join(names)}.")
    return names if only is None else [only]


def write_parquet(view: View, sink: IO[bytes]) -> None:
    # Only here, since it brings in Arrow's clients of cloud storage, which every command would wait for.
    from pyarrow import parquet

    with parquet.ParquetWriter(sink, plain_schema(view.schema), compression="zstd") as writer:
        for table in _tables(view):
            writer.write_table(table)


def write_csv(view: View, sink: IO[bytes]) -> None:
    with csv.CSVWriter(sink, for_csv(plain_schema(view.schema).empty_table()).schema) as writer:
        for table in _tables(view):
            writer.write_table(for_csv(table))


def _tables(view: View) -> Iterator[pa.Table]:
    schema = plain_schema(view.schema)
    for batch in view.batches(with_arguments=True):
        yield pa.table([plain(batch.values(name, batch.rows)) for name in schema.names], schema=schema)
