"""The shapes and units of the profile/ routes, and the faults of MindInsight that they do not have."""

import json

import pytest

from samples import mindspore as ms
from samples.mindinsight import BASE, Profile
from tracelens.tasks.demo import training


@pytest.fixture
def cluster(serve):
    return serve(
        *(ms.step_trace(rank, 400_000 if rank == 2 else 100_000) for rank in range(4)),
        *(ms.cluster(rank, steps=3 if rank < 2 else 2, ms=8.0 if rank == 1 else 2.0) for rank in range(4)),
    )


def test_devices_need_no_info_file(cluster):
    assert (
        cluster.client.get("/v1/mindinsight/datavisual/train-jobs").json()["train_jobs"][0]["profiler_dir"]
        == "./profiler"
    )
    assert cluster("devices") == {"device_list": ["0", "1", "2", "3"], "profiler_mode": ""}


def test_the_version_and_mode(serve):
    ask = serve(ms.ascend())
    assert ask("devices")["profiler_mode"] == "graph"
    assert ask("profile_info") == {"state": True, "ms": "2.0.0", "mi": "2.3.1"}


def test_each_profiler_folder_answers_for_itself(tmp_path, serve):
    ms.profile(tmp_path / "run", ms.step_trace(1), ms.cluster(1), folder="profiler-2")
    ask = serve(ms.step_trace(0), ms.cluster(0))
    assert ask("devices")["device_list"] == ["0"]
    assert ask("devices", profile="profiler-2")["device_list"] == ["1"]
    assert [rank["rank_id"] for rank in ask("cluster-flops")] == [1]
    assert ask.refusal("devices", profile="profiler-3") == "50546083"


def test_links_have_the_files_rank_and_size_over_time(cluster):
    links = cluster("search-cluster-link", {})["cluster_link_info"]
    assert [link[0] for link in links] == ["1-0", "0-0", "0-1", "1-1", "3-2", "2-2", "2-3", "3-3"]
    assert links[2] == ["0-1", "SDMA", 8.0, 4000.0, 500_000.0]
    search = {
        "filter_condition": {"dst_rank": "1", "link_type": "sdma"},
        "sort_condition": {"name": "band_width"},
        "group_condition": {"limit": 1, "offset": 1},
    }
    assert cluster("search-cluster-link", search) == {"cluster_link_info": [links[3]], "size": 2}


def test_a_peer_without_a_file_is_not_guessed(serve):
    assert serve(ms.cluster(2))("search-cluster-link", {})["cluster_link_info"][0][0] == "?-2"


def test_a_step_that_only_some_ranks_have(cluster):
    search = {"filter_condition": {"step_id": 3}}
    assert cluster("search-cluster-link", search)["size"] == 4
    answer = cluster("search-cluster-communication", search)
    assert ([rank["rank_id"] for rank in answer["communication"]], answer["total_step_num"]) == ([0, 1], 3)
    links = {"1-0": {"SDMA": [2.0, 4000.0, 2e6]}, "0-0": {"SDMA": [0.1, 10.0, 1e5]}}
    assert answer["communication"][0]["communication_info"] == [2.0, 0.5, links, {ms.REDUCE: ["3", 2.0, 0.5, links]}]


def test_cluster_steps_by_stage(cluster):
    search = {"filter_condition": {"stage_id": 2}, "sort_condition": {"name": "computation", "type": "ascending"}}
    answer = cluster("cluster-step-trace-summary", search)
    assert answer.pop("info") == [
        {"rank_id": 3, "profiler_dir": "profiler", "step_bottleneck_info": [1.0, 5.0, 5.0, 8.5, 1.5, 3.5]},
        {"rank_id": 2, "profiler_dir": "profiler", "step_bottleneck_info": [4.0, 6.0, 4.0, 8.5, 1.5, 2.5]},
    ]
    assert answer == {"size": 2, "stage_num": 2, "total_step_num": "3", "parallel-mode": "pipeline-parallel"}


