"""Running msprof on raw Ascend profiles."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tracelens.api.dependencies import RequestedRun, ScannedWorkspace
from tracelens.api.problems import documented
from tracelens.model import queries
from tracelens.model.answers.jobs import Job
from tracelens.model.errors import MsprofError, NotFoundError, ParameterError, StillLoadingError
from tracelens.model.settings import DEFAULT_MSPROF_TIME_S, MAX_MSPROF_TIME_S

router = APIRouter(tags=["msprof"], responses=documented(NotFoundError, ParameterError, MsprofError, StillLoadingError))


class MsprofQuery(queries.Query):
    time_limit_s: float = Field(
        default=DEFAULT_MSPROF_TIME_S, gt=0, le=MAX_MSPROF_TIME_S, description="For each folder."
    )
    force: bool = Field(default=False, description="Also folders that have been decoded before.")


@router.post("/runs/{run_id}/msprof-exports", operation_id="export_raw_profiles", status_code=202)
async def decode_raw_profiles(
    run: RequestedRun, workspace: ScannedWorkspace, query: Annotated[MsprofQuery, Query()]
) -> Job:
    """Decode copies of the run's raw PROF_* folders with this machine's msprof. Follow the job at /jobs/{id}."""
    return await asyncio.to_thread(workspace.decode_raw, run, query.time_limit_s, force=query.force)
