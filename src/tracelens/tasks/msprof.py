"""Decoding a run's raw Ascend profiles with the vendor's msprof."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tracelens.loaders.ascend.msprof_run import RawProfile, decode_raw
from tracelens.loaders.ascend.msprof_tool import Msprof, find_msprof
from tracelens.loaders.ascend.raw_loader import msprof_commands, raw_profile
from tracelens.loaders.base import Source
from tracelens.model.errors import MsprofError, NotFoundError, os_reason
from tracelens.model.settings import DEFAULT_MSPROF_TIME_S

# Held while a folder is decoded, so that a second request waits and then finds the work done.
_LOCKS = [threading.Lock() for _ in range(64)]
_OUTCOMES_SHOWN = 10


class Outcome(BaseModel):
    folder: str
    status: Literal["exported", "already_exported", "failed"]
    messages: list[str]


@dataclass(frozen=True)
class Decoding:
    profiles: Sequence[RawProfile]
    tool: Path

    @classmethod
    def of(cls, sources: Sequence[Source], data_dir: Path) -> "Decoding":
        """Raises at once if there is nothing to decode, or no msprof."""
        profiles = [raw_profile(source, data_dir) for source in sources]
        if not profiles:
            raise NotFoundError("There is no raw PROF_* folder here. One that holds msprof's output is read as it is.")
        if (tool := find_msprof()) is None:
            raise MsprofError(
                "msprof was not found on PATH, under ASCEND_TOOLKIT_HOME or in an Ascend installation on PATH. "
                f"On the Ascend host, run this in the run's folder, for each PROF_*: {msprof_commands(profiles[0])}"
            )
        return cls(profiles, tool)

    def run(
        self,
        stop: threading.Event,
        progress: Callable[[int, int], None],
        *,
        time_limit_s: float = DEFAULT_MSPROF_TIME_S,
        force: bool = False,
    ) -> list[Outcome]:
        """A folder that fails costs only itself. The time limit is for each."""
        outcomes: list[Outcome] = []
        for raw in self.profiles:
            progress(len(outcomes), len(self.profiles))
            with _LOCKS[hash(raw.home) % len(_LOCKS)]:
                outcomes.append(_decode(raw, Msprof(self.tool, time_limit_s, stop), force))
        progress(len(outcomes), len(self.profiles))
        return outcomes


def _decode(raw: RawProfile, msprof: Msprof, force: bool) -> Outcome:
    if not force and (receipt := raw.receipt()):
        return Outcome(folder=raw.shown_name, status="already_exported", messages=receipt.warnings)
    try:
        return Outcome(folder=raw.shown_name, status="exported", messages=decode_raw(raw, msprof).warnings)
    except MsprofError as error:
        message = str(error)
    except OSError as error:
        message = f"The profile could not be copied to the data folder: {os_reason(error)}."
    return Outcome(folder=raw.shown_name, status="failed", messages=[message])


def describe(outcome: Outcome) -> str:
    return " ".join([f"{outcome.folder}: {outcome.status.replace('_', ' ')}.", *outcome.messages])


def closing_message(outcomes: Sequence[Outcome]) -> str:
    """Of a job. Raises if any folder failed."""
    if failed := [outcome for outcome in outcomes if outcome.status == "failed"]:
        reasons = " ".join(map(describe, failed[:_OUTCOMES_SHOWN]))
        raise MsprofError(f"{len(failed)} of {len(outcomes)} folders were not exported. {reasons}")
    message = " ".join(map(describe, outcomes[:_OUTCOMES_SHOWN]))
    if len(outcomes) > _OUTCOMES_SHOWN:
        message += f" And {len(outcomes) - _OUTCOMES_SHOWN} more."
    return message
