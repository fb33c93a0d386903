"""A small job on one GPU, written as it runs: the host's clock and the stream advance by themselves.

Times are microseconds.
"""

import contextlib
import itertools

from samples.traces import HOST, kernel, span, write_trace

H100 = "NVIDIA H100 80GB HBM3"
BF16 = "c10::BFloat16"
LAUNCH_US = 5


class Job:
    def __init__(self):
        self.events = []
        self.now = 1000
        self.device_free = 0
        self.thread = HOST["tid"]
        self._ids = itertools.count(1)

    def wait(self, us):
        self.now += us

    @contextlib.contextmanager
    def within(self, name, cat="cpu_op", **args):
        event = span(name, self.now, 0, cat, **args) | {"tid": self.thread}
        self.events.append(event)
        yield
        event["dur"] = self.now - event["ts"]

    def step(self, number):
        return self.within(f"ProfilerStep#{number}", "user_annotation")

    def annotation(self, name):
        return self.within(name, "user_annotation")

    def frame(self, name):
        return self.within(name, "python_function")

    def module(self, name):
        return self.frame(f"nn.Module: {name}")

    def call(self, name, us, **args):
        with self.within(name, "cuda_runtime", **args):
            self.wait(us)

    def launch(self, name, us, cat="kernel", call="cudaLaunchKernel", delay=0):
        """The work starts when its launch has returned and the stream is free, and `delay` after that."""
        correlation = next(self._ids)
        self.call(call, LAUNCH_US, correlation=correlation)
        start = max(self.now, self.device_free) + delay
        self.events.append(kernel(name, start, us, cat=cat, correlation=correlation))
        self.device_free = start + us

    def operator(self, name, us, *dims, kernel="kernel", dtype=BF16, values=None, **args):
        """An operator that launches one kernel of `us`."""
        inputs = {"Input Dims": list(dims), "Input type": [dtype] * len(dims)} if dims else {}
        with self.within(name, **inputs, **({"Concrete Inputs": values} if values else {}), **args):
            self.launch(kernel, us)

    def synchronise(self, call="cudaStreamSynchronize"):
        self.call(call, max(self.device_free - self.now, 0) + 1)

    @contextlib.contextmanager
    def on_thread(self, thread):
        before, self.thread = self.thread, thread
        yield
        self.thread = before

    def flow(self, phase, number):
        ends = {"ph": phase, "cat": "fwdbwd", "name": "fwdbwd", "id": number, "ts": self.now}
        self.events.append(ends | HOST | {"tid": self.thread})

    def write(self, folder, device=H100, rank=None):
        devices = [{"id": 0, "name": device, "totalGlobalMem": 80 * 2**30}]
        return write_trace(folder / f"rank{rank or 0}.json", self.events, rank, deviceProperties=devices)
