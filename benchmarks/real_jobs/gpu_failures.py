"""Jobs that run out of GPU memory or hang, and what PyTorch leaves of them: snapshots and flight-recorder dumps."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.distributed as dist
from gpu_workloads import noise, trainer, transformer
from processes import Place
from torch import Tensor
from torch.profiler import profile

MIB = 2**20


@contextlib.contextmanager
def snapshot(folder: Path, with_trace: bool = False) -> Iterator[None]:
    """Dumps a snapshot when the body ends or runs out of memory."""
    torch.cuda.memory._record_memory_history(max_entries=100_000)
    profiler = profile(profile_memory=True, record_shapes=True, with_stack=True)
    with profiler if with_trace else contextlib.nullcontext():
        try:
            yield
        except torch.OutOfMemoryError as error:
            print(f"{folder.name}: {error}")
        finally:
            torch.cuda.memory._dump_snapshot(str(folder / "snapshot.pickle"))
    if with_trace:
        profiler.export_chrome_trace(str(folder / "rank0.pt.trace.json"))


def train_steps(place: Place, folder: Path, batch: int = 4, leak: bool = False) -> None:
    kept: list[Tensor] = []

    def remember_batch(tokens: Tensor) -> None:
        kept.append(tokens.float())

    with snapshot(folder):
        train = trainer(transformer())
        for _ in range(12):
            tokens = noise(batch, 1024, 2048)
            train(tokens)
            if leak:
                remember_batch(tokens)


def outgrow_memory(place: Place, folder: Path) -> None:
    with snapshot(folder, with_trace=True):
        train = trainer(transformer(fused=False))
        for length in (1024, 1024, 11264):
            train(noise(6, length, 2048))


def fragment(place: Place, folder: Path, expandable: bool = False) -> None:
    """Under a limit of 4 GiB, asks for 1.25 GiB while 1.5 GiB of a 3 GiB segment is free in pieces of 64 MiB."""
    torch.cuda.memory._set_allocator_settings(f"expandable_segments:{expandable}")
    torch.cuda.set_per_process_memory_fraction(4096 * MIB / torch.cuda.get_device_properties(0).total_memory)

    def buffer(mebibytes: int) -> Tensor:
        return torch.zeros(mebibytes * MIB, device="cuda", dtype=torch.uint8)

    with snapshot(folder, with_trace=True):
        buffer(3072)
        pieces = [buffer(64) for _ in range(48)]
        del pieces[::2]
        buffer(1280)


def run_collectives(place: Place, folder: Path, absent_rank: int | None = None, odd_rank: int | None = None) -> None:
    """Five healthy rounds, then an all-reduce that one rank may skip, or replace by a broadcast."""
    os.environ["TORCH_FR_BUFFER_SIZE"] = "2000"
    place.join("nccl")
    gradients = noise(1024, 256)
    gathered = noise(place.world_size * 1024, 256)
    for _ in range(5):
        dist.all_reduce(gradients)
        dist.all_gather_into_tensor(gathered, gradients)
        dist.broadcast(gradients, 0)
    torch.cuda.synchronize()
    if place.rank == odd_rank:
        dist.broadcast(gradients, 0, async_op=True)
    elif place.rank != absent_rank:
        dist.all_reduce(gradients, async_op=True)
    time.sleep(2)
    (folder / f"nccl_trace_rank_{place.rank}").write_bytes(torch._C._distributed_c10d._dump_nccl_trace())
    # Every rank dumps before any ends its kernels.
    time.sleep(1)
    dist.distributed_c10d._abort_process_group()
