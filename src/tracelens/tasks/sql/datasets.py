"""A view as DuckDB reads it: an Arrow dataset that is told which columns and rows a query needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from tracelens.model.columns import Ints, ints
from tracelens.store.views import Batch, View, argument_columns

_JSON = {"ARROW:extension:name": "arrow.json"}
_ROW_NUMBER = "(row number)"


@dataclass(frozen=True)
class _Scanner:
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


class ViewDataset(pyarrow.dataset.Dataset):  # type: ignore[misc]
    """DuckDB calls only `schema` and `scanner`. It would turn an error into text, so errors are kept in `failures`."""

    def __init__(self, name: str, view: View, failures: list[Exception]) -> None:
        self._view = view
        self._arguments = set(argument_columns(name))
        self._failures = failures
        fields = [field.with_metadata(_JSON) if field.name in self._arguments else field for field in view.schema]
        self._schema = pa.schema(fields)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None) -> _Scanner:
        schema = pa.schema(map(self.schema.field, columns)) if columns else self.schema
        return _Scanner(pa.RecordBatchReader.from_batches(schema, self._batches(schema, filter)))

    def _batches(self, schema: pa.Schema, condition: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        # An expression does not list its columns, but its text names them. One too many only costs time.
        text = "" if condition is None else str(condition)
        tested = [name for name in self._view.schema.names if name in text]
        try:
            for batch in self._view.batches(with_arguments=not self._arguments.isdisjoint([*schema.names, *tested])):
                rows = batch.rows if condition is None else _passing(batch, tested, condition)
                if len(rows):
                    yield pa.record_batch([batch.values(name, rows) for name in schema.names], schema=schema)
        except Exception as error:
            self._failures.append(error)
            raise


def _passing(batch: Batch, tested: Sequence[str], condition: pc.Expression) -> Ints:
    """Tested first, so that costly columns such as `args` are made only for the rows that pass."""
    table = pa.table({_ROW_NUMBER: batch.rows} | {name: batch.values(name, batch.rows) for name in tested})
    return ints(table.filter(condition)[_ROW_NUMBER])
