import json
import shutil
from xml.etree import ElementTree

import pytest

from commands import cli
from samples import ascend
from samples.gate import job, post, steady, trace, write
from samples.tables import columns, run_of
from tracelens.analysers.compare import comparison
from tracelens.cli.budget_file import read_budgets
from tracelens.cli.comparison_document import comparison_document, comparison_junit
from tracelens.cli.documents import as_html, as_markdown
from tracelens.model.budgets import CompareOptions
from tracelens.model.errors import NotComparableError, ParameterError
from tracelens.tasks.demo.jobs.kineto import write_kineto_job
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

MS = 10**6
NCCL = "ncclDevKernel_AllReduce"


@pytest.fixture
def compare(tmp_path_factory, open_run):
    def run(before, after, **options):
        baseline, candidate = (open_run(write(tmp_path_factory.mktemp("run"), files)) for files in (before, after))
        return candidate.compare(baseline, **options)

    return run


def steps(count=8, **parts):
    return [parts] * count


def series(*times):
    return job([{"op": time} for time in times])


def without_steps(files):
    return {name: content.replace(b"ProfilerStep#", b"epoch ") for name, content in files.items()}


def blamed(result):
    return [(cause.rank, cause.name, cause.delta_ns_per_step / MS) for cause in result.causes]


def codes(result):
    return [notice.code for notice in result.notices]


def test_the_slow_kernel_is_the_cause_and_the_waiting_rank_a_victim(compare):
    usual = steps(gemm_kernel=50, tiny_kernel=0.01, **{NCCL: 10})
    waiting, slow = steps(gemm_kernel=50, tiny_kernel=0.03, **{NCCL: 41}), steps(gemm_kernel=80, **{NCCL: 10})
    result = compare(job(usual, usual), job(waiting, slow))
    assert (result.verdict, blamed(result)) == ("regression", [(1, "gemm_kernel", 30)])
    assert [(victim.rank, victim.name, victim.delta_ns_per_step) for victim in result.victims] == [(0, NCCL, 31 * MS)]
    assert (1, "tiny_kernel", "removed") in [(change.rank, change.name, change.status) for change in result.changes]
    figures = {metric.name: (metric.baseline, metric.candidate) for metric in result.metrics}
    assert figures["exposed_communication_ns"] == (10 * MS, 41 * MS)
    assert figures["peak_memory_bytes"] == (None, None)


def test_a_collective_that_is_slower_on_every_rank_is_the_cause(compare):
    usual, slow = steps(gemm_kernel=50, **{NCCL: 10}), steps(gemm_kernel=50, **{NCCL: 30})
    result = compare(job(usual, usual), job(slow, slow))
    assert (blamed(result), result.victims) == ([(0, NCCL, 20), (1, NCCL, 20)], [])


@pytest.mark.parametrize("write_job", [write_kineto_job, write_torch_npu_job])
def test_in_simulated_jobs_only_the_planted_fault_is_blamed(tmp_path, open_run, write_job):
    def run(fault, seed=2):
        (folder := tmp_path / f"{fault}{seed}").mkdir()
        write_job(Plan(seed=seed, ranks=3, layers=2, fault=fault, culprit=2, strength=1), folder)
        return open_run(folder)

    baseline = run(None, seed=1)
    assert run(None).compare(baseline).verdict == "pass"
    for fault in ("slow_rank", "input_bound"):
        result = run(fault).compare(baseline)
        assert ({cause.rank for cause in result.causes}, {victim.rank for victim in result.victims}) == ({2}, {0, 1})
    result = run("slow_link").compare(baseline)
    assert (result.causes[0].kind, result.victims) == ("communication", [])
    if write_job is write_torch_npu_job:
        assert (result.links[0].src, result.links[0].dst, result.links[0].change < -0.5) == (2, 0, True)
        assert "slow_link" in [finding.code for finding in result.new_findings]


