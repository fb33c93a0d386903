"""Records small real jobs on one NVIDIA GPU: each planted fault beside its fixed twin, and jobs that die.

Run it with an interpreter that has PyTorch for CUDA. It needs no TraceLens. Each job gets a folder, and README.md
lists what is planted and the step time measured without the profiler.
"""

import argparse
import fnmatch
import gc
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gpu_failures as failures
import gpu_workloads as work
import torch
import torch._dynamo  # Optimizers import it, which takes seconds; here that happens once, before the forks.
from gpu_workloads import Step
from processes import Place, run_ranks
from torch.profiler import profile, record_function, schedule

PROFILED_STEPS = 6
STEP_TIMES = "step_times"


@dataclass(frozen=True)
class Job:
    name: str
    planted: str
    build: Callable[[], Step]
    twin: str = ""
    stacks: bool = False
    sync_events: bool = False
    marks: bool = True
    backend: str = ""
    world_size: int = 1

    def record(self, place: Place, folder: Path) -> None:
        if self.backend:
            place.join(self.backend)
        step = self.build()
        step_ms = unprofiled_step_ms(step)
        self.profile_steps(step).export_chrome_trace(str(folder / f"rank{place.rank}.pt.trace.json"))
        if place.rank == 0:
            (folder.parent / STEP_TIMES / self.name).write_text(json.dumps(step_ms))
        if self.backend:
            torch.distributed.destroy_process_group()

    def profile_steps(self, step: Step) -> profile:
        settings = torch.profiler._ExperimentalConfig(
            enable_cuda_sync_events=self.sync_events, record_python_gc_info=self.stacks
        )
        plan = schedule(wait=0, warmup=2, active=PROFILED_STEPS, repeat=1) if self.marks else None
        with profile(schedule=plan, record_shapes=True, with_stack=self.stacks, experimental_config=settings) as result:
            for _ in range(PROFILED_STEPS + 2 if self.marks else PROFILED_STEPS):
                step()
                if self.marks:
                    result.step()
        return result


@dataclass(frozen=True)
class Special:
    """A job that writes its own files."""

    name: str
    planted: str
    record: Callable[[Place, Path], None]
    twin: str = ""
    world_size: int = 1


def unprofiled_step_ms(step: Step) -> float:
    """The median of three rounds of eight steps, after one round of warm-up."""
    rounds = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(8):
            step()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / 8 * 1000)
    return statistics.median(rounds[1:])


def record_capture_and_replay(place: Place, folder: Path) -> None:
    """The layout of inference servers: the capture's trace lies in a folder beside that of the replays."""
    step = work.decoding()
    work.warm_up_for_capture(step)
    with profile(record_shapes=True, with_stack=True) as profiler, record_function("capture_32_FULL"):
        replay = work.capture(step)
    (folder / "capture_traces").mkdir(exist_ok=True)
    profiler.export_chrome_trace(str(folder / "capture_traces" / "graph_capture_rank0.pt.trace.json"))

    def decode() -> None:
        with record_function("execute_context_0(0)_generation_32(32)"):
            replay()
        torch.cuda.synchronize()

    Job(folder.name, "", lambda: decode, marks=False).record(place, folder)


def jobs() -> list[Job | Special]:
    detailed = partial(Job, stacks=True, sync_events=True)
    unfused = partial(work.attention, fused=False)
    fp32 = partial(work.products, torch.float32)
    slow_host = partial(work.logged, partial(work.prepare_metadata, 0.02))
    gloo = partial(Job, backend="gloo", world_size=2)
    nccl = partial(Job, backend="nccl", world_size=2)
    late_rank = partial(work.data_parallel, late_s=0.03)
    heavy_rank = partial(work.data_parallel, rows_of_last_rank=262144)
    collectives = failures.run_collectives
    return [
        Job("healthy", "Nothing: bf16, causal SDPA, and a host that runs ahead", work.attention),
        detailed("healthy-stacks", "Nothing", work.attention),
        Job(
            "more-device-work", "A batch 30% larger; the host runs ahead", partial(work.attention, batch=13), "healthy"
        ),
        Job("no-marks", "Nothing: six steps without marks", work.attention, marks=False),
        detailed("slow-loader", "30 ms in the dataset", partial(work.loading, 0.03), "fast-loader"),
        Job("slow-loader-workers", "70 ms in each of 2 workers", partial(work.loading, 0.07, 2), "fast-loader"),
        Job("slow-loader-no-marks", "30 ms in the dataset", partial(work.loading, 0.03), "fast-loader", marks=False),
        detailed("fast-loader", "Nothing: 1 ms in the dataset", partial(work.loading, 0.001)),
        detailed("item", "`.item()` in `log_loss`, 8 times a step", partial(work.reading_losses, True), "no-item"),
        detailed("no-item", "Nothing", partial(work.reading_losses, False)),
        Job("item-plain", "`.item()` 8 times a step", partial(work.reading_losses, True), "no-item-plain"),
        Job("no-item-plain", "Nothing", partial(work.reading_losses, False)),
        detailed(
            "pageable-copy", "A blocking copy of 84 MB in `to_device`", partial(work.copying, False), "pinned-copy"
        ),
        detailed("pinned-copy", "A pinned copy on the compute stream", partial(work.copying, True), "prefetched-copy"),
        detailed("prefetched-copy", "Nothing: a pinned copy on a side stream", partial(work.copying, True, True)),
        Job("tiny-kernels", "Launch-bound: 4 tiny micro-batches", partial(work.tiny_kernels, 4), "tiny-kernels-graph"),
        Job(
            "tiny-kernels-one-batch", "The same samples in one batch; still launch-bound", partial(work.tiny_kernels, 1)
        ),
        Job("tiny-kernels-graph", "The 4 micro-batches as a CUDA graph", lambda: work.graphed(work.tiny_kernels(4))),
        Job("unfused-causal-attention", "bmm, mask, softmax, bmm", unfused, "healthy", stacks=True),
        Job("unfused-attention", "bmm, softmax, bmm", partial(unfused, causal=False), "sdpa"),
        Job("sdpa", "Nothing: SDPA that is not causal", partial(work.attention, causal=False)),
        Job("fp32", "fp32 products without tensor cores", fp32, "tf32"),
        Job("tf32", "tf32 products", partial(fp32, tf32=True), "bf16"),
        Job("bf16", "Nothing: products of width 4096", work.products),
        Job("misaligned", "bf16 products of width 4095", partial(work.products, width=4095), "bf16"),
        Job("nchw", "NCHW convolutions", partial(work.convolutions, torch.contiguous_format), "channels-last"),
        Job("channels-last", "Nothing", partial(work.convolutions, torch.channels_last)),
        Job(
            "unfused-optimizer",
            "AdamW, one parameter at a time",
            partial(work.many_parameters, False),
            "fused-optimizer",
        ),
        Job("fused-optimizer", "Nothing", partial(work.many_parameters, True)),
        Job("elementwise", "Chains in `gated_activation`", partial(work.elementwise, False), "compiled", stacks=True),
        Job("compiled", "Nothing: the chains under `torch.compile`", partial(work.elementwise, True), stacks=True),
        detailed("logged", "Nothing: one `.item()` a step", work.logged),
        detailed("empty-cache", "`empty_cache` in each step", partial(work.logged, torch.cuda.empty_cache), "logged"),
        detailed("gc", "`gc.collect` in each step", work.collecting_garbage, "logged"),
        detailed("slow-host", "20 ms of Python in `prepare_metadata`", slow_host, "logged"),
        Job("slow-host-plain", "20 ms of Python, and no stacks to show it", slow_host, "logged"),
        Job("extra-work", "4 products under `extra_work`", partial(work.extra_kernels, 4), "no-extra-work"),
        Job("half-extra-work", "2 products under `extra_work`", partial(work.extra_kernels, 2), "no-extra-work"),
        Job("no-extra-work", "Nothing", partial(work.extra_kernels, 0)),
        Job("hidden-work", "`extra_work` on a side stream", partial(work.extra_kernels, 8, True), "no-extra-work"),
        detailed("hidden-work-syncs", "As `hidden-work`", partial(work.extra_kernels, 8, True), "no-extra-work"),
        detailed(
            "outlasting-work", "5 times `hidden-work`", partial(work.extra_kernels, 40, True), "hidden-work-syncs"
        ),
        Job("grouped-products", "Two calls of 274.9 GFLOP in bf16", work.grouped_products),
        Job("scaled-products", "Two calls of 1,099.5 GFLOP in fp8, one grouped", work.scaled_products),
        Special("graph-capture", "Replays, with the capture beside them", record_capture_and_replay, "graph-eager"),
        Job("graph-eager", "The captured step, run eagerly", work.decoding, stacks=True),
        Special("memory-healthy", "Nothing: 12 steps", failures.train_steps),
        Special("memory-larger", "Twice the batch", partial(failures.train_steps, batch=8), "memory-healthy"),
        Special("memory-leak", "`remember_batch` keeps 32 MiB a step", partial(failures.train_steps, leak=True)),
        Special("memory-oom", "Unfused attention on a long sequence", failures.outgrow_memory),
        Special("memory-fragmented", "1.5 GiB free in pieces, 1.25 refused", failures.fragment, "memory-expandable"),
        Special("memory-expandable", "Nothing: expandable segments", partial(failures.fragment, expandable=True)),
        gloo("gloo-healthy", "Nothing: DDP, two ranks on one GPU", work.data_parallel),
        gloo("gloo-late-rank", "30 ms of Python on rank 1", late_rank, "gloo-healthy"),
        gloo("gloo-heavy-rank", "16 times the batch on rank 1", heavy_rank, "gloo-healthy"),
        Job("nccl-one-rank", "Nothing: DDP in a world of one", work.data_parallel, backend="nccl"),
        Special("nccl-dump-one-rank", "Nothing", collectives),
        nccl("nccl-healthy", "Nothing: DDP, two ranks on one GPU, over loopback", work.data_parallel),
        nccl("nccl-late-rank", "30 ms of Python on rank 1", late_rank, "nccl-healthy", sync_events=True),
        nccl("nccl-heavy-rank", "16 times the batch on rank 1", heavy_rank, "nccl-healthy"),
        Special("nccl-dump-healthy", "Nothing", collectives, world_size=3),
        Special("nccl-dump-hang", "Rank 1 skips collective 16", partial(collectives, absent_rank=1), world_size=3),
        Special("nccl-dump-mismatch", "Rank 2 broadcasts at 16", partial(collectives, odd_rank=2), world_size=3),
    ]


def write_readme(out: Path) -> None:
    step_ms = {file.name: f"{json.loads(file.read_text()):.2f}" for file in (out / STEP_TIMES).iterdir()}
    lines = [
        f"Recorded with PyTorch {torch.__version__}. Step times are measured without the profiler.\n",
        "| Job | Planted | Step, ms | Twin | Its step, ms | Stacks | Sync events |",
        "|---|---|--:|---|--:|---|---|",
    ]
    for job in jobs():
        if not any((out / job.name).glob("*")):
            continue
        settings = [job.stacks, job.sync_events] if isinstance(job, Job) else [False, False]
        cells = [job.name, job.planted, step_ms.get(job.name, ""), job.twin, step_ms.get(job.twin, "")]
        cells += ["yes" if is_on else "" for is_on in settings]
        lines.append(f"| {' | '.join(cells)} |")
    (out / "README.md").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs on the jobs' names")
    arguments = parser.parse_args()
    (arguments.out / STEP_TIMES).mkdir(parents=True, exist_ok=True)
    # A chance collection of PyTorch's own objects would be a fault that nobody planted.
    gc.disable()
    for job in jobs():
        if not any(fnmatch.fnmatch(job.name, pattern) for pattern in arguments.patterns):
            continue
        folder = arguments.out / job.name
        folder.mkdir(exist_ok=True)
        start = time.monotonic()
        finished = run_ranks(partial(job.record, folder=folder), job.world_size, timeout_s=45)
        print(f"{job.name}: {'recorded' if finished else 'FAILED'} in {time.monotonic() - start:.0f} s", flush=True)
    write_readme(arguments.out)


if __name__ == "__main__":
    main()
