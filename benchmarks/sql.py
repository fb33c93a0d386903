"""SQL over 20 million events, through a server."""

import random
import statistics
import tempfile
import threading
import time
from pathlib import Path

import httpx
import psutil

from measure import at_most
from served import served
from tracelens.model.settings import DEFAULT_MEMORY_MB

EVENTS = 20_000_000
NAMES = 2000
SUM_BY_NAME = "SELECT name, count(*), sum(duration_ns) FROM kernels GROUP BY name"


def write_kernels(path: Path) -> int:
    """Every event is a kernel, so that the query reads them all. Returns the sum of their durations, in ns."""
    chance, total_us = random.Random(1), 0
    with path.open("w") as stream:
        stream.write("[")
        for number in range(EVENTS):
            name, duration = divmod(chance.randrange(NAMES * 20), 20)
            total_us += duration + 1
            stream.write(
                f'{{"ph":"X","cat":"kernel","name":"gemm_{name}","pid":0,"tid":{number % 8},'
                f'"ts":{number // 8 * 25},"dur":{duration + 1}}},'
            )
        stream.write("{}]")
    return total_us * 1000


def timed_sum(client: httpx.Client, total_ns: int) -> float:
    began = time.perf_counter()
    answer = client.post("/api/v1/runs/-/query", json={"sql": SUM_BY_NAME}).raise_for_status().json()
    seconds = time.perf_counter() - began
    _, counts, totals = zip(*answer["rows"], strict=True)
    if (len(counts), sum(counts), sum(totals)) != (NAMES, EVENTS, total_ns):
        raise SystemExit("The query's answer is wrong.")
    return seconds


def note_memory(
    server: psutil.Process, loaders: list[psutil.Process], samples: list[int], stop: threading.Event
) -> None:
    """Of the server and its query processes, with the pages of the store that they have mapped."""
    while not stop.wait(0.02):
        processes = [server, *(child for child in server.children() if child not in loaders)]
        samples.append(sum(process.memory_info().rss for process in processes))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (run := Path(scratch, "run")).mkdir()
        total_ns = write_kernels(run / "trace.json")
        with served(run, Path(scratch, "data")) as (client, server):
            client.get("/api/v1/runs/-/overview").raise_for_status()
            samples, stop = [], threading.Event()
            sampler = threading.Thread(target=note_memory, args=(server, server.children(), samples, stop))
            sampler.start()
            try:
                first, *later = (timed_sum(client, total_ns) for _ in range(4))
            finally:
                stop.set()
                sampler.join()
    detail = f"the first query, which starts its process: {first:.1f} s"
    at_most("SQL, a sum by name over 20 million kernels, s", statistics.median(later), 2, detail)
    at_most("The same: memory of the server and its query process, MB", max(samples) / 2**20, DEFAULT_MEMORY_MB)


if __name__ == "__main__":
    main()
