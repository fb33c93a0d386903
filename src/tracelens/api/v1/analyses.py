"""One typed route for each registered analyser."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from tracelens.analysers.base import Analyser
from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, RequestedRun
from tracelens.api.problems import documented
from tracelens.model.errors import (
    NotFoundError,
    NotRecordedError,
    ParameterError,
    StillLoadingError,
    StorageError,
    TimedOutError,
    UnreadableError,
)

RUN_ERRORS = documented(
    NotFoundError, NotRecordedError, ParameterError, UnreadableError, StillLoadingError, TimedOutError, StorageError
)


def analysis_routes(analysers: Iterable[Analyser]) -> APIRouter:
    router = APIRouter(responses=RUN_ERRORS)
    for analyser in analysers:
        words = re.split(r"[/_-]", analyser.name)
        router.add_api_route(
            f"/runs/{{run_id}}/{analyser.name}",
            _endpoint(analyser),
            response_model=analyser.result,
            operation_id="_".join(["get", *words]),
            summary=" ".join(words).capitalize(),
            description=analyser.description,
            tags=["analyses"],
        )
    return router


def _endpoint(analyser: Analyser) -> Callable[..., Awaitable[Response]]:
    async def endpoint(run: RequestedRun, service: CurrentService, query: BaseModel) -> Response:
        result = await run.analyse_async(analyser.name, query, service.load_timeout_s)
        return await json_answer(lambda: result, by_alias=True)

    endpoint.__annotations__["query"] = Annotated[analyser.query, Query()]
    return endpoint
