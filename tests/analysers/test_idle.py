import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.jobs import Job
from samples.tables import ask, columns, run_of
from samples.traces import kernel
from tracelens import NotFoundError
from tracelens.analysers.idle.causes import idle
from tracelens.model.tables import Kind

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def causes_us(result):
    return {row.cause: row.total_ns / 1000 for row in result.causes}


@pytest.fixture
def analysed(tmp_path, open_run):
    return lambda job, **query: open_run(job.write(tmp_path)).analyse("idle", **query)


def test_each_cause_gets_its_time_and_its_place(analysed):
    job = Job()
    with job.step(1), job.frame("train.py(3): main"):
        with job.annotation(LOADER), job.frame("data.py(7): decode"), job.frame("torch/utils/data.py(1): fetch"):
            job.call("cudaMalloc", 100)
            job.wait(900)
        job.operator("aten::relu", 5)
        with job.within("aten::empty"):
            job.call("cudaMalloc", 505)
        job.operator("aten::relu", 5)
        with job.frame("log.py(2): write"), job.frame("<built-in function print>"):
            job.wait(305)
        job.operator("aten::relu", 5)
        job.call("cudaMemcpy", 205)
    result = analysed(job)
    assert causes_us(result) == {"input": 1000, "allocation": 500, "host": 300, "sync": 200, "launch": 15}
    assert (result.idle_ns, result.window_ns, result.steps) == (2_015_000, 2_030_000, 1)
    assert [(gap.cause, gap.call, gap.frame) for gap in result.gaps] == [
        ("input", None, "data.py(7): decode"),
        ("allocation", "cudaMalloc", "train.py(3): main"),
        ("host", None, "log.py(2): write"),
        ("sync", "cudaMemcpy", "train.py(3): main"),
    ]
    assert (result.gaps[0].start_ns, result.gaps[1].operator, result.gaps[3].next_work) == (0, "aten::empty", None)
    assert [(place.name, place.total_ns) for place in result.causes[1].calls] == [("cudaMalloc", 500_000)]


@pytest.mark.parametrize(
    ("before", "meanwhile", "cause"),
    [("cudaStreamWaitEvent", None, "dependency"), (None, "cudaDeviceSynchronize", "sync"), (None, None, "unexplained")],
)
def test_work_that_starts_long_after_its_launch(analysed, before, meanwhile, cause):
    job = Job()
    with job.step(1):
        job.call(before or "cudaEventRecord", 1)
        job.launch("late", 10, delay=2050)
        if meanwhile:
            job.synchronise(meanwhile)
    result = analysed(job)
    assert (causes_us(result)[cause], result.gaps[0].cause) == (pytest.approx(2000, abs=1), cause)
    assert result.causes[0].after_launch_ns == 2_000_000


def test_the_thread_that_launches_the_next_work_is_judged(analysed):
    job = Job()
    with job.step(1), job.annotation(LOADER), job.on_thread(200), job.within("MmBackward0"):
        job.wait(400)
        job.launch("gemm", 10)
    assert causes_us(analysed(job)) == {"launch": 405}


def test_work_launched_earlier_is_not_idle_and_a_step_lasts_until_its_work_ends(analysed):
    job = Job()
    job.events.append(kernel("of the step before", 900, 600))
    job.device_free = 1500
    with job.step(1):
        job.launch("gemm", 1000)
    result = analysed(job)
    assert (result.window_ns, result.idle_ns, result.causes, result.gaps) == (1_500_000, 0, [], [])


def test_steps_tile_the_window_and_gaps_are_paged_by_cause(tmp_path, open_run):
    job = Job()
    for number in (1, 2, 3):
        with job.step(number):
            job.wait(100 * number)
            job.operator("aten::relu", 10)
            job.synchronise()
        job.wait(50)
    run = open_run(job.write(tmp_path))
    whole, steps = run.analyse("idle"), [run.analyse("idle", step=number) for number in (1, 2, 3)]
    assert [step.idle_ns for step in steps] == [156_000, 256_000, 306_000]
    assert (sum(step.idle_ns for step in steps), whole.steps) == (whole.idle_ns, 3)
    page = run.analyse("idle", cause="host", limit=1, offset=1)
    assert ([gap.duration_ns for gap in page.gaps], page.total) == ([256_000], 3)
    with pytest.raises(NotFoundError, match="no marked step 4"):
        run.analyse("idle", step=4)


