"""A typed client of a TraceLens server: what `tracelens push` uses."""

import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from tracelens.client.pack import Package
from tracelens.model.answers.comparison import Comparison, Differences
from tracelens.model.answers.report import Report
from tracelens.model.answers.runs import Baseline, RunInfo, ServiceInfo
from tracelens.model.answers.sql import SqlAnswer, SqlQuery
from tracelens.model.budgets import CompareOptions
from tracelens.model.errors import ForbiddenError, ParameterError, TooLargeError, TraceLensError
from tracelens.model.queries import validated
from tracelens.model.user_data import Named, UploadQuery

Answer = TypeVar("Answer", bound=BaseModel)

_TRANSIENT = (408, 429, 502, 503, 504)
_CONNECT_TIMEOUT_S = 10
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 30


class ServerError(TraceLensError):
    """The server is absent, or refused. `code` and `status` are its own, if it answered."""

    def __init__(self, message: str, code: str = "server_unreachable", status: int = 503) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class Client:
    """Every request is safe to repeat, and is repeated `retries` times if the server is absent or busy.

    `timeout_s` bounds the wait for an answer, and for a run that is still loading. `notify` hears of each retry.
    """

    def __init__(
        self,
        server: str,
        token: str | None = None,
        *,
        retries: int = 4,
        timeout_s: float = 3600,
        notify: Callable[[str], None] = lambda message: None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        try:
            url = httpx.URL(server if "://" in server else f"http://{server}")
            if url.scheme not in ("http", "https") or not url.host or url.query or (url.port or 0) > 65535:
                raise httpx.InvalidURL(server)
            url.host.encode("idna")
        except (httpx.InvalidURL, UnicodeError):
            raise ParameterError("--server: write an address such as https://lens.example.org/tracelens.") from None
        if token and url.userinfo:
            raise ParameterError(
                "--server has a user's name and a token is set, but both go in the Authorization header. Give one."
            )
        self._shown = str(url.copy_with(username=None, password=None))
        self._retries = retries
        self._timeout_s = timeout_s
        self._notify = notify
        try:
            self._http = httpx.Client(
                base_url=str(url).rstrip("/") + "/api/v1/",
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_TIMEOUT_S)),
                transport=transport,
                # A proxy named in the environment would reach its own loopback, not this machine's.
                trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),
            )
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            raise ParameterError(f"The proxy or certificate variables cannot be used: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def service(self) -> ServiceInfo:
        return self._ask(ServiceInfo, "GET", "service")

    def upload(
        self,
        path: str | os.PathLike[str],
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        replace: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> RunInfo:
        """Send a run's folder, one profile file, or an archive."""
        texts = [f"{key}={value}" for key, value in (labels or {}).items()]
        query = validated(UploadQuery, {"name": name, "label": texts, "replace": replace})
        package = Package(Path(path))
        for link in package.skipped:
            self._notify(f"{link} is a link that leads out of the folder or nowhere, and is not sent.")
        # A refusal is heard only once the whole body has been sent, so ask first.
        service = self.service()
        if not service.may_write:
            raise ForbiddenError("This token may only read.")
        limit = service.max_upload_bytes if package.is_archive else service.max_unpacked_bytes
        if package.size > limit or len(package.files) > service.max_upload_entries:
            raise TooLargeError(
                f"The run has {package.size:,} bytes in {len(package.files):,} files. "
                f"The server takes {limit:,} bytes in {service.max_upload_entries:,} files."
            )
        params = query.model_dump(exclude_none=True)
        return self._ask(RunInfo, "POST", "runs", params=params, body=lambda: package.chunks(progress))

    def report(self, run_id: str, top: int = 10) -> Report:
        return self._ask(Report, "GET", f"runs/{quote(run_id, safe='')}/report", params={"top": top})

    def query(self, run_id: str, sql: str, *, limit: int | None = None, time_limit_s: float | None = None) -> SqlAnswer:
        """One SELECT over the run's views. Look at `truncated`."""
        asked = validated(SqlQuery, {"sql": sql, "limit": limit, "time_limit_s": time_limit_s})
        return self._ask(SqlAnswer, "POST", f"runs/{quote(run_id, safe='')}/query", json=asked.model_dump())

    def compare(self, baseline: str, candidate: str, **options: object) -> Comparison:
        """`baseline` is a named baseline, or else a run. `options` are those of the route."""
        chosen = validated(CompareOptions, options).model_dump(exclude_none=True)
        return self._ask(
            Comparison, "GET", "comparisons", params={"baseline": baseline, "candidate": candidate} | chosen
        )

    def differences(self, baseline: str, candidate: str, top: int = 10) -> Differences:
        """For runs that `compare` gives no verdict on."""
        return self._ask(
            Differences, "GET", "differences", params={"baseline": baseline, "candidate": candidate, "top": top}
        )

    def set_baseline(self, name: str, run: str) -> Baseline:
        return self._ask(
            Baseline, "PUT", f"baselines/{quote(validated(Named, {'name': name}).name)}", json={"run": run}
        )

    def _ask(
        self,
        answer: type[Answer],
        method: str,
        url: str,
        body: Callable[[], Iterator[bytes]] | None = None,
        **more: Any,
    ) -> Answer:
        deadline, failures = time.monotonic() + self._timeout_s, 0
        headers = {"Content-Type": "application/octet-stream"} if body else {}
        while True:
            asked_pause = ""
            try:
                response = self._http.request(method, url, content=body() if body else None, headers=headers, **more)
                if response.is_success:
                    return self._parsed(answer, response)
                error, asked_pause = self._refusal(response), response.headers.get("retry-after", "")
            except httpx.RequestError as failure:
                error = ServerError(f"Cannot reach {self._shown}: {str(failure).rstrip('.') or 'it did not answer'}.")
            is_loading = error.code == "still_loading"
            is_spent = time.monotonic() >= deadline if is_loading else failures >= self._retries
            if is_spent or error.status not in _TRANSIENT:
                raise error
            pause = _FIRST_PAUSE_S * 2 ** min(failures, 10) * random.uniform(1, 1.25)
            pause = min(max(pause, int(asked_pause[:9]) if asked_pause.isdecimal() else 0), _LONGEST_PAUSE_S)
            failures += not is_loading
            self._notify(f"{error} Trying again in {pause:.1f} s.")
            time.sleep(pause)

    def _parsed(self, answer: type[Answer], response: httpx.Response) -> Answer:
        try:
            return answer.model_validate_json(response.content)
        except ValidationError:
            message = f"{self._shown} does not answer as this version of TraceLens does. Check --server."
            raise ServerError(message, "unexpected_answer", response.status_code) from None

    def _refusal(self, response: httpx.Response) -> ServerError:
        status = response.status_code
        try:
            code, detail = (str(response.json()[key]) for key in ("code", "detail"))
        except (ValueError, KeyError, TypeError):
            code, detail = "unexpected_answer", "That is not TraceLens answering. Check --server, and any proxy."
        if status == 401 and code == "unauthorized":
            detail += " Set TRACELENS_TOKEN, or give --token-file."
        elif status == 404 and response.url.path.endswith("/api/v1/service"):
            detail = "No TraceLens is at this path. Check --server, with its prefix."
        elif response.has_redirect_location:
            detail = f"It redirects to {response.headers['location']}. Give --server the final address."
        return ServerError(f"{self._shown} answered {status} {response.reason_phrase}: {detail}", code, status)
