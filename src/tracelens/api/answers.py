"""Answers whose making would hold up the event loop: large models, and pictures."""

import asyncio
import hashlib
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel

from tracelens.analysers.training.images import MEDIA_TYPES, Picture
from tracelens.workspace.questions import work_out

PICTURE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in MEDIA_TYPES}},
    304: {"description": "The picture is the one that If-None-Match names."},
}


async def json_answer(make: Callable[[], BaseModel], **options: Any) -> Response:
    """`options` are those of `model_dump_json`."""
    return Response(await work_out(lambda: make().model_dump_json(**options)), media_type="application/json")


async def picture_answer(request: Request, picture: Picture) -> Response:
    """A restart can replace the picture of a step, so a browser may keep it but must ask whether it still holds."""
    digest = await asyncio.to_thread(hashlib.sha256, picture.content)
    etag = f'"{digest.hexdigest()[:32]}"'
    headers = {"ETag": etag, "Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}
    known = {tag.strip().removeprefix("W/") for tag in request.headers.get("If-None-Match", "").split(",")}
    if known & {etag, "*"}:
        return Response(status_code=304, headers=headers)
    return Response(picture.content, headers=headers, media_type=picture.media_type)
