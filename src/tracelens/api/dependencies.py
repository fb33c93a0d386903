"""What routes need, resolved once."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Path, Request

from tracelens.model.errors import StillLoadingError
from tracelens.model.settings import QUERIES_AT_ONCE
from tracelens.workspace import Run, Workspace

_POLL_S = 0.02


@dataclass(frozen=True)
class Service:
    workspace: Workspace
    load_timeout_s: float
    query_turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(QUERIES_AT_ONCE))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]


async def _scanned_workspace(service: CurrentService) -> Workspace:
    deadline = asyncio.get_running_loop().time() + service.load_timeout_s
    while not service.workspace.is_ready:
        if asyncio.get_running_loop().time() > deadline:
            raise StillLoadingError("The server is still looking for runs: its first scan has not finished.")
        await asyncio.sleep(_POLL_S)
    await asyncio.to_thread(service.workspace.uploads.catch_up)
    return service.workspace


ScannedWorkspace = Annotated[Workspace, Depends(_scanned_workspace)]


async def _run(
    workspace: ScannedWorkspace, run_id: Annotated[str, Path(description="The run's id, from the list of runs.")]
) -> Run:
    return workspace.run(run_id)


RequestedRun = Annotated[Run, Depends(_run)]
