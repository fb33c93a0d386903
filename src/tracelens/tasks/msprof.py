"""Exporting a run's raw Ascend profiles through the vendor's msprof."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tracelens.loaders.ascend.msprof_run import RawProfile, export_raw
from tracelens.loaders.ascend.msprof_tool import DEFAULT_TIME_LIMIT_S, ExportError, Msprof, find_msprof
from tracelens.loaders.ascend.raw_loader import export_commands, raw_profile
from tracelens.loaders.base import Source
from tracelens.model.errors import NotFoundError, os_reason

# Held while a folder is exported, so that a second request waits and then finds the work done.
_LOCKS = [threading.Lock() for _ in range(64)]


class ExportOutcome(BaseModel):
    folder: str
    status: Literal["exported", "already_exported", "failed"]
    messages: list[str]


@dataclass(frozen=True)
class RawExport:
    profiles: Sequence[RawProfile]
    tool: Path

    @classmethod
    def of(cls, sources: Sequence[Source], data_dir: Path) -> "RawExport":
        """Raises at once if there is nothing to export, or no msprof."""
        profiles = [raw_profile(source, data_dir) for source in sources]
        if not profiles:
            raise NotFoundError("There is no raw PROF_* folder here. One that holds an export is read as it is.")
        if (tool := find_msprof()) is None:
            raise ExportError(
                "msprof was not found on PATH, under ASCEND_TOOLKIT_HOME or in an Ascend installation on PATH. "
                f"On the Ascend host, run this in the run's folder, for each PROF_*: {export_commands(profiles[0])}"
            )
        return cls(profiles, tool)

    def run(
        self,
        stop: threading.Event,
        progress: Callable[[int, int], None],
        *,
        time_limit_s: float = DEFAULT_TIME_LIMIT_S,
        force: bool = False,
    ) -> list[ExportOutcome]:
        """A folder that fails costs only itself. The time limit is for each."""
        outcomes: list[ExportOutcome] = []
        for raw in self.profiles:
            progress(len(outcomes), len(self.profiles))
            with _LOCKS[hash(raw.home) % len(_LOCKS)]:
                outcomes.append(_export(raw, Msprof(self.tool, time_limit_s, stop), force))
        progress(len(outcomes), len(self.profiles))
        return outcomes


def _export(raw: RawProfile, msprof: Msprof, force: bool) -> ExportOutcome:
    if not force and (receipt := raw.receipt()):
        return ExportOutcome(folder=raw.shown_name, status="already_exported", messages=receipt.warnings)
    try:
        return ExportOutcome(folder=raw.shown_name, status="exported", messages=export_raw(raw, msprof).warnings)
    except ExportError as error:
        message = str(error)
    except OSError as error:
        message = f"The profile could not be copied to the data folder: {os_reason(error)}."
    return ExportOutcome(folder=raw.shown_name, status="failed", messages=[message])


def describe(outcome: ExportOutcome) -> str:
    return " ".join([f"{outcome.folder}: {outcome.status.replace('_', ' ')}.", *outcome.messages])
