"""One query, as it travels to a query process and back."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

from tracelens.store.reader import RunData
from tracelens.store.views import View

AnswerFormat = Literal["json", "csv", "arrow"]
# Named and not imported, so that only a query process pays for DuckDB.
_ENGINE = "tracelens.tasks.sql.engine"


@dataclass(frozen=True)
class SqlJob:
    sql: str
    format: AnswerFormat
    run_name: str
    # The run's cache entries.
    folders: Sequence[Path]
    views_of: Callable[[RunData], Mapping[str, View]]
    rows: int
    seconds: float
    memory_mb: int


@dataclass(frozen=True)
class SqlResult:
    """Already encoded, so that a long answer costs the server no time."""

    content: bytes
    truncated: bool


def prepare(modules: Sequence[str]) -> int:
    """Import what a query needs, which should not count against its time. Returns the id of the process."""
    for module in (_ENGINE, *modules):
        import_module(module)
    return os.getpid()


def answer(job: SqlJob) -> SqlResult:
    result: SqlResult = import_module(_ENGINE).answer(job)
    return result
