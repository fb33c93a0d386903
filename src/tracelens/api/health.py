"""Liveness, readiness and metrics."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from tracelens.api.dependencies import CurrentService
from tracelens.api.problems import documented
from tracelens.model.errors import StillLoadingError

router = APIRouter(tags=["service"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz", operation_id="get_liveness")
async def liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz", operation_id="get_readiness", responses=documented(StillLoadingError))
async def readiness(service: CurrentService) -> Health:
    """The first scan has listed the runs."""
    if not service.workspace.is_ready:
        raise StillLoadingError("The server is still looking for runs: its first scan has not finished.")
    return Health()


@router.get("/metrics", operation_id="get_metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> PlainTextResponse:
    """Prometheus metrics."""
    text = await asyncio.to_thread(generate_latest, request.app.state.metrics.registry)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
