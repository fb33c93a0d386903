"""The routes that draw all ranks together, dynamic shapes, and the answers where a run lacks the data."""

import pytest

from samples import mindspore as ms

PROF = "PROF_000001_20260101000000000_{}/mindstudio_profiler_output"


def test_the_strategy_graph_of_a_stage(serve):
    ask = serve(*map(ms.strategy, range(4)))
    stages = {"parallel_type": "semi_auto_parallel", "stage_devices": {"0": [0, 1], "1": [2, 3]}}
    assert ask("parallel-strategy/graphs") == {"status": "finish", "data": stages}
    graph = ask("parallel-strategy/graphs", stage_id=1)["data"]
    _, load, product, gather, *_, activation, _ = graph["op_nodes"]
    assert (graph["rank_ids"], [node["node_id"] for node in graph["const_nodes"]]) == ([2, 3], ["cst1", "fc.weight"])
    assert (load["input"], product["input"], activation["input"]) == (["fc.weight", "cst1"], ["1", "2"], ["8"])
    assert product["attr"] == {"in_strategy": "[[1, 1], [2, 1]]", "transpose_b": "True"}
    assert (product["parallel_shard"], product["output_shape"]) == ("[[1, 1], [2, 1]]", ["32", "16"])
    assert (gather["instance_type"], gather["parallel_group"]) == ("Redistribution", ["2-2", "2-3"])
    assert activation["attr"] == {}
    assert ask.refusal("parallel-strategy/graphs", stage_id=2) == "50540002"


def test_every_ranks_steps_flops_memory_and_communication(serve):
    flops = {
        "flops_summary_0.json": {"FLOPs": 5.0},
        "flops_0.txt": "name, FLOPs, FLOPS, use\nDefault/Add-op1, 1, 2, 3\n",
    }
    ask = serve(ms.step_trace(0), ms.cluster(0), ms.graph_memory(0), flops)
    steps = ask("marey-graph/overview-time")["device0"]
    assert [(row["step_num"], row["total"]) for row in steps] == [(name, 1_000_000) for name in "123-"]
    assert all(row["fp_point"] - row["start_point"] == row["iteration_interval"] for row in steps[:3])
    details = [{"name": "Default/Add-op1", "FLOPs": 1, "FLOPS": 2, "use": 3}]
    assert ask("marey-graph/flops-data") == {"device0": {"summary": {"FLOPs": 5}, "details": details}}
    memory = ask("marey-graph/memory-data", device_type="ascend")["device0"]
    assert memory == {"summary": ask("memory-summary")["summary"], "details": ask("memory-graphics")}
    assert ask.refusal("marey-graph/memory-data") == "50540002"
    rows = ask("communication-data")["device0"]
    assert [row["step_num"] for row in rows] == ["1", "2", "-"]
    links = [link for row in rows for transports in row["link_info"].values() for link in transports.values()]
    assert links
    assert [link[2] for link in links] == pytest.approx([link[1] / link[0] * 1000 for link in links])


def test_the_marey_graph_aligns_each_stage_at_its_reduction(serve):
    def timeline(rank, late, reduction):
        events = []
        for step, start in ((1, late), (2, late + 100), (3, late + 200)):
            events += [
                ms.span(str(step), rank, 100000, start, 100),
                ms.span("Conv2D-op1", rank, 3, start, 10 * step),
                ms.span("AtomicAddrClean-op2", rank, 3, start + 40, 1),
                ms.span(reduction, 10000, 5, start + 50 + rank, 20 - rank),
            ]
        return {f"ascend_timeline_display_{rank}.json": events}

    ask = serve(timeline(0, 0, "AllReduce-op3"), timeline(1, 7, "AllReduce-op3"), timeline(2, 5, "AllReduce-op9"))
    found = ask("marey-graph/timeline", device_type="ascend", step=2)
    assert found["maps"]["device1"] == {
        "Conv2D-op1": {"st": 100, "ed": 120, "dur": 20},
        "AllReduce-op3": {"st": 151, "ed": 170, "dur": 19},
    }
    assert [stage["devices"] for stage in found["stage_data"].values()] == [["device0", "device1"], ["device2"]]
    assert found["stage_data"]["stage0"]["data"]["AllReduce-op3"]["st_avg"] == 150.5
    assert (found["minT"], found["maxT"]) == (100, 175)
    first = ask("marey-graph/timeline", device_type="ascend", device_list="2,9")["maps"]
    assert (list(first), first["device2"]["Conv2D-op1"]["st"]) == (["device2"], 5)
    assert ask.refusal("marey-graph/timeline", device_type="ascend", step=4) == "50546102"


