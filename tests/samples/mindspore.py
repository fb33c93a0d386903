"""Small, synthetic MindSpore profiler folders."""

import csv
import io
import json

from tracelens.loaders.mindspore.memory import MEMORY_MESSAGES

GIB = 2**30
STEP_HEADER = "step_num,start_point,end_point,total,fp_point,bp_point,iteration_interval,fp_and_bp,tail"
REDUCE = "stream_5_0_AllReduce-op7"
CONV, MATMUL = "Default/net/conv-Conv2d/Conv2D-op1", "Default/net/fc-Dense/MatMul-op2"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def profile(run, *parts, folder="profiler"):
    write(run / folder, {name: content for part in parts for name, content in part.items()})
    return run


def only(files, *beginnings):
    return {name: content for name, content in files.items() if name.startswith(beginnings)}


def table(header, *rows):
    text = io.StringIO()
    cells = [[json.dumps(cell) if isinstance(cell, dict | list) else cell for cell in row] for row in rows]
    csv.writer(text, lineterminator="\n").writerows([header.split(","), *cells])
    return text.getvalue()


def span(name, pid, tid, ts, dur, **more):
    return {"name": name, "ph": "X", "pid": pid, "tid": tid, "ts": ts, "dur": dur, **more}


def step_trace(rank=0, interval=100_000):
    """Three steps of 10 ms. The reduction starts before step 2 does, and does not run in step 3."""
    rows = []
    for step, (offset, ticks) in enumerate([(800_000, 100_000), (-50_000, 300_000), (None, 0)], 1):
        start, wait = 7_000_000 + step * 1_000_000, interval if step > 1 else 0
        reduction = [0, 0, 0] if offset is None else [ticks, start + offset, start + offset + ticks]
        phases = [wait, 700_000 - wait, 300_000]
        rows.append([step, start, start + 1_000_000, 1_000_000, start + wait, start + 700_000, *phases, *reduction])
    mean = ["-", 9_500_000, 10_500_000, 1_000_000, 9_500_000 + interval, 10_200_000, *rows[1][6:9]]
    header = f"{STEP_HEADER},{REDUCE},{REDUCE}_start_point,{REDUCE}_end_point"
    return {f"step_trace_raw_{rank}_detail_time.csv": table(header, *rows, [*mean, 50_000, 10_300_000, 10_350_000])}


def ascend_timeline(rank=0, steps=3):
    events = [{"name": "thread_name", "ph": "M", "pid": rank, "tid": 100001, "args": {"name": "Scope Name"}}]
    for step in range(steps):
        start = step * 10_000
        events += [
            span(str(step + 1), rank, 100000, start, 10_000),
            span("net", rank, 100001, start + 1000, 4000, scope_level=1),
            span("Default", rank, 100001, start + 1000, 4000, scope_level=0),
            span("Conv2D-op1", rank, "3", start + 1000, 1000),
            span("MatMul-op2", rank, 3, start + 2000, 3000),
            span("GetNext", 9000, "0", start + 500, 100),
            span("AllReduce-op7", 10000, 5, start + 8000, 1000),
            span("computation_op", 12000, "7999", start + 1000, 4000),
        ]
    return {f"ascend_timeline_display_{rank}.json": events}


def ascend_operators(rank=0):
    def tensors(*shapes):
        names = [*(f"input_{slot}" for slot in range(len(shapes) - 1)), "output_0"]
        return {n: {"format": "ND", "data_type": "FLOAT16", "shape": s} for n, s in zip(names, shapes, strict=True)}

    return {
        f"aicore_intermediate_{rank}_detail.csv": table(
            "full_kernel_name,execution_time,execution_frequency", [CONV, 1.0, 3], [MATMUL, 3.0, 3]
        ),
        f"aicore_intermediate_{rank}_type.csv": table(
            "kernel_type,total_time,execution_frequency,percent", ["Conv2D", 3.0, 3, 25.0], ["MatMul", 9.0, 3, 57.6]
        ),
        f"aicpu_intermediate_{rank}.csv": table(
            "serial_number,op_type,total_time,dispatch_time,run_start,run_end",
            *([step, "GetNext", 0.2, 0.05, 80_500 + step * 10_000, 80_600 + step * 10_000] for step in range(3)),
        ),
        f"framework_raw_{rank}.csv": table(
            "task_id,stream_id,block_dim,full_op_name,op_name,op_type,subgraph,op_info",
            [1, 3, 1, CONV, "Conv2D-op1", "Conv2D", "Default", tensors("1,1,4,4", "2,1,3,3", "1,2,2,2")],
            [2, 3, 1, MATMUL, "MatMul-op2", "MatMul", "Default", tensors([2, 8], [8, 4], [2, 4])],
        ),
        f"flops_{rank}.txt": (
            "name, MFLOPs(cube), GFLOPS(cube), FLOPS utilization(cube), MFLOPs(vector), GFLOPS(vector), utilization\n"
            f"{MATMUL}, 100, 200, 33, 5, 6, 7\n"
        ),
    }