def test_cluster_advice(cluster):
    assert cluster("summary/cluster-propose") == {
        "step_interval": {"rank_id": 2, "val": 4.0, "percent": 128.57},
        "cluster_link": [{"src_rank": 0, "des_rank": 1, "link_type": "SDMA", "val": 500_000.0, "percent": 69.23}],
        "parallel_strategy": {
            "pipeline_parallel_between_stage": {"val": 15.0, "threshold": 10.0},
            "pipeline_parallel_within_stage": {"val": 30.0, "threshold": 10.0, "stage": 2},
            "pipeline_parallel_flops": {"stage": 2, "val": 200.0, "percent": 33.33},
        },
    }
    assert [rank["FLOPs_norm"] for rank in cluster("cluster-flops")] == [0.5, 0.5, 1, 1]


def test_a_long_interval_is_advice_by_itself(cluster):
    assert cluster("summary/propose", device_id=2)["step_trace-iter_interval"] == ["0.5"]


def test_a_slow_pipeline_is_advice_without_a_step_trace(serve):
    ask = serve(ms.cpu(), ms.pipeline())
    assert list(ask("summary/propose").items()) == [
        ("minddata-proposer_type_label", None),
        ("minddata_get_next_queue", [1, 2]),
        ("minddata_device_queue", [2, 3, 1, 3]),
        ("minddata_device_queue_rate", {"empty_rate": 67, "empty_warning_threshold": 30}),
        ("minddata_cpu_utilization", [90]),
        ("minddata_pipeline-proposer_type_label", None),
        ("minddata_pipeline-general", ["MapOp_1"]),
        ("minddata_pipeline-map_op", ["MapOp_1"]),
        ("common-proposer_type_label", None),
        ("common-profiler_tutorial", None),
    ]
    stages = ask("process_summary", device_id=0)
    assert [name for name, stage in stages.items() if stage.get("status") == "warning"] == ["data_process"]
    assert ask("queue_info", device_id=0, type="get_next")["info"] == {"queue": [0, 2]}
    assert ask("minddata_op", device_id=0, type="get_next")["summary"] == {"time_summary": {"avg_cost": "0.15"}}
    assert ask("minddata_op", device_id=0, type="device_queue")["info"]["push_cost"] == [1.0] * 3


def test_shares_come_from_the_times_and_can_be_sorted_and_filtered(serve):
    ask = serve(ms.ascend_operators())
    assert ask.column("total_percent", "aicore_type") == [25.0, 75.0]
    for name in ("percent", "total_percent"):
        assert ask.column("kernel_type", "aicore_type", sort_condition={"name": name}) == ["MatMul", "Conv2D"]
    for name in ("op_type", "kernel_type"):
        assert ask.column("total_time", "aicore_type", filter_condition={name: {"in": ["MatMul"]}}) == [9000.0]
    assert ask.refusal("ops/search", {"op_type": "aicore_type", "filter_condition": {"x": {"in": []}}}) == "50546186"
    assert ask("ops/search", {"op_type": "aicpu_type"})["object"] == [["GetNext", 600.0, 3, 100.0]]


def test_operator_details_in_the_oldest_columns(serve):
    old = {"aicore_intermediate_0_detail.csv": ms.table("full_op_name,execution_time", [ms.MATMUL, 0.5])}
    (row,) = serve(ms.ascend_operators(), old)("ops/search", {"op_type": "aicore_detail"})["object"]
    assert row[:5] == [ms.MATMUL, "MatMul-op2", "MatMul", 500.0, None]
    assert row[-1]["output_0"]["shape"] == [2, 4]


def test_flops_columns_skip_the_utilisation(serve):
    rows = serve(ms.ascend_operators())("ops/search", {"op_type": "aicore_detail"})["object"]
    assert [row[5:9] for row in rows] == [["-"] * 4, [100, 200, 5, 6]]


