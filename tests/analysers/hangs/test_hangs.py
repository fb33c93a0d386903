import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.flight import WORLD, Call, Job, one_group, parallel_job, write_dumps
from samples.in_process import run_data
from tracelens.analysers.hangs.view import hang
from tracelens.loaders.flight_recorder.loader import FlightRecorderLoader
from tracelens.model.errors import NotRecordedError
from tracelens.model.queries import Query
from tracelens.tasks.demo.flight_recorder import HungJob


@pytest.fixture
def diagnose(tmp_path_factory):
    def diagnose(dumps, without=()):
        kept = {rank: dump for rank, dump in dumps.items() if rank not in without}
        return hang(run_data(FlightRecorderLoader(), write_dumps(tmp_path_factory.mktemp("dumps"), kept)), Query())

    return diagnose


def blamed(answer):
    return [(finding.code, finding.ranks) for finding in answer.findings]


def kinds(answer):
    return {cause.rank: cause.kind for cause in answer.causes}


def test_the_root_cause_is_told_from_the_ranks_that_wait(tmp_path, open_run):
    HungJob(ranks=8, tensor_parallel=2, culprit=5, steps=2).write(tmp_path)
    run = open_run(tmp_path)
    (finding,) = run.report().findings
    assert (finding.code, finding.severity, finding.ranks) == ("hang", "error", [5])
    assert finding.message == (
        "Rank 5 never reached _all_gather_base #17 of group 5 (tensor_parallel) at layers.py:48 in gather_input. "
        "Its last recorded call is all_reduce #2 of group 0 (default_pg) at train.py:88 in log_loss."
    )
    assert finding.evidence["last_stack"].splitlines()[1:] == [
        "/job/train.py:88 in log_loss",
        "/job/train.py:102 in main",
    ]
    assert run.analyse("hang").waiting_ranks == [0, 1, 2, 3, 4, 6, 7]

    pair, world, *_ = run.analyse("hang/groups").items
    assert [(at.sequence, at.first_unfinished, at.members[0].role, at.members[0].ranks) for at in pair.positions] == [
        (16, None, "cause", [5]),
        (19, 17, "waiting", [4]),
    ]
    assert [(alike.role, alike.ranks) for alike in world.positions[0].members] == [("cause", [5]), ("waiting", [4])]
    assert [group.group for group in run.analyse("hang/groups", rank=4, search="DATA").items] == ["1"]
    calls = run.analyse("hang/calls", rank=4, limit=4)
    assert (calls.total, [call.state for call in calls.items]) == (23, ["pending"] * 3 + ["finished"])


def test_a_run_without_dumps_says_how_to_record_them(tmp_path, open_run):
    (tmp_path / "trace.json").write_text('[{"ph": "X", "name": "a", "ts": 1, "dur": 1, "pid": 1, "tid": 1}]')
    with pytest.raises(NotRecordedError, match="TORCH_NCCL_DUMP_ON_TIMEOUT"):
        open_run(tmp_path).analyse("hang")


NCCL_JOBS = st.builds(
    parallel_job,
    tensor=st.integers(1, 2),
    stages=st.integers(1, 3),
    data=st.just(2),
    run_ahead=st.sampled_from([1, 4, 30]),
)
NCCL_DUMPS = st.fixed_dictionaries({"buffer": st.sampled_from([35, 2000]), "only_unfinished": st.booleans()})


@settings(max_examples=20)
@given(NCCL_JOBS, NCCL_DUMPS, st.booleans(), st.data())
def test_only_the_rank_that_stopped_is_blamed(diagnose, job, options, leaves_dump, data):
    culprit = data.draw(st.sampled_from(list(job.programs)))
    job.host_stops[culprit] = data.draw(st.integers(0, len(job.programs[culprit]) - 1))
    answer = diagnose(job.dumps(**options), without=[] if leaves_dump else [culprit])
    assert blamed(answer) == [("hang", [culprit])]
    assert kinds(answer) == {culprit: "stopped" if leaves_dump else "no_dump"}


@settings(max_examples=20)
@given(NCCL_JOBS, NCCL_DUMPS, st.booleans(), st.data())
def test_a_device_that_stops_never_makes_another_rank_a_certain_cause(diagnose, job, options, with_timing, data):
    culprit = data.draw(st.sampled_from(list(job.programs)))
    job.device_stops[culprit] = data.draw(st.integers(0, len(job.programs[culprit]) - 1))
    answer = diagnose(job.dumps(**options, with_timing=with_timing))
    assert answer.verdict in ("hang", "cannot_tell")
    assert all(finding.ranks == [culprit] for finding in answer.findings if finding.severity == "error")
    assert culprit in kinds(answer) or not answer.causes


