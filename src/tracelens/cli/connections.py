"""Keeping the server's connections within the process's limit on open files."""

import asyncio
import contextlib
import socket
import sys

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

BACKLOG = 2048
# The most that macOS grants, whatever its hard limit says.
_OPEN_FILES_WANTED = 10_240
# Windows has no limit to ask for.
_OPEN_FILES_ON_WINDOWS = 1024
# A connection is counted a few turns of the event loop after it is accepted, so few are accepted in one turn.
_ACCEPTED_AT_ONCE = 16


class Server(uvicorn.Server):
    """Half of the open files may be connections. Past that, each new one closes the one that was idle for longest."""

    def __init__(self, config: uvicorn.Config) -> None:
        config.http = _connection_class(most=_raise_open_files_limit() // 2)
        config.backlog = _ACCEPTED_AT_ONCE
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio has also used its `backlog` for the length of the system's queue, which should stay long.
        for listener in sockets or ():
            listener.listen(BACKLOG)


def _raise_open_files_limit() -> int:
    """Returns the limit."""
    if sys.platform == "win32":
        return _OPEN_FILES_ON_WINDOWS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _OPEN_FILES_WANTED
    wanted = _OPEN_FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES_WANTED)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _connection_class(most: int) -> type[H11Protocol]:
    # In the order in which they were made or last answered. Some have begun another request since.
    idle_since: dict[H11Protocol, None] = {}

    class Connection(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            idle_since[self] = None
            if len(self.connections) > most:
                # If all others are busy, this is the new one itself.
                oldest = next(each for each in idle_since if each.cycle is None or each.cycle.response_complete)
                del idle_since[oldest]
                oldest.transport.close()

        def on_response_complete(self) -> None:
            if not self.transport.is_closing():
                idle_since.pop(self, None)
                idle_since[self] = None
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            idle_since.pop(self, None)
            super().connection_lost(exc)

    return Connection
