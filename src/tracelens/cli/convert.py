"""tracelens convert, with the flags of msaccucmp convert and of MindSpore's convert_async.py."""

from pathlib import Path
from typing import Annotated

import typer

from tracelens.cli import options
from tracelens.cli.terminal import progress_bar, say
from tracelens.model.errors import ParameterError
from tracelens.model.settings import DEFAULT_MEMORY_MB, default_workers
from tracelens.model.tensors import parse_shape
from tracelens.pool.workers import WorkerProcesses
from tracelens.tasks.convert.batch import FAILED_LIST, Resources, convert_all
from tracelens.tasks.convert.inputs import check_selection, dump_files
from tracelens.tasks.convert.options import FileType, Options, known_layout
from tracelens.tasks.convert.scripts import scripts_folder


def convert(
    more_files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="More files, as in -l a b c.")
    ] = None,
    dump_file: Annotated[
        str | None, typer.Option("-d", "--dump_file", help="A dump file, a folder, or files joined by commas.")
    ] = None,
    file_list: Annotated[
        list[str] | None,
        typer.Option(
            "-l", "--file_list", help="Convert only these files. They are looked for in the folder of -d first."
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("-out", "--output", help="The folder to write into.", readable=False)
    ] = Path(),
    layout: Annotated[
        str | None,
        typer.Option(
            "-f",
            "--format",
            help="The layout to convert to, such as NCHW, NHWC, HWCN, NCDHW or ND.",
            show_default="the device's layout",
        ),
    ] = None,
    shape: Annotated[str | None, typer.Option("-s", "--shape", help="The shape to convert to, as 1,3,224,224.")] = None,
    input_tensor: Annotated[
        int | None, typer.Option("-i", "--input_tensor", min=0, help="Convert only the input with this index.")
    ] = None,
    output_tensor: Annotated[
        int | None, typer.Option("-o", "--output_tensor", min=0, help="Convert only the output with this index.")
    ] = None,
    file_type: Annotated[
        FileType,
        typer.Option(
            "-t",
            "--type",
            case_sensitive=False,
            help="The kind of file to write. msnpy is .npy with MindSpore's file names.",
        ),
    ] = "npy",
    version: Annotated[
        int | None,
        typer.Option("-v", "--version", min=1, max=2, help="The version of the dump format.", show_default="detected"),
    ] = None,
    scripts: Annotated[
        Path | None,
        typer.Option("-c", "--custom_script_path", help="A folder with format_convert/convert_X_to_Y.py to run."),
    ] = None,
    recursive: Annotated[
        bool, typer.Option("-r", "--recursive", help="Convert subfolders too, and keep their names.")
    ] = False,
    workers: options.Workers = None,
    memory_mb: Annotated[
        int,
        typer.Option(
            envvar="TRACELENS_MEMORY_MB", min=1, help="The memory for the files that are converted at once, in MiB."
        ),
    ] = DEFAULT_MEMORY_MB,
) -> None:
    """No toolkit is needed. Exits with 1 if a file or a tensor failed; convert_failed_file_list.txt lists them."""
    slots = [(kind, slot) for kind, slot in (("input", input_tensor), ("output", output_tensor)) if slot is not None]
    if len(slots) > 1:
        raise ParameterError("Give --input_tensor or --output_tensor, not both.")
    if scripts and not layout:
        raise ParameterError("--custom_script_path needs --format.")
    asked = Options(
        layout=known_layout(layout) if layout else None,
        file_type=file_type,
        version=version,
        shape=shape_option(shape),
        only=slots[0] if slots else None,
        scripts=scripts_folder(scripts) if scripts else None,
    )
    files = dump_files(dump_file, [*(file_list or ()), *(more_files or ())], recursive)
    check_selection(files, asked)
    workers = min(workers or default_workers(), len(files))
    with WorkerProcesses(workers) as executor, progress_bar("Converting") as advance:
        if not scripts:
            executor.expect_only([file.size for file in files])
        outcome = convert_all(files, output, asked, Resources(executor, workers, memory_mb * 2**20), advance)
    for failure in outcome.failures:
        say(f"{', '.join(filter(None, (failure.file, failure.part)))}: {failure.reason}")
    print(outcome.summary(len(files)))
    if outcome.failures:
        say(f"The failures are listed in {output / FAILED_LIST}.")
        raise typer.Exit(1)


def shape_option(text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else parse_shape(text)
    except ValueError as error:
        raise ParameterError(f"--shape: {error}.") from None
