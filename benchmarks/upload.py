"""How much a 2 GB upload raises the server's memory. The archives are synthetic, and are sent as they are made."""

import io
import json
import os
import tarfile
import threading
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import httpx
import psutil

from measure import at_most, run_parts
from served import served

MEGABYTES = int(os.environ.get("BENCH_UPLOAD_MB", "2048"))
TRACE = json.dumps({"traceEvents": [{"ph": "X", "name": "op", "pid": 1, "tid": 1, "ts": 1, "dur": 1}]}).encode()
# Random bytes do not compress, so that the body is as large as its content.
BLOCK = os.urandom(2**20)


def tar_chunks() -> Iterator[bytes]:
    for name, blocks in (("a.trace.json", [TRACE.ljust(tarfile.BLOCKSIZE)]), ("bulk.bin", [BLOCK] * MEGABYTES)):
        header = tarfile.TarInfo(name)
        header.size = sum(map(len, blocks))
        yield header.tobuf()
        yield from blocks
    yield bytes(2 * tarfile.BLOCKSIZE)


def tar_gz_chunks() -> Iterator[bytes]:
    deflate = zlib.compressobj(0, wbits=31)
    yield from map(deflate.compress, tar_chunks())
    yield deflate.flush()


def zip_chunks() -> Iterator[bytes]:
    class Pipe(io.RawIOBase):
        def write(self, content: bytes) -> int:
            written.append(bytes(content))
            return len(content)

    written: list[bytes] = []
    with zipfile.ZipFile(Pipe(), "w") as archive:
        archive.writestr("a.trace.json", TRACE)
        with archive.open("bulk.bin", "w", force_zip64=True) as member:
            for _ in range(MEGABYTES):
                member.write(BLOCK)
                yield b"".join(written)
                written.clear()
    yield b"".join(written)


def memory_mb(server: psutil.Process) -> float:
    """With its workers."""
    return sum(process.memory_info().rss for process in [server, *server.children(recursive=True)]) / 1e6


def rise_mb(server: psutil.Process, client: httpx.Client, body: Iterator[bytes]) -> float:
    samples, done = [memory_mb(server)], threading.Event()

    def sample() -> None:
        while not done.wait(0.02):
            samples.append(memory_mb(server))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        client.post("api/v1/runs?name=large", content=body).raise_for_status()
    finally:
        done.set()
        sampler.join()
    client.delete("api/v1/runs/large").raise_for_status()
    return max(samples) - samples[0]


def uploads(scratch: Path) -> None:
    (root := scratch / "root").mkdir()
    (root / "small.trace.json").write_bytes(TRACE)
    with served(root, scratch / "data", "--workers", "1") as (client, server):
        # Starting the worker is no cost of an upload.
        client.get("api/v1/runs/-/report").raise_for_status()
        for kind, body in (("tar", tar_chunks), ("tar.gz", tar_gz_chunks), ("zip", zip_chunks)):
            began = time.perf_counter()
            rise = rise_mb(server, client, body())
            work = f"Rise of the server's memory during a {MEGABYTES:,} MiB {kind} upload, in MB"
            at_most(work, rise, 100, f"{time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    run_parts(uploads)
