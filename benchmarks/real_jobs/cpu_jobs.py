"""Records real PyTorch jobs on CPU, over gloo on loopback: each planted fault between two runs of its twin.

Run it with an interpreter that has PyTorch. It needs no TraceLens; real_diagnosis.py scores the folder.
"""

import argparse
import gc
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch._dynamo  # Optimizers import it, which takes seconds; here that happens once, before the forks.
import torch.distributed as dist
from plans import ROWS, Case, Job, Measurement, plan_case
from processes import Place, run_ranks
from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.profiler import ProfilerActivity, profile, schedule
from torch.utils.data import DataLoader, Dataset

WARM_UP_STEPS = 2
SCHEDULES = {"GPipe": ScheduleGPipe, "1F1B": Schedule1F1B}


def wait_for_rows(rows: Tensor, seconds_per_row: float) -> Tensor:
    time.sleep(len(rows) * seconds_per_row)
    return rows.clone()


OPERATORS = torch.library.Library("bench", "DEF")
for operator in ("layer", "layer_backward"):
    OPERATORS.define(f"{operator}(Tensor rows, float seconds_per_row) -> Tensor")
    OPERATORS.impl(operator, wait_for_rows, "CPU")


class TimedWait(torch.autograd.Function):
    """Stands for a device. As in a real layer, backward takes twice as long as forward."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, rows: Tensor, seconds_per_row: float) -> Tensor:
        context.seconds_per_row = seconds_per_row
        return torch.ops.bench.layer(rows, seconds_per_row / 3)

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.bench.layer_backward(gradient, context.seconds_per_row * 2 / 3), None


class WaitingLayer(nn.Module):
    def __init__(self, seconds_per_row: float) -> None:
        super().__init__()
        self.seconds_per_row = seconds_per_row

    def forward(self, rows: Tensor) -> Tensor:
        return TimedWait.apply(rows, self.seconds_per_row)


def model_of(job: Job, rank: int) -> nn.Module:
    width, layers = width_of(job), range(job.layers_by_stage[rank // job.replicas])
    if job.computes:
        return nn.Sequential(*(nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in layers))
    seconds_per_row = job.layer_ms / 1000 / ROWS * slowdown_of(job, rank)
    # The one small product gives the optimizer and the all-reduce a parameter.
    return nn.Sequential(nn.Linear(width, width, bias=False), *(WaitingLayer(seconds_per_row) for _ in layers))


def width_of(job: Job) -> int:
    if not job.computes:
        return 4
    # A micro-batch must hold enough work to outweigh the cost of scheduling it.
    return 384 if job.schedule else 224


def slowdown_of(job: Job, rank: int) -> float:
    return job.slowdown if rank in job.slow_ranks else 1


def planned_step(job: Job, step: int) -> int:
    """A step's place in the plan's lists. Warm-up steps borrow the last ones."""
    return (step - WARM_UP_STEPS) % job.steps


class Batches(Dataset[Tensor]):
    def __init__(self, job: Job, rank: int) -> None:
        self.job = job
        self.load_s = job.load_ms / 1000 if rank in job.starved_ranks else 0
        # A real processor cannot be slowed by a chosen factor, so a slow rank that computes gets more rows.
        rows = round(ROWS * slowdown_of(job, rank)) if job.computes else ROWS
        self.rows_by_step = job.rows_by_rank_and_step[rank] if job.rows_by_rank_and_step else [rows] * job.steps
        self.samples = torch.randn(max(self.rows_by_step), width_of(job))

    def __len__(self) -> int:
        return WARM_UP_STEPS + self.job.steps

    def __getitem__(self, step: int) -> Tensor:
        if self.load_s:
            time.sleep(self.load_s)
        return self.samples[: self.rows_by_step[planned_step(self.job, step)]]


def data_parallel_pass(model: nn.Module) -> Callable[[Tensor], None]:
    replicated = nn.parallel.DistributedDataParallel(model)
    return lambda batch: replicated(batch).mean().backward()


def pipeline_pass(model: nn.Module, job: Job, rank: int) -> Callable[[Tensor], None]:
    stage = rank // job.replicas
    ranks = torch.arange(job.world_size).view(job.stages, job.replicas)
    pipeline_group = None
    if job.replicas > 1:
        pipeline_group, _ = dist.new_subgroups_by_enumeration(ranks.T.tolist())
        replica_group, _ = dist.new_subgroups_by_enumeration(ranks.tolist())
        model = nn.parallel.DistributedDataParallel(model, process_group=replica_group)
    shape = (ROWS // job.micro_batches, width_of(job))
    inputs, outputs = torch.empty(shape, requires_grad=stage > 0), torch.empty(shape, requires_grad=True)
    own_stage = PipelineStage(model, stage, job.stages, torch.device("cpu"), inputs, outputs, group=pipeline_group)
    order = SCHEDULES[job.schedule](own_stage, job.micro_batches, loss_fn=nn.functional.mse_loss)

    def run(batch: Tensor) -> None:
        if stage == 0:
            order.step(batch)
        elif stage == job.stages - 1:
            order.step(target=batch, return_outputs=False)
        else:
            order.step()

    return run


def train(job: Job, rank: int, folder: Path | None) -> float:
    """The mean of the profiled steps, in ns. The trace is kept if a folder is given."""
    model = model_of(job, rank)
    forward_and_backward = pipeline_pass(model, job, rank) if job.schedule else data_parallel_pass(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    heap: list[list[int]] = [[] for _ in range(job.heap_objects)]
    starts, ends = [time.perf_counter_ns()], []
    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=1, warmup=WARM_UP_STEPS - 1, active=job.steps, repeat=1),
        record_shapes=job.shapes,
        with_stack=job.stacks,
        experimental_config=torch.profiler._ExperimentalConfig(record_python_gc_info=job.stacks),
    ) as profiler:
        for step, batch in enumerate(DataLoader(Batches(job, rank), batch_size=None)):
            if job.collecting_rank_by_step and job.collecting_rank_by_step[planned_step(job, step)] == rank:
                gc.collect()
            forward_and_backward(batch)
            optimizer.step()
            optimizer.zero_grad()
            ends.append(time.perf_counter_ns())
            profiler.step()
            starts.append(time.perf_counter_ns())
    del heap
    if folder:
        folder.mkdir(exist_ok=True)
        profiler.export_chrome_trace(str(folder / f"rank{rank}.pt.trace.json"))
    dist.barrier()
    return (ends[-1] - starts[WARM_UP_STEPS]) / job.steps


def record(place: Place, case: Case, folder: Path) -> None:
    torch.set_num_threads(1)
    place.join("gloo")
    before_ns = train(case.fixed, place.rank, None)
    faulty_ns = train(case.faulty, place.rank, folder / "faulty")
    after_ns = train(case.fixed, place.rank, folder / "fixed")
    if place.rank == 0:
        Measurement(faulty_ns, before_ns, after_ns, os.getloadavg()[0]).save(folder)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cases", type=int, default=30)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    # Collections happen only where they are planted, and walk only the planted heap.
    gc.disable()
    gc.freeze()
    os.environ["KINETO_LOG_LEVEL"] = "6"  # Silent.
    failed = []
    for number in range(arguments.cases):
        case = plan_case(arguments.seed, number)
        folder = arguments.out / f"{number:02}-{case.code}"
        if (folder / "case.json").exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        if run_ranks(partial(record, case=case, folder=folder), case.faulty.world_size):
            case.save(folder)
        else:
            failed.append(folder.name)
    sys.exit(f"Not recorded: {', '.join(failed)}. Run again to record only those." if failed else 0)


if __name__ == "__main__":
    main()
