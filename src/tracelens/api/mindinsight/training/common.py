"""What these routes share: MindInsight's spelling of tags, pages and times."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, TypeVar

from fastapi import Depends
from pydantic import BaseModel, BeforeValidator, Field

from tracelens.analysers.training.series import Series, SummaryKind, series_of
from tracelens.api.dependencies import CurrentService, ScannedWorkspace
from tracelens.api.mindinsight.errors import Code, MindInsightError
from tracelens.api.mindinsight.runs import run_named
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.workspace import RunData, Workspace

Answer = TypeVar("Answer")

NO_TAG: dict[SummaryKind, Code] = {
    "scalar": Code.NO_SCALAR,
    "histogram": Code.NO_HISTOGRAM,
    "image": Code.NO_IMAGE,
    "tensor": Code.NO_TENSOR,
}


def _not_empty(value: object) -> object:
    if value == "":
        raise MindInsightError(Code.PARAMETER_MISSING, "A required parameter is empty.")
    return value


Required = Annotated[str, Field(max_length=10_000), BeforeValidator(_not_empty)]


@dataclass(frozen=True)
class NamedRun:
    """The run that a request names. It is looked up only once the other parameters have proved valid."""

    workspace: ScannedWorkspace
    service: CurrentService
    train_id: Required

    async def ask(self, question: Callable[[RunData], Answer]) -> Answer:
        return await run_named(self.workspace, self.train_id).ask_async(question, self.service.load_timeout_s)


ByRun = Annotated[NamedRun, Depends()]


class Paging(BaseModel):
    offset: int = Field(default=0, ge=0, description="The number of a page, from 0.")
    limit: int = Field(default=10, ge=1, le=999)

    @property
    def rows(self) -> slice:
        return slice(self.offset * self.limit, (self.offset + 1) * self.limit)


@contextmanager
def absent_as(code: Code) -> Iterator[None]:
    try:
        yield
    except (NotFoundError, NotRecordedError) as error:
        raise MindInsightError(code, str(error)) from None


def logged_tag(tag: str, kind: SummaryKind) -> str:
    if not tag.endswith(f"/{kind}"):
        raise MindInsightError(NO_TAG[kind], f"There is no {kind} tag {tag}. The names of those end in /{kind}.")
    return tag.removesuffix(f"/{kind}")


def tagged_series(run: RunData, tag: str, kind: SummaryKind) -> Series:
    with absent_as(NO_TAG[kind]):
        return series_of(run, kind, logged_tag(tag, kind))


def local_time(instant: datetime | None) -> str | None:
    return instant.astimezone().strftime("%Y-%m-%d %H:%M:%S") if instant else None


def base_name(workspace: Workspace) -> str:
    return workspace.root.resolve().name.encode("utf-8", "backslashreplace").decode()
