"""Converting many files: small ones in batches on all workers, large ones as the memory budget allows."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from tracelens.loaders.dumps.names import MAPPING_FILE
from tracelens.model.errors import StorageError, TraceLensError, os_reason
from tracelens.model.settings import DEFAULT_MEMORY_MB
from tracelens.tasks.convert.one_file import convert_files
from tracelens.tasks.convert.options import DumpFile, Failure, Options, Outcome
from tracelens.tasks.convert.output import OutputFolder

FAILED_LIST = "convert_failed_file_list.txt"

_BATCH_BYTES = 32 * 2**20
_BATCH_FILES = 64
# A tensor that cannot be converted in slabs is held as read, as reordered and as cropped or widened.
_MEMORY_PER_BYTE = 4
_Batch = list[DumpFile]


@dataclass(frozen=True)
class Resources:
    """A file that alone exceeds the budget is converted while nothing else is."""

    executor: Executor
    workers: int
    budget_bytes: int = DEFAULT_MEMORY_MB * 2**20
    stopping: threading.Event = field(default_factory=threading.Event)


def convert_all(
    files: Sequence[DumpFile],
    folder: Path,
    options: Options,
    resources: Resources,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcome:
    """Also writes the list of failures and mapping.csv. `progress` is given the bytes done and in all."""
    outcome = Outcome()
    waiting = deque(_batches(_without_clashes(files, outcome)))
    done, total = 0, sum(file.size for batch in waiting for file in batch)
    running: dict[Future[Outcome], _Batch] = {}
    with _output_folder(folder) as output:
        while waiting or running:
            if resources.stopping.is_set():
                raise TraceLensError("The conversion was stopped.")
            while waiting and _has_room(waiting[0], list(running.values()), resources):
                batch = waiting.popleft()
                running[resources.executor.submit(convert_files, batch, options, output)] = batch
            for future in wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done:
                batch = running.pop(future)
                if result := _result(future, batch):
                    outcome.add(result)
                    done += sum(file.size for file in batch)
                else:
                    waiting += ([file] for file in batch)
            progress(done, total)
        outcome.failures.sort(key=lambda failure: failure.file)
        _write_failures(outcome.failures, output)
        _write_mappings(outcome.shortened, output)
    return outcome


def _without_clashes(files: Sequence[DumpFile], outcome: Outcome) -> Iterator[DumpFile]:
    taken: dict[tuple[str, str], DumpFile] = {}
    for file in files:
        first = taken.setdefault((file.subfolder, file.path.name), file)
        if first is file:
            yield file
        elif os.path.realpath(first.path) != os.path.realpath(file.path):
            outcome.failures.append(Failure(file.shown, None, f"Its outputs would replace those of {first.shown}."))


def _batches(files: Iterator[DumpFile]) -> Iterator[_Batch]:
    batch: _Batch = []
    for file in files:
        if batch and (len(batch) == _BATCH_FILES or file.size + sum(other.size for other in batch) > _BATCH_BYTES):
            yield batch
            batch = []
        batch.append(file)
    if batch:
        yield batch


def _has_room(batch: _Batch, running: Sequence[_Batch], resources: Resources) -> bool:
    memory = _MEMORY_PER_BYTE * sum(max(file.size for file in each) for each in (batch, *running))
    return not running or (len(running) < resources.workers and memory <= resources.budget_bytes)


def _result(future: Future[Outcome], batch: _Batch) -> Outcome | None:
    """None if the worker was lost, and the files must be tried one by one to find the cause."""
    try:
        return future.result()
    except StorageError:
        raise
    except Exception as error:
        if len(batch) > 1:
            return None
        reason = f"Its worker failed ({type(error).__name__}), perhaps for lack of memory."
        return Outcome(failures=[Failure(batch[0].shown, None, reason)])


@contextlib.contextmanager
def _output_folder(folder: Path) -> Iterator[OutputFolder]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".converting-", dir=folder)).absolute()
        try:
            yield OutputFolder(folder.absolute(), staging)
        finally:
            # Moved first, so that a worker that is still running can add nothing.
            with contextlib.suppress(OSError):
                staging = staging.rename(f"{staging}-over")
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else os_reason(error)
        raise StorageError(f"The output folder cannot be written: {reason}.") from error


def _write_failures(failures: Sequence[Failure], output: OutputFolder) -> None:
    lines: dict[str, list[str]] = {}
    for failure in failures:
        line = lines.setdefault(failure.file, [failure.file.replace("\n", "\\n").replace("\r", "\\r")])
        line += [failure.part] if failure.part else []
    if lines:
        output.write("", FAILED_LIST, (os.fsencode(",".join(line) + "\n") for line in lines.values()))
    else:
        (output.path / FAILED_LIST).unlink(missing_ok=True)


def _write_mappings(shortened: Sequence[tuple[str, str, str]], output: OutputFolder) -> None:
    """Lines that are there are kept: they name earlier outputs, or the dump's own files."""
    lines: dict[str, list[bytes]] = {}
    for subfolder, used, name in sorted(shortened):
        lines.setdefault(subfolder, []).append(os.fsencode(f"{used},{name}"))
    for subfolder, added in lines.items():
        path = output.path / subfolder / MAPPING_FILE
        earlier = path.read_bytes().splitlines() if path.is_file() and not path.is_symlink() else []
        output.write(subfolder, MAPPING_FILE, (line + b"\n" for line in dict.fromkeys(earlier + added)))
