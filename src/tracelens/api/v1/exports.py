"""Downloading a run for other tools."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from tracelens.api.dependencies import CurrentService, RequestedRun
from tracelens.api.problems import documented
from tracelens.api.v1.analyses import RUN_ERRORS
from tracelens.model import queries
from tracelens.model.errors import DiskFullError
from tracelens.model.queries import ExportFormat

router = APIRouter(tags=["runs"], responses=RUN_ERRORS | documented(DiskFullError))

_CHUNK_BYTES = 2**20
_MEDIA_TYPES = {
    ".zip": "application/zip",
    ".parquet": "application/vnd.apache.parquet",
    ".csv": "text/csv",
    ".json": "application/json",
}
_CONTENT = {
    media_type: {"schema": {"type": "object"} if suffix == ".json" else {"type": "string", "format": "binary"}}
    for suffix, media_type in _MEDIA_TYPES.items()
}


class ExportQuery(queries.Query):
    format: ExportFormat
    table: queries.SearchText | None = Field(default=None, description="One table, as a file. Default: all, as a zip.")


@router.get(
    "/runs/{run_id}/export",
    operation_id="export_run",
    response_class=StreamingResponse,
    responses={200: {"description": "The file.", "content": _CONTENT}},
)
async def export_run(
    run: RequestedRun, service: CurrentService, query: Annotated[ExportQuery, Query()]
) -> StreamingResponse:
    """The run's tables as Parquet or CSV, or all its ranks as one Chrome trace."""
    download = await run.download(query.format, query.table, service.load_timeout_s)
    headers = {"Content-Length": str(download.size), "Content-Disposition": f'attachment; filename="{download.name}"'}
    media_type = _MEDIA_TYPES[Path(download.name).suffix]
    return StreamingResponse(_chunks(download.file), headers=headers, media_type=media_type)


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk
