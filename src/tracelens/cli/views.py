"""tracelens views"""

from pathlib import Path
from typing import Annotated

import typer

from tracelens.analysers.views import ViewInfo, query_views
from tracelens.cli import options
from tracelens.cli.documents import Document, Section, print_answer
from tracelens.cli.loading import loaded_runs
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import Query
from tracelens.model.settings import DEFAULT_CACHE_MB, Settings
from tracelens.store.reader import RunData


def views(
    path: Annotated[
        Path | None, typer.Argument(help="List only the views that this run has data in.", readable=False)
    ] = None,
    view: Annotated[str | None, typer.Option(help="Only this view, such as kernels.")] = None,
    output: options.OutputFormat = options.Format.TEXT,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    if path is None:
        listed = query_views(RunData("", [], [], Settings()), Query())
    else:
        with loaded_runs([path], data_dir, workers, cache_mb) as (run,):
            listed = run.ask(lambda data: query_views(data, Query()))
    names = [item.name for item in listed.items]
    if view is not None:
        if view not in names:
            raise NotFoundError(f"--view: there is no view {view}. There are: {', '.join(names)}.")
        listed.items = [item for item in listed.items if item.name == view]
    elif path is not None:
        listed.items = [item for item in listed.items if item.rows]
    sections = [_section(item, with_count=path is not None) for item in listed.items]
    print_answer(listed, output, lambda: Document("Views", sections))


def _section(view: ViewInfo, *, with_count: bool) -> Section:
    title = f"{view.name} (rows: {view.rows:,})" if with_count else view.name
    rows = [[column.name, column.type, column.description or ""] for column in view.columns]
    paragraphs = [view.description] if view.description else []
    return Section(title, paragraphs, ["Column", "Type", "Holds"], rows, text_columns=(0, 1, 2))
