from itertools import pairwise

import pytest

from samples.played_jobs import ALL_REDUCE, gpu_job, pipeline_job, write_job, write_pipeline
from samples.traces import ONE_STEP, kernel, launch, span, step, write_trace
from tracelens.model.errors import NotFoundError


def tiles(path):
    segments = path.segments
    is_gapless = all(one.start_ns + one.duration_ns == two.start_ns for one, two in pairwise(segments))
    totals = [sum(row.total_ns for row in rows) for rows in (path.parts, path.ranks, path.names)]
    lengths = {*totals, path.replayed_ns, sum(segment.duration_ns for segment in segments)}
    return is_gapless and segments[0].start_ns == path.start_ns and lengths == {path.length_ns}


def test_a_victims_path_runs_through_the_slow_rank_and_holds_only_the_transfer(tmp_path, open_run):
    job = gpu_job(3, gemm=lambda rank, step: 2000 if rank == 1 else 1000)
    run = open_run(write_job(tmp_path, job, [0, 400_000, -250_000]))
    path = run.analyse("critical-path", step=2, rank=0)
    assert tiles(path)
    totals = {row.name: row.total_ns for row in path.names}
    assert (totals["gemm"], totals[ALL_REDUCE]) == (8_000_000, 300_000)
    (longest,) = run.analyse("critical-path", step=2, rank=0, sort="duration_ns", limit=1).segments
    assert (longest.rank, longest.name, longest.kind) == (1, "gemm", "compute")
    assert run.table("lanes", 1)["tid"][longest.lane].as_py() == "7"


def test_the_path_of_a_pipeline_crosses_its_stages(tmp_path, open_run):
    path = open_run(write_pipeline(tmp_path, pipeline_job([1000, 1000, 3000]))).analyse("critical-path")
    assert tiles(path)
    computing = [segment.rank for segment in path.segments if segment.kind == "compute"]
    assert computing == [0, 1, *[2] * 8, 1, 0]


def test_a_kernel_that_nothing_waits_for_is_not_on_the_path(tmp_path, open_run):
    events = [step(1, 0, 1000), launch(5, 1), kernel("unawaited", 10, 300, correlation=1), span("python", 20, 500)]
    events += [launch(530, 2), kernel("awaited", 535, 400, correlation=2)]
    events.append(span("cudaStreamSynchronize", 540, 400, "cuda_runtime"))
    path = open_run(write_trace(tmp_path / "trace.json", events)).analyse("critical-path")
    assert tiles(path)
    assert [segment.name for segment in path.segments if segment.kind == "compute"] == ["awaited"]


def test_an_unknown_step_or_rank_is_named(tmp_path, open_run):
    run = open_run(write_trace(tmp_path / "trace.json", ONE_STEP))
    with pytest.raises(NotFoundError, match="no step 9"):
        run.analyse("critical-path", step=9)
    with pytest.raises(NotFoundError, match="Rank 4"):
        run.analyse("critical-path", rank=4)


def test_the_stretches_tile_the_path_and_join_what_lies_on_one_lane(tmp_path, open_run):
    run = open_run(write_job(tmp_path, gpu_job(gemm=lambda rank, step: 1000 + 500 * rank)))
    path = run.analyse("critical-path", step=2, rank=0)
    assert all(one.start_ns + one.duration_ns == two.start_ns for one, two in pairwise(path.stretches))
    assert sum(stretch.duration_ns for stretch in path.stretches) == path.length_ns
    longest = max(path.stretches, key=lambda stretch: stretch.duration_ns)
    assert longest.rank == 1
    assert longest.duration_ns == pytest.approx(4 * 1_500_000, abs=20_000)
