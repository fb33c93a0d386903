import numpy as np
import pytest

from samples.loops import device_bound, synchronous, unmarked
from samples.tables import ask, columns, run_of
from samples.traces import kernel, launch, write_trace
from tracelens.analysers.cluster.view import cluster
from tracelens.analysers.compare.comparison import compare
from tracelens.analysers.compare.metrics import metrics_of
from tracelens.analysers.report import report
from tracelens.analysers.step_spread import step_spread
from tracelens.cli.documents import as_markdown
from tracelens.cli.report_document import report_document
from tracelens.model.budgets import CompareOptions

MS = 10**6


@pytest.fixture
def traced(tmp_path_factory, open_run):
    return lambda events, **header: open_run(write_trace(tmp_path_factory.mktemp("run") / "a.json", events, **header))


def step_times_ms(run):
    return [round(step.step_time_ns / MS) for step in run.report().ranks[0].steps]


def test_a_pause_that_the_marks_leave_out_is_step_time(traced):
    before, after = traced(synchronous([100] * 8, pause_ms=20)), traced(synchronous([100] * 8, pause_ms=520))
    steps = after.report().ranks[0].steps
    assert {step.duration_ns for step in steps} == {100 * MS}
    assert [step.left_out for step in steps] == ["pause_unknown"] + [None] * 7
    result = after.compare(before)
    assert (result.verdict, result.step_time.baseline_ns, result.step_time.candidate_ns) == (
        "regression",
        120 * MS,
        620 * MS,
    )


def test_of_two_steps_only_the_one_whose_pause_is_known_counts(traced):
    assert traced(synchronous([100, 100], pause_ms=500)).report().step_time.median_ns == 600 * MS


@pytest.mark.parametrize("steps", [1, 3, 10])
@pytest.mark.parametrize("backlog_ms", [0, 60])
def test_slower_device_work_fails_the_gate_while_the_host_runs_ahead(traced, steps, backlog_ms):
    before, after = (traced(device_bound(steps, device_ms, backlog_ms=backlog_ms)) for device_ms in (20, 26))
    assert step_times_ms(after) == [26] * steps
    result = after.compare(before)
    assert (result.verdict, result.causes[0].name) == ("regression", "gemm")
    assert result.step_time.change == pytest.approx(0.3, abs=0.001)
    assert before.compare(after).verdict == "pass"


def test_the_pause_between_the_profilers_cycles_is_no_step_time(traced):
    events = synchronous([100] * 9, numbers=[3, 4, 5, 6, 7, 8, 13, 14, 15])
    in_cycles = [event for event in events if not 300_000 <= event["ts"] < 600_000]
    run = traced(in_cycles)
    assert step_times_ms(run) == [100] * 6
    assert max(step.device_time.idle_ns for step in run.report().ranks[0].steps) < MS
    assert run.report().findings == []


def test_a_copy_that_outlasts_later_steps_holds_nothing_up(traced):
    checkpoint = [launch(100_090, 999), kernel("Memcpy DtoH", 100_095, 250_000, 9, "gpu_memcpy", correlation=999)]
    assert step_times_ms(traced(synchronous([100] * 5) + checkpoint)) == [100] * 5


def test_a_warm_up_and_a_stall_are_named_and_left_out(traced):
    result = traced(synchronous([900, 100, 100, 400, 100, 104, 104, 104])).report()
    assert [step.left_out for step in result.ranks[0].steps][:4] == ["warm_up", None, None, "outlier"]
    assert (result.step_time.median_ns, result.step_time.steps_used) == (102 * MS, 6)


def test_the_wait_for_input_is_part_of_the_idle_time(tmp_path):
    """As in a default msprof export, only the first iterations have kernels, and marks leave out the interval."""
    phases = [(1, 0, 48, None, 4, 44), (2, 80, 15, 32, 4, 11), (3, 113, 15, 18, 4, 11), (4, 146, 15, 18, 4, 11)]
    names = "step start_ns duration_ns interval_ns forward_backward_ns tail_ns"
    kernels = columns("name type kind step start_ns duration_ns", ("a", "a", 0, 1, 0, 48), ("a", "a", 0, 2, 80, 15))
    (rank,) = ask(cluster, run_of(tmp_path, {0: {"step_phases": columns(names, *phases), "kernels": kernels}})).items
    assert (rank.step_ns, rank.busy_ns, rank.idle_ns, rank.input_ns) == (33, 15, 18, 18)


