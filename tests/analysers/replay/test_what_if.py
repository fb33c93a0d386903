import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.played_jobs import cpu_job, gpu_job, pipeline_job, step_ns, write_job, write_pipeline
from samples.tables import ask, columns, run_of
from samples.traces import kernel, launch, span, step, write_trace
from tracelens.analysers.replay.scales import Scale, parse_scale
from tracelens.analysers.replay.what_if import what_if
from tracelens.model.errors import NotFoundError, NotRecordedError, ParameterError
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

CLOCKS = [0, 400_000, -250_000]


def slow_on(culprit, usual, slow):
    return lambda rank, step: slow if rank == culprit else usual


def predicted(run, **change):
    answer = run.analyse("what-if", **change)
    assert answer.replayed_step_ns == answer.recorded_step_ns
    return answer.predicted_step_ns


@pytest.mark.parametrize(
    ("change", "fixed"),
    [
        ({"like_peers": 1}, {}),
        ({"scale": ["gemm@1=0.5"]}, {}),
        ({"scale": ["gemm@0,2=0.5"]}, {"gemm": slow_on(1, 500, 2000)}),
        ({"scale": ["ge*@0=4"]}, {"gemm": lambda rank, step: (4000, 2000, 1000)[rank]}),
        ({"scale": ["gemm=0.001"]}, {"gemm": slow_on(1, 1, 2)}),
        ({"scale": ["enumerate(DataLoader)*=20"]}, {"gemm": slow_on(1, 1000, 2000), "load": lambda *_: 2000}),
        ({"communication": 3}, {"gemm": slow_on(1, 1000, 2000), "transfer": 900}),
        ({"balance": True}, {"gemm": lambda *_: 1333}),
    ],
)
def test_a_prediction_is_what_the_changed_job_takes_whatever_the_clocks(tmp_path, open_run, change, fixed):
    run = open_run(write_job(tmp_path, gpu_job(3, gemm=slow_on(1, 1000, 2000)), CLOCKS))
    assert predicted(run, **change) == pytest.approx(step_ns(gpu_job(3, **fixed), 4), rel=0.02)


def test_clocks_are_aligned_by_collectives_and_the_answer_says_so(tmp_path, open_run):
    run = open_run(write_job(tmp_path, gpu_job(3, gemm=slow_on(1, 1000, 2000)), CLOCKS))
    assert [item.offset_ns for item in run.analyse("offsets").items] == [1000 * offset for offset in CLOCKS]
    assert "up to 400.00 ms" in " ".join(run.analyse("what-if").assumptions)


def test_an_operator_is_scaled_with_the_kernels_that_it_launches(tmp_path, open_run):
    run = open_run(write_job(tmp_path, gpu_job()))
    assert predicted(run, scale=["aten::mm=0.5"]) == pytest.approx(step_ns(gpu_job(gemm=lambda *_: 500), 4), rel=0.02)


@pytest.mark.parametrize("closes_late", [0, 400])
def test_a_main_thread_waits_for_gloos_worker(tmp_path, open_run, closes_late):
    run = open_run(write_job(tmp_path, cpu_job(work=slow_on(1, 20_000, 50_000), closes_late=closes_late), CLOCKS))
    assert predicted(run, like_peers=1) == pytest.approx(step_ns(cpu_job(), 4), rel=0.01)
    assert predicted(run, scale=["demo::block@0=0.5"]) == predicted(run)


@pytest.mark.parametrize("names_peers", [True, False])
def test_a_pipeline_is_replayed_without_knowing_its_schedule(tmp_path, open_run, names_peers):
    job = pipeline_job([10_000, 13_000, 22_000], names_peers=names_peers)
    run = open_run(write_pipeline(tmp_path, job, CLOCKS))
    assert predicted(run, balance=True) == pytest.approx(step_ns(pipeline_job([15_000] * 3), 3), rel=0.01)
    assert any("paired by their times" in text for text in run.analyse("what-if").assumptions) != names_peers


def test_gloos_sends_and_receives_are_paired_by_time(tmp_path, open_run):
    def exchange(name, start, end):
        return [span(f"c10d::{name}", start, 20), span(f"gloo:{name}", start + 15, end - start - 15, "user_annotation")]

    first = [span("layer", 0, 10_000), *exchange("send", 10_000, 10_100), *exchange("recv", 10_200, 40_300)]
    second = [*exchange("recv", 0, 10_100), span("layer", 10_200, 30_000), *exchange("send", 40_200, 40_300)]
    for rank, events in enumerate((first, second)):
        write_trace(tmp_path / f"{rank}.json", [step(1, 0, 40_400), *events], rank=rank)
    assert predicted(open_run(tmp_path), scale=["layer@1=0.5"]) == 25_400_000