@settings(max_examples=20)
@given(st.sampled_from([7, 2000]), st.booleans(), st.booleans(), st.data())
def test_gloo_blames_the_rank_that_stopped_or_nobody(diagnose, buffer, timed_out, leaves_dump, data):
    job = parallel_job(tensor=2, data=3, backend="gloo")
    culprit = data.draw(st.sampled_from(list(job.programs)))
    job.host_stops[culprit] = data.draw(st.integers(10, len(job.programs[culprit]) - 1))
    answer = diagnose(job.dumps(buffer=buffer, timed_out=timed_out), without=[] if leaves_dump else [culprit])
    assert set(kinds(answer)) <= {culprit}
    assert kinds(answer) or not leaves_dump or buffer < 10


def test_after_a_timeout_the_lost_dump_of_a_bystander_does_not_clear_the_rank_that_stopped(diagnose):
    job = parallel_job(tensor=2, data=2, backend="gloo")
    job.host_stops[1] = 18
    (finding,) = diagnose(job.dumps(timed_out=True), without=[0]).findings
    assert (finding.ranks, finding.severity) == ([0], "warning")
    assert "look at rank 1 instead" in finding.message


@settings(max_examples=8)
@given(NCCL_JOBS, NCCL_DUMPS, st.sets(st.integers(0, 1), max_size=1))
def test_a_healthy_job_has_no_finding(diagnose, job, options, without):
    answer = diagnose(job.dumps(**options), without)
    assert (answer.findings, answer.verdict) == ([], "cannot_tell" if without else "no_hang")


def test_a_gloo_rank_that_never_made_a_call_in_its_group(diagnose):
    pairs = {"1": [0, 1], "2": [2, 3]}
    programs = {rank: [Call(pair), Call(WORLD)] for pair, ranks in pairs.items() for rank in ranks}
    job = Job({WORLD: [0, 1, 2, 3], **pairs}, programs, backend="gloo", host_stops={3: 0})
    assert blamed(diagnose(job.dumps())) == [("hang", [3])]


def test_gloo_cannot_tell_who_is_missing_from_groups_that_nobody_has_finished(diagnose):
    answer = diagnose(parallel_job(backend="gloo", host_stops={3: 0}).dumps())
    assert blamed(answer) == [("unfinished_collective", [])]
    assert answer.findings[0].message.endswith("Not known to wait: rank 3.")


def test_gloo_marks_a_call_as_over_a_moment_late(diagnose):
    healthy = one_group(3, 4, backend="gloo").dumps()
    healthy[1]["entries"][-1]["retired"] = False
    assert diagnose(healthy).verdict == "no_hang"

    hung = parallel_job(backend="gloo", host_stops={3: 12}).dumps()
    hung[3]["entries"][-1]["retired"] = False
    assert blamed(diagnose(hung)) == [("hang", [3])]


def test_two_causes_and_a_missing_dump(diagnose):
    answer = diagnose(one_group(6, 5, host_stops={1: 3, 4: 3}).dumps(), without=[2])
    assert [(finding.severity, finding.ranks) for finding in answer.findings] == [
        ("error", [1]),
        ("error", [4]),
        ("warning", [2]),
    ]
    assert "may be a cause too" in answer.findings[2].message


def test_too_few_dumps_blame_nobody(diagnose):
    answer = diagnose(one_group(8, 5, host_stops={7: 3}).dumps(), without=range(2, 8))
    assert blamed(answer) == [("unfinished_collective", [])]
    assert "only 2 of 8 ranks" in answer.findings[0].message


def test_a_collective_that_everyone_entered_blames_nobody(diagnose):
    job = one_group(4, 5, device_stops={2: 3})
    assert blamed(diagnose(job.dumps())) == [("unfinished_collective", [])]
    assert kinds(diagnose(job.dumps(with_timing=True))) == {2: "not_started"}


@pytest.mark.parametrize("run_ahead", [1, 2])
@pytest.mark.parametrize("second", [Call("1"), Call("1", "recv", peer=0)], ids=["collective", "receive"])
def test_a_circle_of_waits_is_one_finding(diagnose, run_ahead, second):
    first = Call("1") if second.peer is None else Call("1", "send", peer=1)
    programs = {0: [Call(WORLD), first], 1: [second, Call(WORLD)], 2: [Call(WORLD)], 3: [Call(WORLD)]}
    answer = diagnose(Job({WORLD: [0, 1, 2, 3], "1": [0, 1]}, programs, run_ahead=run_ahead).dumps())
    assert blamed(answer) == [("hang", [0, 1])]
    assert "in a circle: rank 0 waits for rank 1 in all_reduce #1 of group 0" in answer.findings[0].message
    assert answer.waiting_ranks == [2, 3]


