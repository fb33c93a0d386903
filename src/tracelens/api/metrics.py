"""Prometheus metrics of requests and of the pool."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracelens.workspace import Workspace

_GAUGES = {
    "runs": "Runs found.",
    "open_runs": "Runs held open.",
    "open_bytes": "Bytes that open runs hold: tables and remembered answers.",
    "cache_bytes": "Bytes in the disk cache.",
    "loads_waiting": "Loads queued or running.",
    "scan_seconds": "How long the last scan took.",
}


class _PoolCollector(Collector):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def collect(self) -> Iterator[Metric]:
        statistics = self._workspace.statistics()
        for name, description in _GAUGES.items():
            yield GaugeMetricFamily(f"tracelens_{name}", description, getattr(statistics, name))
        loads = CounterMetricFamily("tracelens_loads", "Finished loads.", labels=["outcome"])
        for outcome, count in statistics.load_outcomes.items():
            loads.add_metric([outcome], count)
        yield loads


class Metrics:
    def __init__(self, workspace: Workspace) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_PoolCollector(workspace))
        ProcessCollector(registry=self.registry)
        self.requests = Histogram(
            "tracelens_request_seconds", "Time to answer a request.", ["operation", "status"], registry=self.registry
        )


class TimeRequests:
    """Labels by operation, not by path: paths hold run ids, which would make a series for each run."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def observing(message: Message) -> None:
            if message["type"] == "http.response.start":
                operation = getattr(scope.get("route"), "operation_id", None) or "other"
                self._metrics.requests.labels(operation, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, observing)
