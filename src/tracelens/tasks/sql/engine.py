"""Running one query, in a database that holds the run's views and can reach nothing else."""

import contextlib
import math
import signal
from collections.abc import Iterator

import duckdb
import pyarrow as pa

from tracelens.model.errors import SqlError, SqlStoppedError, UnreadableError
from tracelens.model.settings import default_workers
from tracelens.store.reader import reopened
from tracelens.tasks.sql.datasets import ViewDataset
from tracelens.tasks.sql.encoding import encoded, with_printable_types
from tracelens.tasks.sql.job import SqlJob, SqlResult

# Those that only compute. The others read files, or show or change the database's settings.
TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "repeat", "unnest")
# The part of the memory limit that an answer may take. It is copied a few times on its way.
ANSWER_SHARE = 1 / 16
_ANSWER_BATCH_ROWS = 256
_ORPHAN_GRACE_S = 5
_LONGEST_REASON = 2000
_CLOSED_OFF = (
    "SET autoinstall_known_extensions = false",
    "SET autoload_known_extensions = false",
    "SET secret_directory = ''",
    "SET temp_directory = ''",
    "SET enable_progress_bar = false",
    "SET python_enable_replacements = false",
    "SET enable_external_access = false",
    "SET disabled_filesystems = 'LocalFileSystem'",
    "SET lock_configuration = true",
)


def answer(job: SqlJob) -> SqlResult:
    failures: list[Exception] = []
    with _ending_by_itself(job.seconds + _ORPHAN_GRACE_S), closed_database(job.memory_mb) as database:
        for name, view in job.views_of(reopened(job.run_name, job.folders)).items():
            # A plug-in's table that has no one schema, or types that DuckDB lacks, costs only its own view.
            with contextlib.suppress(UnreadableError, duckdb.NotImplementedException):
                database.register(name, ViewDataset(name, view, failures))
        try:
            _check(database, job.sql)
            return _result(database.sql(job.sql), job)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if failures:
                raise failures[0] from None
            raise _explained(error, job) from None
        except RecursionError:
            raise SqlError("A value in the answer is nested too deeply.") from None


def closed_database(memory_mb: int) -> duckdb.DuckDBPyConnection:
    """A new one for each query, so that none can leave anything for the next."""
    database = duckdb.connect(config={"memory_limit": f"{memory_mb}MiB", "threads": default_workers()})
    for setting in _CLOSED_OFF:
        database.execute(setting)
    return database


def _check(database: duckdb.DuckDBPyConnection, sql: str) -> None:
    """The database would refuse all harm by itself. This says why, and refuses what would only seem to work."""
    if "\0" in sql:
        raise SqlError("The query holds a NUL character.")
    statements = database.extract_statements(sql)
    if len(statements) != 1:
        raise SqlError(f"Give one SELECT statement; this has {len(statements)}.")
    if statements[0].type == duckdb.StatementType.MULTI:
        raise SqlError("Only SELECT is allowed. A PIVOT needs its values listed, as in ON rank IN (0, 1).")
    if statements[0].type != duckdb.StatementType.SELECT:
        raise SqlError(f"Only SELECT is allowed, not {statements[0].type.name}: a query changes nothing.")
    called = "SELECT unnest(json_extract_string(json_serialize_sql(?), '$..function.function_name'))"
    for (name,) in database.execute(called, [sql]).fetchall():
        if name.lower() not in TABLE_FUNCTIONS:
            allowed = ", ".join(TABLE_FUNCTIONS)
            raise SqlError(f"{name}() is not allowed: a query reads only the run's views, and {allowed}.")


def _result(relation: duckdb.DuckDBPyRelation, job: SqlJob) -> SqlResult:
    names, types = relation.columns, relation.types
    # One more tells whether there are more.
    relation = relation.limit(job.rows + 1)
    if job.format != "arrow":
        relation = with_printable_types(relation)
    room = job.memory_mb * 2**20 * ANSWER_SHARE
    batches, is_too_large = [], False
    with relation.to_arrow_reader(_ANSWER_BATCH_ROWS) as reader:
        for batch in reader:
            room -= batch.nbytes
            if is_too_large := room < 0:
                break
            batches.append(batch)
        table = pa.Table.from_batches(batches, reader.schema).rename_columns(names)
    if is_too_large and not batches:
        raise SqlStoppedError(f"The answer's first rows are too large for the memory limit of {job.memory_mb:,} MiB.")
    truncated = is_too_large or len(table) > job.rows
    return SqlResult(encoded(table.slice(0, job.rows), types, truncated, job.format), truncated)


def _explained(error: Exception, job: SqlJob) -> SqlError:
    reason = str(error)[:_LONGEST_REASON].strip()
    if reason.startswith("Out of Memory Error"):
        # The rest is advice about settings that a query cannot change.
        first_line = reason.partition("\n")[0]
        return SqlStoppedError(f"The query reached its memory limit of {job.memory_mb:,} MiB. {first_line}")
    return SqlError(reason)


@contextlib.contextmanager
def _ending_by_itself(seconds: float) -> Iterator[None]:
    """The process that asked ends this one at the time limit, unless it has been killed meanwhile."""
    set_alarm = getattr(signal, "alarm", lambda seconds: None)
    set_alarm(math.ceil(seconds))
    try:
        yield
    finally:
        set_alarm(0)
