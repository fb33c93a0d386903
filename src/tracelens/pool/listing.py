"""One folder's own files: those in it, and in the inner folders that profilers make below it."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tracelens.loaders.base import FolderLoader, InnerFolder, Loader
from tracelens.model.file_names import display_name
from tracelens.model.notices import Notice, unreadable_notice
from tracelens.model.settings import Settings
from tracelens.pool.found import FoundRun, FoundSource
from tracelens.readers.files import RunFile, Stamp, stamp_of

logger = logging.getLogger(__name__)

_NEVER_DATA = re.compile(r"\..*|__pycache__|__MACOSX|node_modules|site-packages|lost\+found").fullmatch
_MAY_BE_A_PROFILE = re.compile(r"\.(json|gz|csv|db|sqlite|pickle|pkl)$|trace_rank_[0-9]+$|tfevents").search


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


class Formats:
    """What the loaders say about folders and files."""

    def __init__(self, loaders: Sequence[Loader], settings: Settings) -> None:
        self.loaders = loaders
        self._settings = settings.for_loading()
        declared = [kind for loader in loaders if isinstance(loader, FolderLoader) for kind in loader.inner_folders]
        self._folders = [(re.compile(folder.name), folder) for folder in declared]

    def folders_named(self, name: str) -> list[InnerFolder]:
        return [folder for pattern, folder in self._folders if pattern.fullmatch(name)]

    def inner_kinds(self, path: str, listing: Listing) -> list[InnerFolder]:
        """The kinds of inner folder that this one is. If that depends on its content, the listing will watch it."""
        kinds = self.folders_named(os.path.basename(path))
        if not any(kind.check for kind in kinds):
            return kinds
        listing.folder_stamps.append((path, stamp_of(path)))
        try:
            names = os.listdir(path)
        except OSError:
            names = []
        return [kind for kind in kinds if kind.check is None or kind.check(names)]

    def find_run(self, name: str, listing: Listing) -> FoundRun | None:
        """Offer the files to each loader in turn. A folder that cannot be read is a run, so that its notice is seen."""
        remaining, sources, notices = listing.files, [], list(listing.notices)
        for loader in self.loaders:
            try:
                found = list(loader.find(remaining)) if remaining else []
            except Exception as error:
                logger.exception("The loader %s failed while looking at %s", loader.name, name)
                message = f"The loader {loader.name} failed while looking for its files ({type(error).__name__})."
                notices.append(Notice(code="loader_failed", severity="warning", message=message))
                continue
            for source in found:
                stamps = [stamp_of(file.path) for file in source.files]
                sources.append(FoundSource(loader, source, stamps, self._settings))
            taken = {file.name for source in found for file in (*source.files, *source.duplicates)}
            remaining = [file for file in remaining if file.name not in taken]
        if sources or any(notice.severity == "error" for notice in notices):
            return FoundRun(name, sources, notices)
        return None


def list_folder(path: str, bounds: Bounds, formats: Formats) -> Listing:
    listing = Listing()
    subfolders = _add_files(path, "", listing, bounds, formats)
    kinds = {folder: formats.inner_kinds(folder, listing) for folder in subfolders}
    has_marker = any(kind.with_siblings for found in kinds.values() for kind in found)
    takes_all = has_marker or _is_only_inner(formats.inner_kinds(path, listing))
    listing.subfolders = [folder for folder in subfolders if not (takes_all or _is_only_inner(kinds[folder]))]
    pending = [(folder, prefix) for folder, prefix in subfolders.items() if takes_all or kinds[folder]]
    while pending:
        pending += _add_files(*pending.pop(), listing, bounds, formats).items()
    listing.files.sort(key=lambda file: file.name)
    return listing


def _is_only_inner(kinds: Sequence[InnerFolder]) -> bool:
    return not all(kind.is_also_run for kind in kinds)


def _add_files(folder: str, prefix: str, listing: Listing, bounds: Bounds, formats: Formats) -> dict[str, str]:
    """Returns the paths of the folder's subfolders, each with the prefix of its files' names."""
    subfolders = {}
    for entry in _entries(folder, prefix, listing):
        name = prefix + display_name(entry.name)
        if _NEVER_DATA(entry.name) or (entry.is_symlink() and not _may_follow(entry, name, bounds, formats, listing)):
            continue
        if entry.is_file():
            listing.files.append(RunFile(Path(entry.path), name))
        elif entry.is_dir() and entry.path != bounds.excluded:
            subfolders[entry.path] = name + "/"
    return subfolders


def _entries(folder: str, prefix: str, listing: Listing) -> Iterator[os.DirEntry[str]]:
    listing.folder_stamps.append((folder, stamp_of(folder)))
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        listing.notices.append(unreadable_notice(error, prefix.rstrip("/") or "."))


def _may_follow(link: os.DirEntry[str], name: str, bounds: Bounds, formats: Formats, listing: Listing) -> bool:
    target = os.path.realpath(link.path)
    if not bounds.holds(target):
        if formats.folders_named(link.name) or _MAY_BE_A_PROFILE(link.name):
            message = "This link leads out of the root folder and was not followed."
            listing.notices.append(Notice(code="link_not_followed", severity="warning", message=message, file=name))
        return False
    # A link to a folder through which this path has come would never end.
    return os.path.exists(target) and all(os.path.realpath(parent) != target for parent in Path(link.path).parents)
