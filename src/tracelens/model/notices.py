"""Notices: what was damaged, missing or assumed while reading."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tracelens.model.errors import UnreadableError, os_reason

Severity = Literal["info", "warning", "error"]
_WORST_FIRST = {"error": 0, "warning": 1, "info": 2}


class Notice(BaseModel):
    """A remark about the input. A warning means that some data was lost or altered, and an error that a file was."""

    model_config = ConfigDict(frozen=True)

    code: str
    severity: Severity
    message: str
    file: str | None = Field(default=None, description="Relative to the run's folder.")
    count: int = 1
    rank: int | None = Field(default=None, description="Set if it is about one rank as a whole.")


class NoticeLog:
    """Collects notices, adding up the counts of repeated ones."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, Severity, str, str | None, int | None], int] = {}

    def add(
        self,
        code: str,
        severity: Severity,
        message: str,
        file: str | None = None,
        count: int = 1,
        rank: int | None = None,
    ) -> None:
        """Record a notice. A count of 0 records nothing, so callers need not test first.

        A loader that gives `rank` leaves it out of the message: the run joins equal notices, and names their ranks.
        """
        if count:
            key = (code, severity, message, file, rank)
            self._counts[key] = self._counts.get(key, 0) + int(count)

    def extend(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self.add(notice.code, notice.severity, notice.message, notice.file, notice.count, notice.rank)

    def __iter__(self) -> Iterator[Notice]:
        ordered = sorted(self._counts.items(), key=lambda item: _WORST_FIRST[item[0][1]])
        for (code, severity, message, file, rank), count in ordered:
            yield Notice(code=code, severity=severity, message=message, file=file, count=count, rank=rank)


def unreadable_notice(error: OSError | UnreadableError, file: str) -> Notice:
    """The notice for a file or folder that could not be read at all."""
    if isinstance(error, PermissionError):
        message = "Permission denied. Run TraceLens as the owner of the data, or make it readable."
        return Notice(code="permission_denied", severity="error", message=message, file=file)
    message = f"Cannot be read: {os_reason(error)}." if isinstance(error, OSError) else str(error)
    return Notice(code="unreadable_file", severity="error", message=message, file=file)