def test_steps_whose_kernels_were_not_recorded_are_not_idle(tmp_path):
    kernels = columns("name type kind step start_ns duration_ns", ("a", "A", 0, 1, 0, 900_000))
    marks = columns("step start_ns duration_ns", (1, 0, 10**6), (2, 10**6, 10**6))
    result = ask(idle, run_of(tmp_path, {0: {"kernels": kernels, "step_marks": marks}}))
    assert (result.window_ns, causes_us(result)) == (10**6, {"launch": 50, "unexplained": 50})
    assert "ProfilerActivity.CPU" in result.missing


def test_in_graph_mode_the_step_interval_is_input(tmp_path):
    kernels = columns("name type kind step start_ns duration_ns", ("a", "A", 0, 1, 600_000, 400_000))
    phases = columns("step start_ns duration_ns interval_ns forward_backward_ns", (1, 0, 10**6, 600_000, 400_000))
    marks = columns("step start_ns duration_ns", (1, 0, 10**6))
    run = run_of(tmp_path, {0: {"kernels": kernels, "step_phases": phases, "step_marks": marks}})
    assert causes_us(ask(idle, run)) == {"input": 550, "launch": 50}
    assert [cause.after_launch_ns for cause in ask(idle, run).causes] == [None, None]


def test_ascends_runtime_lane_belongs_to_the_thread_of_its_name(tmp_path):
    threads = [("Python", "Thread 5"), ("CANN", "Thread 5"), ("Python", "Thread 6"), ("Ascend Hardware", "Stream 2")]
    lanes = columns("process thread pid tid", *((*names, names[0], names[1]) for names in threads))
    spans = columns(
        "lane name kind start_ns duration_ns",
        (3, "first", Kind.COMPUTE, 0, 1000),
        (1, "AscendCL@aclrtSynchronizeStream", Kind.RUNTIME, 1000, 300_000),
        (0, "aclnnAdd", Kind.OPERATOR, 301_000, 10_000),
        (2, "Dequeue@aclnnAdd", Kind.RUNTIME, 311_000, 250_000),
        (3, "EVENT_WAIT", Kind.WAIT, 561_000, 100_000),
        (3, "second", Kind.COMPUTE, 661_000, 1000),
    )
    run = run_of(tmp_path, {0: {"lanes": lanes, "spans": spans, "launches": {"work": [5], "call": [2]}}})
    assert causes_us(ask(idle, run)) == {"sync": 300, "launch": 260, "dependency": 100}


ACTIONS = st.tuples(st.sampled_from(["wait", "load", "malloc", "sync", "launch", "late"]), st.integers(1, 300))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(ACTIONS, max_size=12))
def test_the_causes_add_up_to_the_time_without_work(tmp_path_factory, actions):
    spans = [(1, "first", Kind.COMPUTE, 0, 1)]
    launches, now, free = [], 0, 1
    names = {"load": LOADER, "malloc": "cudaMalloc", "sync": "cudaDeviceSynchronize"}
    for action, length in [*actions, ("launch", 1)]:
        if action in ("launch", "late"):
            start = max(now + 5, free) + (length * 1000 if action == "late" else 0)
            launches.append((len(spans) + 1, len(spans)))
            spans += [(0, "cudaLaunchKernel", Kind.RUNTIME, now, 5), (1, "work", Kind.COMPUTE, start, length * 100)]
            now, free = now + 5, start + length * 100
            continue
        if action in names:
            spans.append((0, names[action], Kind.ANNOTATION if action == "load" else Kind.RUNTIME, now, length * 1000))
        now += length * 1000
    tables = {
        "lanes": columns("process thread pid tid", ("host", "main", "1", "1"), ("GPU", "stream", "0", "7")),
        "spans": columns("lane name kind start_ns duration_ns", *spans),
        "launches": columns("work call", *launches),
    }
    result = ask(idle, run_of(tmp_path_factory.mktemp("idle"), {0: tables}))
    busy = sum(length for lane, *_, length in spans if lane == 1)
    assert sum(row.total_ns for row in result.causes) == result.idle_ns == free - busy
    assert all(row.total_ns > 0 for row in result.causes)
