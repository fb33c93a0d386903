"""Flight-recorder dumps, from a small simulation in which each device runs its rank's calls in order."""

import json
import pickle
from collections import Counter
from dataclasses import dataclass, field
from itertools import product

WORLD = "0"
START_NS = 1_750_000_000 * 10**9


@dataclass(frozen=True)
class Call:
    group: str
    operator: str = "all_reduce"
    size: int = 8
    dtype: str = "Float"
    # The global rank at the other end of a send or recv.
    peer: int | None = None


@dataclass
class Job:
    groups: dict[str, list[int]]
    programs: dict[int, list[Call]]
    descriptions: dict[str, str] = field(default_factory=dict)
    backend: str = "nccl"
    # How many unfinished calls a host enqueues.
    run_ahead: int = 1
    # By rank, the number of calls after which its host or its device stops.
    host_stops: dict[int, int] = field(default_factory=dict)
    device_stops: dict[int, int] = field(default_factory=dict)

    def dumps(self, *, buffer=2000, only_unfinished=False, timed_out=False, with_timing=False):
        finished = self._run()
        dumps = {rank: self._dump(rank, finished[rank], timed_out, with_timing) for rank in self.programs}
        for dump in dumps.values():
            dump["entries"] = [each for each in dump["entries"][-buffer:] if not (only_unfinished and each["retired"])]
        return dumps

    def _limit(self, rank):
        return min(len(self.programs[rank]), self.host_stops.get(rank, 10**9))

    def _run(self):
        done = dict.fromkeys(self.programs, 0)

        def current(rank):
            can_go_on = done[rank] < min(self._limit(rank), self.device_stops.get(rank, 10**9))
            return self.programs[rank][done[rank]] if can_go_on else None

        def ready_with(rank):
            if not (call := current(rank)):
                return []
            ranks = self.groups[call.group] if call.peer is None else [rank, call.peer]
            calls = [current(each) for each in ranks]
            if not all(each and each.group == call.group for each in calls):
                return []
            if call.peer is not None:
                return ranks if calls[1].peer == rank and calls[1].operator != call.operator else []
            return ranks if all(each.peer is None and each.operator == call.operator for each in calls) else []

        while ranks := next(filter(None, map(ready_with, self.programs)), None):
            for rank in ranks:
                done[rank] += 1
        return done

    def _dump(self, rank, finished, timed_out, with_timing):
        own = [name for name, members in self.groups.items() if rank in members]
        collectives, sends, status, entries = Counter(), Counter(), {}, []
        for record, call in enumerate(self.programs[rank][: min(self._limit(rank), finished + self.run_ahead)]):
            counter = collectives if call.peer is None else sends
            counter[call.group] += 1
            is_retired = record < finished or timed_out
            counters = status.setdefault(str(own.index(call.group)), {"last_completed_collective": -1})
            counters["last_enqueued_collective"] = counter[call.group]
            if is_retired:
                counters["last_completed_collective"] = counter[call.group]
            state = "completed" if record < finished and self.backend != "gloo" else "scheduled"
            if with_timing and record == finished and record < self.device_stops.get(rank, 10**9):
                state = "started"
            entries.append(
                {
                    "frames": [{"filename": "/job/train.py", "line": 10 + int(call.group), "name": call.operator}],
                    "record_id": record,
                    "pg_id": own.index(call.group),
                    "process_group": (call.group, self._description(call.group)),
                    "collective_seq_id": collectives[call.group],
                    "p2p_seq_id": sends[call.group],
                    "profiling_name": f"{self.backend}:{self._name(rank, call)}",
                    "time_created_ns": START_NS + 1000 * record,
                    "input_sizes": [[call.size]],
                    "input_dtypes": [call.dtype],
                    "state": state,
                    "retired": is_retired,
                    "timeout_ms": 600_000,
                    "is_p2p": call.peer is not None,
                }
            )
        config = {
            name: {"name": name, "desc": self._description(name), "ranks": str(self.groups[name])} for name in own
        }
        if self.backend == "gloo":
            config = {"": {"name": "", "desc": "", "ranks": "[]"}}
        return {"version": "2.10", "pg_config": config, "pg_status": status, "entries": entries}

    def _name(self, rank, call):
        if call.peer is None:
            return call.operator
        place = self.groups[call.group].index
        return f"{call.operator} {place(rank)}{'->' if call.operator == 'send' else '<-'}{place(call.peer)}"

    def _description(self, group):
        return "default_pg" if group == WORLD else self.descriptions.get(group, "undefined")


def one_group(ranks, calls, **options):
    return Job({WORLD: list(range(ranks))}, {rank: [Call(WORLD)] * calls for rank in range(ranks)}, **options)


def parallel_job(tensor=2, stages=1, data=2, steps=3, **options):
    """Each step sends two micro-batches down the pipeline and back, and then averages gradients and the loss."""
    places = list(product(range(stages), range(data), range(tensor)))
    groups = {WORLD: list(range(len(places)))}
    names = {}

    def along(axis, place):
        key = (axis, *place[:axis], *place[axis + 1 :])
        name = names.setdefault(key, str(len(names) + 1))
        groups[name] = [rank for rank, other in enumerate(places) if key == (axis, *other[:axis], *other[axis + 1 :])]
        return name

    programs = {}
    for rank, place in enumerate(places):
        pipeline, replicas, shards = (along(axis, place) for axis in range(3))
        before = rank - tensor * data if place[0] else None
        after = rank + tensor * data if place[0] < stages - 1 else None
        step = []
        for source, target in [(before, after)] * 2 + [(after, before)] * 2:
            step += [Call(pipeline, "recv", peer=source)] if source is not None else []
            step += [Call(shards, "_all_gather_base"), Call(shards)] if tensor > 1 else []
            step += [Call(pipeline, "send", peer=target)] if target is not None else []
        programs[rank] = [*step, Call(replicas), Call(WORLD)] * steps
    descriptions = {name: ("pipeline", "data", "tensor")[key[0]] for key, name in names.items()}
    return Job(groups, programs, descriptions, **options)


def write_dumps(folder, dumps, name="trace_rank_{}"):
    folder.mkdir(parents=True, exist_ok=True)
    for rank, dump in dumps.items():
        content = json.dumps(dump).encode() if name.endswith(".json") else pickle.dumps(dump, protocol=2)
        (folder / name.format(rank)).write_bytes(content)
    return folder