def ascend_calls(rank=0):
    rows = [[name, 3, 80 + step * 10 + at, ms] for step in range(3) for name, at, ms in ((CONV, 1, 1), (MATMUL, 2, 3))]
    return {
        f"output_timeline_data_{rank}.txt": table("op_name, stream_id, start_time(ms), duration(ms)", *rows),
        f"min_cycle_counter_{rank}.txt": "8000000.0",
    }


def cluster(rank, steps=2, ms=2.0):
    """Two stages of two ranks, which both call themselves 0 and 1. The stored bandwidth is wrong."""
    link = f"{1 - rank % 2}-{rank % 2}"

    def row(step):
        links = {link: {"SDMA": [ms, 4000.0, 9e9]}, f"{rank % 2}-{rank % 2}": {"SDMA": [0.1, 10.0, 9e9]}}
        return [step, ms, 0.5, links, {REDUCE: [str(step), ms, 0.5, links]}]

    return {
        f"hccl_raw_{rank}.csv": table(
            "step_num,communication_cost,wait_cost,link_info,communication_operator_cost",
            *map(row, [*range(1, steps + 1), "-"]),
        ),
        f"ascend_cluster_analyse_pipeline-parallel_2_4_{rank}.csv": table(
            "computation_time,communication_alone_time,stage_time,receive_alone_time,"
            "collective_communication_alone_time",
            *[[8.0 - rank, 2.0 + rank, 8.5, 1.5, 0.5 + rank]] * 4,
        ),
        f"flops_summary_{rank}.json": {"FLOPs": 100.0 * (1 + rank // 2), "FLOPS": 50.0, "FLOPS_Utilization": 2.5},
    }


def graph_memory(rank=0):
    """Four nodes, which use 1 GiB and 3.5, 9.5, 5.5 and 2.5 more."""
    memory = MEMORY_MESSAGES.message_class("Memory")(capacity_bytes=30 * GIB)
    graph = memory.graphs.add(id=1, static_bytes=GIB, forward_start=CONV.encode(), backward_end=b"Default/Add-op3")
    graph.nodes.add(name=CONV.encode(), id=0, outputs=[0, 1])
    graph.nodes.add(name=b"MatMul-op2", id=1, inputs=[0], outputs=[2], workspaces=[3])
    graph.nodes.add(name=b"Default/Add-op3", id=2, outputs=[4])
    graph.nodes.add(name=b"Default/Assign-op4", id=3)
    lives = [
        (1, 0, 1, "None"),
        (0.5, 1, 1, "GraphAll"),
        (2, 1, 1, "GraphEnd"),
        (4, 1, 1, "None"),
        (2, 2, 2, "GraphStart"),
    ]
    for number, (size, start, end, kind) in enumerate(lives):
        graph.tensors.add(
            id=number, size=int(size * GIB), life_start=start, life_end=end, lifetime=f"LifeLong{kind}".encode()
        )
    memory.graphs.add(id=2, static_bytes=5).nodes.add(name=b"Default/Init-op0")
    return {f"memory_usage_{rank}.pb": memory.SerializeToString()}


def memory_json(rank=0):
    """As MindSpore 2.0 writes it: tensors for the first node only."""
    nodes = [
        {"node_id": number, "fullname": name, "allocations": 1, "size": 1.0, "allocated": 1.0, "outputs": []}
        for number, name in enumerate([CONV, MATMUL])
    ]
    tensor = {"tensor_name": "Conv2D-op1:0", "tensor_id": 0, "size": 1.0, "type": "output", "shape": "1,2"}
    tensor |= {"life_long": "LifeLongNone", "life_start": 0, "life_end": 1}
    graph = {"graph_id": 1, "static_mem": 1.0, "lines": [4.5, 10.5], "nodes": nodes, "breakdowns": [[tensor]]}
    summary = {"capacity": 30.0, "peak_mem": 10.5, "static_mem": 1.0, "allocations": 5, "deallocations": 5}
    return {f"memory_usage_details_{rank}.json": {"1": graph}, f"memory_usage_summary_{rank}.json": summary}


def pipeline(rank=0, fills=([0, 1], [0, 0], [4, 4])):
    kinds = ["BatchOp", "MapOp", "GeneratorOp"]
    operators = [
        {
            "op_id": number,
            "op_type": kinds[number],
            "num_workers": 3 - number,
            "children": [number + 1] if number < 2 else None,
            "metrics": {"output_queue": {"length": 4, "size": fills[number]}},
        }
        for number in range(3)
    ]
    rows = [
        [n, kinds[n], 3 - n, fills[n], "", 4, "", 10, n - 1 if n else "", [n + 1] if n < 2 else ""] for n in range(3)
    ]
    use = {"user_utilization": [10, 20, 60], "sys_utilization": [1, 2, 3]}
    return {
        f"pipeline_profiling_{rank}.json": {"sampling_interval": 10, "op_info": operators[::-1]},
        f"minddata_pipeline_raw_{rank}.csv": table(
            "op_id,op_type,num_workers,output_queue_size,output_queue_average_size,output_queue_length,"
            "output_queue_usage_rate,sample_interval,parent_id,children_id",
            *rows,
        ),
        f"device_queue_profiling_{rank}.txt": "".join(
            f"0 0 {batch} 6 {batch}0\n0 1 {batch} 1 {batch}0\n0 2 {batch} 7 {batch}0\n1 4 {batch} {fill} {batch}0\n"
            for batch, fill in enumerate([0, 0, 4], 1)
        ),
        f"minddata_pipeline_summary_{rank}.json": {
            "op_ids": [0, 1, 2],
            "op_names": ["Batch", "Map", "Generator"],
            "num_workers": [3, 2, 1],
            "children_ids": [[1], [2], []],
            "per_pipeline_time": [6.5],
            "per_batch_time": [7.5],
        },
        f"minddata_aicpu_{rank}.txt": "GetNext_wait 100 350 0\nOther 1 2 3\nGetNext_wait 400 450 2\n",
        f"minddata_cpu_utilization_{rank}.json": {
            "sampling_interval": 10,
            "cpu_processor_num": 8,
            "time_stamp": [10, 20, 30],
            "device_info": use | {"idle_utilization": [10, 10, 10], "runable_processes": [1, 2, 3]},
            "process_info": use,
            "op_info": [{"op_id": -1, "metrics": use}, {"op_id": 1, "metrics": use}],
        },
    }


def cpu():
    return {
        "cpu_op_detail_info_0.csv": table(
            "op_side,op_type,op_name,full_op_name,op_occurrences,op_total_time(ms),op_avg_time(ms),total_proportion,"
            "subgraph,pid",
            ["Host", "MatMul", "MatMul-op2", MATMUL, 2, 3.5, 1.75, 1.0, "Default", 9],
        ),
        "cpu_op_type_info_0.csv": table(
            "op_type,type_occurrences,execution_frequency(per-step),total_compute_time,avg_time(ms),percent",
            ["MatMul", 2, 1, 3.5, 1.75, 1.0],
        ),
        "cpu_op_execute_timestamp_0.txt": f"{MATMUL};HostCpuOps;5000000001,1.5,0 5010000001,2.0,0 \n",
        "cpu_framework_0.txt": "MatMul;MatMul-op2;1;input_1:[2, 8];input_2:[8, 4];\n" * 2,
        "cpu_timeline_display_0.json": [
            span("MatMul-op2", 0, "HostCpuOps0", 5_000_000.001, 1500),
            span("MatMul-op2", 0, "HostCpuOps0", 5_010_000.001, 2000),
        ],
        "cpu_timeline_summary_0.json": {"total_time": 3.5, "num_of_ops": 1},
    }


def gpu():
    start = 1_724_861_689_000_000
    kernel = "gemm<float, 4>(float*, int)"
    return {
        "gpu_op_type_info_0.csv": table(
            "op_type,type_occurrences,total_time(us),total_proportion,avg_time(us)", ["MatMul", 2, 80.0, 1.0, 40.0]
        ),
        "gpu_op_detail_info_0.csv": table(
            "op_side,op_type,op_name,op_full_name,op_occurrences,op_total_time(us),op_avg_time(us),total_proportion,"
            "cuda_activity_cost_time(us),cuda_activity_call_count",
            ["Device", "MatMul", "MatMul-op2", MATMUL, 2, 80.0, 40.0, 1.0, 5.5, 2],
        ),
        "gpu_activity_data_0.csv": table(
            "name,type,op_full_name,stream_id,block_dim,grid_dim,occurrences,total_duration(us),avg_duration(us),"
            "max_duration(us),min_duration(us)",
            [kernel, "cuLaunchKernel", MATMUL, 7, "1,1,1", "2,1,1", 2, 5.5, 2.75, 3.0, 2.5],
        ),
        "activity_execute_timestamp_0.txt": (
            f"{kernel};7;{start + 10}001;2.5\n{kernel};7;{start + 110}001;3.0\nMemcpyHtoD;7;{start + 120}000;1\n"
        ),
        "gpu_op_execute_timestamp_0.txt": f"{MATMUL};GpuOps;{start}000,40 {start + 100}000,40 \n",
        "gpu_framework_0.txt": "MatMul;MatMul-op2;4000000002;input_1:(2, 8);input_2:(8, 4);\n" * 2,
        "gpu_timeline_display_0.json": [
            span("1", 0, 100000, start, 100),
            span("2", 0, 100000, start, 250),
            *(span("MatMul-op2", 0, 100002, start + at, 40) for at in (0, 100)),
            span(kernel, 0, 7, start + 10, 2.5),
            span(kernel, 0, 7, start + 110, 3.0),
        ],
        "minddata_getnext_profiling_0.txt": "GetNext 1000 3500 1\n",
        "host_info/timeline_0.json": [span("Compile", "1", "2", start - 900, 800)],
    }


def ascend(rank=0):
    """Every Ascend file of one rank."""
    parts = (step_trace, ascend_timeline, ascend_operators, ascend_calls, cluster, graph_memory, memory_json, pipeline)
    info = {f"profiler_info_{rank}.json": {"context_mode": "graph", "rank_id": str(rank), "ms_version": "2.0.0"}}
    return info | {name: content for part in parts for name, content in part(rank).items()}


def strategy(rank, stages=((0, 1), (2, 3))):
    """A MatMul whose weight is split in two, then a gather of 32 x 32 halves for a ReLU, and a gradient's reduction."""

    def value(plain):
        if isinstance(plain, list):
            return {"dtype": "DT_TUPLE", "values": list(map(value, plain))}
        if isinstance(plain, bool):
            return {"dtype": "DT_BOOL", "boolVal": plain}
        if isinstance(plain, int):
            return {"dtype": "DT_INT64", "intVal": str(plain)}
        return {"dtype": "DT_STRING", "strVal": plain}

    def node(key, kind, inputs, shape=None, instance="", **attributes):
        tensor = {"elemType": "DT_FLOAT16", "shape": {"dim": [{"size": str(size)} for size in shape or ()]}}
        return {
            "name": str(key),
            "opType": kind,
            "scope": "Default/net",
            "fullName": f"Default/net/{kind}-op{key}",
            "instanceName": instance,
            "input": [{"name": str(each)} for each in inputs],
            "attribute": [{"name": name, "value": value(plain)} for name, plain in attributes.items()],
            "outputType": {"dataType": "DT_TENSOR", "tensorType": tensor},
        }

    nodes = [
        node(10, "GetNext", [], [32, 64]),
        node(20, "Load", ["fc.weight", "cst1"], [16, 64]),
        node(30, "MatMul", [10, 20], [32, 16], in_strategy=[[1, 1], [2, 1]], transpose_b=True),
        node(40, "AllGather", [30], [64, 16], "redistribution_op", group=f"2-{rank}", group_ranks="0-1"),
        node(50, "Split", [40], None, "redistribution_op"),
        node(60, "TupleGetItem", [50, "cst1"], [32, 16]),
        node(70, "MakeTuple", [60, 60]),
        node(80, "Concat", [70], [32, 32], "redistribution_op"),
        node(90, "ReLU", [80, 999], [32, 32], gen_strategy=[[1, 1]]),
        node(100, "AllReduce", [90], [-1, 32], "grad_mirror_MirrorOperator", group="world"),
    ]
    config = {
        "parallelType": "semi_auto_parallel",
        "stageDevices": [{"dim": [{"size": str(each)} for each in ranks]} for ranks in stages],
    }
    graph = {"node": nodes, "parameters": [{"name": "fc.weight"}], "constVals": [{"key": "cst1"}]}
    return {f"parallel_strategy_{rank}.json": {"config": config, "graph": graph}}