def test_the_main_thread_waits_for_autograds(tmp_path, open_run):
    backward = [span("MmBackward0", start, 2000) | {"tid": 101} for start in (1200, 3300)]
    events = [step(1, 0, 6000), span("aten::mm", 0, 1000), *backward, span("aten::add_", 5500, 500)]
    run = open_run(write_trace(tmp_path / "trace.json", events))
    assert predicted(run, scale=["MmBackward0=0.5"]) == 4_000_000
    assert predicted(run, scale=["aten::mm=2"]) == 7_000_000


def test_a_side_stream_that_nobody_waits_for_holds_no_kernel_by_coincidence(tmp_path, open_run):
    events = [step(1, 0, 3100), span("cudaDeviceSynchronize", 50, 3000, "cuda_runtime")]
    events += [launch(1, 1), kernel("side", 10, 1500, stream=9, correlation=1)]
    for number in range(3):
        events += [launch(5 + number, 2 + number), kernel("main", 20 + 1000 * number, 1000, correlation=2 + number)]
    run = open_run(write_trace(tmp_path / "trace.json", events))
    assert predicted(run, scale=["side=1.9"]) == 3_100_000
    assert predicted(run, scale=["main=0.1"]) == pytest.approx(1_590_000, abs=5000)


def test_a_recorded_wait_between_streams_holds_although_it_had_slack(tmp_path, open_run):
    waits = {"stream": 7, "wait_on_stream": 9, "wait_on_cuda_event_record_corr_id": 50}
    events = [step(1, 0, 2100), span("cudaDeviceSynchronize", 50, 2000, "cuda_runtime")]
    events += [launch(1, 1), kernel("prefetch", 10, 300, stream=9, correlation=1)]
    events += [span("cudaEventRecord", 3, 1, "cuda_runtime", correlation=50)]
    events += [launch(5, 2), kernel("later", 310, 300, stream=9, correlation=2)]
    events += [launch(7, 3), kernel("first", 20, 1000, correlation=3)]
    events += [kernel("Stream Wait Event", 9, 1, cat="cuda_sync") | {"args": waits}]
    events += [launch(11, 4), kernel("second", 1020, 1000, correlation=4)]
    run = open_run(write_trace(tmp_path / "trace.json", events))
    assert predicted(run, scale=["prefetch=5"]) == 2_590_000
    assert predicted(run, scale=["later=5"]) == 2_100_000


def test_a_collectives_twin_task_does_not_hold_its_stream(tmp_path):
    rows = [
        ("mm", 0, 0, 100),
        ("hcom_allReduce__1_0_1", 1, 100, 50),
        ("allreduceAicpuKernel", 1, 101, 48),
        ("add", 0, 150, 10),
    ]
    kernels = columns("name kind start_ns duration_ns", *rows) | {"step": [1] * 4, "stream": ["2", None, "5", "2"]}
    assert ask(what_if, run_of(tmp_path, {0: {"kernels": kernels}}), scale=["hcom*=0"]).predicted_step_ns == 110


def test_a_host_that_is_held_by_a_full_launch_queue_speeds_up_with_the_device(tmp_path, open_run):
    events, now = [], 0
    for number in range(1500):
        returned = max(now + 5, 10 + 100 * (number - 999) + 2)
        events.append(span("cudaLaunchKernel", now, returned - now, "cuda_runtime", correlation=number))
        events.append(kernel("work", 10 + 100 * number, 100, correlation=number))
        now = returned + 1
    events += [span("cudaDeviceSynchronize", now, 150_020 - now, "cuda_runtime"), step(1, 0, 150_020)]
    run = open_run(write_trace(tmp_path / "trace.json", events))
    assert predicted(run, scale=["work=0.1"]) == pytest.approx(15_020_000, rel=0.01)


def test_waiting_for_a_missing_rank_is_kept_and_the_answer_says_so(tmp_path, open_run):
    write_job(tmp_path, gpu_job(3, gemm=slow_on(2, 1000, 2000)))
    (tmp_path / "rank2.json").unlink()
    answer = open_run(tmp_path).analyse("what-if")
    assert answer.replayed_step_ns == answer.recorded_step_ns
    assert "no profile of rank 2" in answer.assumptions[0]
    assert "For 8 of 8 collective calls, some partners were not found" in answer.assumptions[1]


