"""One run of a workspace."""

import concurrent.futures
import os
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa
from pydantic import BaseModel

from tracelens.analysers.report import report
from tracelens.analysers.rows import gathered
from tracelens.analysers.views import views_of
from tracelens.loaders.base import Source
from tracelens.model.answers.report import Report
from tracelens.model.answers.runs import RunInfo
from tracelens.model.answers.sql import SqlQuery
from tracelens.model.budgets import CompareOptions
from tracelens.model.errors import NotFoundError, StillLoadingError, StorageError
from tracelens.model.queries import ExportFormat, validated
from tracelens.model.user_data import Annotation, RunChange
from tracelens.pool.found import FoundRun
from tracelens.pool.pool import Opening
from tracelens.store.manifest import DamagedCacheError
from tracelens.store.reader import RunData
from tracelens.tasks.sql.job import AnswerFormat, SqlJob, SqlResult
from tracelens.workspace.parts import Parts

if TYPE_CHECKING:
    from tracelens.model.answers.comparison import Comparison, Differences
    from tracelens.tasks.export.files import Download

Answer = TypeVar("Answer")
Progress = Callable[[int, int], None]

_ATTEMPTS = 3
_KEEPS_BREAKING = "The cache is being deleted or damaged while it is read."


class Run:
    """A run of a workspace. It is loaded when first asked, and again whenever its files have changed."""

    def __init__(self, parts: Parts, found: FoundRun) -> None:
        self.id = found.id
        self.name = found.name
        # What the catalog knows it by. It may hold a path of the server, so it is never part of an answer.
        self.key = parts.run_list.key_of(found)
        self.found = found
        self._parts = parts
        self._pool = parts.pool

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    def info(self) -> RunInfo:
        return self._parts.run_list.describe([self._pool.runs.get(self.id, self.found)])[0]

    def annotation(self) -> Annotation:
        return self._parts.catalog.annotation(self.key)

    def annotate(self, **change: object) -> Annotation:
        """Set `tag` (0 to 10), `remark` or `labels` (a dictionary), for good. None clears one."""
        return self._parts.catalog.annotate(self.key, validated(RunChange, change))

    def start_loading(self) -> None:
        """Have the workers begin, and do not wait for them."""
        self._pool.end_opening(self._pool.begin_opening(self.id))

    def load(self, progress: Progress | None = None) -> Self:
        """Load now. `progress` is called several times a second with the bytes done and the bytes in all."""
        self.ask(lambda data: None, progress)
        return self

    def report(self, top: int = 10) -> Report:
        query = validated(report.query, {"top": top})
        return self.ask(lambda data: report(data, query))

    def compare(self, baseline: "Run", /, **options: object) -> "Comparison":
        """Judge this run against a baseline. `options` are those of /api/v1/comparisons, such as max_slowdown."""
        from tracelens.analysers.compare.comparison import compare

        chosen = validated(CompareOptions, options)
        return baseline.ask(lambda before: self.ask(lambda after: compare(before, after, chosen)))

    def differences(self, baseline: "Run", /, top: int = 10) -> "Differences":
        """How this run differs from another that it cannot be judged against, such as a job of another size."""
        from tracelens.analysers.compare.differences import differences

        chosen = validated(CompareOptions, {"top": top})
        return baseline.ask(lambda before: self.ask(lambda after: differences(before, after, chosen.top)))

    def export(
        self, folder: str | os.PathLike[str], file_format: ExportFormat = "parquet", table: str | None = None
    ) -> list[Path]:
        """Write the tables as parquet or csv, or all ranks as one chrome trace."""
        from tracelens.tasks.export.files import files_of, write_folder

        inputs = [file.path for found in self.found.sources for file in found.source.files]
        return self.ask(
            lambda data: write_folder(files_of(data, views_of(data), file_format, table), Path(folder), inputs)
        )

    async def download(self, file_format: ExportFormat, table: str | None, timeout_s: float) -> "Download":
        """`export` as one temporary file, which is a zip if there are several."""
        from tracelens.tasks.export.files import files_of, write_download

        zip_name = None if file_format == "chrome" or table is not None else f"{file_format}.zip"

        def write(data: RunData) -> "Download":
            files = files_of(data, views_of(data), file_format, table)
            return write_download(files, zip_name, self.id, self._parts.data_dir)

        return await self.ask_async(write, timeout_s)

    def query(self, sql: str, *, limit: int | None = None, time_limit_s: float | None = None) -> pa.Table:
        """One SELECT over the run's views. The limits replace those of the settings.

        If rows were left out, a warning says so, and the table's metadata has `truncated` set to `true`.
        """
        asked = validated(SqlQuery, {"sql": sql, "limit": limit, "time_limit_s": time_limit_s})
        result = self.ask(self.sql_question(asked, "arrow"))
        table = pa.ipc.open_stream(result.content).read_all()
        if result.truncated:
            warnings.warn(f"The query has more than these {len(table):,} rows. Raise `limit`.", stacklevel=2)
        return table.replace_schema_metadata({"truncated": str(result.truncated).lower()})

    def sql_question(self, asked: SqlQuery, answer_format: AnswerFormat) -> Callable[[RunData], SqlResult]:
        """For `ask` or `ask_async`."""

        def question(data: RunData) -> SqlResult:
            rows = asked.limit or data.settings.query_rows
            seconds = asked.time_limit_s or data.settings.query_seconds
            memory_mb = data.settings.query_memory_mb
            job = SqlJob(asked.sql, answer_format, data.name, data.folders, views_of, rows, seconds, memory_mb)
            return self._parts.queries.run(job)

        return question

    def analyse(self, analysis: str, /, **parameters: object) -> Any:
        """The answer of /api/v1/runs/{id}/<analysis>, as a Pydantic model; `parameters` are those of the route."""
        return self.ask(self._question(analysis, parameters))

    async def analyse_async(self, analysis: str, query: Mapping[str, object] | BaseModel, timeout_s: float) -> Any:
        """`analyse` for an event loop. No thread is held while the run loads; past the timeout, StillLoadingError."""
        return await self.ask_async(self._question(analysis, query), timeout_s)

    async def ask_async(self, question: Callable[[RunData], Answer], timeout_s: float) -> Answer:
        """`ask` for an event loop; the question runs in a thread, and is dropped if the caller is cancelled."""
        import asyncio

        from tracelens.workspace.questions import work_out

        deadline = time.monotonic() + timeout_s
        for _ in range(_ATTEMPTS):
            opening = await work_out(partial(self._pool.begin_opening, self.id))
            try:
                if outcomes := [asyncio.wrap_future(load.outcome) for load in opening.loads.values()]:
                    _, unfinished = await asyncio.wait(outcomes, timeout=max(deadline - time.monotonic(), 0))
                    if unfinished:
                        raise StillLoadingError(f"The run {self.name} is still loading.")
                return await work_out(partial(self._answer, question, opening))
            except DamagedCacheError as damage:
                await asyncio.to_thread(self._pool.discard_damaged, self.id, damage)
            finally:
                self._pool.end_opening(opening)
        raise StorageError(_KEEPS_BREAKING)

    def table(self, name: str, rank: int) -> pa.Table:
        """One of the shared tables as Arrow, over all recordings of a rank."""
        return self.ask(lambda data: gathered(data.of_rank(rank), name))

    def sources(self, format_name: str) -> list[Source]:
        """The files that one loader reads, as they are now."""
        found = self._pool.discovery.refresh(self.found)
        return [source.source for source in (found.sources if found else ()) if source.loader.name == format_name]

    def look_again(self) -> None:
        """Offer the run's files to the loaders again, even if none has changed."""
        self._pool.discovery.refresh(self.found, force=True)

    def ask(self, question: Callable[[RunData], Answer], progress: Progress | None = None) -> Answer:
        """Call a function with the loaded run. It is called again if the cache turns out to be damaged."""
        for attempt in range(_ATTEMPTS):
            opening = self._pool.begin_opening(self.id)
            try:
                _wait(opening, progress)
                return self._answer(question, opening)
            except DamagedCacheError as damage:
                if attempt and damage.key not in opening.keys:
                    raise  # the other run of a comparison, whose own `ask` mends it
                self._pool.discard_damaged(self.id, damage)
            finally:
                self._pool.end_opening(opening)
        raise StorageError(_KEEPS_BREAKING)

    def _answer(self, question: Callable[[RunData], Answer], opening: Opening) -> Answer:
        data = self._pool.complete(opening)
        self._parts.run_list.note_opened(opening.found, data)
        began = time.monotonic()
        try:
            return question(data)
        finally:
            self._pool.open_runs.note_work(self.id, time.monotonic() - began)

    def _question(self, analysis: str, parameters: Mapping[str, object] | BaseModel) -> Callable[[RunData], Any]:
        analyser = self._parts.analysers.get(analysis)
        if analyser is None:
            raise NotFoundError(f"There is no analysis {analysis}. There are: {', '.join(self._parts.analysers)}.")
        query = validated(analyser.query, parameters)
        return lambda data: analyser(data, query)


def _wait(opening: Opening, progress: Progress | None) -> None:
    loads = opening.loads.values()
    while concurrent.futures.wait([load.outcome for load in loads], timeout=0.1 if progress else None).not_done:
        if progress:
            progress(sum(load.bytes_done for load in loads), sum(load.found.size for load in loads))
