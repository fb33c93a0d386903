"""Kineto events of training loops whose true step time is known. Times are microseconds."""

from samples.traces import kernel, launch, span, step

MS = 1000


def device_bound(steps=3, device_ms=20, host_ms=5, backlog_ms=0, first=1):
    """The host marks a step every `host_ms` and never waits, so the device falls ever further behind."""
    events, device_free = [], 10 + backlog_ms * MS
    if backlog_ms:
        events.append(kernel("gemm", 10, backlog_ms * MS, correlation=0))
    for number in range(first, first + steps):
        began = (number - first) * host_ms * MS
        events += [step(number, began, host_ms * MS), span("aten::mm", began + 1, 5), launch(began + 2, number)]
        events.append(kernel("gemm", device_free, device_ms * MS, correlation=number))
        device_free += device_ms * MS
    return events


def synchronous(lengths_ms, pause_ms=0, numbers=None, kernels=4):
    """Each step fills its mark with kernels. Marks leave out the pause before them."""
    events, now = [], 0
    for number, length_ms in zip(numbers or range(len(lengths_ms)), lengths_ms, strict=True):
        events.append(step(number, now, length_ms * MS))
        each = length_ms * MS // kernels
        for place in range(kernels):
            correlation = number * kernels + place + 1
            events += [span("aten::mm", now + 10 * place, 5), launch(now + 10 * place + 1, correlation)]
            events.append(kernel("gemm", now + 5 + place * each, each - 5, correlation=correlation))
        now += (length_ms + pause_ms) * MS
    return events


def unmarked(rounds, load_ms=30, work_ms=10, marker="enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
    """A loop without step marks: an annotation in which the device idles, then one kernel."""
    events = []
    for number in range(rounds):
        began = number * (load_ms + work_ms) * MS
        loaded = began + load_ms * MS
        events += [span(marker, began, load_ms * MS, "user_annotation"), span("aten::mm", loaded, 5)]
        events += [launch(loaded, number + 1), kernel("gemm", loaded, work_ms * MS, correlation=number + 1)]
    return events
