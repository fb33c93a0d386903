"""The cost of a replay: a what-if on many ranks and on one large step, and the findings' share of a cold report."""

import tempfile
import time
from pathlib import Path

from big_trace import write_big_trace
from measure import at_most, cold_report
from tracelens import Workspace
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

LIMIT_S = 5
# An operator of a synthetic trace makes four events that the replay reads.
EVENTS_PER_OPERATOR = 4


def cpu_seconds(path: Path, data_dir: Path, analysis: str, **parameters: object) -> float:
    """Of the first question to a run that has been loaded."""
    with Workspace(path, data_dir=data_dir) as workspace:
        run = workspace.run().load()
        began = time.process_time()
        run.analyse(analysis, **parameters)
        return time.process_time() - began


def print_growth(subject: str, seconds: dict[int, float]) -> None:
    small, large = seconds
    at_most(f"What-if on {large:,} {subject}: CPU time, s", seconds[large], LIMIT_S)
    growth = seconds[large] / large / (seconds[small] / small)
    at_most(f"The same: time for each, over that with {small:,}", growth, 1.3, f"{seconds[small]:.2f} s with {small:,}")


def many_ranks(scratch: Path) -> None:
    seconds = {}
    for ranks in (256, 1024):
        plan = Plan(ranks=ranks, stages=2, steps=4, fault="slow_rank", culprit=5)
        write_torch_npu_job(plan, job := scratch / f"ranks-{ranks}", with_timeline=False)
        seconds[ranks] = cpu_seconds(job, scratch / "data", "what-if", like_peers=5)
    print_growth("ranks", seconds)


def one_large_step(scratch: Path) -> None:
    seconds = {}
    for events in (250_000, 1_000_000):
        operators = events // EVENTS_PER_OPERATOR
        trace = scratch / f"step-{events}.json"
        write_big_trace(trace, "kineto", 0, operators_per_step=operators)
        seconds[events] = cpu_seconds(trace, scratch / "data", "what-if", scale=["aten::mm=0.5"])
        trace.unlink()
    print_growth("events in one step", seconds)


def findings_share(scratch: Path) -> None:
    write_big_trace(trace := scratch / "trace.json", "kineto", 300)
    cold_s, findings_s = cold_report(trace).cpu_s, cpu_seconds(trace, scratch / "data", "findings")
    detail = f"{findings_s:.2f} s of {cold_s:.1f} s"
    at_most("300 MB trace: the findings' share of a cold report's CPU time", findings_s / cold_s, 0.08, detail)


def main() -> None:
    for measure in (many_ranks, one_large_step, findings_share):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))


if __name__ == "__main__":
    main()
