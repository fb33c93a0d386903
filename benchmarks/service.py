"""The server: viewports of 20 million events, clients during a large load, and 10,000 watched runs."""

import json
import random
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from big_trace import write_big_trace
from measure import at_most, run_parts
from served import served

ZOOMS = (1, 0.1, 0.001, 0.00001)
CLIENT_QUERIES = ("report", "steps", "kernels", "operators", "timeline/viewport?width=200", "findings")
THINK_S = 0.5
# In a process of its own, so that the clients' threads do not hold it up.
PROBE = """
import http.client, json, select, sys, time
connection, times = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1])), []
while not select.select([sys.stdin], [], [], 0.02)[0]:
    began = time.perf_counter()
    connection.request("GET", "/healthz")
    assert connection.getresponse().read() == b'{"status":"ok"}'
    times.append(time.perf_counter() - began)
print(json.dumps(times))
"""


def write_plain_spans(path: Path, count: int) -> None:
    """Eight lanes, each with an outer span around every three inner ones."""
    path.parent.mkdir(parents=True)
    chance = random.Random(1)
    with path.open("w") as stream:
        stream.write("[")
        for number in range(count // 4):
            start, lane = number // 8 * 100, number % 8
            spans = [(start, 95), *((start + 30 * inner + 1, chance.randrange(2, 28)) for inner in range(3))]
            stream.writelines(
                f'{{"ph":"X","name":"op{(number + dur) % 2000}","tid":{lane},"ts":{ts},"dur":{dur}}},'
                for ts, dur in spans
            )
        stream.write("{}]")


def seconds(client: httpx.Client, path: str, **parameters: int) -> float:
    began = time.perf_counter()
    client.get(path, params=parameters).raise_for_status()
    return time.perf_counter() - began


def viewports(scratch: Path) -> None:
    for name, count in (("small", 200_000), ("large", 20_000_000)):
        write_plain_spans(scratch / "runs" / name / "trace.json", count)
    slowest = {}
    with served(scratch / "runs", scratch / "data") as (client, _):
        ends = {name: client.get(f"/api/v1/runs/{name}/timeline").json()["end_ns"] for name in ("small", "large")}
        for name, end in ends.items():
            by_zoom = []
            for zoom in ZOOMS:
                starts = [int((end - end * zoom) * place / 8) for place in range(9)]
                path = f"/api/v1/runs/{name}/timeline/viewport"
                times = [
                    seconds(client, path, start_ns=at, end_ns=at + int(end * zoom) + 1, width=1600) for at in starts
                ]
                by_zoom.append(statistics.median(times))
            slowest[name] = max(by_zoom)
    detail = f"{slowest['large'] * 1000:.0f} ms / {slowest['small'] * 1000:.0f} ms; 1,600 pixels, 16 rows"
    at_most("Viewport at its slowest zoom: 20 million events / 200,000", slowest["large"] / slowest["small"], 3, detail)


def health_p99(client: httpx.Client, during) -> float:
    command = [sys.executable, "-c", PROBE, str(client.base_url.port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as probe:
        during()
        return statistics.quantiles(json.loads(probe.communicate(b"\n")[0]), n=100)[-1]


def clients_during_a_load(scratch: Path) -> None:
    write_big_trace(scratch / "runs" / "small" / "trace.json", "kineto", 5)
    write_big_trace(scratch / "large" / "trace.json", "kineto", 3000)
    loaded = threading.Event()
    with served(scratch / "runs", scratch / "data") as (client, _):
        statuses = [client.get("/api/v1/runs/small/report").status_code]

        def query(number: int) -> None:
            chance = random.Random(number)
            with httpx.Client(base_url=client.base_url, timeout=120, trust_env=False, verify=False) as own:
                while not loaded.wait(chance.uniform(0, 2 * THINK_S)):
                    statuses.append(own.get(f"/api/v1/runs/small/{chance.choice(CLIENT_QUERIES)}").status_code)

        def load() -> None:
            with ThreadPoolExecutor(32) as threads:
                clients = [threads.submit(query, number) for number in range(32)]
                try:
                    (scratch / "large").rename(scratch / "runs" / "large")
                    while client.get("/api/v1/runs/large").status_code == 404:
                        time.sleep(0.2)
                    statuses.append(client.get("/api/v1/runs/large/report").status_code)
                finally:
                    loaded.set()
                for finished in clients:
                    finished.result()

        idle, busy = health_p99(client, lambda: time.sleep(15)), health_p99(client, load)
    errors = sum(status != 200 for status in statuses)
    at_most(
        "32 clients during a 3 GB load: errors",
        errors,
        0,
        f"{len(statuses):,} requests, {THINK_S} s apart for each client",
    )
    at_most(
        "The same: `/healthz` p99 / its idle value", busy / idle, 10, f"{busy * 1000:.1f} ms / {idle * 1000:.1f} ms"
    )


def watched_runs(scratch: Path) -> None:
    event = '[{"ph": "X", "name": "a", "ts": 1, "dur": 2}]'
    for number in range(10_000):
        (folder := scratch / "runs" / f"team-{number // 100}" / f"run-{number}").mkdir(parents=True)
        (folder / "trace.json").write_text(event)
    written = time.monotonic()
    with served(scratch / "runs", scratch / "data") as (client, server):
        # Files are looked at in every scan for their first two minutes.
        while time.monotonic() - written < 130 or "tracelens_loads_waiting 0.0" not in client.get("/metrics").text:
            time.sleep(5)
        before, memory = sum(server.cpu_times()[:2]), server.memory_info().rss
        time.sleep(90)
        used, last = sum(server.cpu_times()[:2]) - before, server.memory_info().rss
    at_most("10,000 watched runs, nothing changing: % of one core", used / 90 * 100, 5, "over 90 s, scanning every 3 s")
    at_most("The same: memory at the end / at the start", last / memory, 1.02, f"{last / 2**20:.0f} MB")


if __name__ == "__main__":
    run_parts(viewports, clients_during_a_load, watched_runs)
