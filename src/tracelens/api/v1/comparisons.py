"""Comparing two runs, and following one metric over many."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.problems import documented
from tracelens.model import errors
from tracelens.model.answers.comparison import Comparison, Differences
from tracelens.model.budgets import CompareOptions
from tracelens.model.queries import Index, SearchText
from tracelens.model.queries import Query as PlainQuery
from tracelens.workspace.facade import Workspace
from tracelens.workspace.history import History, HistoryQuery, history_of
from tracelens.workspace.run import Run

_ERRORS = (errors.ParameterError, errors.StillLoadingError, errors.TimedOutError, errors.StorageError)
router = APIRouter(tags=["comparisons"])


_COMPARISON_ERRORS = documented(*_ERRORS, errors.NotFoundError, errors.UnreadableError, errors.NotComparableError)


class _TwoRuns(PlainQuery):
    baseline: SearchText = Field(description="The name of a baseline, or else a run's id or name.")
    candidate: SearchText = Field(description="A run's id or name.")
    baseline_is_run: bool = Field(default=False, description="`baseline` is a run, even if a baseline has that name.")


class ComparisonQuery(_TwoRuns, CompareOptions):
    pass


class DifferencesQuery(_TwoRuns):
    top: Index = Field(default=10, description="Rows in the ranking; 0 for all.")


@router.get(
    "/comparisons",
    operation_id="compare_runs",
    response_model=Comparison,
    responses=_COMPARISON_ERRORS,
)
async def compare_runs(
    workspace: ScannedWorkspace, service: CurrentService, query: Annotated[ComparisonQuery, Query()]
) -> Response:
    """Whether the candidate is slower than the baseline or breaks a budget, and why. A regression is still a 200."""
    baseline, candidate = await _loaded(workspace, query, service.load_timeout_s)
    options = query.model_dump(exclude=set(_TwoRuns.model_fields))
    return await json_answer(lambda: candidate.compare(baseline, **options))


@router.get("/differences", operation_id="get_differences", response_model=Differences, responses=_COMPARISON_ERRORS)
async def get_differences(
    workspace: ScannedWorkspace, service: CurrentService, query: Annotated[DifferencesQuery, Query()]
) -> Response:
    """How two runs differ, by metric, operator and shape. It also answers where `comparisons` gives no verdict."""
    baseline, candidate = await _loaded(workspace, query, service.load_timeout_s)
    return await json_answer(lambda: candidate.differences(baseline, query.top))


async def _loaded(workspace: Workspace, query: _TwoRuns, timeout_s: float) -> tuple[Run, Run]:
    deadline = time.monotonic() + timeout_s
    resolve = workspace.run if query.baseline_is_run else workspace.baselines.resolve
    baseline = await asyncio.to_thread(resolve, query.baseline)
    candidate = workspace.run(query.candidate)
    # Waiting here holds no thread.
    for run in (candidate, baseline):
        await run.ask_async(lambda data: None, max(deadline - time.monotonic(), 0))
    return baseline, candidate


@router.get("/history", operation_id="get_history", responses=documented(*_ERRORS))
async def get_history(
    workspace: ScannedWorkspace, service: CurrentService, query: Annotated[HistoryQuery, Query()]
) -> History:
    """One metric of the comparison, for each run that has the given labels."""
    return await history_of(workspace, query, service.load_timeout_s)