def test_recordings_of_different_length_compare_by_the_step(compare):
    assert compare(job(steps(6, op=50)), job(steps(60, op=50))).changes == []
    result = compare(job(steps(60, op=50)), job(steps(6, op=50, new=10)))
    assert (blamed(result), result.changes[0].status) == ([(0, "new", 10)], "added")


def test_a_warm_up_step_and_outliers_neither_cause_nor_hide_a_regression(compare):
    quiet, rough = series(*[100, 101] * 5), series(900, 100, 101, 400, 100, 101, 100, 300, 101, 100)
    result = compare(quiet, rough)
    assert (result.verdict, result.causes, result.candidate.steps_used) == ("pass", [], 7)
    assert codes(result) == ["slow_steps"]
    assert compare(rough, series(*[115, 116] * 5)).verdict == "regression"


def test_a_slowdown_must_exceed_the_limit_with_confidence(compare):
    assert compare(series(*[100] * 8), series(*[105] * 8)).verdict == "pass"
    assert compare(series(*[100] * 8), series(*[105] * 8), max_slowdown="4.9%").verdict == "regression"
    result = compare(series(80, 90, 100, 110, 120, 130), series(88, 99, 110, 121, 132, 143))
    assert (result.verdict, codes(result)) == ("pass", ["inconclusive"])


def test_with_too_few_steps_the_values_are_compared_and_it_says_so(compare):
    result = compare(series(500, 100), series(500, 110))
    assert (result.verdict, result.step_time.method, codes(result)) == ("regression", "values", ["too_few_steps"])
    result = compare(without_steps(job(steps(a_kernel=10))), without_steps(job(steps(a_kernel=12))))
    assert (result.step_time.basis, blamed(result)) == ("whole_device_window", [(0, "a_kernel", 16)])


TWO_RANKS = job(steps(op=10), steps(op=10))
ONE_RANK = job(steps(op=10))


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (steady(), {"a.trace.json": b'{"traceEvents": []}'}, "candidate holds no timing"),
        (steady(), without_steps(steady()), "Only the baseline has steps"),
        (ONE_RANK, {"a.trace.json": trace(steps(op=10), rank=3)}, "share no rank"),
        (TWO_RANKS, ONE_RANK | {"rank1.pt.trace.json": b""}, "no timing for rank 1. rank1.pt"),
        (job(steps(a=1, b=1, c=1, d=1, e=1)), job(steps(v=1, w=1, x=1, y=1, z=1)), "not the same job"),
        (without_steps(job(steps(op=10))), without_steps(job(steps(4, op=15))), "times the baseline's calls"),
    ],
    ids=range(6),
)
def test_what_cannot_be_compared_never_passes(compare, before, after, reason):
    with pytest.raises(NotComparableError, match=reason):
        compare(before, after)


def test_budgets(compare):
    files = job(steps(gemm_kernel=50, **{NCCL: 50}), memory_bytes=2**30)
    met = {"max_step_time": "0.1 s", "max_peak_memory": "1GiB", "max_exposed_communication": "50%"}
    assert compare(files, files, **met, forbidden_findings=["slow_rank"]).verdict == "pass"
    broken = {"max_step_time": "99ms", "max_peak_memory": "1GB", "max_exposed_communication": "49ms"}
    result = compare(files, files, **broken, forbidden_findings=["exposed_communication"])
    assert (result.verdict, [check.is_met for check in result.budgets]) == ("regression", [False] * 4)
    suite = ElementTree.fromstring(comparison_junit(result))[0]
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase/failure"))) == ("5", "4", 4)
    assert suite.findall("testcase/failure")[-1].text == "Findings with the code exposed_communication: 1."
    with pytest.raises(NotComparableError, match="profile_memory"):
        compare(steady(), steady(), max_peak_memory="1GB")
    with pytest.raises(ParameterError, match="no finding slowrank"):
        compare(steady(), steady(), forbidden_findings=["slowrank"])


