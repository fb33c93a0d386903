"""Listing, uploading, labelling, renaming and deleting runs."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.requests import ClientDisconnect

from tracelens.api.dependencies import RequestedRun, ScannedWorkspace
from tracelens.api.problems import documented
from tracelens.model import errors
from tracelens.model.answers.runs import RunInfo
from tracelens.model.errors import ConflictError, DiskFullError, NotFoundError, ParameterError
from tracelens.model.queries import Page
from tracelens.model.user_data import Named, RunChange, UploadQuery
from tracelens.workspace import RunsQuery

router = APIRouter(tags=["runs"], responses=documented(ParameterError, errors.StillLoadingError, errors.StorageError))

_ARCHIVE = {
    "required": True,
    "description": "A tar, tar.gz or zip of a run's folder, or a file with `file_name`. The content type is ignored.",
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_UPLOAD_ERRORS = documented(
    *(ParameterError, errors.ArchiveError, errors.UnreadableError, errors.TooLargeError, errors.StalledError),
    *(ConflictError, DiskFullError),
)


@router.get("/runs", operation_id="list_runs")
async def list_runs(workspace: ScannedWorkspace, query: Annotated[RunsQuery, Query()]) -> Page[RunInfo]:
    """The runs, by name. This never waits for loading; a `queued` run is loaded when it is asked for."""
    return await asyncio.to_thread(workspace.page_of_runs, query)


@router.post(
    "/runs",
    operation_id="upload_run",
    status_code=201,
    response_description="The run was stored, or replaced.",
    responses={200: {"model": RunInfo, "description": "The same files were already stored."}, **_UPLOAD_ERRORS},
    openapi_extra={"requestBody": _ARCHIVE},
)
async def upload_run(
    workspace: ScannedWorkspace, query: Annotated[UploadQuery, Query()], request: Request, response: Response
) -> RunInfo:
    """Keep an archive as a run. Once this has answered, the run outlasts a crash; until then, nothing of it stays."""
    declared_bytes = int(request.headers.get("content-length", 0))
    try:
        outcome = await workspace.uploads.receive(query, request.stream(), declared_bytes)
    except ClientDisconnect:
        raise errors.StalledError("The client hung up.") from None
    try:
        info = await asyncio.to_thread(workspace.run(query.name).info)
    except NotFoundError:
        raise ConflictError(f"{query.name} was stored, and another request deleted it at once.") from None
    response.status_code = 200 if outcome == "unchanged" else 201
    # Relative, so that it is right behind any proxy.
    response.headers["Location"] = f"runs/{info.id}"
    return info


@router.get("/runs/{run_id}", operation_id="get_run", responses=documented(NotFoundError))
async def get_run(run: RequestedRun) -> RunInfo:
    """One run's status, without waiting for it to load."""
    return await asyncio.to_thread(run.info)


@router.patch("/runs/{run_id}", operation_id="change_run", responses=documented(NotFoundError, DiskFullError))
async def change_run(run: RequestedRun, change: RunChange) -> RunInfo:
    """Set or clear labels, the tag and the remark of any run, watched or uploaded."""
    await asyncio.to_thread(run.annotate, **change.model_dump(exclude_unset=True))
    return await asyncio.to_thread(run.info)


@router.post(
    "/runs/{run_id}/rename",
    operation_id="rename_run",
    responses=documented(NotFoundError, ConflictError, DiskFullError),
)
async def rename_run(workspace: ScannedWorkspace, run: RequestedRun, named: Named) -> RunInfo:
    """Give an upload another name, and so another id. Its labels, tag, remark and baselines go along."""
    await asyncio.to_thread(workspace.uploads.rename, run.id, named.name)
    return await asyncio.to_thread(workspace.run(named.name).info)


@router.delete(
    "/runs/{run_id}",
    operation_id="delete_run",
    status_code=204,
    responses=documented(NotFoundError, ConflictError, DiskFullError),
)
async def delete_run(workspace: ScannedWorkspace, run: RequestedRun) -> None:
    """Delete an upload, with its labels. A watched run, and one that a baseline points at, cannot be deleted."""
    await asyncio.to_thread(workspace.uploads.delete, run.id)
