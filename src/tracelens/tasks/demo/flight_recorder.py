"""Flight-recorder dumps of a tensor- and data-parallel job in which one rank stops."""

import json
import pickle
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from tracelens.tasks.demo.base import DemoRun
from tracelens.tasks.demo.memory_snapshot import frame

_START_NS = 1_750_000_000 * 10**9
_C10D = "/venv/site-packages/torch/distributed/distributed_c10d.py"


class _Call(NamedTuple):
    purpose: str
    operator: str
    elements: int
    place: dict[str, object]


_LAYER = [
    _Call("tensor_parallel", "_all_gather_base", 2**21, frame("/job/layers.py", 48, "gather_input")),
    _Call("tensor_parallel", "_reduce_scatter_base", 2**23, frame("/job/layers.py", 73, "scatter_output")),
]
_STEP = [
    *_LAYER * 4,
    _Call("data_parallel", "all_reduce", 2**24, frame("/job/train.py", 81, "average_gradients")),
    _Call("default_pg", "all_reduce", 1, frame("/job/train.py", 88, "log_loss")),
]
_OUTER = frame("/job/train.py", 102, "main")


@dataclass(frozen=True)
class HungJob:
    """The culprit never begins the last step. Its tensor-parallel peers wait for it, and all other ranks for them."""

    ranks: int
    tensor_parallel: int
    culprit: int
    # Whole steps before the last.
    steps: int

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for rank in range(self.ranks):
            (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(self._dump(rank), protocol=2))

    def _groups(self, rank: int) -> dict[str, tuple[str, range]]:
        """By purpose, the name and the members."""
        replica, shard = divmod(rank, self.tensor_parallel)
        first = replica * self.tensor_parallel
        return {
            "default_pg": ("0", range(self.ranks)),
            "data_parallel": (str(1 + shard), range(shard, self.ranks, self.tensor_parallel)),
            "tensor_parallel": (str(1 + self.tensor_parallel + replica), range(first, first + self.tensor_parallel)),
        }

    def _dump(self, rank: int) -> dict[str, object]:
        groups = self._groups(rank)
        ids = {purpose: number for number, purpose in enumerate(groups)}
        before = self.steps * len(_STEP)
        is_peer = self.culprit in groups["tensor_parallel"][1]
        # The host runs ahead of the device, until it needs a result.
        enqueued = before if rank == self.culprit else before + (3 if is_peer else len(_STEP))
        finished = before if is_peer else before + len(_STEP) - 2
        stacks = {call.operator: frame(_C10D, 2900, call.operator) for call in _STEP}
        status = {number: {"last_enqueued_collective": 0, "last_completed_collective": 0} for number in ids.values()}
        entries = []
        for record, call in enumerate(islice(cycle(_STEP), enqueued)):
            counters = status[ids[call.purpose]]
            counters["last_enqueued_collective"] += 1
            counters["last_completed_collective"] += record < finished
            entries.append(
                {
                    "frames": [stacks[call.operator], call.place, _OUTER],
                    "record_id": record,
                    "pg_id": ids[call.purpose],
                    "process_group": (groups[call.purpose][0], call.purpose),
                    "collective_seq_id": counters["last_enqueued_collective"],
                    "p2p_seq_id": 0,
                    "profiling_name": f"nccl:{call.operator}",
                    "time_created_ns": _START_NS + record * 4_000_000 + rank,
                    "input_sizes": [[call.elements]],
                    "input_dtypes": ["BFloat16"],
                    "state": "completed" if record < finished else "scheduled",
                    "retired": record < finished,
                    "timeout_ms": 600_000,
                    "is_p2p": False,
                }
            )
        return {
            "version": "2.10",
            "pg_config": {
                name: {"name": name, "desc": purpose, "ranks": json.dumps(list(members))}
                for purpose, (name, members) in groups.items()
            },
            "pg_status": {str(number): counters for number, counters in status.items()},
            "entries": entries,
        }


RUNS = [
    DemoRun(
        "synthetic-hang",
        "Rank 21 of 32 never begins its step. Its tensor-parallel peers wait for it, and all other ranks for them.",
        HungJob(ranks=32, tensor_parallel=4, culprit=21, steps=5).write,
    )
]
