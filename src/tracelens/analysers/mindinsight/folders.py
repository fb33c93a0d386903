"""A run's profiler folders, as MindInsight sees them, and the ways in which a question about one can fail."""

import copy
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from tracelens.analysers.memo import per_run
from tracelens.model.errors import NotFoundError, NotRecordedError, ParameterError
from tracelens.model.schemas.mindinsight import MINDSPORE_INFO
from tracelens.model.schemas.mindspore import (
    MINDSPORE_PROFILER,
    DocumentRow,
    ReportedOperatorRow,
)
from tracelens.store.reader import Recording, RowType, RunData

USUAL_FOLDER = "profiler"

_PROFILE_TABLES = ("lanes", "kernel_totals", "operator_totals", "steps", "step_phases", "memory_peaks", "transfers")
_ANY = TypeAdapter[Any](Any)


class NoFolderError(NotFoundError):
    """The run has no such profiler folder."""


class NoStepError(NotFoundError):
    """The profile has no such step."""


class NoStrategyError(NotRecordedError):
    """The profile has no parallel strategy."""


class IncompleteInfoError(NotRecordedError):
    """A key of profiler_info_N.json is needed, and is missing."""


class FilterError(ParameterError):
    """A filter names what the profile cannot have."""


@dataclass(frozen=True)
class Folder:
    """`run` holds only the recordings of this folder."""

    name: str
    run: RunData

    def recordings(self, rank: int, table: str) -> list[Recording]:
        return [recording for recording in self.run.ranks.get(rank, []) if recording.has(table)]

    def recording(self, rank: int, table: str) -> Recording | None:
        """MindSpore's own files come first, then the latest recording."""
        return max(reversed(self.recordings(rank, table)), key=is_from_mindspore, default=None)

    def of_each_rank(self, table: str) -> dict[int, Recording]:
        return {rank: recording for rank in self.run.ranks if (recording := self.recording(rank, table))}

    def rows(self, rank: int, row_type: type[RowType]) -> list[RowType]:
        recording = self.recording(rank, row_type.table_name)
        return recording.rows_as(row_type) if recording else []

    def document(self, rank: int, name: str) -> Any:
        """One of MindSpore's small JSON files, or None."""
        texts = [row.json for row in self.rows(rank, DocumentRow) if row.name == name]
        return _ANY.validate_json(texts[0]) if texts else None

    def fact(self, name: str) -> str:
        """Empty if no recording has it."""
        return next((value for recording in self.run.recordings if (value := recording.info.facts.get(name))), "")

    def has_host_operators(self, rank: int) -> bool:
        """MindInsight calls such a job heterogeneous."""
        return any(row.listing == "cpu_type" for row in self.rows(rank, ReportedOperatorRow))

    def is_other_format(self, rank: int) -> bool:
        """Whether the rank has data that MindInsight never read."""
        return not all(map(is_from_mindspore, self.run.ranks.get(rank, [])))


def is_from_mindspore(recording: Recording) -> bool:
    return recording.info.format in (MINDSPORE_PROFILER, MINDSPORE_INFO)


def folder_named(run: RunData, name: str | None) -> Folder:
    """With no `name`, the last one in sort order."""
    folders = _folders(run)
    if not folders:
        raise NoFolderError(f"The run {run.name} holds no profile.")
    if name in (None, ".") or (name == USUAL_FOLDER and not any(known.startswith(name) for known in folders)):
        name = max(folders, key=lambda known: (known.startswith(USUAL_FOLDER), known))
    elif name not in folders and any(f"{part.info.source}/".startswith(f"{name}/") for part in run.recordings):
        name = "."
    if name not in folders:
        raise NoFolderError(f"The run {run.name} has no such folder. It has: {', '.join(sorted(folders))}.")
    return folders[name]


@per_run
def _folders(run: RunData) -> dict[str, Folder]:
    """Profiles outside a profiler folder, such as torch_npu's, make up the folder `.`."""
    folders: dict[str, Folder] = {}
    for recording in run.recordings:
        if is_from_mindspore(recording) or any(map(recording.has, _PROFILE_TABLES)):
            top, *below = recording.info.source.split("/")
            name = top if top == "cluster_profiler" or (below and top.startswith(USUAL_FOLDER)) else "."
            if name not in folders:
                part = copy.copy(run)
                part.recordings, part.ranks = [], {}
                folders[name] = Folder(name, part)
            folders[name].run.recordings.append(recording)
            folders[name].run.ranks.setdefault(recording.rank, []).append(recording)
    return folders
