"""What a client should know before it sends anything."""

from fastapi import APIRouter, Request

from tracelens.api.dependencies import CurrentService
from tracelens.model.answers.runs import ServiceInfo

router = APIRouter(tags=["service"])


@router.get("/service", operation_id="get_service")
async def get_service(service: CurrentService, request: Request) -> ServiceInfo:
    """The version, the limits on uploads, and what the caller may do. It also tells whether a token is right."""
    limits = service.workspace.uploads.limits
    return ServiceInfo(
        version=request.app.version,
        may_write=request.scope["may_write"],
        max_upload_bytes=limits.archive_mb * 2**20,
        max_unpacked_bytes=limits.unpacked_mb * 2**20,
        max_upload_entries=limits.entries,
    )
