import pytest

from samples import ascend
from samples.tables import columns, run_of
from tracelens.analysers.memory.growth import memory_growth
from tracelens.model.errors import NotFoundError, NotRecordedError

MIB = 2**20
# 100 MiB are allocated before the recording, and 3 of them are released during it.
ALLOCATIONS = [("mm", 10, 10, 40), ("relu", 20, 20, 30), ("mm", 5, 30, None), ("", 3, None, 50), ("cann::c", 7, 15, 25)]
SAMPLES = [(0, 100, 128), (10, 110, 128), (20, 130, 160), (30, 115, 200), (40, 105, 200), (50, 102, 200)]


@pytest.fixture
def run(tmp_path, open_run):
    ascend.memory_files(tmp_path, SAMPLES, ALLOCATIONS)
    return open_run(tmp_path)


def sizes(answer):
    return [(item.name, item.size_bytes // MIB) for item in answer.items]


def write_steps(folder, left_mib, first_step=1, shift=0):
    """Each step takes 100 us, rises by 50 MiB and leaves its entry of `left_mib`."""
    starts = [shift + 100 * place for place in range(len(left_mib))]
    marks = [(f"ProfilerStep#{first_step + n}", start, 100, {"cat": "cpu_op"}) for n, start in enumerate(starts)]
    ascend.write_json(folder / "trace_view.json", ascend.lane(1, "Python", 1, "Thread 1", marks))
    levels = zip(starts, left_mib, strict=True)
    ascend.memory_files(folder, [row for at, left in levels for row in ((at, left + 50, 999), (at + 90, left, 999))])


def test_the_summary_sets_reserved_against_allocated(run):
    summary = run.analyse("memory/summary")
    in_mib = {name: value // MIB for name, value in summary.model_dump().items() if name.endswith("_bytes") and value}
    assert in_mib == {
        "peak_allocated_bytes": 130,
        "peak_reserved_bytes": 200,
        "first_allocated_bytes": 100,
        "last_allocated_bytes": 102,
        "reserved_at_peak_bytes": 160,
        "least_unused_bytes": 18,
        "most_unused_bytes": 98,
    }
    assert (summary.peak_at_ns, summary.used_share, summary.allocations, summary.releases) == (20_000, 0.65, 3, 3)
    assert (summary.capacity_bytes, summary.growth) == (None, None)


def test_what_is_alive_at_the_peak(run):
    alive = run.analyse("memory/alive")
    assert (sizes(alive), alive.is_peak) == ([("relu", 20), ("mm", 10), (None, 3)], True)
    assert (alive.alive_bytes, alive.untracked_bytes) == (33 * MIB, 97 * MIB)
    assert (alive.items[0].allocated_ns, alive.items[0].lifetime_ns, alive.items[2].lifetime_ns) == (
        20_000,
        10_000,
        None,
    )
    assert sizes(run.analyse("memory/alive", search="M")) == [("mm", 10)]


def test_alive_and_untracked_memory_add_up_at_every_instant(run):
    answers = [run.analyse("memory/alive", at_ns=us * 1000) for us in range(0, 60, 5)]
    assert {answer.untracked_bytes for answer in answers} == {97 * MIB}
    assert run.analyse("memory/alive", at_ns=-1).allocated_bytes is None


def test_the_earlier_of_the_two_release_times_counts(tmp_path, open_run):
    header = "Name,Size(KB),Allocation Time(us),Release Time(us),Active Release Time(us)"
    rows = [["a", 3, 1, 5, 7], ["b", 2, 1, 7, 5], ["c", 1, 1, 5, ""]]
    run = open_run(ascend.write_csv(tmp_path / "operator_memory.csv", header, rows))
    assert [item.lifetime_ns for item in run.analyse("memory/allocations").items] == [4000] * 3


def test_the_largest_allocations_and_their_operators(run):
    assert sizes(run.analyse("memory/allocations", limit=2, offset=1)) == [("mm", 10), ("mm", 5)]
    assert sizes(run.analyse("memory/allocations", pool="NPU:0 GE")) == [("cann::c", 7)]
    mm = run.analyse("memory/operators", sort="count").items[0]
    held = mm.total_bytes, mm.largest_bytes, mm.at_peak_bytes, mm.unreleased_bytes
    assert (mm.name, mm.count, held) == ("mm", 2, (15 * MIB, 10 * MIB, 10 * MIB, 5 * MIB))
    assert run.analyse("memory/operators", search="none").items == []


@pytest.mark.parametrize(("component", "alive_mib"), [("MindSpore", 33), ("PTA+GE", 40)])
def test_allocations_follow_the_pool_that_holds_them(tmp_path, open_run, component, alive_mib):
    ascend.memory_files(tmp_path, SAMPLES, ALLOCATIONS, component)
    alive = open_run(tmp_path).analyse("memory/alive")
    assert (alive.pool, alive.alive_bytes) == (f"NPU:0 {component}", alive_mib * MIB)


def test_an_earlier_recordings_leftovers_are_not_alive_in_a_later_one(tmp_path, open_run):
    ascend.memory_files(tmp_path / "a_ascend_pt", [(0, 5, 9)], [("early", 5, 0, None)])
    ascend.memory_files(tmp_path / "b_ascend_pt", [(900, 6, 9)], [("late", 6, 900, None)])
    run = open_run(tmp_path)
    assert sizes(run.analyse("memory/alive")) == [("late", 6)]
    assert [(row.name, row.at_peak_bytes) for row in run.analyse("memory/operators").items] == [
        ("late", 6 * MIB),
        ("early", 0),
    ]


@pytest.mark.parametrize(
    ("left_mib", "per_step", "total", "grown"),
    [([10, 14, 18, 22], 4, 12, 3), ([10, 90, 90, 90], 0, 80, 1), ([10, 90, 90], 0, 80, 1), ([9, 8, 7], -1, -2, 0)],
)
def test_growth_ignores_a_single_jump(tmp_path, open_run, left_mib, per_step, total, grown):
    write_steps(tmp_path, left_mib)
    run = open_run(tmp_path)
    answer = run.analyse("memory/steps")
    assert [(row.peak_allocated_bytes // MIB, row.end_allocated_bytes // MIB) for row in answer.items] == [
        (left + 50, left) for left in left_mib
    ]
    growth = run.ask(lambda data: memory_growth(data, 0))
    assert growth == answer.growth
    assert (growth.bytes_per_step, growth.total_bytes, growth.steps_grown) == (per_step * MIB, total * MIB, grown)


def test_growth_between_recordings_is_spread_over_the_steps_between(tmp_path, open_run):
    write_steps(tmp_path / "a_ascend_pt", [10])
    write_steps(tmp_path / "b_ascend_pt", [40], first_step=11, shift=5000)
    assert open_run(tmp_path).analyse("memory/summary").growth.bytes_per_step == 3 * MIB


def test_a_thinned_curve_keeps_its_extremes(tmp_path, open_run):
    ascend.memory_files(tmp_path, [(us, {333: 900, 777: 1}.get(us, 50), 999) for us in range(1000)])
    run = open_run(tmp_path)
    curve = run.analyse("memory/curve", max_points=10)
    assert (curve.thinned, curve.total, curve.times_ns[-1]) == (True, 1000, 999_000)
    assert {900 * MIB, MIB} <= set(curve.allocated_bytes)
    assert run.analyse("memory/curve", start_ns=1000, end_ns=3000).times_ns == [1000, 2000, 3000]


@pytest.mark.parametrize("name", ["", "/summary", "/curve", "/alive", "/allocations", "/operators", "/steps"])
def test_without_records_the_setting_is_named(tmp_path, open_run, name):
    run = open_run(ascend.kernel_details(tmp_path / "kernel_details.csv"))
    with pytest.raises(NotRecordedError, match="profile_memory=True"):
        run.analyse(f"memory{name}")
    assert run.ask(lambda data: memory_growth(data, 0)) is None


@pytest.mark.parametrize("name", ["summary", "curve", "alive", "operators", "steps"])
def test_an_unknown_pool_lists_the_known_ones(run, name):
    with pytest.raises(NotFoundError, match="NPU:0 PTA"):
        run.analyse(f"memory/{name}", pool="GPU")


@pytest.mark.parametrize(("at_ns", "status"), [(2**62 - 1, 200), (1 - 2**62, 200), (2**62, 422)])
def test_the_route_takes_any_instant(run, tmp_path, open_api, at_ns, status):
    assert open_api(tmp_path).get("/api/v1/runs/-/memory/alive", params={"at_ns": at_ns}).status_code == status


def test_the_empty_step_after_the_last_batch_hides_no_growth(tmp_path):
    steps = columns("step start_ns marked_ns is_stub", *((n, 10 * n, 10, n == 3) for n in range(4)))
    samples = columns("pool time_ns allocated_bytes", *(("CPU", 10 * n, n * MIB) for n in range(3)))
    growth = memory_growth(run_of(tmp_path, {0: {"steps": steps, "memory_samples": samples}}), 0)
    assert (growth.steps_grown, growth.steps_compared) == (2, 2)