def msprof(rank, model):
    def named(pid, tid, process, thread):
        return [
            {"name": "process_name", "ph": "M", "pid": pid, "tid": 0, "args": {"name": process}},
            {"name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": thread}},
        ]

    events = [
        *named(3, 2, "Ascend Hardware", "Stream 2"),
        *named(4, 9, "CANN", "Thread 9"),
        *named(5, 0, "Overlap Analysis", "Computing"),
        ms.span("Default/a/Add-op1", 3, 2, 1000, 10, args={"Model Id": model}),
        ms.span("Default/b/Mul-op2", 3, 2, 1020, 10, args={"Model Id": model}),
        ms.span("Computing", 5, 0, 1000, 10),
    ]
    steps = [*named(7, 70, "Step Trace", f"Step Trace(Model ID:{model})"), ms.span("Iteration 1", 7, 70, 1000, 50)]
    folder = PROF.format(rank)
    return {
        f"{folder}/msprof_20260101000000.json": events,
        f"{folder}/step_trace_20260101000000.json": steps,
        f"{folder.partition('/')[0]}/device_{rank}/info.json.{rank}": {"rank_id": rank},
        f"profiler_info_{rank}.json": {"context_mode": "graph", "diff_time": 250.5 * rank},
    }


def test_msprof_timelines_are_merged_on_one_clock(serve):
    ask = serve(msprof(0, 2), msprof(1, 12), {"profiler_info_2.json": {}})

    def spans(**query):
        events = ask("msprof_timeline", **query)
        return [(each["pid"], each["tid"], each["name"], each["ts"], each["dur"]) for each in events if "ts" in each]

    assert ask("msprof_timeline_option") == {"rank_list": [0, 1], "model_list": [2, 12]}
    assert spans(rank_list="1") == [(11, 0, "Model 12 Iteration 1", "749.500", 50), (71, 0, "Computing", "749.500", 10)]
    assert spans(rank_list="0", merge_model=False)[0] == (10, 70, "Iteration 1", "1000.000", 50)
    assert {pid for pid, *_ in spans(kind="detail", model_list="2.0")} == {10, 40}
    assert [span[1:] for span in spans(kind="detail", rank_list="0", scope_name=True) if span[0] == 30] == [
        (0, "Default", "1000.000", 30),
        (1, "a", "1000.000", 10),
        (1, "b", "1020.000", 10),
    ]
    idle_thread = {"name": "thread_name", "ph": "M", "pid": 20, "tid": 9, "args": {"name": "Thread 9"}}
    assert idle_thread in ask("msprof_timeline", kind="detail")
    assert ask.refusal("msprof_timeline", rank_list="x") == "50540002"
    assert ask("devices") == {"device_list": ["0", "1", "2"], "profiler_mode": "graph"}


def test_dynamic_shapes_by_step(serve):
    def call(step, kind, duration):
        return {"step": step, "op_side": "gpu", "op_type": kind, "op_name": kind, "dur": duration, "shape_info": []}

    written = {
        "operator": {"1": [call(1, "Add", 4)], "2": [call(2, "Add", 5), call(2, "Mul", 9)]},
        "operator_type": {"1": {"Add": [4, 1, 4]}, "2": {"Add": [5, 1, 5], "Mul": [9, 1, 9]}},
    }
    ask = serve(ms.step_trace(0), {"dynamic_shape_info_0.json": written})
    search = {"op_type": "gpu_op_type_info", "filter_condition": {"step_filter": ["2"], "dispaly_op_type": ["Mul"]}}
    search["sort_condition"] = {"name": "duration"}
    found = ask("dynamic-shape-detail", search | {"dir": "./run", "device_type": "gpu"})
    table = found["dynamic_info"]
    assert ([row[4] for row in table["object"]], table["all_type"]) == ([9, 5], ["Add", "Mul"])
    assert table["filter_type"] == {"Mul": [0, 9]}
    assert (found["graph_info"]["size"], found["graph_info"]["is_heterogeneous"]) == (3, False)
    assert ask("ops/search", search) == table
    assert ask("dynamic-shape-detail", {"dir": "./run"}) == written
    assert ask.refusal("dynamic-shape-detail", {}) == "50546080"


def test_the_answers_of_a_run_that_lacks_the_data(serve):
    ask = serve({"profiler_info_3.json": {"context_mode": "graph"}})
    assert ask("devices") == {"device_list": ["3"], "profiler_mode": "graph"}
    assert ask.refusal("search-cluster-link", {}) == ask.refusal("search-cluster-communication", {}) == "50546084"
    assert ask.refusal("parallel-strategy/graphs") == "5054618B"
    assert ask.refusal("minddata-pipeline/queue", op_id=0) == "50546188"
    assert ask("cluster-step-trace-summary", {})["info"] == ask("minddata-pipeline/op-queue", {})["object"] == []
    assert ask("communication-data") == ask("marey-graph/overview-time") == ask("marey-graph/flops-data") == {}
    assert (
        ask("marey-graph/timeline", device_type="ascend")["maps"] == ask("dynamic-shape-detail", {"dir": "run"}) == {}
    )
    assert (ask("msprof_timeline"), ask("../ui-config")) == ([], {"enable_debugger": False})


def test_a_rank_with_only_its_info_file_is_still_missing(tmp_path, open_workspace):
    run = ms.profile(tmp_path / "run", ms.step_trace(0), {"profiler_info_1.json": {"rank_size": 2}})
    overview = open_workspace(run).run().analyse("overview")
    assert (overview.ranks, overview.missing_ranks) == ([0], [1])
