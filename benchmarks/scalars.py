"""Loading a million synthetic scalars, beside TensorBoard's Rust data server and MindInsight's loader."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from measure import Cost, at_least, at_most, medians, run, run_parts
from peers import peer_programs
from tracelens import Workspace
from tracelens.loaders.training.messages import MINDSPORE_MESSAGES, TENSORBOARD_MESSAGES
from tracelens.readers.records import framed

SCALARS = 1_000_000
TAGS = 10
# MindInsight would take many minutes for all, so its rate comes from fewer.
MINDINSIGHT_SCALARS = 20_000
APPENDED = 1000
NAMES = {
    "tensorboard": "events.out.tfevents.1700000000.host.1.0",
    "mindspore": "events.out.events.summary.1700000000.0.host_MS",
}

# The whole process counts: start-up, the worker, the load, and counting every tag's points.
LOAD = """
import sys, tempfile, tracelens
with tempfile.TemporaryDirectory() as data, tracelens.Workspace(sys.argv[1], data_dir=data) as workspace:
    run = workspace.run()
    assert sum(tag.count for tag in run.analyse("summaries").items) == int(sys.argv[2])
    assert not run.analyse("notices").items
"""
MINDINSIGHT_LOAD = """
import sys
from mindinsight.datavisual.data_transform.ms_data_loader import MSDataLoader
loader = MSDataLoader(sys.argv[1])
loader.load()
assert loader.get_events_data().tensors("metric/0/scalar")[-1].step == int(sys.argv[2])
"""


def write_scalars(folder: Path, package: str, start: int, stop: int) -> Path:
    """One scalar an event, as training loops log them."""
    folder.mkdir(exist_ok=True)
    event = (MINDSPORE_MESSAGES if package == "mindspore" else TENSORBOARD_MESSAGES).message_class("Event")()
    value = event.summary.value.add()
    with (folder / NAMES[package]).open("ab") as file:
        for number, scalar in enumerate(np.random.default_rng(start).random(stop - start).tolist(), start):
            event.wall_time, event.step = 1.7e9 + number / 100, number // TAGS + 1
            value.tag, value.scalar = b"metric/%d" % (number % TAGS), scalar
            file.write(framed(event.SerializeToString()))
    return folder


def ours(folder: Path) -> Cost:
    return run([sys.executable, "-c", LOAD, folder, SCALARS])


def find_data_server() -> str | None:
    programs = peer_programs("tensorboard-data-server", "tensorboard-data-server==0.7.2")
    return programs and str(next(programs.parent.glob("lib/*/site-packages/tensorboard_data_server/bin/server")))


def find_mindinsight() -> str | None:
    programs = peer_programs("mindinsight", "mindinsight==2.3.1", "numpy<2")
    return programs and str(programs / "python")


def data_server(binary: str, folder: Path) -> Cost:
    """Until its first load has ended, with checksums on and every point kept."""
    options = "--host 127.0.0.1 --port 0 --reload once --checksum --samples-per-plugin scalars=all -v --die-after-stdin"
    began = time.perf_counter()
    command = [binary, "--logdir", folder, *options.split()]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    has_loaded = any(b"Finished load cycle" in line for line in process.stderr)
    wall_s = time.perf_counter() - began
    process.stdin.close()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if not has_loaded:
        sys.exit(f"{binary} ended without loading")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def beside_data_server(scratch: Path) -> None:
    folder = write_scalars(scratch / "tensorboard", "tensorboard", 0, SCALARS)
    if binary := find_data_server():
        own, peer = medians(lambda: ours(folder), lambda: data_server(binary, folder))
        detail = f"{own.cpu_s:.2f} s and {own.peak_mb:.0f} MB; the peer {peer.cpu_s:.2f} s and {peer.peak_mb:.0f} MB"
        at_most("A million scalars: CPU time over that of TensorBoard's data server", own.cpu_s / peer.cpu_s, 2, detail)
    else:
        print(f"TensorBoard's data server was not found and not run. TraceLens took {ours(folder).cpu_s:.2f} CPU s.")


def beside_mindinsight(scratch: Path) -> None:
    folder = write_scalars(scratch / "mindspore", "mindspore", 0, SCALARS)
    (own,) = medians(lambda: ours(folder))
    if not (python := find_mindinsight()):
        print(f"MindInsight was not found and not run. TraceLens took {own.cpu_s:.2f} CPU s.")
        return
    os.environ["MINDINSIGHT_WORKSPACE"] = str(scratch)
    start_up, peer = (
        run([python, "-c", MINDINSIGHT_LOAD, write_scalars(scratch / str(count), "mindspore", 0, count), count // TAGS])
        for count in (TAGS, MINDINSIGHT_SCALARS)
    )
    rate, peer_rate = SCALARS / own.cpu_s, MINDINSIGHT_SCALARS / (peer.cpu_s - start_up.cpu_s)
    detail = f"{rate:,.0f} a CPU second with start-up; the peer {peer_rate:,.0f} without, on {MINDINSIGHT_SCALARS:,}"
    at_least("Scalars loaded: rate over that of MindInsight", rate / peer_rate, 100, detail)


def following(scratch: Path) -> None:
    folder = write_scalars(scratch / "mindspore", "mindspore", 0, SCALARS)
    # Threads, so that this process's CPU time holds all the work.
    with ThreadPoolExecutor(1) as threads, Workspace(folder, data_dir=scratch / "data", executor=threads) as workspace:
        seconds = []
        for added in (0, APPENDED):
            write_scalars(folder, "mindspore", SCALARS, SCALARS + added)
            began = time.process_time()
            loaded = workspace.run().load()
            seconds.append(time.process_time() - began)
        assert len(loaded.table("scalars", 0)) == SCALARS + APPENDED
    detail = f"{seconds[1] * 1000:.0f} ms and {seconds[0] * 1000:.0f} ms"
    at_most(f"{APPENDED:,} more scalars: CPU time over that of the first load", seconds[1] / seconds[0], 0.05, detail)


if __name__ == "__main__":
    run_parts(beside_data_server, beside_mindinsight, following)
