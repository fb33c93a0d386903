"""What the list of runs says about each. Nothing here waits for a load."""

import os
import weakref
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from tracelens.model.answers.runs import RunInfo, UploadInfo
from tracelens.model.errors import NotFoundError
from tracelens.model.file_names import display_name
from tracelens.model.queries import PageQuery, SearchText
from tracelens.model.settings import Settings
from tracelens.model.user_data import Annotation, LabelTexts, parse_labels
from tracelens.pool.finders import TrialRun, UploadedRun
from tracelens.pool.found import ROOT_NAME, FoundRun, run_id
from tracelens.pool.pool import Pool
from tracelens.store.catalog import Catalog, folder_key, upload_key
from tracelens.store.manifest import DamagedCacheError
from tracelens.store.reader import RunData

_MANIFESTS_READ_PER_LIST = 256


class RunsQuery(PageQuery):
    search: SearchText = Field(default="", description="A part of the name, in any case.")
    words: SearchText = Field(
        default="", description="Each must be a part of the name, a format, a label, a baseline or the remark."
    )
    label: LabelTexts = Field(default=[], description="KEY=VALUE. Only runs that have all of these labels.")


def instant(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)


def modified_ns(found: FoundRun) -> int:
    """0 if it has no files."""
    if isinstance(found, UploadedRun):
        return found.record.uploaded_ns
    times = [stamp.modified_ns for source in found.sources for stamp in source.stamps]
    return max((time for time in times if 0 < time < 2**63), default=0)


def _searched_text(info: RunInfo) -> str:
    labels = [f"{key}={value}" for key, value in info.labels.items()]
    return " ".join([info.name, *info.formats, *labels, *info.baselines, info.remark or ""])


class RunList:
    def __init__(self, root: Path, pool: Pool, catalog: Catalog) -> None:
        self._root = str(root.resolve())
        self._pool = pool
        self._catalog = catalog
        # Ranks and notices. A FoundRun is replaced when its files change, and its counts go with it.
        self._counts: weakref.WeakKeyDictionary[FoundRun, tuple[int, int]] = weakref.WeakKeyDictionary()

    def current(self) -> list[FoundRun]:
        """Unless the pool is watching, this looks for itself."""
        if self._pool.is_watching:
            self._pool.scanned.wait()
        else:
            self._pool.scan()
        return [found for found in list(self._pool.runs.values()) if not isinstance(found, TrialRun)]

    def named(self, name: str) -> FoundRun:
        """The run with this name or id."""
        found = self._known_as(name)
        if found is None:
            self.current()
            found = self._known_as(name)
        if found is None:
            raise NotFoundError(f"There is no run with the name or id {display_name(name)}.")
        return found

    def key_of(self, found: FoundRun) -> str:
        if isinstance(found, UploadedRun):
            return upload_key(found.name)
        return folder_key(self._root if found.name == ROOT_NAME else os.path.join(self._root, found.name))

    def with_labels(self, runs: list[FoundRun], labels: Iterable[str]) -> list[FoundRun]:
        for key, value in parse_labels(labels).items():
            labelled = self._catalog.labelled(key, value)
            runs = [found for found in runs if self.key_of(found) in labelled]
        return runs

    def with_words(self, runs: list[FoundRun], words: str) -> list[FoundRun]:
        wanted = words.casefold().split()
        if not wanted:
            return runs
        texts = [_searched_text(info).casefold() for info in self.describe(runs)]
        return [found for found, text in zip(runs, texts, strict=True) if all(word in text for word in wanted)]

    def note_opened(self, found: FoundRun, data: RunData) -> None:
        self._counts[found] = len(data.ranks), len(data.notices)

    def describe(self, runs: Sequence[FoundRun]) -> list[RunInfo]:
        keys = [self.key_of(found) for found in runs]
        labels, annotations = self._catalog.labels(keys), self._catalog.annotations(keys)
        baselines: dict[str, list[str]] = {}
        for baseline in self._catalog.baselines():
            baselines.setdefault(baseline.run, []).append(baseline.name)
        allowance, infos, blank = _MANIFESTS_READ_PER_LIST, [], Annotation()
        for found, key in zip(runs, keys, strict=True):
            status = self._pool.status(found)
            if status == "ready" and found not in self._counts and len(found.sources) <= allowance:
                allowance -= len(found.sources)
                self._count_from_cache(found)
            rank_count, notice_count = self._counts.get(found, (None, None))
            record = found.record if isinstance(found, UploadedRun) else None
            info = RunInfo(
                id=found.id,
                name=found.name,
                status=status,
                formats=sorted({source.loader.name for source in found.sources}),
                size_bytes=sum(source.size for source in found.sources),
                modified_at=instant(modified) if (modified := modified_ns(found)) else None,
                progress=self._progress(found) if status == "loading" else None,
                rank_count=rank_count,
                notice_count=notice_count,
                upload=UploadInfo.model_validate(record, from_attributes=True) if record else None,
                labels=labels.get(key, {}),
                baselines=baselines.get(key, []),
                **annotations.get(key, blank).model_dump(),
            )
            infos.append(info)
        return infos

    def _known_as(self, name: str) -> FoundRun | None:
        found = self._pool.runs.get(name) or self._pool.runs.get(run_id(display_name(name)))
        return None if isinstance(found, TrialRun) else found

    def _progress(self, found: FoundRun) -> float:
        done = 0
        for source in found.sources:
            if load := self._pool.load_of(source.key):
                done += load.bytes_done
            elif source.key in self._pool.cache:
                done += source.size
        return done / max(sum(source.size for source in found.sources), 1)

    def _count_from_cache(self, found: FoundRun) -> None:
        cache = self._pool.cache
        if any(source.family and source.key not in cache for source in found.sources):
            return  # it has grown since the last pass
        try:
            entries = [cache.open(source.key, source.fetch) for source in found.sources if source.key in cache]
        except DamagedCacheError:
            return
        data = RunData(found.name, entries, found.notices, Settings())
        # A source that failed has no entry, and one notice.
        self._counts[found] = len(data.ranks), len(data.notices) + len(found.sources) - len(entries)
