"""What an analysis must provide, so that the routes, the command line and the library can all offer it."""

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel

from tracelens.store.reader import RunData

QueryModel = TypeVar("QueryModel", bound=BaseModel)
ResultModel = TypeVar("ResultModel", bound=BaseModel)


@runtime_checkable
class Analyser(Protocol):
    """Answers one question about a run. It is served at /api/v1/runs/{run_id}/<name>.

    It may also have `needs`, the tables that it reads; see `needs_of`.
    """

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def query(self) -> type[BaseModel]: ...

    @property
    def result(self) -> type[BaseModel]: ...

    def __call__(self, run: RunData, query: Any) -> BaseModel: ...


class FunctionAnalyser(Generic[QueryModel, ResultModel]):
    def __init__(
        self, name: str, function: Callable[[RunData, QueryModel], ResultModel], needs: Sequence[str] = ()
    ) -> None:
        hints = typing.get_type_hints(function)
        self.name = name
        self.needs = needs
        self.description = inspect.getdoc(function) or name
        self.query: type[QueryModel] = hints[list(inspect.signature(function).parameters)[1]]
        self.result: type[ResultModel] = hints["return"]
        self._function = function

    def __call__(self, run: RunData, query: QueryModel) -> ResultModel:
        return self._function(run, query)


def analyser(
    name: str, needs: Sequence[str] = ()
) -> Callable[[Callable[[RunData, QueryModel], ResultModel]], FunctionAnalyser[QueryModel, ResultModel]]:
    """Make an Analyser of a function `(run, query) -> result`, from its annotations and docstring.

    `overview` lists it as available for each rank that has any of the tables in `needs`.
    """
    return lambda function: FunctionAnalyser(name, function, needs)


def needs_of(analyser: Analyser) -> Sequence[str]:
    """`needs` is not in the protocol: that is checked at run time, and would refuse plug-ins that lack it."""
    needs: Sequence[str] = getattr(analyser, "needs", ())
    return [needs] if isinstance(needs, str) else needs
