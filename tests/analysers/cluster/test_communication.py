import pytest

from samples.tables import ask, columns, run_of
from samples.traces import kernel, launch, span, step, write_trace
from tracelens.analysers.cluster.collectives import arrivals, collectives
from tracelens.analysers.cluster.links import links
from tracelens.analysers.cluster.view import cluster, cluster_groups
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job


def transfers(*rows):
    return {"transfers": columns("step group src dst transport bytes time_ns", *rows)}


def ends(run, **parameters):
    return [(link.src, link.dst, link.gb_per_s) for link in ask(links, run, **parameters).items]


def test_positions_become_global_ranks_and_bandwidth_is_bytes_over_time(tmp_path):
    groups = {"groups": columns("group purpose ranks", ("g", "pp", [4, 9]))}
    run = run_of(tmp_path, {9: groups | transfers((1, "g", 1, 0, "RDMA", 100, 100), (2, "g", 1, 0, "RDMA", 900, 100))})
    assert ends(run) == [(9, 4, 5)]
    assert ends(run, step=2, transport="rdma") == [(9, 4, 9)]
    assert ends(run, src=4) == []


def test_without_a_list_the_files_give_the_map_and_absent_peers_keep_their_rows(tmp_path):
    run = run_of(
        tmp_path,
        {
            6: transfers(*((1, "g", 0, dst, "HCCS", 10 * dst, 1) for dst in (1, 2, 3))),
            7: transfers((1, "g", 1, 0, "HCCS", 5, 1)),
        },
    )
    assert ends(run) == [(6, 7, 10), (6, None, 20), (6, None, 30), (7, 6, 5)]


def test_ungrouped_ids_are_global_only_if_every_link_touches_its_file(tmp_path):
    first = transfers((1, None, 1, 0, "SDMA", 8, 1), (1, None, 0, 0, "LOCAL", 9, 1))
    assert ends(run_of(tmp_path, {0: first}), local=False) == [(1, 0, 8)]
    assert ends(run_of(tmp_path, {0: first, 2: first}), local=False) == [(None, 0, 8), (None, 2, 8)]


def calls(*rows):
    return {"collectives": columns("step group sequence operator start_ns duration_ns bytes group_size", *rows)}


def test_the_shortest_duration_came_last_whatever_the_clocks_say(tmp_path):
    run = run_of(
        tmp_path,
        {
            0: calls((1, "g", "1", "allReduce", 9000, 500, 400, 4), (1, "g", "2", "send", 0, 70, 1, 2)),
            1: calls((1, "g", "1", "allReduce", 5, 100, 400, 4), (1, "g", "2", "send", 0, 10, 1, 2)),
            2: calls((1, "other", "1", "allReduce", 5, 1, 400, 4)),
        },
    )
    first, *others = ask(collectives, run).items
    assert (first.last_rank, first.lost_ns, first.algorithm_gb_per_s, first.bus_gb_per_s) == (1, 400, 4, 6)
    assert [item.lost_ns for item in others] == [None, None]
    assert [(item.rank, item.delay_caused_ns, item.waited_ns) for item in ask(arrivals, run).items] == [
        (1, 400, 0),
        (0, 0, 400),
    ]


def test_nccl_kernels_are_described_by_the_spans_around_their_launch(tmp_path, open_run):
    described = {"Collective name": "allgather", "In msg nelems": 10, "Out msg nelems": 20, "dtype": "BFloat16"}
    described |= {"Group size": 2, "Process Group Name": "0"}
    label = {"Input Dims": [[5, 5]], "Input type": ["float"]}
    for rank, length in enumerate((30, 10)):
        events = [step(1, 0, 200), span("record_param_comms", 1, 5, **described), launch(2, 1)]
        events += [span("nccl:all_reduce", 10, 5, "user_annotation", **label), launch(11, 2)]
        events += [kernel("ncclDevKernel_Generic", 50 * call, length, correlation=call) for call in (1, 2)]
        write_trace(tmp_path / f"{rank}.json", events, rank=rank)
    found = open_run(tmp_path).analyse("collectives", sort="bytes").items
    assert [(item.operator, item.bytes, item.last_rank, item.lost_ns) for item in found] == [
        ("all_reduce", 100, 1, 20_000),
        ("allgather", 40, 1, 20_000),
    ]
    assert found[1].bus_gb_per_s == pytest.approx(40 / 10_000 / 2)


def test_ranks_that_saw_other_counts_are_not_matched(tmp_path, open_run):
    for rank in (0, 1):
        waits = [span("gloo:all_reduce", 10 * call, 5, "user_annotation") for call in range(1, rank + 2)]
        write_trace(tmp_path / f"{rank}.json", [step(1, 0, 100), *waits], rank=rank)
    assert [item.ranks_seen for item in open_run(tmp_path).analyse("collectives").items] == [1, 1, 1]


def test_the_cluster_by_stage_and_group_names_missing_ranks(tmp_path):
    def rank(step_ns, *pipeline):
        return {
            "steps": {"step": [1], "marked_ns": [step_ns]},
            "groups": columns("group purpose ranks", (str(pipeline), "pp", pipeline)),
        }

    run = run_of(tmp_path, {0: rank(10, 0, 2), 1: rank(20, 1, 3), 2: rank(40, 0, 2)}, world_size=4)
    view = ask(cluster, run, sort="step_ns", order="desc")
    assert ([item.rank for item in view.items], view.missing_ranks) == ([2, 1, 0], [3])
    assert [(stage.stage, stage.ranks, stage.step_ns) for stage in view.stages] == [(0, [0, 1], 15), (1, [2], 40)]
    assert [(group.step_ns, group.missing_ranks) for group in ask(cluster_groups, run).items] == [(25, []), (20, [3])]


def test_the_output_folder_alone_keeps_its_rank(tmp_path, open_run):
    write_torch_npu_job(Plan(ranks=2, steps=1), tmp_path)
    (output,) = tmp_path.glob("synthetic_1_*/ASCEND_PROFILER_OUTPUT")
    assert open_run(output).analyse("overview").ranks == [1]


def test_a_restarted_jobs_steps_are_matched_with_their_own_repeat(tmp_path):
    def recording(step, duration):
        return calls((step, "g", "1", "allReduce", 0, duration, 8, 2)) | transfers((step, "g", 0, 1, "HCCS", 8, 1))

    first = [recording(7, 1), recording(1, 500), recording(1, 30)]
    run = run_of(tmp_path, {0: first, 1: [calls((1, "g", "1", "allReduce", 0, time, 8, 2)) for time in (100, 90)]})
    found = [(item.last_rank, item.lost_ns) for item in ask(collectives, run).items]
    assert found == [(1, 400), (0, 60), (None, None)]
    assert [link.steps for link in ask(links, run).items] == [3]


@pytest.mark.parametrize(("members", "expected"), [(2, (2, 4)), (3, (None, None))])
def test_a_group_that_is_not_listed_has_a_size_if_its_links_reach_no_absent_rank(tmp_path, members, expected):
    def rank(own):
        sent = [(1, "g", own, peer, "HCCS", 400, 90) for peer in range(members) if peer != own]
        return calls((1, "g", "1", "allReduce", 0, 100, 400, None)) | transfers(*sent)

    (item,) = ask(collectives, run_of(tmp_path, {0: rank(0), 1: rank(1)})).items
    assert (item.group_size, item.bus_gb_per_s) == expected
