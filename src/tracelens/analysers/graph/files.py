"""Which graphs a run has, and their rows."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tracelens.analysers.training.series import oldest_first
from tracelens.model.columns import whole
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.model.schemas.model_graph import MINDSPORE_GRAPH, ModelNodeRow
from tracelens.store.reader import Recording, RunData

TABLE = ModelNodeRow.table_name


@dataclass(frozen=True)
class GraphChoice:
    file: str
    is_simplified: bool = False


def graph_files(run: RunData) -> dict[str, Recording]:
    """By file name: the newest summary of each folder that holds a graph, then the .pb files."""
    recordings = [each for each in run.recordings if each.has(TABLE)]
    summaries = oldest_first([each for each in recordings if each.info.format != MINDSPORE_GRAPH])
    newest = {each.info.source.rpartition("/")[0]: each for each in summaries}
    alone = [each for each in recordings if each.info.format == MINDSPORE_GRAPH]
    return {each.info.source: each for each in [*(newest[folder] for folder in sorted(newest)), *alone]}


def chosen_file(run: RunData, file: str | None) -> str:
    """The file asked for, or else the first."""
    files = graph_files(run)
    if not files:
        raise NotRecordedError(
            "This run has no model graph. MindSpore's SummaryCollector records one in graph mode, "
            "and save_graphs and a dump write ms_output*.pb."
        )
    if file is not None and file not in files:
        raise NotFoundError(
            f"The run has no graph in {file}. The first of those that it has is in {next(iter(files))}."
        )
    return file or next(iter(files))


def graph_rows(run: RunData, file: str) -> list[ModelNodeRow]:
    """Of the last graph in the file."""
    table = graph_files(run)[file].table(TABLE)
    table = table.filter(pc.equal(table["graph"], pc.max(table["graph"])))
    names, columns = table.column_names, [_cells(whole(column)) for column in table.columns]
    return [ModelNodeRow(**dict(zip(names, cells, strict=True))) for cells in zip(*columns, strict=True)]


def _cells(column: pa.Array) -> list[Any]:
    """Rows with the same text share one string: most operators have the attributes of many others."""
    if not pa.types.is_dictionary(column.type):
        return list(column.to_pylist())
    texts = column.dictionary.to_pylist()
    return [texts[code] for code in column.indices.to_pylist()]