def test_a_cut_file_costs_its_own_steps_only(tmp_path, open_run):
    write_job(tmp_path, gpu_job(3, steps=6))
    text = (tmp_path / "rank2.json").read_text()
    (tmp_path / "rank2.json").write_text(text[: len(text) * 6 // 10])
    answer = open_run(tmp_path).analyse("what-if", scale=["gemm=0.5"])
    assert len(answer.steps) == 6
    assert answer.predicted_step_ns == pytest.approx(step_ns(gpu_job(gemm=lambda *_: 500), 4), rel=0.02)
    assert any("cut off on rank 2" in text for text in answer.assumptions)


def test_an_ascend_kernel_table_is_enough(tmp_path, open_run):
    write_torch_npu_job(Plan(seed=3, ranks=16, steps=3, fault="slow_rank", culprit=9), tmp_path, with_timeline=False)
    run = open_run(tmp_path)
    assert predicted(run, like_peers=9) < 0.88 * predicted(run)
    assert predicted(run, scale=["MatMulV2@3=0.9"]) > 0.995 * predicted(run)


def test_without_marks_the_whole_recording_is_replayed(tmp_path, open_run):
    run = open_run(write_trace(tmp_path / "trace.json", [kernel("a", 0, 100), kernel("b", 150, 100)]))
    answer = run.analyse("what-if", scale=["a=0.5"])
    assert (answer.has_steps, answer.recorded_step_ns, answer.predicted_step_ns) == (False, 250_000, 200_000)
    with pytest.raises(NotFoundError, match="marks no steps"):
        run.analyse("what-if", step=1)


def test_totals_cannot_be_replayed(tmp_path):
    with pytest.raises(NotRecordedError, match="no timeline and no kernel table"):
        ask(what_if, run_of(tmp_path, {0: {"steps": {"step": [1], "window_ns": [100]}}}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": ["gemm"]}, "write PATTERN=FACTOR"),
        ({"scale": ["gemm=nan"]}, "from 0 to 1000"),
        ({"scale": ["gem=2"]}, "Similar names: gemm"),
        ({"scale": ["gemm@7=2"]}, "none of the replayed ranks 0, 1"),
        ({"scale": ["gemm@1-0=2"]}, "low to high"),
        ({"scale": ["gemm=1000"] * 9}, "too long"),
        ({"like_peers": 5}, "rank 5 is none of"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(tmp_path, open_run, change, message):
    with pytest.raises(ParameterError, match=message):
        open_run(write_job(tmp_path, gpu_job(steps=1))).analyse("what-if", **change)


def test_a_name_may_hold_the_signs_of_the_syntax():
    assert parse_scale("AscendCL@aclrt=1=2") == Scale("AscendCL@aclrt=1", None, 2)
    assert parse_scale("step[DECODE]@0-3,8=.5").ranks == [range(4), range(8, 9)]
    assert parse_scale("step[DECODE]=1").matches("step[DECODE]")


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), on_gpu=st.booleans(), factor=st.floats(0, 1), rank=st.integers(0, 2))
def test_an_unchanged_replay_is_the_recording_and_faster_work_never_lengthens_a_step(
    tmp_path_factory, open_run, seed, on_gpu, factor, rank
):
    chance = random.Random(seed)

    def anything(*_):
        return chance.randrange(1, 5000)

    job = gpu_job(3, gemm=anything, load=anything) if on_gpu else cpu_job(3, work=anything)
    run = open_run(write_job(tmp_path_factory.mktemp("job"), job, [chance.randrange(400_000) for _ in job]))
    unchanged = run.analyse("what-if")
    slowest = {}
    for item in run.analyse("steps").items:
        slowest[item.step] = max(slowest.get(item.step, 0), item.step_time_ns)
    assert [item.replayed_ns for item in unchanged.steps] == [slowest[item.step] for item in unchanged.steps]
    name = chance.choice(["gemm", "aten::*", "enumerate*", "nccl*", "*"] if on_gpu else ["demo::*", "gloo:*", "*"])
    assert predicted(run, scale=[f"{name}@{rank}={factor}"]) <= unchanged.replayed_step_ns
    assert predicted(run, communication=factor) <= unchanged.replayed_step_ns