def random_rank(chance, lengths, pause, lag):
    """Tables of one rank, whose one kernel in each step ends `lag` after the step's mark."""
    marks, kernels, now = [], [], 0
    for number, length in enumerate(lengths):
        length += int(chance.integers(0, 50))
        marks.append((number, now, length))
        kernels.append(("gemm", "gemm", 0, number, now + lag + length // 2, length - length // 2))
        now += length + pause
    return {
        "step_marks": columns("step start_ns duration_ns", *marks),
        "kernels": columns("name type kind step start_ns duration_ns", *kernels),
    }


@pytest.mark.parametrize("seed", range(30))
def test_every_answer_gives_a_run_the_same_step_time(tmp_path, seed):
    chance = np.random.default_rng(seed)
    count = int(chance.integers(1, 14))
    lengths = (chance.integers(1000, 1200, count) * chance.choice([1, 1, 1, 1, 5], count)).tolist()
    pause, lag, ranks = (int(chance.choice(values)) for values in ([0, 3, 900], [0, 400], [1, 1, 2, 3]))
    run = run_of(tmp_path, {rank: random_rank(chance, lengths, pause, lag) for rank in range(ranks)})
    reported, clustered = ask(report, run), ask(cluster, run)
    assert reported.findings
    assert {
        clustered.step_time.median_ns,
        compare(run, run, CompareOptions()).step_time.baseline_ns,
        metrics_of(run)["step_time_ns"],
        ask(step_spread, run).median_ns,
        *(finding.evidence["step_ns"] for finding in reported.findings),
    } == {reported.step_time.median_ns}
    assert [rank.step_ns for rank in clustered.items] == [rank.step_time_ns for rank in reported.ranks]
    assert ranks > 1 or clustered.items[0].step_ns == reported.step_time.median_ns
    # The steps tile the time from the first mark to the end of the last work.
    steps = reported.ranks[0].steps
    assert sum(step.step_time_ns for step in steps) == steps[-1].start_ns + steps[-1].duration_ns + lag


def test_a_recording_without_marks_is_never_called_a_step(traced):
    run = traced(unmarked(rounds=2))
    result = run.report()
    (finding,) = result.findings
    assert "30.00 ms (60.0% of a recording of 50.00 ms)" in finding.message
    assert (finding.code, finding.gain_per, finding.evidence["step_ns"]) == ("input_bound", "recording", None)
    assert (result.step_time, result.ranks[0].steps) == (None, [])
    assert "step" not in as_markdown(report_document(result, [])).lower().replace("marks no steps", "")
    (rank,) = run.analyse("cluster").items
    assert (rank.steps, rank.step_ns, rank.recording_ns, rank.input_ns) == (None, None, 50 * MS, 30 * MS)
    metrics = run.ask(metrics_of)
    assert (metrics["step_time_ns"], metrics["recording_ns"]) == (None, 50 * MS)


@pytest.mark.parametrize(
    ("device", "name"),
    [
        ({"id": 0, "name": "AMD Instinct MI300X"}, "AMD Instinct MI300X"),
        ({"id": 5, "name": "AMD Instinct MI300X"}, "AMD Instinct MI300X"),
        ({"id": 0, "name": "", "computeMinor": 4, "numSms": 304, "totalGlobalMem": 192 * 2**30}, "AMD Instinct MI300X"),
        ({"id": 0, "name": "", "computeMinor": 0, "numSms": 104}, "unnamed AMD GPU with 104 compute units"),
    ],
)
def test_another_device_is_noticed(traced, device, name):
    h100 = traced(device_bound(), deviceProperties=[{"id": 0, "name": "NVIDIA H100 80GB HBM3"}])
    other = traced(device_bound(), deviceProperties=[{"computeMajor": 9, "warpSize": 64, **device}])
    (notice,) = [notice for notice in other.compare(h100).notices if notice.code == "devices_differ"]
    assert notice.message == f"The baseline ran on NVIDIA H100 80GB HBM3, and the candidate on {name}."
