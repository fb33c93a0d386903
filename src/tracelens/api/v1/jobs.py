"""Background jobs."""

from fastapi import APIRouter

from tracelens.api.dependencies import CurrentService
from tracelens.api.problems import documented
from tracelens.model.answers.jobs import Job
from tracelens.model.errors import NotFoundError, ParameterError

router = APIRouter(tags=["jobs"], responses=documented(NotFoundError, ParameterError))


@router.get("/jobs/{job_id}", operation_id="get_job")
async def get_job(job_id: str, service: CurrentService) -> Job:
    """The progress or the outcome of a conversion or of msprof."""
    return service.workspace.jobs.get(job_id)
