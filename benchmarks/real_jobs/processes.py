"""Runs the ranks of a job in forked processes, so that PyTorch is imported once and a failure costs one job."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch.distributed as dist


@dataclass(frozen=True)
class Place:
    """One process's place in its job."""

    rank: int
    world_size: int
    rendezvous: str

    def join(self, backend: str) -> None:
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
        # NCCL refuses two ranks on one GPU of one host, so each rank poses as a host of its own.
        os.environ["NCCL_HOSTID"] = f"host{self.rank}"
        dist.init_process_group(backend, init_method=self.rendezvous, rank=self.rank, world_size=self.world_size)


def run_ranks(work: Callable[[Place], None], world_size: int, timeout_s: float = 90) -> bool:
    """Whether every rank finished in time and without an error."""
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as scratch:
        places = [Place(rank, world_size, f"file://{scratch}/store") for rank in range(world_size)]
        ranks = [fork.Process(target=work, args=(place,)) for place in places]
        for rank in ranks:
            rank.start()
        deadline = time.monotonic() + timeout_s
        for rank in ranks:
            rank.join(max(deadline - time.monotonic(), 0))
            rank.kill()
            rank.join()
    return all(rank.exitcode == 0 for rank in ranks)
