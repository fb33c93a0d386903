"""Small jobs played by their true rules, as Chrome traces. A job played with other durations checks a prediction.

Times are microseconds.
"""

from dataclasses import dataclass, field

from samples.traces import kernel, span, step, write_trace

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


@dataclass
class Rank:
    number: int
    events: list = field(default_factory=list)
    now: int = 0
    free_at: dict = field(default_factory=lambda: {7: 0, 20: 0})
    launches: int = 0

    def host(self, name, duration, category="cpu_op"):
        self.events.append(span(name, self.now, duration, category))
        self.now += duration + 2

    def launch(self, operator, stream):
        """When the work can start, and its correlation."""
        self.launches += 1
        self.events.append(span(operator, self.now, 30))
        self.events.append(span("cudaLaunchKernel", self.now + 20, 5, "cuda_runtime", correlation=self.launches))
        self.now += 32
        return max(self.now - 2, self.free_at[stream] + 1), self.launches

    def compute(self, operator, name, duration):
        start, correlation = self.launch(operator, 7)
        self.events.append(kernel(name, start, duration, correlation=correlation))
        self.free_at[7] = start + duration

    def synchronise(self):
        self.host("cudaDeviceSynchronize", max(*self.free_at.values(), self.now) + 5 - self.now, "cuda_runtime")


def write_job(folder, ranks, offsets=(), groups=()):
    listed = [{"pg_name": name, "pg_desc": purpose, "ranks": members} for name, purpose, members in groups]
    for rank in ranks:
        offset = offsets[rank.number] if offsets else 0
        events = [event | {"ts": event["ts"] + 10**6 + offset} for event in rank.events]
        header = {"world_size": len(ranks), "pg_config": listed or [{"pg_name": "0", "pg_size": len(ranks)}]}
        write_trace(folder / f"rank{rank.number}.json", events, rank=rank.number, distributedInfo=header)
    return folder


def gpu_job(count=2, steps=4, gemm=lambda rank, step: 1000, load=lambda rank, step: 100, transfer=300, pause=None):
    """Data parallel: load, four products, an all-reduce on its own stream, the optimiser, and a synchronisation."""
    ranks = [Rank(number) for number in range(count)]
    for number in range(steps):
        began, arrivals = [rank.now for rank in ranks], []
        for rank in ranks:
            rank.host(LOADER, load(rank.number, number), "user_annotation")
            if pause and (duration := pause(rank.number, number)):
                rank.host("Python GC", duration, "python_function")
            for _ in range(4):
                rank.compute("aten::mm", "gemm", gemm(rank.number, number))
            rank.host("cudaStreamWaitEvent", 2, "cuda_runtime")
            start, correlation = rank.launch("c10d::allreduce_", 20)
            arrivals.append((max(start, rank.free_at[7] + 1), correlation))
        end = max(start for start, _ in arrivals) + transfer
        for rank, (start, correlation), first in zip(ranks, arrivals, began, strict=True):
            rank.events.append(kernel(ALL_REDUCE, start, end - start, stream=20, correlation=correlation))
            rank.free_at = {7: end, 20: end}
            rank.host("cudaStreamWaitEvent", 2, "cuda_runtime")
            rank.compute("aten::_fused_adamw_", "adam", 200)
            rank.synchronise()
            rank.events.append(step(number, first, rank.now - first))
    return ranks


def cpu_job(count=2, steps=4, work=lambda rank, step: 20_000, transfer=1000, closes_late=0):
    """Over gloo: the main thread has no span while a worker runs the all-reduce."""
    ranks = [Rank(number) for number in range(count)]
    for number in range(steps):
        began = [rank.now for rank in ranks]
        for rank in ranks:
            rank.host("demo::block", work(rank.number, number))
            rank.host("c10d::allreduce_", 40)
        end = max(rank.now for rank in ranks) + transfer
        for rank, first in zip(ranks, began, strict=True):
            exchange = span("gloo:all_reduce", rank.now, end + closes_late - rank.now, "user_annotation")
            rank.events.append(exchange | {"tid": 101 + number % 2})
            rank.now = end + 60
            rank.host("Optimizer.step#SGD.step", 500, "user_annotation")
            rank.events.append(step(number, first, rank.now - first))
    return ranks


def pipeline_job(stage_times, batches=4, steps=3, names_peers=True):
    """GPipe with kernels only, one rank in each stage. A backward pass takes twice as long as its forward pass."""
    ranks = [Rank(number) for number in range(len(stage_times))]

    def send(sender, receiver):
        end = max(sender.now, receiver.now) + 50
        for rank, operator, key, peer in (
            (sender, "send", "Dst Rank", receiver),
            (receiver, "recv", "Src Rank", sender),
        ):
            described = {"Collective name": operator, "Process Group Name": "1", key: peer.number}
            arguments = described if names_peers else {"Collective name": "coalesced", "Process Group Name": "1"}
            rank.events.append(kernel("ncclDevKernel_SendRecv", rank.now, end - rank.now, stream=20, **arguments))
            rank.now = end

    for number in range(steps):
        first = ranks[0].now
        for name, factor, order in (("forward", 1, ranks), ("backward", 2, ranks[::-1])):
            for _ in range(batches):
                for rank, following in zip(order, [*order[1:], None], strict=True):
                    rank.events.append(kernel(name, rank.now, factor * stage_times[rank.number]))
                    rank.now += factor * stage_times[rank.number]
                    if following:
                        send(rank, following)
        end = max(rank.now for rank in ranks) + 100
        for rank in ranks:
            described = {"Collective name": "allreduce", "Process Group Name": "0"}
            rank.events.append(kernel(ALL_REDUCE, rank.now, end - rank.now, stream=21, **described))
            rank.events.append(step(number, first, end - first))
            rank.now = end
    return ranks


def write_pipeline(folder, ranks, offsets=()):
    everyone = list(range(len(ranks)))
    return write_job(folder, ranks, offsets, [("0", "default_pg", everyone), ("1", "pp", everyone)])


def step_ns(ranks, steps):
    """The true mean step."""
    return max(rank.now for rank in ranks) * 1000 / steps
