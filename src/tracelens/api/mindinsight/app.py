"""Where MindInsight's routes join the application."""

import re
from collections.abc import Awaitable
from typing import cast

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from tracelens.api.mindinsight import ui_config
from tracelens.api.mindinsight.errors import OLD_DATASET_PREFIX, PREFIX, Code, error_response, http_error_response
from tracelens.api.mindinsight.profile import cluster, cluster_views, device
from tracelens.api.mindinsight.training import (
    explainer,
    graphs,
    jobs,
    landscapes,
    lineage,
    optimizer,
    summaries,
    tensors,
)
from tracelens.api.prefix import route_path

_ROUTERS = (
    jobs.router,
    summaries.router,
    tensors.router,
    graphs.router,
    landscapes.router,
    optimizer.router,
    lineage.router,
    lineage.searches,
    lineage.old_searches,
    explainer.router,
    device.router,
    cluster.router,
    cluster_views.router,
    ui_config.router,
)
_UNSUPPORTED = re.compile(rf"{PREFIX}/(debugger|conditionmgr)(?:/|$)").match


def add_mindinsight_routes(app: FastAPI) -> None:
    for router in _ROUTERS:
        app.include_router(router)
    elsewhere = app.exception_handlers[HTTPException]

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path = route_path(request.scope)
        if area := _UNSUPPORTED(path):
            message = f"MindInsight's {area[1]} routes are not supported by TraceLens."
            return error_response(Code.NO_ROUTE, message, 404)
        if f"{path}/".startswith((f"{PREFIX}/", f"{OLD_DATASET_PREFIX}/")):
            return http_error_response(error)
        return await cast(Awaitable[Response], elsewhere(request, error))
