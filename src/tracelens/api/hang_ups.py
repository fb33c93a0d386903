"""Work only for clients that still wait, and only for so long."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracelens.api.access import only_reads
from tracelens.api.prefix import route_path
from tracelens.workspace.questions import one_request


class DropAbandoned:
    """Cancels a read whose client hangs up before the answer begins. A write is always carried through."""

    def __init__(self, app: ASGIApp, question_timeout_s: float) -> None:
        self._app = app
        self._question_timeout_s = question_timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and only_reads(scope["method"], route_path(scope)):
            with one_request(self._question_timeout_s):
                await self._answer_unless_hung_up(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _answer_unless_hung_up(self, scope: Scope, receive: Receive, send: Send) -> None:
        received: asyncio.Queue[Message] = asyncio.Queue(maxsize=1)
        has_begun = was_dropped = False

        async def noting(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        async def listen() -> None:
            nonlocal was_dropped
            while (message := await receive())["type"] != "http.disconnect":
                await received.put(message)
            if has_begun:
                await received.put(message)
            else:
                was_dropped = answering.cancel()

        answering = asyncio.ensure_future(self._app(scope, received.get, noting))
        listening = asyncio.create_task(listen())
        try:
            await answering
        except asyncio.CancelledError:
            if not was_dropped:
                raise
        finally:
            listening.cancel()
