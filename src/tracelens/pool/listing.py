"""One folder's own files: those in it, and in the inner folders that profilers make below it."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tracelens.loaders.base import Loader
from tracelens.model.notices import Notice, unreadable_notice
from tracelens.pool.found import FoundRun, FoundSource, Stamp, stamp_of
from tracelens.readers.files import RunFile, display_name

logger = logging.getLogger(__name__)

_INNER = re.compile(
    r".*_ascend_(pt|ms)|PROF_.*|_explain_.*|(rank|device)_\d+|step\d+|cluster_profiler"
    r"|ASCEND_PROFILER_OUTPUT|mindstudio_profiler_output|dump_tensor_data"
).fullmatch
_PROFILER_CONTENT = re.compile(
    r"PROF_.*|.*_ascend_ms|(profiler_info|(aicore|aicpu)_intermediate|(cpu|gpu)_op|step_trace_raw|hccl_raw|minddata"
    r"|framework_raw|flops|memory_usage|pipeline_profiling|((ascend|gpu|cpu)_)?timeline_display)_.*"
    r"|mindstudio_profiler_output|op_summary_.*\.csv|msprof_\d.*\.(json|db)"
).fullmatch
_DUMP_TIME = re.compile(r"\d{14}").fullmatch
_DEVICE_NUMBER = re.compile(r"\d{1,2}").fullmatch
_NEVER_DATA = re.compile(r"\..*|__pycache__|__MACOSX|node_modules|site-packages|lost\+found").fullmatch
_PROFILE_SUFFIXES = (".json", ".gz", ".csv", ".db")


@dataclass(frozen=True)
class Bounds:
    """Links may lead anywhere below `root`; `excluded` is the data folder, in case it lies there."""

    root: str
    excluded: str

    def holds(self, real_path: str) -> bool:
        return os.path.commonpath([self.root, real_path]) == self.root


@dataclass
class Listing:
    files: list[RunFile] = field(default_factory=list)
    subfolders: list[str] = field(default_factory=list)
    folder_stamps: list[tuple[str, Stamp]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


def list_folder(path: str, bounds: Bounds) -> Listing:
    listing = Listing()
    # MindSpore's rank_N/ of a dump, renamed or packed without its name.
    is_dump_of_rank = os.path.isdir(os.path.join(path, "execution_order"))
    pending = [(path, "", is_inner(path, listing) or is_dump_of_rank)]
    while pending:
        folder, prefix, inside = pending.pop()
        for entry in _entries(folder, prefix, listing):
            name = prefix + display_name(entry.name)
            if _NEVER_DATA(entry.name) or (entry.is_symlink() and not _may_follow(entry, name, bounds, listing)):
                continue
            if entry.is_file():
                listing.files.append(RunFile(Path(entry.path), name))
            elif entry.is_dir() and entry.path != bounds.excluded:
                if inside or is_inner(entry.path, listing):
                    pending.append((entry.path, name + "/", True))
                else:
                    listing.subfolders.append(entry.path)
    listing.files.sort(key=lambda file: file.name)
    return listing


def is_inner(path: str, listing: Listing) -> bool:
    name = os.path.basename(path)
    if not name.startswith("profiler") and not _DUMP_TIME(name):
        return bool(_INNER(name))
    listing.folder_stamps.append((path, stamp_of(path)))
    try:
        names = os.listdir(path)
    except OSError:
        return False
    if _DUMP_TIME(name):
        # CANN's dumps lie in <time>/<device>/; people name their runs by the time too.
        return bool(names) and all(map(_DEVICE_NUMBER, names))
    return any(map(_PROFILER_CONTENT, names))


def find_run(name: str, listing: Listing, loaders: Sequence[Loader]) -> FoundRun | None:
    """Offer the files to each loader in turn. A folder that cannot be read is a run, so that its notice is seen."""
    remaining, sources, notices = listing.files, [], list(listing.notices)
    for loader in loaders:
        try:
            found = list(loader.find(remaining)) if remaining else []
        except Exception as error:
            logger.exception("The loader %s failed while looking at %s", loader.name, name)
            message = f"The loader {loader.name} failed while looking for its files ({type(error).__name__})."
            notices.append(Notice(code="loader_failed", severity="warning", message=message))
            continue
        sources += [FoundSource(loader, source, [stamp_of(file.path) for file in source.files]) for source in found]
        taken = {file.name for source in found for file in (*source.files, *source.duplicates)}
        remaining = [file for file in remaining if file.name not in taken]
    if sources or any(notice.severity == "error" for notice in notices):
        return FoundRun(name, sources, notices)
    return None


def _entries(folder: str, prefix: str, listing: Listing) -> Iterator[os.DirEntry[str]]:
    listing.folder_stamps.append((folder, stamp_of(folder)))
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        listing.notices.append(unreadable_notice(error, prefix.rstrip("/") or "."))


def _may_follow(link: os.DirEntry[str], name: str, bounds: Bounds, listing: Listing) -> bool:
    target = os.path.realpath(link.path)
    if not bounds.holds(target):
        if _INNER(link.name) or link.name.endswith(_PROFILE_SUFFIXES):
            message = "This link leads out of the root folder and was not followed."
            listing.notices.append(Notice(code="link_not_followed", severity="warning", message=message, file=name))
        return False
    # A link to a folder through which this path has come would never end.
    return os.path.exists(target) and all(os.path.realpath(parent) != target for parent in Path(link.path).parents)
