"""tracelens query"""

import json
import sys
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer
from pydantic import JsonValue

from tracelens.cli import options, settings
from tracelens.cli.loading import loaded_runs, say_damage
from tracelens.cli.terminal import printable, say, write_bytes
from tracelens.model.answers.sql import SqlAnswer, SqlQuery
from tracelens.model.queries import validated
from tracelens.model.settings import DEFAULT_CACHE_MB, Settings

_WIDEST_CELL = 100


class RowFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def query(
    path: options.RunPath,
    sql: Annotated[str, typer.Argument(help="One SELECT statement, in DuckDB's dialect.")],
    output: Annotated[
        RowFormat, typer.Option("--format", case_sensitive=False, help="How to print the rows.")
    ] = RowFormat.TEXT,
    query_rows: settings.QueryRows = Settings.query_rows,
    query_seconds: settings.QuerySeconds = Settings.query_seconds,
    query_memory_mb: settings.QueryMemoryMb = Settings.query_memory_mb,
    collective: settings.Collective = None,
    export_raw: settings.ExportRaw = False,
    scheduler: settings.Scheduler = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    """`tracelens views PATH` lists the views and their columns."""
    asked = validated(SqlQuery, {"sql": sql})
    chosen = settings.settings_from(collective, None, None, None, export_raw)
    chosen = replace(chosen, query_rows=query_rows, query_seconds=query_seconds, query_memory_mb=query_memory_mb)
    with loaded_runs([path], data_dir, workers, cache_mb, chosen, scheduler) as (run,):
        result = run.ask(run.sql_question(asked, "csv" if output is RowFormat.CSV else "json"))
        say_damage(run)
    if output is RowFormat.TEXT:
        text = _as_text(SqlAnswer(**json.loads(result.content)))
        write_bytes(text.encode(sys.stdout.encoding, "backslashreplace"))
    elif output is RowFormat.JSON:
        write_bytes(result.content + b"\n")
    else:
        write_bytes(result.content)
    if result.truncated:
        say("The answer is truncated: the query has more rows. Raise --query-rows, or for wide rows --query-memory-mb.")


def _as_text(answer: SqlAnswer) -> str:
    """Aligned by hand, since rich takes seconds over thousands of rows."""
    columns = []
    for place, (name, sql_type) in enumerate(zip(answer.columns, answer.types, strict=True)):
        title, *cells = [_cell(value) for value in (name, *(row[place] for row in answer.rows))]
        width = max(map(len, [title, *cells]))
        align = str.ljust if sql_type in ("VARCHAR", "JSON") else str.rjust
        columns.append([align(cell, width) for cell in (title, "-" * width, *cells)])
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def _cell(value: JsonValue) -> str:
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."
