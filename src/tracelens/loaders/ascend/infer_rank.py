"""The rank of a file or an inner folder that was given by itself, from the profiler's folders around it."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from tracelens.loaders.ascend.identity import device_of_info, rank_in_info_name, read_device_info, read_info
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile

_INSIDE_A_RANKS_FOLDER = re.compile(
    r"ASCEND_PROFILER_OUTPUT|FRAMEWORK|mindstudio_profiler_output|analyze|summary|timeline|host|device_\d+|PROF_.*"
).fullmatch
_RANKS_FOLDER = re.compile(r".*_ascend_(?:pt|ms)|rank_\d+").fullmatch
_DEVICE_INFO = re.compile(r"info\.json\.\d{1,9}").fullmatch


def rank_around(file: RunFile, device: int | None) -> int | None:
    """What a file records goes before what a name says."""
    folders = list(_folders_around(file.path))
    for folder in folders:
        if (rank := _recorded_in(folder, device)) is not None:
            return rank
    databases = {rank_in_info_name(each) for folder in folders[:1] for each in _files(folder, "ascend_*_profiler_*.db")}
    names = (rank_in_name(folder.name) for folder in folders if _RANKS_FOLDER(folder.name))
    return _only(databases, *names)


def _folders_around(path: Path) -> Iterator[Path]:
    """Innermost first, and never beyond the folders that a profiler makes for one rank."""
    below = ""
    for folder in path.parents:
        is_known = _INSIDE_A_RANKS_FOLDER(folder.name) or _RANKS_FOLDER(folder.name)
        # People rename the folder around these two.
        if not is_known and below not in ("ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output"):
            return
        yield folder
        below = folder.name


def _recorded_in(folder: Path, device: int | None) -> int | None:
    ranks = set()
    for file in _files(folder, "profiler_info*.json"):
        rank = None
        with contextlib.suppress(UnreadableError, OSError):
            rank = read_info(file)[0]
        ranks.add(rank_in_info_name(file) if rank is None else rank)
    for file in () if ranks - {None} else (*_files(folder, "info.json.*"), *_files(folder, "device_*/info.json.*")):
        if _DEVICE_INFO(file.name) and device in (None, device_of_info(file)):
            with contextlib.suppress(UnreadableError, OSError):
                ranks.add(read_device_info(file).rank)
    return _only(ranks)


def _only(ranks: set[int | None], *otherwise: int | None) -> int | None:
    known = ranks - {None}
    return known.pop() if len(known) == 1 else next((rank for rank in otherwise if rank is not None), None)


def _files(folder: Path, pattern: str) -> list[RunFile]:
    try:
        paths = [path for path in folder.glob(pattern) if path.is_file()]
        # A link could lead anywhere.
        return [RunFile(path, path.name) for path in paths if path.resolve().is_relative_to(folder.resolve())]
    except OSError:
        return []
