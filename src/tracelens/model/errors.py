"""Errors that users see. Each carries a stable code and its HTTP status."""

import errno
import os


class TraceLensError(Exception):
    """A job could not be done; the message says why."""

    code = "error"
    status = 422


class NotFoundError(TraceLensError):
    """The run, rank or item does not exist."""

    code = "not_found"
    status = 404


class ParameterError(TraceLensError):
    """A parameter has a value that cannot be used."""

    code = "invalid_parameter"


class UnreadableError(TraceLensError):
    """A file, or every file of a run, cannot be read."""

    code = "unreadable"


class NotRecordedError(TraceLensError):
    """The profile lacks what the question needs; the message names the setting that records it."""

    code = "not_recorded"
    status = 404


class StillLoadingError(TraceLensError):
    """The run is not ready yet; ask again."""

    code = "still_loading"
    status = 503


class TimedOutError(TraceLensError):
    """The answer was not worked out within the server's --question-timeout."""

    code = "timed_out"
    status = 503


class StorageError(TraceLensError):
    """The data folder cannot be used."""

    code = "storage_unavailable"
    status = 503


class DiskFullError(StorageError):
    """The disk of the data folder has no room."""

    code = "disk_full"
    status = 507


class ArchiveError(TraceLensError):
    """The body is no archive, is damaged, or has an entry that is refused."""

    code = "bad_archive"


class TooLargeError(TraceLensError):
    """The request is past one of the server's limits."""

    code = "too_large"
    status = 413


class StalledError(TraceLensError):
    """The body stopped arriving."""

    code = "stalled"
    status = 408


class ConflictError(TraceLensError):
    """The name is taken, or the run cannot be changed."""

    code = "conflict"
    status = 409


class UnauthorizedError(TraceLensError):
    """The token is missing or wrong."""

    code = "unauthorized"
    status = 401


class ForbiddenError(TraceLensError):
    """The token may only read, or the request came from another site or for another host."""

    code = "forbidden"
    status = 403


class NotComparableError(TraceLensError):
    """The runs hold no timing, or cannot be compared. This is never a pass."""

    code = "not_comparable"


class MsprofError(TraceLensError):
    """msprof is not installed, or could not decode the profile."""

    code = "export_failed"


class SqlError(TraceLensError):
    """The query is wrong, or is more than one SELECT over the run's views. The message has DuckDB's reason."""

    code = "invalid_sql"


class SqlStoppedError(SqlError):
    """The query reached its time limit or its memory limit."""

    code = "sql_stopped"


def storage_error(error: OSError) -> StorageError:
    kind = DiskFullError if is_disk_full(error) else StorageError
    return kind(f"The data folder cannot be used: {os_reason(error)}.")


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def os_reason(error: OSError) -> str:
    """The cause of an OS error, without the server path that `str(error)` holds."""
    return os.strerror(error.errno or errno.EIO).lower()


def is_storage_failure(error: OSError) -> bool:
    """Whether writing failed, which is no fault of the file being read."""
    return is_disk_full(error) or error.errno == errno.EROFS
