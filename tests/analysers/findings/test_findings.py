import shutil

import pytest

from samples.tables import ask, columns, run_of
from samples.traces import operator, span, step, write_trace
from tracelens.analysers.findings.findings import findings
from tracelens.tasks.demo.jobs.kineto import write_kineto_job
from tracelens.tasks.demo.jobs.plan import FAULTS, Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

MS = 10**6


def blamed(found):
    return {finding.code: set(finding.ranks) for finding in found.items}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_planted_fault_is_named_and_nothing_else(tmp_path, open_run, fault):
    plan = Plan(seed=7, stages=2 if fault == "stage_imbalance" else 1, steps=4, fault=fault, culprit=2)
    (write_kineto_job if fault in ("small_packets", "host_bound") else write_torch_npu_job)(plan, tmp_path)
    found = blamed(open_run(tmp_path).analyse("findings"))
    if fault in ("slow_link", "small_packets"):
        found.pop("exposed_communication", None)
    assert found == {fault: set(plan.blamed)}


@pytest.mark.parametrize("write", [write_kineto_job, write_torch_npu_job])
def test_a_healthy_pipeline_has_no_findings(tmp_path, open_run, write):
    write(Plan(seed=8, stages=2, steps=4), tmp_path)
    assert open_run(tmp_path).report().findings == []


def test_a_heavier_stage_is_no_slow_rank_even_if_stages_were_not_recorded(tmp_path, open_run):
    write_torch_npu_job(Plan(stages=2, steps=4, fault="stage_imbalance", culprit=3, records_groups=False), tmp_path)
    assert blamed(open_run(tmp_path).analyse("findings")) == {"stage_imbalance": {2, 3}}
    shutil.rmtree(next(tmp_path.glob("synthetic_1_*")))
    assert blamed(open_run(tmp_path).analyse("findings")) == {}


def test_on_the_host_the_rank_that_waits_is_the_victim(tmp_path, open_run):
    for rank, work in enumerate((10, 50)):
        events = []
        for start in (0, 100, 200):
            wait = span("gloo:all_reduce", start + 1 + work, 55 - work, "user_annotation")
            events += [step(start, start, 60), span("work", start + 1, work), wait]
        write_trace(tmp_path / f"{rank}.json", events, rank=rank)
    run = open_run(tmp_path)
    (finding,) = run.report().findings
    assert (finding.code, finding.ranks, finding.estimated_gain_ns) == ("slow_rank", [1], 40_000)
    assert finding.evidence["peers_wait_ns"] == 40_000
    assert run.analyse("findings", threshold=["slow_rank=70%"]).items == []


def test_links_are_judged_within_their_transport_and_above_a_size(tmp_path):
    rows = [(0, 1, "HCCS", 10**8, 5 * MS), (0, 2, "HCCS", 10**8, 5 * MS), (0, 3, "HCCS", 100, MS)]
    rows += [(0, 8, "RDMA", 10**8, 20 * MS), (0, 9, "RDMA", 10**8, 20 * MS), (0, 10, "RDMA", 10**8, 50 * MS)]
    tables = {
        "transfers": columns("src dst transport bytes time_ns", *rows),
        "steps": {"step": [1], "marked_ns": [100 * MS]},
    }
    (finding,) = ask(findings, run_of(tmp_path, {0: tables})).items
    assert (finding.code, finding.ranks, finding.estimated_gain_ns) == ("slow_link", [0, 10], 30 * MS)


def test_low_utilisation_needs_a_peak_and_the_larger_gain_comes_first(tmp_path):
    product = ("mm", "MatMul", 0, 0, 90 * MS, "1000,1000;1000,1000", "1000,1000")
    names = "name type kind start_ns duration_ns input_shapes output_shapes"
    tables = {"kernels": columns(names, product, ("cast", "Cast", 0, 90 * MS, 10 * MS, "", ""))}
    assert [item.code for item in ask(findings, run_of(tmp_path, {0: tables})).items] == ["conversion"]
    found = ask(findings, run_of(tmp_path, {0: tables}, peak_tflops=100)).items
    assert [item.code for item in found] == ["low_utilisation", "conversion"]


@pytest.mark.parametrize(("allocated", "expected"), [(95, {"near_capacity": {0}}), (50, {})])
def test_capacity_is_judged_by_allocated_memory(tmp_path, allocated, expected):
    peaks = columns("pool allocated_bytes reserved_bytes", ("CUDA:0", allocated, 99))
    assert (
        blamed(ask(findings, run_of(tmp_path, {0: {"memory_peaks": peaks, "device": {"memory_bytes": [100]}}})))
        == expected
    )


def test_an_often_empty_queue_is_input_bound_and_a_full_one_clears_the_interval(tmp_path):
    def queue(*fills):
        return {"host_queue": {"fill": fills, "capacity": [8] * len(fills)}}

    paused = {
        "steps": {"step": [1], "marked_ns": [100]},
        "step_phases": {"step": [1], "interval_ns": [40], "forward_backward_ns": [60]},
    }
    assert blamed(ask(findings, run_of(tmp_path, {0: queue(0, 0, 3)}))) == {"input_bound": {0}}
    assert blamed(ask(findings, run_of(tmp_path, {0: paused, 1: paused | queue(8, 7, 8)}))) == {"input_bound": {0}}


