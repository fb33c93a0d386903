"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from tracelens.model.errors import ParameterError, TraceLensError
from tracelens.model.queries import describe_invalid

MEDIA_TYPE = "application/problem+json"
RETRY_SOON = {"Retry-After": "2"}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str = Field(description="The kind of error. It stays the same in later releases.")


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    detail = detail.encode("utf-8", "backslashreplace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, code=code)
    retry = RETRY_SOON if status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    return Response(body.model_dump_json(), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def documented(*errors: type[TraceLensError]) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI responses for a route that can raise these errors."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {
            "description": " ".join(f"`{error.code}`: {error.__doc__}" for error in errors if error.status == status),
            "content": content,
        }
        for status in sorted({error.status for error in errors})
    }


def answer_errors_with_problems(app: FastAPI) -> None:
    @app.exception_handler(TraceLensError)
    async def known(request: Request, error: TraceLensError) -> Response:
        return problem(error.status, error.code, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return problem(ParameterError.status, ParameterError.code, describe_invalid(error.errors()))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        return problem(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail, error.headers)

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return problem(500, "internal_error", "This is a fault in TraceLens or a plug-in; the log has the details.")
