"""tracelens diff"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from tracelens.analysers.dumps.catalog import Catalog, Shelf, catalog_of
from tracelens.analysers.dumps.comparison import Criteria, compare_dumps
from tracelens.cli import options
from tracelens.cli.convert import shape_option
from tracelens.cli.diff_document import diff_document
from tracelens.cli.documents import print_answer
from tracelens.cli.loading import loaded_runs
from tracelens.cli.terminal import progress_bar
from tracelens.loaders.dumps.single_file import read_tensor_file
from tracelens.model.errors import ParameterError
from tracelens.model.file_names import display_name
from tracelens.model.queries import describe_invalid
from tracelens.model.settings import DEFAULT_CACHE_MB


def diff(
    left: Annotated[Path, typer.Argument(help="A dump's folder, or one tensor file.", readable=False)],
    right: Annotated[Path, typer.Argument(help="The dump or tensor file that is known to be good.", readable=False)],
    rtol: Annotated[float, typer.Option(help="Elements differ where |left - right| > atol + rtol * |right|.")] = 1e-3,
    atol: Annotated[float, typer.Option(help="The absolute tolerance; see --rtol.")] = 1e-5,
    output: options.OutputFormat = options.Format.TEXT,
    top: Annotated[
        int | None, typer.Option(min=0, help="Rows in each list; 0 for all.", show_default="20; all in JSON")
    ] = None,
    rank: Annotated[int | None, typer.Option(min=0, help="Only this rank.")] = None,
    iteration: Annotated[int | None, typer.Option(min=0, help="Only this iteration.")] = None,
    matching: Annotated[bool, typer.Option("--matching", help="List the pairs that agree too.")] = False,
    dtype: Annotated[str | None, typer.Option(help="The element type of .bin files that have no header.")] = None,
    shape: Annotated[str | None, typer.Option(help="The shape of such files, as 1,3,224,224.")] = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    """Exits with 1 if tensors differ, or if some have no partner or cannot be read."""
    try:
        criteria = Criteria(rtol=rtol, atol=atol, rank=rank, iteration=iteration, matching=matching)
    except ValidationError as error:
        raise ParameterError(f"--{describe_invalid(error.errors())}") from None
    paths = [left, right]
    is_tensor_file = [path.is_file() and path.suffix.lower() not in (".json", ".csv") for path in paths]
    catalogs = {at: _file_catalog(path, dtype, shape) for at, path in enumerate(paths) if is_tensor_file[at]}
    if others := [at for at in range(2) if at not in catalogs]:
        with loaded_runs([paths[at] for at in others], data_dir, workers, cache_mb) as runs:
            for at, run in zip(others, runs, strict=True):
                catalogs[at] = run.ask(partial(catalog_of, shown=display_name(str(paths[at]))))
    if top is None:
        top = 0 if output is options.Format.JSON else 20
    with progress_bar("Comparing") as advance:
        result = compare_dumps(catalogs[0], catalogs[1], criteria, slice(top or None), all(is_tensor_file), advance)
    print_answer(result, output, lambda: diff_document(result))
    if result.verdict != "same":
        raise typer.Exit(1)


def _file_catalog(path: Path, dtype: str | None, shape: str | None) -> Catalog:
    return Catalog(display_name(str(path)), [Shelf(0, *read_tensor_file(path, dtype, shape_option(shape)))])
