"""Spans that match, across ranks."""

import pytest

from samples.played_jobs import gpu_job, write_job
from samples.traces import kernel, launch, operator, step, write_trace
from tracelens.model.errors import ParameterError


@pytest.mark.parametrize(
    ("clock", "ranks"), [("recorded", [0, 0, 0, 0]), ("collectives", [0, 1, 0, 1]), ("aligned", [0, 1, 0, 1])]
)
def test_the_earliest_depends_on_the_clock(tmp_path, open_run, clock, ranks):
    run = open_run(write_job(tmp_path, gpu_job(), offsets=(0, 400_000)))
    found = run.analyse("timeline/matches", ranks=[1, 0], search="GEMM", clock=clock, limit=4)
    assert ([span.rank for span in found.items], found.total) == (ranks, 32)


def test_a_row_of_a_table_has_as_many_matches_as_calls(tmp_path, open_run):
    events = [step(1, 0, 300), step(2, 300, 300)]
    calls = [("aten::add", [2]), ("aten::add", [8]), ("aten::add_", [2]), ("aten::add", [2]), ("aten::mul", None)]
    for number, (name, shape) in enumerate(calls):
        start = 100 * number + 10
        events += [operator(name, start, 20, *([shape] if shape else [])), launch(start + 5, number + 1)]
        # The third kernel runs after its step has ended on the host.
        events.append(kernel("elementwise", start + 95, 10, correlation=number + 1))
    run = open_run(write_trace(tmp_path / "trace.json", events).parent)

    def total(**query):
        return run.analyse("timeline/matches", **query).total

    assert (total(search="aten::add"), total(name="aten::add"), total(name="aten::add", step=1)) == (4, 3, 2)
    assert (total(name="ProfilerStep"), total(name="elementwise", step=1)) == (2, 3)
    for row in run.analyse("kernels", by="shape").items:
        narrowed = {"type": row.name, "shapes": row.input_shapes or "none"}
        assert total(name="elementwise", **narrowed) == run.analyse("kernels", **narrowed).items[0].count == row.count
    with pytest.raises(ParameterError, match=r"name: .* give that too"):
        total(search="add", step=1)
