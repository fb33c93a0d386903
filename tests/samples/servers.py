"""Kineto events of inference servers. Times are microseconds."""

from samples.traces import kernel, launch, operator, span

MS = 1000


def vllm_mark(prompt, new):
    return f"execute_context_{int(prompt > 0)}({prompt})_generation_{new}({new})"


def served(steps, pause_ms=0):
    """Each step is a mark's name and its milliseconds, which one kernel fills."""
    events, now = [], 0
    for number, (name, length_ms) in enumerate(steps, 1):
        length = round(length_ms * MS)
        events += [span(name, now, length, "user_annotation"), span("aten::mm", now + 1, 5), launch(now + 2, number)]
        events.append(kernel("gemm", now + 10, length - 10, correlation=number))
        now += length + pause_ms * MS
    return events


def captured(batch, graphs, names_kernels=True):
    """Each graph lists its launches as (module, kernel). Each is a product of [batch, 8] and [8, 4]."""
    events, now = [], 10
    for graph in graphs:
        events.append(span("hipStreamBeginCapture", now, 1, "cuda_runtime"))
        for module, name in graph:
            now += 20
            events.append(span(f"nn.Module: {module}_0", now, 15, "python_function"))
            events.append(operator("aten::mm", now + 1, 10, [batch, 8], [8, 4]))
            events.append(
                span("hipLaunchKernel", now + 2, 2, "cuda_runtime", **{"kernel": name} if names_kernels else {})
            )
        now += 20
        events.append(span("hipStreamEndCapture", now, 1, "cuda_runtime"))
        # Launched between two graphs, and so in neither.
        events.append(span("hipLaunchKernel", now + 3, 1, "cuda_runtime", kernel="eager"))
        now += 10
    return [span(f"capture_{batch}_FULL", 0, now, "user_annotation"), *events]


def replayed(steps):
    """Each step is its tokens, and the kernels of each graph that it replays. The n-th kernel of a step takes n us."""
    events, correlation = [], 0
    for number, (tokens, graphs) in enumerate(steps):
        began, count = number * MS, 0
        events.append(span(vllm_mark(0, tokens), began, MS, "user_annotation"))
        for place, names in enumerate(graphs):
            correlation += 1
            events.append(span("hipGraphLaunch", began + 1 + 5 * place, 2, "cuda_runtime", correlation=correlation))
            for name in names:
                count += 1
                events.append(kernel(name, began + 50 * count, count, correlation=correlation))
    return events