def test_budget_files(tmp_path):
    path = tmp_path / "budgets.toml"
    path.write_bytes('max_slowdown = 0.1\r\n[budgets]\r\nmax_step_time = "1s"\r\n'.encode("utf-8-sig"))
    assert read_budgets(path, None) == {"max_slowdown": "0.1", "max_step_time": "1s"}
    assert read_budgets(path, "3%")["max_slowdown"] == "3%"
    for text, reason in {
        "": "sets no budget",
        "max_step_time = 1s": "not TOML",
        "max_step_time = 120": "with its unit",
        "step_time = '1s'": "no budget step_time",
        "max_slowdown = 5": "write 5%",
        "max_slowdown = nan": "max_slowdown",
        "max_slowdown = '-1%'": "max_slowdown",
        "forbidden_findings = 'slow_rank'": "list",
    }.items():
        path.write_text(text)
        with pytest.raises(ParameterError, match=rf"budgets\.toml.*{reason}"):
            read_budgets(path, None)


def test_names_stay_text_in_every_output(compare):
    name = "<b>|@me\x1b[2J\uffff"
    result = compare(job(steps(op=10)), job(steps(op=10, **{name: 10})))
    document = comparison_document(result)
    assert "<b>" not in as_html(document) + as_markdown(document)
    assert "@me" not in as_markdown(document)
    assert "<b>|@me" in ElementTree.fromstring(comparison_junit(result)).find(".//failure").text


def test_a_comparison_outlasts_a_deleted_cache(tmp_path, open_run, data_dir):
    before, after = (open_run(write(tmp_path / f"{ms}", steady(ms))).load() for ms in (100, 200))
    shutil.rmtree(data_dir / "cache")
    assert after.compare(before).verdict == "regression"


def test_the_command_and_the_route_agree(tmp_path, open_api):
    before, after = write(tmp_path / "before", steady()), write(tmp_path / "after", steady(130))
    done = cli("compare", before, after, "--format", "json", "--max-slowdown", "10%")
    query = {"baseline": "before", "candidate": "after", "max_slowdown": "10%"}
    assert (done.returncode, json.loads(done.stdout)) == (
        1,
        open_api(tmp_path).get("/api/v1/comparisons", params=query).json(),
    )
    failed = cli("compare", before, tmp_path / "absent", "--format", "junit")
    assert (failed.returncode, ElementTree.fromstring(failed.stdout).get("errors")) == (2, "1")


def test_a_named_baseline_comes_before_a_run_of_that_name(api):
    for name, ms in (("main", 100), ("newer", 130), ("pr", 130)):
        post(api, name, steady(ms))
    url = "/api/v1/comparisons?baseline=main&candidate=pr"
    assert api.get(url).json()["verdict"] == "regression"
    api.put("/api/v1/baselines/main", json={"run": "newer"})
    assert api.get(url).json()["verdict"] == "pass"
    assert api.get(url + "&max_slowdown=x").status_code == 422
    assert api.get("/api/v1/comparisons?baseline=absent&candidate=pr").status_code == 404


def test_history_follows_a_label_in_the_order_of_upload(api):
    post(api, "z", series(100), label=["branch=main", "commit=1"])
    post(api, "other", series(500), label="branch=next")
    post(api, "a", steady(119.9, memory_bytes=7), label="branch=main")

    def history(**query):
        items = api.get("/api/v1/history", params={"label": "branch=main", **query}).json()["items"]
        return [(item["run_id"], item["value"], item["missing"]) for item in items]

    assert history() == [("z", 100 * MS, None), ("a", 120 * MS, None)]
    assert history(metric="peak_memory_bytes", order="desc") == [("a", 7, None), ("z", None, "not_recorded")]


