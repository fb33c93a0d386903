"""Each gain is held against the same job played without its fault."""

import pytest

from samples.played_jobs import cpu_job, gpu_job, pipeline_job, step_ns, write_job, write_pipeline
from samples.tables import ask, run_of
from samples.traces import kernel, span, step, write_trace
from tracelens.analysers.findings.findings import findings
from tracelens.analysers.replay import cache
from tracelens.cli.documents import as_html, as_markdown
from tracelens.cli.report_document import report_document

STEPS = 6
CLOCKS = [0, 400_000, -250_000]


def on(culprits, usual, faulty):
    return lambda rank, step: faulty if rank in culprits else usual


def in_turns(usual, faulty):
    return lambda rank, step: faulty if rank == step % 3 else usual


def blamed(report):
    account = report.account
    assert account.needed_ns + sum(part.time_ns for part in account.parts) == account.step_ns
    assert account.step_ns == report.step_time.median_ns
    return [(finding.code, finding.ranks) for finding in report.findings]


@pytest.mark.parametrize(
    ("fault", "code", "ranks"),
    [
        ({"gemm": on([1], 1000, 1500)}, "slow_rank", [1]),
        ({"load": on([2], 1, 3000)}, "input_bound", [2]),
        ({"load": lambda rank, step: 9000 if step % 3 == 2 else 1}, "input_bound", [0, 1, 2]),
        ({"gemm": in_turns(600, 1800)}, "uneven_work", [0, 1, 2]),
        ({"pause": in_turns(0, 4000)}, "garbage_collection", [0, 1, 2]),
        ({"pause": lambda rank, step: 20_000 * (rank == 1 and step == 3)}, "garbage_collection", [1]),
        ({"transfer": 3000}, "exposed_communication", [0, 1, 2]),
    ],
)
def test_one_cause_gets_one_finding_whose_gain_is_what_its_fix_saves(tmp_path, open_run, fault, code, ranks):
    healthy = {"load": lambda *_: 1, "transfer": 1}
    job = gpu_job(3, STEPS, **healthy | fault)
    report = open_run(write_job(tmp_path, job, CLOCKS)).report()
    assert blamed(report) == [(code, ranks)]
    saved_ns = step_ns(job, STEPS) - step_ns(gpu_job(3, STEPS, **healthy), STEPS)
    assert report.findings[0].estimated_gain_ns == pytest.approx(saved_ns, rel=0.02)
    assert report.findings[0].gain_basis == "replay"


def test_a_slow_rank_is_told_with_the_operator_that_is_slower_there(tmp_path, open_run):
    report = open_run(write_job(tmp_path, cpu_job(3, work=on([2], 20_000, 30_000)), CLOCKS)).report()
    assert blamed(report) == [("slow_rank", [2])]
    assert "The extra time is in demo::block (30.00 ms against 20.00 ms)" in report.findings[0].message
    assert report.findings[0].evidence["largest"] == "demo::block"


def test_two_slow_ranks_do_not_hide_each_other_and_count_once(tmp_path, open_run):
    report = open_run(write_job(tmp_path, gpu_job(5, gemm=on([1, 3], 1000, 1500)))).report()
    assert blamed(report) == [("slow_rank", [1]), ("slow_rank", [3])]
    assert [(part.code, part.time_ns) for part in report.account.parts] == [("slow_rank", 2_000_000)]


def test_two_causes_that_hide_each_other_are_both_told(tmp_path, open_run):
    job = gpu_job(3, gemm=on([1], 1000, 1500), load=on([2], 1, 2001))
    report = open_run(write_job(tmp_path, job)).report()
    assert sorted(blamed(report)) == [("input_bound", [2]), ("slow_rank", [1])]
    assert all("another delay hides it" in finding.message for finding in report.findings)
    assert report.account.needed_ns == pytest.approx(step_ns(gpu_job(3, load=lambda *_: 1), 4), rel=0.01)


