"""MindInsight's error form and codes, and routers that answer in it."""

import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from enum import StrEnum
from http import HTTPStatus
from typing import Any, ClassVar

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from starlette.exceptions import HTTPException

from tracelens.analysers.mindinsight.folders import (
    FilterError,
    IncompleteInfoError,
    NoFolderError,
    NoStepError,
    NoStrategyError,
)
from tracelens.api.problems import RETRY_SOON
from tracelens.model.errors import NotRecordedError, TraceLensError, UnreadableError
from tracelens.model.queries import describe_invalid

logger = logging.getLogger(__name__)

PREFIX = "/v1/mindinsight"
OLD_DATASET_PREFIX = "/v1/minddata"


class Code(StrEnum):
    UNKNOWN = "50540000"
    PARAMETER_TYPE = "50540001"
    PARAMETER_VALUE = "50540002"
    PARAMETER_MISSING = "50540003"
    OUTSIDE_BASE = "50540008"
    LINEAGE_VALUE = "50542081"
    LINEAGE_SEARCH = "50542218"
    NO_ROUTE = "50545001"
    NO_METHOD = "50545002"
    NO_RUN = "50545005"
    NO_NODE = "50545009"
    NO_PLUGIN = "5054500B"
    NO_GRAPH = "5054500C"
    NO_IMAGE = "5054500D"
    NO_SCALAR = "5054500E"
    NO_HISTOGRAM = "5054500F"
    NO_TENSOR = "50545012"
    SLICE_TOO_LARGE = "50545013"
    NO_TENSOR_STEP = "50545014"
    NO_LANDSCAPE = "50545017"
    PROFILER_PARAMETER = "50546080"
    BODY_NOT_OBJECT = "50546082"
    NO_PROFILER_FOLDER = "50546083"
    NO_FILE = "50546084"
    UNREADABLE_FILE = "50546085"
    INCOMPLETE_INFO = "50546086"
    NO_STEP = "50546102"
    NO_COLUMN = "50546180"
    DEVICE_ID = "50546182"
    OP_TYPE = "50546183"
    GROUP_CONDITION = "50546184"
    SORT_CONDITION = "50546185"
    FILTER_CONDITION = "50546186"
    NO_PIPELINE_OPERATOR = "50546188"
    NO_STRATEGY = "5054618B"


_CODE_OF_ERROR = {
    NotRecordedError: Code.NO_FILE,
    UnreadableError: Code.UNREADABLE_FILE,
    NoFolderError: Code.NO_PROFILER_FOLDER,
    NoStepError: Code.NO_STEP,
    NoStrategyError: Code.NO_STRATEGY,
    IncompleteInfoError: Code.INCOMPLETE_INFO,
    FilterError: Code.FILTER_CONDITION,
}


class ErrorAnswer(BaseModel):
    error_code: str = Field(description="Eight hexadecimal digits.")
    error_msg: str


class MindInsightError(Exception):
    """An error with one of MindInsight's codes. It answers 400 also for things that do not exist."""

    def __init__(self, code: Code, message: str, status: int = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


def error_response(code: Code, message: str, status: int = 400, headers: Mapping[str, str] | None = None) -> Response:
    body = ErrorAnswer(error_code=code, error_msg=message.encode("utf-8", "backslashreplace").decode())
    return Response(body.model_dump_json(), status, headers, "application/json")


def refused_as(code: Code, name: str) -> WrapValidator:
    """In `Annotated`, gives a bad value of the parameter `name` a code of its own."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError as error:
            errors = [{**item, "loc": (name, *item["loc"])} for item in error.errors()]
            raise MindInsightError(code, describe_invalid(errors)) from None

    return WrapValidator(validate)


class MindInsightRoute(APIRoute):
    """Answers every failure in MindInsight's form."""

    # The code of every invalid request. None: by its cause.
    invalid_code: ClassVar[Code | None] = None

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            # Scripts send JSON under any content type, such as curl's default, and MindInsight reads it all the same.
            headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            try:
                return await handle(Request(request.scope, request.receive))
            except MindInsightError as error:
                return error_response(error.code, str(error), error.status)
            except RequestValidationError as error:
                errors = error.errors()
                return error_response(self.invalid_code or _code_of_invalid(errors), describe_invalid(errors))
            except TraceLensError as error:
                return _translated(error)
            except HTTPException as error:
                return http_error_response(error)
            except Exception:
                logger.exception("%s failed", self.operation_id)
                return error_response(Code.UNKNOWN, "This is a fault in TraceLens; the log has the details.", 500)

        return answer


def mindinsight_router(prefix: str, invalid_code: Code | None = None) -> APIRouter:
    """A router for the full path `prefix`. With `invalid_code`, every invalid request gets that code."""
    return APIRouter(
        prefix=prefix,
        tags=["mindinsight"],
        route_class=type("Route", (MindInsightRoute,), {"invalid_code": invalid_code}),
        responses={
            "4XX": {"model": ErrorAnswer, "description": "400 for a bad parameter and for what does not exist."},
            503: {"model": ErrorAnswer, "description": "Still loading, timed out, or the data folder cannot be used."},
        },
    )


def http_error_response(error: HTTPException) -> Response:
    code = {404: Code.NO_ROUTE, 405: Code.NO_METHOD}.get(error.status_code, Code.PARAMETER_VALUE)
    return error_response(code, str(error.detail), error.status_code, error.headers)


def _code_of_invalid(errors: Sequence[Mapping[str, Any]]) -> Code:
    kind: str = errors[0]["type"]
    if kind == "missing":
        return Code.PARAMETER_MISSING
    is_type = kind.endswith(("_type", "_parsing", "_from_float"))
    return Code.PARAMETER_TYPE if is_type else Code.PARAMETER_VALUE


def _translated(error: TraceLensError) -> Response:
    if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return error_response(Code.UNKNOWN, str(error), HTTPStatus.SERVICE_UNAVAILABLE, RETRY_SOON)
    return error_response(_CODE_OF_ERROR.get(type(error), Code.PARAMETER_VALUE), str(error))