def test_noise_that_all_ranks_share_hides_no_slow_rank(tmp_path):
    shared = [50, 90, 40, 120, 70, 30, 110, 60]

    def rank(extra):
        busy = [(time + extra) * MS for time in shared]
        steps = {"step": range(8), "marked_ns": [(time + 25) * MS for time in shared]}
        return {"steps": steps, "host_steps": {"step": range(8), "busy_ns": busy}}

    assert blamed(ask(findings, run_of(tmp_path, {0: rank(0), 1: rank(20)}))) == {"slow_rank": {1}}
    assert blamed(ask(findings, run_of(tmp_path, {0: rank(0), 1: rank(1)}))) == {}


def test_the_empty_step_after_the_last_batch_decides_nothing(tmp_path, open_run):
    def recorded(name, length):
        products = [operator("aten::mm", 1 + length * call, length, [2, 3], [3, 4]) for call in range(30)]
        stub = [step(2, 40 * length, 5), span("load_batch", 40 * length + 1, 3)]
        return open_run(write_trace(tmp_path / name, [step(1, 0, 40 * length), *products, *stub]))

    quick, slow = recorded("quick.json", 10), recorded("slow.json", 50)
    report = quick.report()
    assert [item.is_stub for item in report.ranks[0].steps] == [False, True]
    assert (report.findings, report.ranks[0].flops.per_step) == ([], 30 * 48)
    assert [item.step for item in quick.analyse("steps/spread").items] == [1]
    assert slow.compare(quick).step_time.change == 4


def test_stalls_that_move_from_rank_to_rank_are_no_fault(tmp_path):
    def rank(late_in):
        exposed = [2 if step == late_in else 30 for step in range(3)]
        steps = {
            "step": range(3),
            "window_ns": [100] * 3,
            "compute_ns": [70] * 3,
            "idle_ns": [30 - time for time in exposed],
        }
        return {"steps": steps | {"communication_ns": exposed, "exposed_communication_ns": exposed}}

    assert blamed(ask(findings, run_of(tmp_path, {number: rank(number) for number in range(3)}))) == {}


def on_host(busy_ms, step_ms=200):
    numbers = range(len(busy_ms))
    steps = {"step": numbers, "marked_ns": [step_ms * MS] * len(busy_ms)}
    return {"steps": steps, "host_steps": {"step": numbers, "busy_ns": [time * MS for time in busy_ms]}}


def test_among_three_noisy_ranks_the_slow_one_is_held_against_the_other_two(tmp_path):
    ranks = [
        [100, 120, 90, 100, 150, 170, 185, 175, 140, 150],
        [104, 165, 115, 155, 175, 230, 190, 193, 165, 185],
        [90, 100, 105, 115, 176, 192, 170, 196, 150, 145],
    ]
    found = ask(findings, run_of(tmp_path, dict(enumerate(map(on_host, ranks))))).items
    assert [(item.ranks, item.estimated_gain_ns) for item in found] == [([1], 18_750_000)]


def test_a_few_steps_of_a_noisy_host_accuse_nobody_but_one_stall_hides_nobody(tmp_path):
    def judged(*ranks):
        return blamed(ask(findings, run_of(tmp_path, dict(enumerate(map(on_host, ranks))))))

    assert judged([80, 90, 150, 100], [160, 160, 100, 150]) == {}
    assert judged([50, 51, 900, 52, 50], [90, 92, 91, 90, 93]) == {"slow_rank": {1}}


def test_steps_of_a_restarted_job_all_count(tmp_path):
    shared = [[50, 90, 40], [120, 70, 30]]
    ranks = {rank: [on_host([time + 20 * rank for time in part]) for part in shared] for rank in (0, 1)}
    assert blamed(ask(findings, run_of(tmp_path, ranks))) == {"slow_rank": {1}}

    def whole(exposed):
        times = {"window_ns": 100, "compute_ns": 60, "idle_ns": 40 - exposed, "communication_ns": exposed}
        return {"device_time": {name: [time] for name, time in (times | {"exposed_communication_ns": exposed}).items()}}

    # In two recordings of three, one rank or the other does not wait.
    ranks = {0: [whole(2), whole(40), whole(40)], 1: [whole(40), whole(2), whole(40)]}
    assert blamed(ask(findings, run_of(tmp_path, ranks))) == {}


def test_small_packets_are_found_by_what_the_links_carried(tmp_path, open_run):
    write_torch_npu_job(Plan(ranks=2, steps=3, fault="small_packets"), tmp_path, with_timeline=False)
    run = open_run(tmp_path)
    assert blamed(run.analyse("findings"))["small_packets"] == {0, 1}
    sizes = {(item.bytes, item.carried_bytes) for item in run.analyse("collectives", limit=1000).items}
    assert sizes == {(None, 4096), (None, 40 * 10**6)}