@pytest.mark.parametrize(("steps", "stalled"), [(STEPS, 3), (2, 1)])
def test_one_stall_is_no_finding(tmp_path, open_run, steps, stalled):
    job = gpu_job(3, steps, load=lambda rank, step: 50_000 if (rank, step) == (1, stalled) else 1)
    assert blamed(open_run(write_job(tmp_path, job)).report()) == []


def test_stalls_that_move_from_rank_to_rank_are_not_put_down_to_one_alone(tmp_path, open_run):
    stalls = {(0, 1): 2500, (1, 2): 2500, (2, 3): 8000, (3, 4): 2500}
    job = gpu_job(4, 6, load=lambda rank, step: stalls.get((rank, step), 1))
    (finding,) = open_run(write_job(tmp_path, job)).report().findings
    assert (finding.code, finding.ranks) == ("input_bound", [2])
    assert "Other ranks stall in single steps too" in finding.message


def test_a_loader_that_the_device_hides_is_no_finding(tmp_path, open_run):
    events = []
    for number in range(STEPS):
        began = 10_000 * number
        events += [step(number, began, 10_000), span("load_batch", began + 10, 5000)]
        events.append(span("cudaStreamSynchronize", began + 5020, 4950, "cuda_runtime"))
        events.append(span("cudaLaunchKernel", began + 9975, 5, "cuda_runtime", correlation=number))
        events.append(kernel("gemm", began + 9985, 9980, correlation=number))
    events.append(kernel("gemm", 0, 9965))
    assert blamed(open_run(write_trace(tmp_path / "trace.json", events)).report()) == []


def test_a_heavy_stage_and_the_bubble_are_told_apart(tmp_path, open_run):
    job, balanced = pipeline_job([10_000, 10_000, 19_000]), pipeline_job([13_000] * 3)
    report = open_run(write_pipeline(tmp_path, job, CLOCKS)).report()
    assert sorted(blamed(report)) == [("pipeline_bubble", [0, 1, 2]), ("stage_imbalance", [2])]
    gains = {finding.code: finding.estimated_gain_ns for finding in report.findings}
    assert gains["stage_imbalance"] == pytest.approx(step_ns(job, 3) - step_ns(balanced, 3), rel=0.01)
    # Four micro-batches, each of a forward and a backward pass.
    assert report.account.needed_ns == pytest.approx(4 * 3 * 13_000_000, rel=0.15)


def test_enough_micro_batches_leave_no_bubble_worth_a_finding(tmp_path, open_run):
    assert blamed(open_run(write_pipeline(tmp_path, pipeline_job([10_000] * 3, batches=20))).report()) == []


def two_pipelines(folder, stage_times, without):
    """Ranks 0-2 and 3-5, in groups whose purpose is not recorded."""
    first, second = (pipeline_job(stage_times, names_peers=False) for _ in range(2))
    for rank in second:
        rank.number += 3
        for event in rank.events:
            if event["args"].get("Process Group Name") == "1":
                event["args"]["Process Group Name"] = "2"
    groups = [("0", "default_pg", list(range(6))), ("1", "undefined", [0, 1, 2]), ("2", "undefined", [3, 4, 5])]
    write_job(folder, first + second, groups=groups)
    for rank in without:
        (folder / f"rank{rank}.json").unlink()
    return folder


@pytest.mark.parametrize("without", [[0], [1], [2], [0, 1, 2]])
def test_waiting_for_a_rank_without_a_profile_does_not_hide_a_heavy_stage(tmp_path, open_run, without):
    run = open_run(two_pipelines(tmp_path, [10_000, 10_000, 19_000], without))
    (heavy,) = [finding for finding in run.report().findings if finding.code == "stage_imbalance"]
    assert heavy.ranks == [rank for rank in (2, 5) if rank not in without]
    true_gain_ns = step_ns(pipeline_job([10_000, 10_000, 19_000]), 3) - step_ns(pipeline_job([10_000] * 3), 3)
    faster = run.analyse("what-if", scale=[f"*ward@{','.join(map(str, heavy.ranks))}={10 / 19}"])
    assert faster.gain_ns == pytest.approx(true_gain_ns, rel=0.02)