def test_a_wait_that_only_moved_to_another_call_is_no_cause(compare):
    before = steps(**{"AscendCL@launch": 20, "StreamSynchronize": 90, "op": 10})
    after = steps(**{"launch": 20, "aclrtSynchronizeStream": 90, "op": 25})
    assert blamed(compare(job(before), job(after))) == [(0, "op", 15)]


def with_call(files, name, milliseconds, thread):
    """Ends every step with a runtime call on a thread; the main one is 1."""
    changed = {}
    for file, content in files.items():
        document = json.loads(content)
        marks = [event for event in document["traceEvents"] if event["name"].startswith("ProfilerStep")]
        call = {"name": name, "cat": "cuda_runtime", "tid": thread, "dur": milliseconds * 1000}
        document["traceEvents"] += [mark | call | {"ts": mark["ts"] + mark["dur"] - call["dur"]} for mark in marks]
        changed[file] = json.dumps(document).encode()
    return changed


def test_two_threads_that_wait_for_one_slower_collective_are_no_cause(compare):
    def recorded(ms):
        files = with_call(job(steps(op=10, **{NCCL: ms})), "aten::_local_scalar_dense", ms, thread=1)
        return with_call(files, "aclrtSynchronizeStream", ms + 1, thread=2)

    assert blamed(compare(recorded(50), recorded(70))) == [(0, NCCL, 20)]


def test_a_new_synchronisation_is_the_cause_of_what_nothing_else_explains(compare):
    before = job(steps(op=10, launch=80))
    after = job(steps(op=10, launch=10, **{"aten::_local_scalar_dense": 90}))
    assert blamed(compare(before, after)) == [(0, "aten::_local_scalar_dense", 20)]


def test_calls_that_only_a_higher_profiler_level_records_are_no_cause(tmp_path, open_run):
    def recorded(level, ms, *calls):
        home = tmp_path / level / "a_ascend_pt"
        spans = [("ProfilerStep#1", 0, ms, {"cat": "cpu_op"}), ("aten::mm", 0, ms, {"cat": "cpu_op"})]
        events = ascend.lane(1, "Python", 1, "Thread 1", spans) + ascend.lane(2, "CANN", 2, "Thread 2", calls)
        ascend.write_json(home / "ASCEND_PROFILER_OUTPUT" / "trace_view.json", events)
        ascend.write_json(home / "profiler_info.json", {"config": {"experimental_config": {"_profiler_level": level}}})
        return open_run(tmp_path / level)

    result = recorded("Level1", 120, ("AscendCL@aclopCompileAndExecute", 0, 90, {})).compare(recorded("Level0", 100))
    assert ([cause.name for cause in result.causes], "recorded_differently" in codes(result)) == (["aten::mm"], True)


def test_only_rates_that_mean_the_same_are_compared(tmp_path):
    def run(counted_flops):
        product = ("mm", "MatMul", 0, 1, 0, MS, "8,8;8,8", "8,8", counted_flops)
        names = "name type kind step start_ns duration_ns input_shapes output_shapes counted_flops"
        links = columns("src dst transport bytes time_ns", (0, 1, "HCCS", 10**7, MS), (0, 2, "HCCS", 8, MS))
        return run_of(tmp_path, {0: {"kernels": columns(names, product), "transfers": links}})

    def figures(before, after):
        return {item.name: item for item in comparison.compare(run(before), run(after), CompareOptions()).metrics}

    assert figures(1000.0, 2000.0)["tflops_per_s"].change == 1
    assert figures(None, 2000.0)["tflops_per_s"].change is None
    assert figures(None, None)["slowest_link_gb_per_s"].candidate == 10


def test_a_finding_that_names_fewer_ranks_is_not_new(compare):
    starved, fed = steps(load_batch=50, op=50), steps(load_batch=1, op=50, **{"gloo:all_reduce": 49})
    assert compare(job(starved, starved), job(starved, fed)).new_findings == []
    assert [item.ranks for item in compare(job(starved, fed), job(starved, starved)).new_findings] == [[0, 1]]
