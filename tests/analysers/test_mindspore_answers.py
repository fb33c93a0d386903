import pytest

from samples import mindspore as ms
from tracelens.loaders.mindspore.memory import MEMORY_MESSAGES
from tracelens.model.errors import NotFoundError, NotRecordedError

GIB = ms.GIB


@pytest.fixture
def run_of(tmp_path, open_run):
    return lambda *parts: open_run(ms.profile(tmp_path, *parts))


def test_phases_leave_the_warm_up_out_of_the_mean(run_of):
    run = run_of(ms.step_trace())
    phases = run.analyse("phases")
    rows = [(s.step, s.interval_ns, s.forward_backward_ns, s.tail_ns, s.segment_count) for s in phases.items]
    assert rows == [(1, 0, 7e6, 3e6, 1), (2, 1e6, 6e6, 3e6, 1), (3, 1e6, 6e6, 3e6, 0)]
    assert (phases.mean.steps, phases.mean.interval_ns) == (2, 1e6)
    (segment,) = run.analyse("phases/segments", step=2).items
    assert (segment.name, segment.start_ns, segment.duration_ns) == (ms.REDUCE, 9_500_000, 3_000_000)
    for missing in ({"step": 4}, {"step": 1, "model": 2}):
        with pytest.raises(NotFoundError):
            run.analyse("phases/segments", **missing)


def test_inference_has_no_tail(run_of):
    header = "step_num,start_point,end_point,total,fp_point,iteration_interval,fp"
    (step,) = (
        run_of({"step_trace_raw_0_detail_time.csv": ms.table(header, [1, 10, 60, 50, 20, 10, 40])})
        .analyse("phases")
        .items
    )
    assert (step.forward_backward_ns, step.tail_ns) == (400, None)


def test_whole_steps_of_msprof_are_kept_apart_from_its_graphs(run_of):
    header = "Iteration ID,FP Start(us),BP End(us),Iteration End(us),Iteration Time(us),FP to BP Time(us),Model ID"
    rows = [[1, 110, 150, 160, 60, 40, 7], [1, "N/A", "N/A", 200, 100, "N/A", 4294967295]]
    run = run_of({"PROF_1/mindstudio_profiler_output/step_trace_20240101000000.csv": ms.table(header, *rows)})
    phases = run.analyse("phases")
    assert (phases.models, [step.duration_ns for step in phases.items]) == ([None, 7], [100_000])
    assert [step.forward_backward_ns for step in run.analyse("phases", model=7).items] == [40_000]


def test_every_lifetime_kind_counts_where_it_lives(run_of):
    run = run_of(ms.graph_memory(), ms.ascend_operators())
    assert run.analyse("graph-memory/curve").used_bytes == [size * GIB for size in (4.5, 10.5, 5.5, 3.5)]
    summary = run.analyse("graph-memory")
    assert (summary.capacity_bytes, summary.peak_bytes, summary.tensors) == (30 * GIB, 10.5 * GIB, 5)
    assert [(g.graph, g.peak_node, g.forward_start_node, g.backward_end_node) for g in summary.graphs] == [(1, 1, 0, 2)]
    assert summary.graphs[0].peak_node_name == ms.MATMUL
    assert run.report().ranks[0].memory[0].peak_allocated_bytes == 10.5 * GIB
    peak = run.analyse("graph-memory/tensors")
    assert [(t.name, t.shape) for t in peak.items[:2]] == [("MatMul-op2:workspace 0", None), ("MatMul-op2:0", [2, 4])]
    assert (sum(tensor.size_bytes for tensor in peak.items), peak.unlisted_bytes) == (9.5 * GIB, 0)
    assert [tensor.tensor for tensor in run.analyse("graph-memory/tensors", node=3).items] == [2, 1]
    assert [node.node for node in run.analyse("graph-memory/nodes").items] == [1, 2, 0, 3]
    assert run.analyse("graph-memory/curve", first_node=2, last_node=2).nodes == [2]


def test_the_step_trace_names_the_forward_start_if_the_pb_does_not(run_of):
    memory = MEMORY_MESSAGES.message_class("Memory").FromString(ms.graph_memory()["memory_usage_0.pb"])
    memory.graphs[0].forward_start = b""
    files = {"memory_usage_0.pb": memory.SerializeToString(), "step_trace_point_info.json": {"fp_start": ms.MATMUL}}
    assert run_of(files, ms.step_trace()).analyse("graph-memory").graphs[0].forward_start_node == 1


def test_the_json_forms_say_what_they_lack(run_of):
    run = run_of(ms.memory_json())
    assert run.analyse("graph-memory").peak_bytes == 10.5 * GIB
    first = run.analyse("graph-memory/tensors", node=0)
    assert ([tensor.shape for tensor in first.items], first.unlisted_bytes) == ([[1, 2]], 2.5 * GIB)
    with pytest.raises(NotRecordedError, match=r"memory_usage_N\.pb"):
        run.analyse("graph-memory/tensors", node=1)


def test_scope_lanes_are_chosen_by_depth(run_of):
    run = run_of(ms.ascend_timeline())
    assert run.analyse("timeline").scope_depth == 2
    for depth, names in enumerate([set(), {"Default"}, {"Default", "net"}]):
        assert set(run.analyse("timeline/viewport", scope_depth=depth).names) & {"Default", "net"} == names
        levels = [lane.scope_level for lane in run.analyse("timeline/lanes", scope_depth=depth).items]
        assert [level for level in levels if level is not None] == list(range(depth))
        assert run.analyse("timeline/search", search="net", scope_depth=depth).total == 3 * (depth == 2)


@pytest.mark.parametrize("kept", ["minddata_pipeline_raw", "pipeline_profiling"])
@pytest.mark.parametrize(
    ("fills", "slowest"),
    [
        (([0, 1], [0, 0], [4, 4]), "MapOp_1"),
        (([0, 0], [0, 0], [0, 0]), "GeneratorOp_2"),
        (([0, 0], [4, 4], [4, 4]), "BatchOp_0"),
        (([4, 3], [3, 3], [4, 4]), None),
    ],
)
def test_the_bottleneck_is_where_the_queues_run_empty(run_of, kept, fills, slowest):
    pipeline = run_of(ms.only(ms.pipeline(fills=fills), kept)).analyse("pipeline")
    assert [(operator.id, operator.parent) for operator in pipeline.operators] == [(0, None), (1, 0), (2, 1)]
    assert (pipeline.bottleneck and pipeline.bottleneck.name) == slowest


def test_queues_and_cpu_use(run_of):
    pipeline = run_of(ms.pipeline()).analyse("pipeline")
    assert (pipeline.empty_queue_share, pipeline.empty_queue_source) == (2 / 3, "host_queue")
    assert (pipeline.host_queue.full_samples, pipeline.device_queue.empty_share) == (1, 0.5)
    assert (pipeline.batch_times.get_ns, pipeline.host_cpu.idle, pipeline.bottleneck.cpu.user) == (6e6, 10, 30)


@pytest.mark.parametrize(
    ("analysis", "remedy"), [("phases", "graph mode"), ("graph-memory", "profile_memory"), ("pipeline", "data_process")]
)
def test_what_was_not_recorded_names_its_setting(run_of, analysis, remedy):
    with pytest.raises(NotRecordedError, match=remedy):
        run_of(ms.cpu()).analyse(analysis)
