"""SQL over a run."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, Response

from tracelens.api.dependencies import CurrentService, RequestedRun, Service
from tracelens.api.problems import documented
from tracelens.model import errors
from tracelens.model.answers.sql import SqlAnswer, SqlRequest
from tracelens.model.settings import QUERIES_AT_ONCE, Settings

_ERRORS = documented(
    *(errors.SqlError, errors.SqlStoppedError, errors.ParameterError, errors.UnreadableError),
    *(errors.NotFoundError, errors.StillLoadingError, errors.TimedOutError, errors.StorageError),
)
_ANSWER = {
    "description": "The rows.",
    "content": {"text/csv": {"schema": {"type": "string"}}},
    "headers": {"X-Truncated": {"description": "`truncated`, also for CSV.", "schema": {"type": "boolean"}}},
}
_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv"}

router = APIRouter(tags=["sql"], responses=_ERRORS)


@router.post("/runs/{run_id}/query", operation_id="query_run", response_model=SqlAnswer, responses={200: _ANSWER})
async def query_run(run: RequestedRun, service: CurrentService, asked: SqlRequest) -> Response:
    """Run one SELECT over the run's views, which `query/views` lists. The token that may only read may ask."""
    _check_limits(asked, service.workspace.settings)
    deadline = time.monotonic() + service.load_timeout_s
    # First, so that a run that is still loading holds up no query about another.
    await run.ask_async(lambda data: None, service.load_timeout_s)
    async with _turn(service, max(deadline - time.monotonic(), 0)):
        result = await run.ask_async(run.sql_question(asked, asked.format), service.load_timeout_s)
    headers = {"X-Truncated": str(result.truncated).lower()}
    return Response(result.content, headers=headers, media_type=_MEDIA_TYPES[asked.format])


def _check_limits(asked: SqlRequest, settings: Settings) -> None:
    if (asked.limit or 0) > settings.query_rows:
        raise errors.ParameterError(f"limit: this server's --query-rows is {settings.query_rows:,}.")
    if (asked.time_limit_s or 0) > settings.query_seconds:
        raise errors.ParameterError(f"time_limit_s: this server's --query-seconds is {settings.query_seconds:g}.")


@asynccontextmanager
async def _turn(service: Service, timeout_s: float) -> AsyncIterator[None]:
    """Waiting here holds no thread and no process."""
    try:
        async with asyncio.timeout(timeout_s):
            await service.query_turns.acquire()
    except TimeoutError:
        raise errors.StillLoadingError(f"{QUERIES_AT_ONCE} other queries are running.") from None
    try:
        yield
    finally:
        service.query_turns.release()
