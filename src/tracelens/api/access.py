"""Who may read, and who may write."""

import hashlib
import hmac
import ipaddress
import re
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from tracelens.api.prefix import route_path
from tracelens.api.problems import documented, problem
from tracelens.model.errors import ForbiddenError, UnauthorizedError

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_HEALTH_CHECKS = ("/healthz", "/readyz")
# They hold no data, and must load so that they can ask for the token.
_is_page = re.compile(r"/|/docs|/openapi\.json|/favicon\.ico|/static(-offline-docs)?/.*").fullmatch
# MindInsight's searches and SQL queries come in a body. Any other POST counts as a write.
_is_search = re.compile(r"/v1/(mindinsight|minddata)/.*|/api/v1/runs/[^/]+/query").fullmatch
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^\s:/@\[\]]+))(?::\d*)?").fullmatch


@dataclass(frozen=True)
class Access:
    """Without a token, only requests for a loopback name or one of `allowed_hosts` are answered, unless `any_host`."""

    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    any_host: bool = False

    @property
    def needs_token(self) -> bool:
        return bool(self.token or self.read_token)


def host_name(authority: str) -> str:
    """A Host header's name without its port; empty if it is malformed."""
    match = _HOST(authority.lower())
    return (match[1] or match[2]).rstrip(".") if match else ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def only_reads(method: str, path: str) -> bool:
    return method in _SAFE_METHODS or (method == "POST" and bool(_is_search(path)))


class GuardRequests:
    """A middleware and not a dependency, so that no route, present or future, can be left out."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and route_path(scope) not in _HEALTH_CHECKS:
            try:
                scope["may_write"] = self._admit(scope.get("method", "GET"), route_path(scope), Headers(scope=scope))
            except (UnauthorizedError, ForbiddenError) as error:
                challenge = {"WWW-Authenticate": "Bearer"} if isinstance(error, UnauthorizedError) else {}
                app = problem(error.status, error.code, str(error), challenge)
        await app(scope, receive, send)

    def _admit(self, method: str, path: str, headers: Headers) -> bool:
        """Whether the caller may write. Raises if it may not make this request."""
        if not self._access.needs_token:
            self._check_host(headers)
            if method not in _SAFE_METHODS and self._is_cross_site(headers):
                raise ForbiddenError("A page of another site may not write to this server.")
            return True
        if method in _SAFE_METHODS and _is_page(path):
            return False
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthorizedError("This server needs a token. Send the header Authorization: Bearer <token>.")
        may_write, may_read = (
            _matches(given.strip(), token) for token in (self._access.token, self._access.read_token)
        )
        if not (may_write or may_read):
            raise UnauthorizedError("The token is wrong.")
        if not (may_write or only_reads(method, path)):
            raise ForbiddenError("This token may only read.")
        return may_write

    def _check_host(self, headers: Headers) -> None:
        """A page can point a name of its own at 127.0.0.1, and the browser then lets it read the answers."""
        host = host_name(headers.get("host", "localhost"))
        if not (self._access.any_host or is_loopback(host) or host in self._access.allowed_hosts):
            raise ForbiddenError(
                "Without a token, this server answers only as localhost. Set TRACELENS_TOKEN, or --allowed-host."
            )

    def _is_cross_site(self, headers: Headers) -> bool:
        if site := headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        if "origin" not in headers:
            return False  # not a browser
        origin = headers["origin"].partition("://")[2].lower()
        is_proxy = host_name(origin) in self._access.allowed_hosts
        return origin != headers.get("host", "localhost").lower() and not is_proxy


def declare_access(document: dict[str, Any], access: Access) -> None:
    """Add the bearer scheme and its errors to an OpenAPI document."""
    document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    refusals = {str(status): answer for status, answer in documented(UnauthorizedError, ForbiddenError).items()}
    for path, operations in document["paths"].items():
        for operation in operations.values() if path not in _HEALTH_CHECKS else ():
            operation["security"] = [{"bearer": []}] if access.needs_token else [{"bearer": []}, {}]
            operation["responses"] = operation["responses"] | refusals


def _matches(given: str, token: str | None) -> bool:
    # Digests have one length, so not even the token's length shows in the time taken.
    digests = (hashlib.sha256(text.encode()).digest() for text in (given, token or ""))
    return hmac.compare_digest(*digests) and bool(token)
