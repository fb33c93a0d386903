"""Watching a tree by polling, which also works on NFS.

An unchanged folder costs one stat in each scan. Its files are looked at in each scan only while they are recent,
and otherwise in every tenth and whenever the run is asked for.
"""

import os
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from tracelens.model.file_names import display_name
from tracelens.pool.found import ROOT_NAME, FoundRun, age_s
from tracelens.pool.listing import Bounds, Formats, Listing, list_folder
from tracelens.readers.files import RunFile, Stamp, stamp_of

_RECENT_S = 120
_FULL_CHECK_EVERY = 10
# A change within one tick of the file system's clock leaves the stamp as it was.
CLOCK_TICK_S = 2.5


@dataclass(slots=True, eq=False)
class _Folder:
    path: str
    name: str
    lock: threading.Lock = field(default_factory=threading.Lock)
    run: FoundRun | None = None
    subfolders: dict[str, "_Folder"] = field(default_factory=dict)
    folders: list[tuple[str, Stamp]] = field(default_factory=list)
    files: list[tuple[str, Stamp]] = field(default_factory=list)
    trusted: bool = False
    recent_until: float = 0.0


class Discovery:
    def __init__(self, root: Path, formats: Formats, data_dir: Path) -> None:
        self._formats = formats
        self._is_file = root.is_file()
        # A file keeps the name that the user gave it, even if that is a link.
        path = str(root.absolute() if self._is_file else root.resolve())
        self._bounds = Bounds(path, str(data_dir.resolve()))
        self._top = _Folder(path, ROOT_NAME)
        self._by_name: dict[str, _Folder] = {}
        self._scans = 0
        self.root_notices = Listing().notices

    def scan(self, *, deep: bool = True) -> list[FoundRun]:
        """Every run, as it is now. Without `deep`, only the root's own."""
        self._scans += 1
        now = time.monotonic()
        folders = [self._top]
        for number, folder in enumerate(folders):
            self._check(folder, with_files=folder.recent_until > now or not (number + self._scans) % _FULL_CHECK_EVERY)
            if deep and folder.subfolders:
                folders += folder.subfolders.values()
        self._by_name = {folder.name: folder for folder in folders if folder.run}
        return [folder.run for folder in self._by_name.values() if folder.run]

    def refresh(self, run: FoundRun, *, force: bool = False) -> FoundRun | None:
        """One run as it is now; None if it is gone. `force` asks the loaders again even if no file has changed."""
        folder = self._by_name.get(run.name)
        if folder is None:
            return None
        folder.trusted = folder.trusted and not force
        self._check(folder, with_files=True)
        return folder.run

    def folder_of(self, name: str) -> Path:
        """Where a run of the last scan lies. Its name may spell out bytes that are not UTF-8."""
        return Path(self._by_name[name].path)

    def _check(self, folder: _Folder, *, with_files: bool) -> None:
        if folder.trusted and _unchanged(folder.folders) and (not with_files or _unchanged(folder.files)):
            return
        with folder.lock:
            self._read(folder)

    def _read(self, folder: _Folder) -> None:
        began = time.time()
        if self._is_file:
            listing = Listing([RunFile(Path(folder.path), display_name(os.path.basename(folder.path)))])
        else:
            listing = list_folder(folder.path, self._bounds, self._formats)
        run = self._formats.find_run(folder.name, listing)
        if not (run and folder.run and (run.keys, run.notices) == (folder.run.keys, folder.run.notices)):
            folder.run = run
        if folder is self._top:
            self.root_notices = listing.notices

        watched = {str(file.path): stamp_of(file.path) for file in listing.files if file.was_examined}
        for found in run.sources if run else ():
            watched |= zip((str(file.path) for file in found.source.files), found.stamps, strict=True)
        folder.folders, folder.files = listing.folder_stamps, list(watched.items())
        age = min((abs(age_s(stamp)) for _, stamp in folder.folders + folder.files), default=_RECENT_S)
        folder.trusted = age - (time.time() - began) > CLOCK_TICK_S
        folder.recent_until = time.monotonic() + _RECENT_S - age
        folder.subfolders = {
            path: folder.subfolders.get(path) or _Folder(path, self._name_of(path)) for path in listing.subfolders
        }

    def _name_of(self, path: str) -> str:
        return display_name(Path(path).relative_to(self._bounds.root).as_posix())


def _unchanged(stamps: list[tuple[str, Stamp]]) -> bool:
    return all(stamp_of(path) == stamp for path, stamp in stamps)
