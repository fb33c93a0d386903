"""Which framework's folder was made from an msprof export that lies outside it. Only the files' beginnings are read."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from tracelens.loaders.ascend.files import Content, content_of, device_folder_of
from tracelens.loaders.ascend.identity import rank_in_info_name
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.readers.files import RunFile, head_of
from tracelens.readers.sqlite_tables import first_integers

# Epoch microseconds, also where the text goes on with nanoseconds.
_INSTANTS = re.compile(rb"(?<![0-9.])([12][0-9]{15})(?:[0-9]{3})?(?![0-9])").findall
_PID_IN_NAME = re.compile(r"_(\d{1,9})_\d{14,17}_ascend_(?:pt|ms)$").search
_FILES_SAMPLED = 4
_TASKS_SAMPLED = 1000


class Clues:
    """What the folder `name` shows of the process that it recorded, and of when."""

    def __init__(self, name: str, files: Sequence[RunFile]) -> None:
        self.name = name
        self._files = files

    @cached_property
    def rank(self) -> int | None:
        named = (rank_in_info_name(file) for file in self._of(Content.INFO))
        found = [*named, *self._numbers("rank_id", self._of(Content.DEVICE_INFO)), rank_in_name(self.name)]
        return next((rank for rank in found if rank is not None), None)

    @cached_property
    def pid(self) -> int | None:
        named = _PID_IN_NAME(self.name)
        return int(named[1]) if named else next(iter(self._numbers("pid", self._of(Content.DEVICE_INFO))), None)

    @cached_property
    def device(self) -> int | None:
        return next((device for device in map(device_folder_of, self._files) if device is not None), None)

    @cached_property
    def kernel_starts(self) -> set[int]:
        return self._instants_in(Content.KERNELS)

    @cached_property
    def instants(self) -> set[int]:
        """Some that lie within the recording, in microseconds."""
        tasks = (
            start // 1000
            for file in self._of(Content.DATABASE)
            for start in first_integers(file, "TASK", "startNs", _TASKS_SAMPLED)
        )
        return self.kernel_starts or set(tasks) or self._instants_in(Content.TIMELINE)

    @cached_property
    def session(self) -> range | None:
        """From when to when msprof recorded."""
        marks = [file for file in self._files if posixpath.basename(file.name).startswith(("start_info", "end_info"))]
        begins, ends = (self._numbers(key, marks) for key in ("collectionTimeBegin", "collectionTimeEnd"))
        return range(min(begins), max(ends) + 1) if begins and ends else None

    def _of(self, content: Content) -> list[RunFile]:
        return [file for file in self._files if content_of(file) is content][:_FILES_SAMPLED]

    def _instants_in(self, content: Content) -> set[int]:
        return {int(instant) for file in self._of(content) for instant in _INSTANTS(head_of(file))}

    @staticmethod
    def _numbers(key: str, files: Iterable[RunFile]) -> list[int]:
        find = re.compile(rf'"{key}"\s*:\s*"?([0-9]{{1,18}})\b'.encode()).search
        return [int(match[1]) for file in files if (match := find(head_of(file)))]


class Origins:
    """The frameworks' folders of a run. Nothing is read until an export is looked up."""

    def __init__(self, frameworks: Sequence[Clues]) -> None:
        self._frameworks = frameworks

    @cached_property
    def _at_instant(self) -> dict[int, list[Clues]]:
        index = defaultdict(list)
        for framework in self._frameworks:
            for instant in framework.instants:
                index[instant].append(framework)
        return index

    def of(self, export: Clues) -> Clues | None:
        """None unless the files show it: another recording of the same rank is work of its own."""
        if not self._frameworks:
            return None
        shared = Counter(framework for instant in export.instants for framework in self._at_instant.get(instant, ()))
        for framework, count in shared.most_common():
            # The kernels of two ranks start in the same microsecond now and then, but not most of them.
            if _may_be_one_rank(export, framework) and 2 * count > min(len(export.instants), len(framework.instants)):
                return framework
        candidates = [
            framework
            for framework in self._frameworks
            if _may_be_one_rank(export, framework) and not (export.kernel_starts and framework.kernel_starts)
        ]
        for framework in candidates:
            if _is_same_process(export, framework) and _ran_together(export, framework):
                return framework
        return _by_mindspores_names(export, candidates)


def _may_be_one_rank(export: Clues, framework: Clues) -> bool:
    return export.rank is None or framework.rank in (None, export.rank)


def _is_same_process(export: Clues, framework: Clues) -> bool:
    return any(
        ours is not None and ours == its for ours, its in ((export.rank, framework.rank), (export.pid, framework.pid))
    )


def _ran_together(export: Clues, framework: Clues) -> bool | None:
    """None if it cannot be told."""
    if export.session is None or not framework.instants:
        return None
    return any(instant in export.session for instant in framework.instants)


def _by_mindspores_names(export: Clues, frameworks: Iterable[Clues]) -> Clues | None:
    """MindSpore 2.3 and 2.4 write rank-N_*_ascend_ms beside the PROF_* folder that it was made from."""
    beside = [
        framework
        for framework in frameworks
        if posixpath.dirname(framework.name) == posixpath.dirname(export.name)
        and framework.name.endswith("_ascend_ms")
        and rank_in_name(posixpath.basename(framework.name)) is not None
        and _ran_together(export, framework) is not False
    ]
    return min(beside, key=lambda framework: framework.rank != export.device, default=None)