def test_no_stages_are_inferred_where_most_ranks_have_no_profile(tmp_path, open_run):
    run = open_run(two_pipelines(tmp_path, [10_000, 10_000, 19_000], without=[0, 1, 2, 3]))
    assert [rank.stage for rank in run.analyse("cluster").items] == [None, None]


def test_pipelines_are_found_among_the_groups_when_sends_name_none(tmp_path, open_run):
    groups = [{"pg_name": str(ranks), "ranks": ranks} for ranks in ([0, 1, 2, 3], [0, 2], [1, 3], [0, 1], [2, 3])]
    for rank in range(4):
        exchange = (
            span("gloo:send", 100, 10, "user_annotation") if rank < 2 else span("gloo:recv", 0, 110, "user_annotation")
        )
        events = [step(1, 0, 200), exchange, span("layer", 0 if rank < 2 else 110, 90)]
        write_trace(tmp_path / f"{rank}.json", events, rank=rank, distributedInfo={"pg_config": groups})
    assert [item.stage for item in open_run(tmp_path).analyse("cluster").items] == [0, 0, 1, 1]


def test_waiting_for_a_rank_without_a_profile_is_not_called_transfer(tmp_path, open_run):
    write_job(tmp_path, gpu_job(3, gemm=on([2], 1000, 2000)))
    (tmp_path / "rank2.json").unlink()
    (finding,) = open_run(tmp_path).report().findings
    assert "may be waiting for ranks without a profile" in finding.message
    assert finding.advice.startswith("Record all ranks")


def test_totals_give_an_upper_bound_and_say_so(tmp_path):
    def totals(compute_ns):
        return {"steps": {"step": [1, 2], "window_ns": [100] * 2, "compute_ns": [compute_ns] * 2}}

    found = ask(findings, run_of(tmp_path, {0: totals(60), 1: totals(90)}))
    (finding,) = found.items
    assert (finding.code, finding.estimated_gain_ns, finding.gain_basis) == ("slow_rank", 30, "totals")
    assert "upper bound" in finding.message
    assert (found.account.needed_ns, found.account.parts[0].basis) == (70, "totals")


@pytest.mark.parametrize("limit", ["MOST_EVENTS_IN_A_STEP", "MOST_EVENTS_OF_A_RANK"])
def test_a_sample_of_steps_is_stated_and_a_step_too_large_is_judged_by_totals(tmp_path, open_run, monkeypatch, limit):
    write_job(tmp_path, gpu_job(2, 10, gemm=on([1], 1000, 1500)))
    monkeypatch.setattr(cache, "_SAMPLED_EVENTS", 1)
    assert "Steps 3 to 6 were replayed, 4 of 10." in open_run(tmp_path).report().account.assumptions
    monkeypatch.setattr(cache, limit, 2)
    assert [(item.code, item.gain_basis) for item in open_run(tmp_path).report().findings] == [("slow_rank", "totals")]


def test_the_report_opens_with_the_account(tmp_path, open_run):
    report = open_run(write_job(tmp_path, gpu_job(2, gemm=on([1], 1000, 1500)))).report()
    document = report_document(report, [])
    assert [section.title for section in document.sections[1:3]] == ["Summary", "Findings"]
    assert "| slow\\_rank | 2.00 ms |" in as_markdown(document)
    assert "2.00 ms a step, by replay" in as_html(document)


@pytest.mark.parametrize("states_size", [True, False])
def test_transfers_are_blamed_outright_only_if_the_jobs_size_is_known(tmp_path, open_run, states_size):
    for rank in gpu_job(2, STEPS, transfer=3000):
        header = {"rank": rank.number} | ({"world_size": 2} if states_size else {})
        write_trace(tmp_path / f"rank{rank.number}.json", rank.events, distributedInfo=header)
    finding = open_run(tmp_path).report().findings[0]
    assert finding.code == "exposed_communication"
    assert ("if there are more" in finding.message) != states_size