def test_sorting_with_hidden_columns(serve):
    ask = serve(ms.ascend_operators(), ms.pipeline())
    hidden = {"filter_condition": {"is_display_full_op_name": False}, "sort_condition": {"name": "avg_execution_time"}}
    assert ask.column("kernel_name", "aicore_detail", **hidden) == ["MatMul-op2", "Conv2D-op1"]
    table = ask("minddata-pipeline/op-queue", {"sort_condition": {"name": "output_queue_usage_rate"}})
    assert [row[:5] for row in table["object"]] == [
        [2, "GeneratorOp", 4.0, 4, 1.0],
        [0, "BatchOp", 0.5, 4, 0.125],
        [1, "MapOp", 0.0, 4, 0.0],
    ]
    assert ask("minddata-pipeline/queue", op_id=0)["queue_info"] is None
    assert ask("minddata-pipeline/queue", op_id=2)["parent_op"] == {"op_id": 1, "op_type": "MapOp", "num_workers": 2}


def test_gpu_and_cpu_tables_are_in_microseconds(serve):
    ask = serve(ms.gpu(), ms.cpu())
    assert ask("ops/search", {"op_type": "cpu_op_type"})["object"] == [["MatMul", 2, 1, 3500.0, 1750.0, 100.0]]
    assert ask.column("proportion", "gpu_op_info") == [1.0]
    assert ask.column("max_duration", "gpu_cuda_activity") == [3.0]


def test_the_timeline_under_its_oldest_name_is_served_as_written(serve):
    (events,) = ms.ascend_timeline().values()
    ask = serve({"timeline_display_0.json": events})
    for depth in range(3):
        assert ask("timeline", scope_name_num=depth) == [e for e in events if e.get("scope_level", -1) < depth]
    assert ask("timeline", device_id=7) == ask("timeline", device_type="gpu") == []


def test_a_timeline_that_was_cut_gives_the_events_before_the_cut(serve):
    ((name, events),) = ms.ascend_timeline().items()
    served = serve({name: json.dumps(events)[:-20]})("timeline")
    assert [event["ts"] for event in served if event["name"] == "MatMul-op2"] == [2000, 12_000, 22_000]
    assert not [event for event in served if event["name"] == "net"]


def test_the_cpu_has_a_timeline(serve):
    ask = serve(ms.cpu())
    assert ask("timeline-summary", device_type="cpu") == {"total_time": 3.5, "num_of_ops": 1, "max_scope_name_num": 0}
    assert len(ask("timeline", device_type="cpu")) == 2
    assert ask("memory-summary") == {"is_heterogeneous": True}


def test_breakdowns_come_from_the_pb_for_every_node(serve):
    ask = serve(ms.graph_memory(), ms.memory_json())
    tensors = ask("memory-breakdowns", graph_id=1, node_id=2)["breakdowns"]
    assert [(t["tensor_name"], t["size"], t["life_start"], t["life_end"]) for t in tensors] == [
        ("Conv2D-op1:1", 0.5, 0, 4),
        ("MatMul-op2:0", 2.0, 1, 4),
        ("Add-op3:0", 2.0, 0, 2),
    ]
    assert ask("memory-graphics")["1"]["lines"] == [4.5, 10.5, 5.5, 3.5]
    assert ask("cluster-peak-memory") == [{"rank_id": 0, "capacity": 30.0, "peak_mem": 10.5}]
    for node in (-1, 4):
        assert ask.refusal("memory-breakdowns", graph_id=1, node_id=node) == "50540002"


