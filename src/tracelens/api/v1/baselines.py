"""Named baselines."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import Field

from tracelens.api.dependencies import ScannedWorkspace
from tracelens.api.problems import documented
from tracelens.model import queries
from tracelens.model.answers.runs import Baseline
from tracelens.model.errors import DiskFullError, NotFoundError, ParameterError, StillLoadingError, StorageError
from tracelens.model.queries import Page, PageQuery, SearchText

router = APIRouter(tags=["baselines"], responses=documented(ParameterError, StillLoadingError, StorageError))

BaselineName = Annotated[str, Path(description="Such as `main` or `release/1.2`.")]
_WRITE_ERRORS = documented(NotFoundError, DiskFullError)


class BaselineTarget(queries.Query):
    run: SearchText = Field(description="A run's id or name.")


@router.get("/baselines", operation_id="list_baselines")
async def list_baselines(workspace: ScannedWorkspace, query: Annotated[PageQuery, Query()]) -> Page[Baseline]:
    """The baselines, by name."""
    baselines = await asyncio.to_thread(workspace.baselines.all)
    return Page[Baseline](items=query.page_of(baselines), total=len(baselines))


@router.get("/baselines/{name:path}", operation_id="get_baseline", responses=documented(NotFoundError))
async def get_baseline(workspace: ScannedWorkspace, name: BaselineName) -> Baseline:
    """The run that a baseline points at."""
    return await asyncio.to_thread(workspace.baselines.get, name)


@router.put("/baselines/{name:path}", operation_id="set_baseline", responses=_WRITE_ERRORS)
async def set_baseline(workspace: ScannedWorkspace, name: BaselineName, target: BaselineTarget) -> Baseline:
    """Make a baseline, or move it to another run."""
    return await asyncio.to_thread(workspace.baselines.move, name, workspace.run(target.run))


@router.delete("/baselines/{name:path}", operation_id="delete_baseline", status_code=204, responses=_WRITE_ERRORS)
async def delete_baseline(workspace: ScannedWorkspace, name: BaselineName) -> None:
    """Forget a baseline. Its run stays."""
    await asyncio.to_thread(workspace.baselines.delete, name)
