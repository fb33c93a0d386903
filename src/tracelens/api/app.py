"""The application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from tracelens.api import health
from tracelens.api.access import Access, GuardRequests, declare_access
from tracelens.api.bodies import BoundBodies, declare_body_errors
from tracelens.api.dependencies import Service
from tracelens.api.hang_ups import DropAbandoned
from tracelens.api.metrics import Metrics, TimeRequests
from tracelens.api.mindinsight.app import add_mindinsight_routes
from tracelens.api.pages import add_pages
from tracelens.api.prefix import PathPrefix, RelativeRedirects
from tracelens.api.problems import Problem, answer_errors_with_problems
from tracelens.api.v1 import baselines, comparisons, dumps, exports, jobs, msprof, runs, service, sql, training
from tracelens.api.v1.analyses import analysis_routes
from tracelens.model.settings import DEFAULT_LOAD_TIMEOUT_S, DEFAULT_QUESTION_TIMEOUT_S
from tracelens.workspace import Workspace


def create_app(
    workspace: Workspace,
    reload_interval_s: float,
    load_timeout_s: float = DEFAULT_LOAD_TIMEOUT_S,
    *,
    path_prefix: str = "",
    access: Access | None = None,
    question_timeout_s: float = DEFAULT_QUESTION_TIMEOUT_S,
) -> FastAPI:
    """It watches the workspace while it runs, and closes it. Without `access`, it serves only localhost."""
    access = access or Access()
    workspace.uploads.include()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        workspace.watch(reload_interval_s)
        yield
        await asyncio.to_thread(workspace.close)

    app: FastAPI = FastAPIOffline(
        title="TraceLens",
        summary="Exact answers from training profiles.",
        description="Times are integer nanoseconds. Offsets count from the run's origin; unknown is null.",
        version=version("tracelens-server"),
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = Service(workspace, load_timeout_s)
    app.state.metrics = Metrics(workspace)
    # The last one added sees a request first.
    app.add_middleware(RelativeRedirects)
    app.add_middleware(DropAbandoned, question_timeout_s=question_timeout_s)
    app.add_middleware(BoundBodies)
    app.add_middleware(GuardRequests, access=access)
    app.add_middleware(TimeRequests, metrics=app.state.metrics)
    if path_prefix:
        app.add_middleware(PathPrefix, prefix=path_prefix)
    answer_errors_with_problems(app)
    app.include_router(health.router)
    analyses = analysis_routes(workspace.analysers.values())
    own = (service.router, runs.router, baselines.router, comparisons.router, exports.router, sql.router)
    for router in (*own, analyses, training.router, dumps.router, msprof.router, jobs.router):
        app.include_router(router, prefix="/api/v1")
    add_mindinsight_routes(app)
    add_pages(app)
    _complete_openapi(app, access)
    return app


def _complete_openapi(app: FastAPI, access: Access) -> None:
    """Add what the middleware does, which FastAPI cannot see in the routes."""
    describe = app.openapi

    def completed() -> dict[str, Any]:
        document = describe()
        document["components"]["schemas"].setdefault("Problem", Problem.model_json_schema())
        declare_access(document, access)
        declare_body_errors(document)
        return document

    app.openapi = completed  # type: ignore[method-assign]