def test_a_negative_gap_has_no_bar(serve):
    ask = serve(ms.step_trace())

    def lanes(step):
        graph = ask("training-trace/graph", type=step)["training_trace_graph"]
        return [[(bar["name"], bar["start"], bar["duration"]) for bar in lane] for lane in graph]

    assert lanes(2) == [
        [("", 0, 10)],
        [("iteration_interval", 0, 1), ("fp_and_bp", 1, 6), ("tail", 7, 3)],
        [(ms.REDUCE, -0.5, 3), ("", 2.5, 7.5)],
    ]
    assert lanes(0)[2] == [("", 1, 7), (ms.REDUCE, 8, 0.5), ("", 8.5, 1.5)]
    assert len(lanes(3)) == 2
    times = ask("training-trace/target-time-info", type="iteration_interval")
    assert (times["info"], times["summary"]["tail_percent"]) == ({"iteration_interval": [0, 1, 1]}, "30.0%")


def test_cpu_use_keeps_the_last_sample(serve):
    ask = serve(ms.pipeline())
    answer = ask("minddata-cpu-utilization-summary", {})
    assert answer["step_info"] == ["1", "2", "3"]
    assert answer["device_info"]["user_utilization"] == {"metrics": [10, 20, 60], "avg_value": 30}
    assert [operator["op_id"] for operator in answer["op_info"]["op_list"]] == [1]
    part = ask("minddata-cpu-utilization-summary", {"filter_condition": {"start_step": 2, "end_step": 2}})
    assert part["device_info"]["runnable_process"]["metrics"] == [2]


def test_what_made_mindinsight_fail_is_refused(cluster):
    for route in ("cluster-step-trace-summary", "search-cluster-link", "search-cluster-communication"):
        assert cluster.refusal(route, {"filter_condition": {"step_id": 99}}) == "50546102"
    assert cluster.refusal("timeline", scope_name_num="x") == "50540001"
    assert cluster.refusal("search-cluster-link", {"filter_condition": {"src_rank": 1}}) == "50546186"
    assert cluster.refusal("search-cluster-link", {"filter_condition": {"link_type": "("}}) == "50546186"
    assert cluster.refusal("search-cluster-link", [1]) == "50546082"


def test_a_run_without_a_profile_is_refused(tmp_path, open_api):
    (tmp_path / "run").mkdir()
    training.RUNS[0].write(tmp_path / "run")
    ask = Profile(open_api(tmp_path))
    assert ask.refusal("cluster-flops") == "50546083"
    assert ask.refusal("cluster-flops", train_id="./absent") == "50545005"


def test_a_step_of_msprof_is_drawn_with_the_interval_before_it(serve):
    header = "Iteration ID,FP Start(us),BP End(us),Iteration End(us),Iteration Time(us),FP to BP Time(us),"
    header += "Iteration Refresh(us),Data Aug Bound(us),Model ID"
    rows = [[1, 1000, 2000, 3000, 2000, 1000, 1000, "N/A", 1], [2, 8000, 9000, 10_000, 2000, 1000, 1000, 5000, 1]]
    ask = serve({"PROF_1/mindstudio_profiler_output/step_trace_20240101000000.csv": ms.table(header, *rows)})
    whole, phases = ask("training-trace/graph", type=2)["training_trace_graph"]
    assert (whole[0]["duration"], [bar["start"] for bar in phases]) == (7, [0, 5, 6])


def test_paths_outside_the_base_are_refused(tmp_path, cluster):
    for train_id in (str(tmp_path / "run"), "./run/../run"):
        assert cluster.refusal("devices", train_id=train_id) == "50540002"
        response = cluster.send("cluster-flops", train_id=train_id)
        assert response.json()["error_code"] == "50546080"
        assert str(tmp_path) not in response.text


def test_a_body_is_json_whatever_its_content_type(cluster):
    def post(content):
        headers = {"content-type": "application/x-www-form-urlencoded"}
        return cluster.client.post(f"{BASE}search-cluster-link?train_id=run", content=content, headers=headers).json()

    assert post('{"filter_condition": {"src_rank": "3"}}')["size"] == 2
    assert post("")["size"] == 8
    assert post("{")["error_code"] == "50540002"


