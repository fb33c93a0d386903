"""A simulated job as torch_npu's profiler would export it at Level1."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tracelens.model.vocabulary.collectives import group_id
from tracelens.tasks.demo.base import write_csv, write_json
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.simulation import MIB, MS, Exchange, RankLog, simulate, transport_between

_KERNEL_HEADER = (
    "Step Id,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),"
    "Input Shapes,Input Data Types,Output Shapes"
)
_MEMORY_HEADER = "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Device Type"
_HOST, _DEVICE, _LINKS = ({"pid": pid, "tid": 1} for pid in (1, 2, 3))
_LANES = (
    ("Python", "Thread 1", _HOST),
    ("Ascend Hardware", "Stream 2", _DEVICE),
    ("HCCL", "Group 0 Communication", _LINKS),
)


def write_torch_npu_job(plan: Plan, folder: Path, *, with_timeline: bool = True) -> None:
    for log in simulate(plan):
        home = folder / f"synthetic_{log.rank}_20260101000000000_ascend_pt"
        output = home / "ASCEND_PROFILER_OUTPUT"
        output.mkdir(parents=True)
        config = {"experimental_config": {"_profiler_level": "Level1", "_export_type": "text"}}
        write_json(home / f"profiler_info_{log.rank}.json", {"rank_id": log.rank, "config": config})
        write_json(home / "profiler_metadata.json", _metadata(plan, log.rank))
        write_csv(output / "kernel_details.csv", _KERNEL_HEADER, _kernel_rows(log))
        memory = [("PTA", _instant(log, at), size / MIB, 24 * 1024, "NPU:0") for at, size in log.memory]
        write_csv(output / "memory_record.csv", _MEMORY_HEADER, memory)
        write_json(output / "communication.json", _communication(log))
        write_json(output / "communication_matrix.json", _matrix(log))
        if with_timeline:
            write_json(output / "trace_view.json", list(_timeline(log)))


def _instant(log: RankLog, time_ns: int) -> str:
    microseconds, rest = divmod(log.clock_offset_ns + time_ns, 1000)
    return f"{microseconds}.{rest:03d}"


def _group_key(ranks: list[int]) -> str:
    return f"group_name_{ranks[0]}_{ranks[-1]}"


def group_of(exchange: Exchange) -> str:
    return group_id(_group_key(exchange.group))


def exchange_name(exchange: Exchange) -> str:
    return f"hcom_{exchange.operator}__{group_of(exchange)[-3:]}_{exchange.sequence}_1"


def _metadata(plan: Plan, rank: int) -> dict[str, Any]:
    if not plan.records_groups:
        return {}
    groups = {"dp": plan.data_group(rank), "pp": plan.pipeline_group(rank)}
    sizes = {"pipeline_model_parallel_size": plan.stages, "data_parallel_size": plan.stage_size}
    return {
        "distributed_args": {"tensor_model_parallel_size": 1, **sizes, "rank": rank, "world_size": plan.ranks},
        "parallel_group_info": {
            _group_key(ranks): {"group_name": purpose, "group_rank": ranks.index(rank), "global_ranks": ranks}
            for purpose, ranks in groups.items()
        },
    }


def _kernel_rows(log: RankLog) -> Iterator[Sequence[object]]:
    for step, start_ns, duration_ns, operator in log.kernels:
        types = ";".join(["DT_BF16"] * len(operator.input_shapes.split(";")))
        tensors = f'"{operator.input_shapes}"', types, f'"{operator.output_shapes}"'
        times = _instant(log, start_ns) + "\t", duration_ns / 1000
        yield step, 2, f"aclnn{operator.type}", operator.type, operator.core, *times, *tensors
    for item in log.exchanges:
        times = _instant(log, item.start_ns) + "\t", item.duration_ns / 1000
        yield (
            item.step,
            "N/A",
            exchange_name(item),
            f"hcom_{item.operator}_",
            "COMMUNICATION",
            *times,
            "N/A",
            "N/A",
            "N/A",
        )


def _section(document: dict[str, Any], exchange: Exchange) -> dict[str, Any]:
    step = document.setdefault(f"step{exchange.step}", {"p2p": {}, "collective": {}})
    section: dict[str, Any] = step["collective" if exchange.operator == "allReduce" else "p2p"]
    return section


def _carried(size: float, time_ms: float) -> dict[str, float]:
    return {"Transit Size(MB)": size, "Transit Time(ms)": time_ms, "Bandwidth(GB/s)": round(size / time_ms, 4)}


def _communication(log: RankLog) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for item in log.exchanges:
        _section(document, item)[f"{exchange_name(item)}@{group_of(item)}"] = {
            "Communication Time Info": {
                "Start Timestamp(us)": float(_instant(log, item.start_ns)),
                "Elapse Time(ms)": item.duration_ns / MS,
                "Transit Time(ms)": item.transit_ns / MS,
                "Wait Time(ms)": (item.duration_ns - item.transit_ns) / MS,
            },
            "Communication Bandwidth Info": {
                transport_between(log.rank, item.receiver): _carried(item.sent / 1e6, item.transit_ns / MS)
            },
        }
    return document


def _matrix(log: RankLog) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for item in log.exchanges:
        links = _section(document, item).setdefault(f"{item.operator.lower()}-total@{group_of(item)}", {})
        ends = f"{item.group.index(log.rank)}-{item.group.index(item.receiver)}"
        earlier = links.get(ends, {})
        size = earlier.get("Transit Size(MB)", 0) + item.sent / 1e6
        carried = _carried(size, earlier.get("Transit Time(ms)", 0) + item.transit_ns / MS)
        links[ends] = {"Transport Type": transport_between(log.rank, item.receiver), **carried}
    return document


def _timeline(log: RankLog) -> Iterator[dict[str, Any]]:
    def span(lane: dict[str, int], name: str, start_ns: int, duration_ns: int) -> dict[str, Any]:
        category = {"cat": "cpu_op"} if lane is _HOST else {}
        return {"ph": "X", "name": name, **lane, **category, "ts": _instant(log, start_ns), "dur": duration_ns / 1000}

    for process, thread, lane in _LANES:
        yield {"ph": "M", "name": "process_name", **lane, "args": {"name": process}}
        yield {"ph": "M", "name": "thread_name", **lane, "args": {"name": thread}}
    for mark in log.steps:
        yield span(_HOST, f"ProfilerStep#{mark.step}", mark.start_ns, mark.duration_ns)
        yield span(
            _HOST, "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", mark.start_ns + 1000, mark.input_ns
        )
    for number, (_, start_ns, duration_ns, operator) in enumerate(log.kernels):
        yield span(_HOST, operator.host_name, start_ns - 28_000, 14_000)
        yield span(_DEVICE, f"aclnn{operator.type}", start_ns, duration_ns)
        flow = {"name": "torch_to_npu", "cat": "async_npu", "id": number}
        yield {"ph": "s", **flow, **_HOST, "ts": _instant(log, start_ns - 28_000)}
        yield {"ph": "f", **flow, **_DEVICE, "ts": _instant(log, start_ns)}
    for item in log.exchanges:
        yield span(_LINKS, exchange_name(item), item.start_ns, item.duration_ns)
