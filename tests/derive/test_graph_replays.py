import pytest

from samples.gate import post
from samples.servers import captured, replayed
from samples.traces import write_trace

LAYER = [("Attention", "gemm_a"), ("MLP", "gemm_b")]
KERNELS = ["gemm_a", "gemm_b"]


@pytest.fixture
def joined(tmp_path, open_run):
    def run(steps, **captures):
        write_trace(tmp_path / "trace.json", replayed(steps))
        for name, events in captures.items():
            write_trace(tmp_path / "capture_traces" / f"{name}.json", events)
        return open_run(tmp_path)

    return run


def by_module(run):
    return {item.name: item.device_ns // 1000 for item in run.analyse("attribution", by="module").items}


def test_a_replay_has_its_captures_operators_shapes_and_modules_but_not_its_time(joined):
    run = joined([(32, [KERNELS])] * 3, bs_32_rank0=captured(32, [LAYER]))
    result = run.report()
    (rank,) = result.ranks
    assert [(item.name, item.count, item.total_ns) for item in rank.kernel_types] == [("aten::mm", 6, 9000)]
    assert by_module(run) == {"MLP": 6, "Attention": 3}
    assert (rank.flops.matmul, rank.flops.time_ns) == (6 * 2 * 32 * 8 * 4, 9000)
    assert (len(rank.steps), rank.spans.count, result.notices) == (3, 12, [])
    assert "aten::mm" not in [item.name for item in rank.operators]


def test_of_equal_captures_that_of_the_padded_batch_counts(joined):
    captures = {f"bs_{size}": captured(size, [LAYER]) for size in (8, 16, 32)}
    run = joined([(8, [KERNELS]), (9, [KERNELS]), (33, [KERNELS])], **captures)
    shapes = run.table("kernels", 0)["input_shapes"].to_pylist()
    assert shapes == ["8,8;8,4"] * 2 + ["16,8;8,4"] * 2 + [None] * 2
    assert [(notice.code, notice.count) for notice in run.report().notices] == [("graph_not_joined", 1)]


def test_equal_pieces_are_replayed_in_their_order(joined):
    pieces = [[("First", "gemm")], [("Second", "gemm")], [("Third", "gemm")]]
    run = joined([(4, [["gemm"]] * 3)] * 2, pieces=captured(4, pieces))
    assert by_module(run) == {"First": 2, "Second": 4, "Third": 6}


@pytest.mark.parametrize(
    "captures",
    [
        {},
        {"a": captured(32, [LAYER[::-1]])},
        {"a": captured(32, [LAYER[:1]])},
        {"a": captured(32, [LAYER], names_kernels=False)},
        {"bs_32_rank1": captured(32, [LAYER])},
    ],
    ids=["none", "other names", "other count", "no names", "other rank"],
)
def test_what_does_not_agree_is_not_joined(joined, captures):
    result = joined([(32, [KERNELS])], **captures).report()
    assert {item.name for item in result.ranks[0].kernel_types} == set(KERNELS)
    assert [notice.code for notice in result.notices] == ["graph_not_joined"]


def test_the_captures_folder_is_still_a_run_and_travels_with_an_upload(tmp_path, open_api):
    trace = write_trace(tmp_path / "job" / "trace.json", replayed([(32, [KERNELS])]))
    capture = write_trace(tmp_path / "job" / "capture_traces" / "bs_32.json", captured(32, [LAYER]))
    api = open_api(tmp_path)
    runs = {run["name"]: run["id"] for run in api.get("/api/v1/runs").json()["items"]}
    assert runs.keys() == {"job", "job/capture_traces"}
    assert api.get(f"/api/v1/runs/{runs['job/capture_traces']}/report").json()["ranks"][0]["operators"]
    post(api, "sent", {"trace.json": trace.read_bytes(), "capture_traces/bs_32.json": capture.read_bytes()})
    sent = api.get("/api/v1/runs/sent/report").json()
    assert (sent["ranks"][0]["kernel_types"][0]["name"], sent["notices"]) == ("aten::mm", [])
