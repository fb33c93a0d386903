"""Putting one question to many runs."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TypeVar

from tracelens.analysers.training.lineage import LINEAGE_FORMATS, lineage_of
from tracelens.analysers.training.lineage_search import RunLineage, SkippedRun
from tracelens.api.dependencies import Service
from tracelens.model.errors import NotFoundError, NotRecordedError, UnreadableError
from tracelens.store.reader import RunData
from tracelens.workspace import Run, Workspace
from tracelens.workspace.questions import work_out

Answer = TypeVar("Answer")

# Enough to keep the workers busy, and few enough to leave threads for other requests.
_RUNS_AT_ONCE = 4


async def runs_with(workspace: Workspace, formats: Collection[str]) -> list[Run]:
    """By name."""

    def find() -> list[Run]:
        runs = []
        for info in workspace.runs():
            if set(info.formats).intersection(formats):
                with suppress(NotFoundError):
                    runs.append(workspace.run(info.id))
        return runs

    return await asyncio.to_thread(find)


async def ask_each(
    service: Service,
    runs: Sequence[Run],
    question: Callable[[RunData], Answer],
    also_skip: tuple[type[Exception], ...] = (),
) -> tuple[list[tuple[Run, Answer]], list[SkippedRun]]:
    """The answers in the order of the runs, within one deadline. A run that cannot answer costs only itself."""
    deadline = time.monotonic() + service.load_timeout_s
    answers: dict[int, tuple[Run, Answer]] = {}
    skipped: dict[int, SkippedRun] = {}
    waiting = enumerate(runs)
    skippable: tuple[type[Exception], ...] = (NotFoundError, NotRecordedError, UnreadableError, *also_skip)

    async def work() -> None:
        for place, run in waiting:
            try:
                answers[place] = run, await run.ask_async(question, deadline - time.monotonic())
            except skippable as error:
                skipped[place] = SkippedRun(run_id=run.id, run=run.name, reason=str(error))

    for outcome in await asyncio.gather(*(work() for _ in range(_RUNS_AT_ONCE)), return_exceptions=True):
        if outcome:
            raise outcome
    return [answers[place] for place in sorted(answers)], [skipped[place] for place in sorted(skipped)]


async def all_lineage(service: Service, workspace: Workspace) -> tuple[list[RunLineage], list[SkippedRun]]:
    answers, skipped = await ask_each(service, await runs_with(workspace, LINEAGE_FORMATS), lineage_of)

    def with_annotations() -> list[RunLineage]:
        notes = {run_id: note.model_dump() for run_id, note in workspace.annotations().items()}
        labels = workspace.catalog.labels([run.key for run, _ in answers])
        return [
            RunLineage(
                **dict(lineage), **notes.get(run.id, {}), label=labels.get(run.key, {}), run_id=run.id, run=run.name
            )
            for run, lineage in answers
            if lineage
        ]

    return await work_out(with_annotations), skipped
