"""Timing whole commands, and printing each result as a ratio beside its target."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

TRACELENS = [sys.executable, "-m", "tracelens"]
REPEATS = int(os.environ.get("BENCH_REPEATS", "3"))
# For work of about a second, which is noisier.
SHORT_REPEATS = 2 * REPEATS + 1


@dataclass(frozen=True)
class Cost:
    """`cpu_s` includes the children that the command waited for; `peak_mb` is the largest single process."""

    wall_s: float
    cpu_s: float
    peak_mb: float


def run_parts(*parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, or all. Each gets a folder of its own, which is removed after it."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(by_name)}; by default all")
    names = parser.parse_args().parts or list(by_name)
    if unknown := [name for name in names if name not in by_name]:
        parser.error(f"there is no part {unknown[0]}, only {', '.join(by_name)}")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Path(scratch))


def generated(scratch: Path, name: str, write: Callable[[Path], object]) -> Path:
    """A folder of input, which `write` fills. If BENCH_INPUTS names a folder, it is kept there for the next time."""
    folder = Path(os.environ.get("BENCH_INPUTS", scratch), name)
    if not folder.exists():
        unfinished = folder.with_name(f"{name}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        write(unfinished)
        unfinished.rename(folder)
    return folder


def run(command: Sequence[object]) -> Cost:
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{errors.read().decode(errors='replace')}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def cold_report(path: Path, command: Sequence[str] = TRACELENS) -> Cost:
    with tempfile.TemporaryDirectory() as data_dir:
        return run([*command, "report", path, "--format", "json", "--data-dir", data_dir])


def medians(*contenders: Callable[[], Cost], repeats: int = REPEATS) -> list[Cost]:
    """The contenders take turns, so that a busy spell of the machine hits them all."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [
        Cost(
            statistics.median(cost.wall_s for cost in costs),
            statistics.median(cost.cpu_s for cost in costs),
            max(cost.peak_mb for cost in costs),
        )
        for costs in zip(*rounds, strict=True)
    ]


def at_most(work: str, measured: float, target: float, detail: str = "") -> None:
    _print_row(work, measured, f"at most {target:g}", measured <= target, detail)


def at_least(work: str, measured: float, target: float, detail: str = "") -> None:
    _print_row(work, measured, f"at least {target:g}", measured >= target, detail)


def _print_row(work: str, measured: float, target: str, is_met: bool, detail: str) -> None:
    figure = f"{measured:,.0f}" if measured >= 100 else f"{measured:.3g}"
    print(f"| {work} | {figure} | {target}{'' if is_met else ' (missed)'} | {detail} |", flush=True)
