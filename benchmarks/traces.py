"""`tracelens report` on large traces, against json.load, HolisticTraceAnalysis and an earlier release.

BENCH_RELEASE is the command of that release, such as old/.venv/bin/tracelens. Without it, its rows are left out.
"""

import gzip
import os
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

from big_trace import write_big_trace
from measure import at_least, at_most, cold_report, generated, medians, run, run_parts
from peers import peer_programs

DIALECTS = ("kineto", "ascend")
SMALL_MB, LARGE_MB = 300, 3000
OPERATORS_OF_A_LONG_STEP = 82_000
RELEASE = shlex.split(os.environ.get("BENCH_RELEASE", ""))
# It leaves without freeing its millions of objects, which would take seconds and is no part of reading the file.
JSON_LOAD = "import json, os, sys; trace = json.load(open(sys.argv[1])); os._exit(0)"
HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
"""


def plain_trace(scratch: Path, dialect: str, megabytes: int) -> Path:
    def write(folder: Path) -> None:
        write_big_trace(folder / "trace.json", dialect, megabytes)

    return generated(scratch, f"{dialect}-{megabytes}", write) / "trace.json"


def gzip_trace(scratch: Path, dialect: str, megabytes: int) -> Path:
    def write(folder: Path) -> None:
        plain = plain_trace(scratch, dialect, megabytes)
        with plain.open("rb") as text, gzip.open(folder / "trace.json.gz", "wb", compresslevel=1) as packed:
            shutil.copyfileobj(text, packed)

    return generated(scratch, f"{dialect}-{megabytes}-gzip", write) / "trace.json.gz"


def json_load(scratch: Path) -> None:
    for dialect in DIALECTS:
        path = plain_trace(scratch, dialect, SMALL_MB)
        ours, peer = medians(partial(cold_report, path), partial(run, [sys.executable, "-c", JSON_LOAD, path]))
        work = f"{SMALL_MB} MB {dialect} trace"
        for clock, our_s, peer_s in (("CPU", ours.cpu_s, peer.cpu_s), ("wall", ours.wall_s, peer.wall_s)):
            at_most(f"{work}: {clock} time / `json.load`'s", our_s / peer_s, 0.45, f"{our_s:.1f} s / {peer_s:.1f} s")
        at_most(f"{work}: largest process, MB", ours.peak_mb, 400, f"`json.load`: {peer.peak_mb:,.0f}")


def release(scratch: Path) -> None:
    for dialect in DIALECTS if RELEASE else ():
        path = plain_trace(scratch, dialect, SMALL_MB)
        ours, peer = medians(partial(cold_report, path), partial(cold_report, path, RELEASE))
        detail = f"{ours.cpu_s:.1f} s / {peer.cpu_s:.1f} s; wall time {ours.wall_s:.1f} s / {peer.wall_s:.1f} s"
        at_most(f"{SMALL_MB} MB {dialect} trace: CPU time / the release's", ours.cpu_s / peer.cpu_s, 1.15, detail)


def few_steps(scratch: Path) -> None:
    """The findings replay at least one whole step, so long steps cost more than many short ones."""
    if not RELEASE:
        return

    def write(folder: Path) -> None:
        write_big_trace(folder / "trace.json", "kineto", SMALL_MB, operators_per_step=OPERATORS_OF_A_LONG_STEP)

    path = generated(scratch, f"kineto-{SMALL_MB}-few-steps", write) / "trace.json"
    ours, peer = medians(partial(cold_report, path), partial(cold_report, path, RELEASE))
    work = f"{SMALL_MB} MB kineto trace of three steps"
    at_most(
        f"{work}: CPU time / the release's", ours.cpu_s / peer.cpu_s, 1.15, f"{ours.cpu_s:.1f} s / {peer.cpu_s:.1f} s"
    )
    at_most(f"{work}: largest process, MB", ours.peak_mb, 400, f"the release: {peer.peak_mb:,.0f}")


def hta(scratch: Path) -> None:
    if not (programs := peer_programs("hta", "HolisticTraceAnalysis==0.5.0")):
        return
    path = plain_trace(scratch, "kineto", SMALL_MB)
    ours, peer = medians(partial(cold_report, path), partial(run, [programs / "python", "-c", HTA, path.parent]))
    work = f"{SMALL_MB} MB kineto trace: HolisticTraceAnalysis's CPU time / ours"
    detail = f"{peer.cpu_s:.0f} s / {ours.cpu_s:.1f} s; the peer takes {peer.peak_mb:,.0f} MB"
    at_least(work, peer.cpu_s / ours.cpu_s, 12, detail)


def large(scratch: Path) -> None:
    for dialect in DIALECTS:
        _at_scale(dialect, plain_trace(scratch, dialect, SMALL_MB), plain_trace(scratch, dialect, LARGE_MB))


def large_gzip(scratch: Path) -> None:
    for dialect in DIALECTS:
        _at_scale(f"gzip {dialect}", gzip_trace(scratch, dialect, SMALL_MB), gzip_trace(scratch, dialect, LARGE_MB))


def _at_scale(kind: str, small_path: Path, large_path: Path) -> None:
    of_small, of_large = medians(partial(cold_report, small_path), partial(cold_report, large_path))
    work = f"{LARGE_MB / 1000:g} GB {kind} trace"
    detail = f"{of_large.wall_s:.0f} s / {of_small.wall_s:.1f} s"
    at_most(f"{work}: wall time / that of {SMALL_MB} MB", of_large.wall_s / of_small.wall_s, 12, detail)
    at_most(f"{work}: largest process, MB", of_large.peak_mb, 1000)


if __name__ == "__main__":
    run_parts(json_load, release, few_steps, hta, large, large_gzip)
