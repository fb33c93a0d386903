"""MindInsight's three ways to name a profiler folder, and routes that answer from one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, TypeVar, TypeVarTuple, get_type_hints

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from tracelens.analysers.mindinsight.folders import (
    USUAL_FOLDER,
    Folder,
    folder_named,
)
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.mindinsight.errors import PREFIX, Code, MindInsightError, mindinsight_router
from tracelens.api.mindinsight.runs import relative_name, run_named
from tracelens.workspace import Run, Workspace
from tracelens.workspace.questions import work_out

Answer = TypeVar("Answer")
Details = TypeVarTuple("Details")
DeviceId = Annotated[int, Query(ge=0, lt=2**53, description="The rank.")]

_ITEMS_PER_CHUNK = 2000
_ANY = TypeAdapter[Any](Any)


@dataclass(frozen=True)
class NamedFolder:
    """A folder as the request names it. With no `name`, the last one in sort order."""

    run: Run
    name: str | None
    timeout_s: float

    async def ask(self, question: Callable[[Folder, *Details], Answer], *details: *Details) -> Answer:
        return await self.run.ask_async(lambda data: question(folder_named(data, self.name), *details), self.timeout_s)

    async def answer(self, question: Callable[[Folder, *Details], object], *details: *Details) -> Response:
        """Fields that were not set are left out. Encoding happens off the event loop too."""
        found = await self.ask(question, *details)
        body = await work_out(lambda: _ANY.dump_json(found, by_alias=True, exclude_unset=True))
        return Response(body, media_type="application/json")


def profile_router() -> APIRouter:
    return mindinsight_router(f"{PREFIX}/profile")


def serve(router: APIRouter, path: str, operation_id: str, naming: object, question: Callable[..., object]) -> None:
    """Add the route of a question `(folder)` or `(folder, rank)`, typed and described by that function."""

    async def of_folder(named: NamedFolder) -> Response:
        return await named.answer(question)

    async def of_device(named: NamedFolder, device_id: DeviceId = 0) -> Response:
        return await named.answer(question, device_id)

    hints = get_type_hints(question)
    endpoint = of_device if "rank" in hints else of_folder
    endpoint.__annotations__["named"] = naming
    route = router.get(
        path,
        name=question.__name__,
        operation_id=operation_id,
        response_model=hints["return"],
        description=question.__doc__,
    )
    route(endpoint)


def streamed_array(items: Iterator[bytes]) -> Response:
    """A JSON array of items that are JSON already."""

    def chunks() -> Iterator[bytes]:
        yield b"["
        separator = b""
        while chunk := list(islice(items, _ITEMS_PER_CHUNK)):
            yield separator + b",".join(chunk)
            separator = b","
        yield b"]"

    return StreamingResponse(chunks(), media_type="application/json")


async def _by_profile(
    workspace: ScannedWorkspace,
    service: CurrentService,
    train_id: Annotated[str, Query(description="Required. The run, such as ./name.")] = "",
    profile: Annotated[str, Query(description="Required. Its profiler folder, such as ./profiler.")] = "",
) -> NamedFolder:
    name = relative_name(_given(profile, "profile", Code.PARAMETER_VALUE))
    run = _run_or_inner(workspace, _given(train_id, "train_id", Code.PARAMETER_VALUE), name, Code.PARAMETER_VALUE)
    return NamedFolder(run, name if run.name == relative_name(train_id) else None, service.load_timeout_s)


async def by_dir(
    workspace: ScannedWorkspace,
    service: CurrentService,
    given: Annotated[str, Query(alias="dir", description="Required. The run, such as ./name.")] = "",
) -> NamedFolder:
    name = _given(given, "dir", Code.PROFILER_PARAMETER)
    run = _run_or_inner(workspace, name, USUAL_FOLDER, Code.PROFILER_PARAMETER)
    return NamedFolder(run, None, service.load_timeout_s)


async def _by_train_id(
    workspace: ScannedWorkspace,
    service: CurrentService,
    train_id: Annotated[str, Query(description="Required. The run, such as ./name.")] = "",
) -> NamedFolder:
    return await by_dir(workspace, service, _given(train_id, "train_id", Code.PROFILER_PARAMETER))


ByProfile = Annotated[NamedFolder, Depends(_by_profile)]
ByDir = Annotated[NamedFolder, Depends(by_dir)]
ByTrainId = Annotated[NamedFolder, Depends(_by_train_id)]


def _given(value: str, name: str, code: Code) -> str:
    if not value:
        raise MindInsightError(code, f"The parameter {name} is required.")
    return value


def _run_or_inner(workspace: Workspace, train_id: str, folder: str, refused: Code) -> Run:
    """A profiler folder that holds another framework's output is a run by itself."""
    try:
        return run_named(workspace, train_id, refused)
    except MindInsightError as error:
        try:
            return run_named(workspace, f"{train_id}/{folder}", refused)
        except MindInsightError:
            raise error from None