def test_unsupported_routes_say_so_and_write_nothing(tmp_path, serve):
    ask = serve({"parallel_strategy_0.json": {}})
    assert ask("devices")["device_list"] == ["0"]
    for route in ("../debugger/sessions", "../conditionmgr/train-jobs/a/condition-collections"):
        for body in (None, {}):
            response = ask.send(route, body)
            assert (response.status_code, response.json()["error_code"]) == (404, "50545001")
            assert "not supported" in response.json()["error_msg"]
    assert [path.name for path in (tmp_path / "run/profiler").iterdir()] == ["parallel_strategy_0.json"]


def test_the_timeline_of_an_older_msprof_export(serve):
    name = {"name": "process_name", "ph": "M", "pid": 3, "tid": 0, "args": {"name": "Ascend Hardware"}}
    task = ms.span("MatMul", 3, 2, "1692340024000000.123", 2.5, args={"Task Id": 4})
    ask = serve({"PROF_1/device_0/timeline/msprof_0_1_1.json": [name, task]})
    assert '"ts":1692340024000000.123,"dur":2.500,"args":{"Task Id"' in ask.send("timeline").text
    assert ask("timeline-summary")["op_exe_times"] == 1


@pytest.mark.parametrize("folder", [".", "profiler"])
def test_a_torch_npu_profile_is_answered_too(serve, folder):
    kernels = ms.table(
        "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Input Data Types,Output Shapes",
        [1, "aclnnMm", "MatMulV2", "AI_CORE", 100, 20, "100,200;200,50", "FLOAT16;FLOAT16", "100,50"],
        [1, "aclnnIndex", "Index", "AI_CPU", 200, 5, "", "", ""],
    )
    link = {"Transport Type": "HCCS", "Transit Size(MB)": 2.0, "Transit Time(ms)": 0.5, "Bandwidth(GB/s)": 4.0}
    output = "host_1_ascend_pt/ASCEND_PROFILER_OUTPUT"
    files = {
        f"{output}/kernel_details.csv": kernels,
        f"{output}/communication_matrix.json": {"step1": {"collective": {"allreduce-total@7": {"0-1": link}}}},
        f"{output}/memory_record.csv": ms.table(
            "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Device Type",
            ["PTA", 100, 512, 1024, "NPU:0"],
        ),
    }
    ask = serve(files, folder=folder)
    (job,) = ask.client.get("/v1/mindinsight/datavisual/train-jobs").json()["train_jobs"]
    assert ask("devices", train_id=job["train_id"], profile=job["profiler_dir"])["device_list"] == ["0"]
    assert ask("devices")["device_list"] == ["0"]
    assert ask("cluster-flops") == [
        {"rank_id": 0, "FLOPs": 2.0, "FLOPS": 100.0, "FLOPS_Utilization": None, "FLOPs_norm": 1.0}
    ]
    assert ask("flops-scope")["data"]["links"] == [{"source": "Total", "target": "Default", "value": 2.0}]
    assert ask("search-cluster-link", {})["cluster_link_info"] == [["0-?", "HCCS", 0.5, 2000.0, 4e6]]
    assert ask("search-cluster-communication", {})["size"] == 1
    assert ask("cluster-peak-memory")[0]["peak_mem"] == 0.5
    assert ask("ops/search", {"op_type": "aicore_type"})["object"] == [["MatMulV2", 20.0, 1, 100.0, 20.0]]
    assert ask.column("kernel_name", "aicpu_detail") == ["aclnnIndex"]


def test_pynative_tables(serve):
    files = {
        "pynative_op_intermediate_0_type.csv": ms.table("op_type,execution_time,execution_frequency", ["MatMul", 2, 4]),
        "pynative_op_intermediate_0_detail.csv": ms.table("full_op_name,execution_time", [ms.MATMUL, 0.5]),
    }
    ask = serve(files)
    assert ask("ops/search", {"op_type": "pynative_type"})["object"] == [["MatMul", 2000.0, 4, 100.0]]
    assert ask.column("avg_execution_time", "pynative_detail") == [500.0]
