"""TraceLens: exact answers from training profiles. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracelens.analysers.base import Analyser, analyser
    from tracelens.analysers.findings.base import Rule, rule
    from tracelens.loaders.base import InnerFolder, LoadContext, Loader, Source
    from tracelens.model.drafts import RecordingDraft
    from tracelens.model.errors import (
        NotFoundError,
        NotRecordedError,
        ParameterError,
        SqlError,
        StillLoadingError,
        StorageError,
        TraceLensError,
        UnreadableError,
    )
    from tracelens.model.findings import Finding
    from tracelens.model.notices import Notice
    from tracelens.model.queries import Page, PageQuery, Query
    from tracelens.model.settings import Settings
    from tracelens.model.tables import Kind
    from tracelens.readers.files import RunFile
    from tracelens.store.reader import Recording, RunData
    from tracelens.workspace import Run, Workspace

__all__ = [
    "Analyser",
    "Finding",
    "InnerFolder",
    "Kind",
    "LoadContext",
    "Loader",
    "NotFoundError",
    "NotRecordedError",
    "Notice",
    "Page",
    "PageQuery",
    "ParameterError",
    "Query",
    "Recording",
    "RecordingDraft",
    "Rule",
    "Run",
    "RunData",
    "RunFile",
    "Settings",
    "Source",
    "SqlError",
    "StillLoadingError",
    "StorageError",
    "TraceLensError",
    "UnreadableError",
    "Workspace",
    "analyser",
    "rule",
]

# Imported on first use, so that workers and `tracelens --help` load only what they need.
_HOMES = (
    "model.errors",
    "model.notices",
    "model.findings",
    "model.settings",
    "model.queries",
    "model.tables",
    "store.reader",
    "loaders.base",
    "analysers.base",
    "analysers.findings.base",
    "workspace",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := import_module(f"tracelens.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'tracelens' has no attribute {name!r}")