def test_two_ranks_that_both_send_first(diagnose):
    programs = {rank: [Call(WORLD, "send", peer=1 - rank), Call(WORLD, "recv", peer=1 - rank)] for rank in (0, 1)}
    assert kinds(diagnose(Job({WORLD: [0, 1]}, programs, run_ahead=2).dumps())) == {0: "circle", 1: "circle"}


def test_a_record_that_froze_after_a_device_error(diagnose):
    dumps = parallel_job(run_ahead=6, device_stops={1: 14}).dumps(only_unfinished=True)
    dumps[1] = parallel_job(run_ahead=6, device_stops={1: 11}).dumps(only_unfinished=True)[1]
    assert kinds(diagnose(dumps)) == {1: "left_behind"}


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_dumps_of_different_moments_are_no_hang(diagnose, backend):
    dumps = {rank: parallel_job(steps=2 + rank, backend=backend).dumps()[rank] for rank in range(4)}
    answer = diagnose(dumps)
    assert (answer.findings, answer.verdict) == ([], "cannot_tell")


def test_the_dump_of_an_earlier_attempt_does_not_make_the_others_absent(diagnose):
    dumps = one_group(4, 9, host_stops={2: 3}).dumps()
    dumps[2] = one_group(4, 9).dumps()[2]
    for entry in dumps[2]["entries"]:
        entry["time_created_ns"] -= 3600 * 10**9
    answer = diagnose(dumps)
    assert kinds(answer) == {2: "no_dump"}
    assert "earlier attempt" in answer.caveats[0]


def test_calls_that_an_abort_completed(diagnose):
    dumps = one_group(3, 9, host_stops={1: 3}).dumps()
    for rank in (0, 2):
        entry = dumps[rank]["entries"][-1]
        entry |= {"state": "completed", "time_discovered_completed_ns": entry["time_created_ns"] + 601 * 10**9}
    assert kinds(diagnose(dumps)) == {1: "stopped"}


@pytest.mark.parametrize("only_unfinished", [False, True])
def test_the_parts_of_a_finished_batch_are_no_waits(diagnose, only_unfinished):
    programs = {
        0: [Call(WORLD, "send", peer=1), Call(WORLD, "recv", peer=1)],
        1: [Call(WORLD, "recv", peer=0), Call(WORLD, "send", peer=0)],
    }
    dumps = Job({WORLD: [0, 1]}, programs).dumps()
    for dump in dumps.values():
        closing = dump["entries"][-1] | {"profiling_name": "nccl:coalesced", "p2p_seq_id": 1}
        parts = [entry | {"state": "scheduled", "retired": False, "p2p_seq_id": 1} for entry in dump["entries"]]
        dump["entries"] = parts if only_unfinished else [*parts, closing]
    assert diagnose(dumps).verdict == "no_hang"


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (Call(WORLD, "broadcast"), "the operator of all_reduce #3 of group 0 (default_pg): rank 0 has broadcast"),
        (Call(WORLD, size=4), "the input sizes of all_reduce #3 of group 0 (default_pg): rank 0 has [4]"),
        (Call(WORLD, dtype="Half"), "the data type of all_reduce #3 of group 0 (default_pg): rank 0 has Half"),
    ],
)
def test_the_odd_rank_out(diagnose, odd, words):
    job = one_group(4, 6, run_ahead=3)
    job.programs[0][2] = odd
    answer = diagnose(job.dumps())
    assert blamed(answer) == [("collective_mismatch", [0])]
    assert words in answer.findings[0].message


def test_ranks_held_up_by_a_mismatch_are_no_cause(diagnose):
    job = parallel_job(tensor=3)
    job.programs[4][11] = Call(job.programs[4][11].group, "broadcast")
    assert blamed(diagnose(job.dumps())) == [("collective_mismatch", [4])]


def test_a_mismatch_without_a_majority_says_so(diagnose):
    job = one_group(2, 3)
    job.programs[1][1] = Call(WORLD, size=4)
    (finding,) = diagnose(job.dumps()).findings
    assert finding.ranks == [0, 1]
    assert "cannot tell who is wrong" in finding.message


@pytest.mark.parametrize("operator", ["all_to_all", "scatter", "gather", "all_gather", "reduce_scatter"])
def test_sizes_that_differ_by_right(diagnose, operator):
    programs = {rank: [Call(WORLD, operator, size=rank + 1)] for rank in range(3)}
    assert diagnose(Job({WORLD: [0, 1, 2]}, programs).dumps()).verdict == "no_hang"
