import pytest

from samples.loops import unmarked
from samples.tables import ask, columns, run_of
from samples.traces import kernel, launch, span, write_trace
from tracelens.analysers.report import report
from tracelens.model.errors import NotComparableError

MS = 10**6
LAYER = ["norm", "matmul", "softmax", "matmul", "add"]
MODEL = ["embed", *LAYER * 6, "head"]


def inferred(tmp_path, *ranks):
    """Each rank runs the named kernels, one every millisecond."""

    def tables(names):
        rows = [(name, name, 0, place * MS, MS) for place, name in enumerate(names)]
        return {"kernels": columns("name type kind start_ns duration_ns", *rows)}

    found = ask(report, run_of(tmp_path, dict(enumerate(map(tables, ranks))))).step_time
    return found and (found.basis, found.steps, found.median_ns // MS)


def test_a_model_that_runs_again_and_again_gives_its_iterations_and_not_its_layers(tmp_path):
    assert inferred(tmp_path, MODEL * 5) == ("inferred", 5, 32)
    assert inferred(tmp_path, (MODEL * 7)[10:-5]) == ("inferred", 6, 32)
    assert inferred(tmp_path, ["count", *MODEL] + [*MODEL[:9], "count", *MODEL[9:]] * 4) == ("inferred", 5, 33)


@pytest.mark.parametrize(
    "names",
    [
        MODEL,
        MODEL * 3,
        ["norm", *LAYER * 24, *["head"] * 4],
        ["matmul"] * 100,
        LAYER * 12 + LAYER[::-1] * 2 + ["add"] * 9,
    ],
    ids=["one pass", "three passes", "no embedding", "one kernel", "irregular"],
)
def test_what_does_not_clearly_repeat_has_no_iterations(tmp_path, names):
    assert inferred(tmp_path, names) is None


def test_what_only_one_rank_repeats_is_not_the_jobs_iteration(tmp_path):
    assert inferred(tmp_path, MODEL * 5, MODEL) is None


def test_a_bare_stack_of_layers_that_a_host_runs_once_has_no_iterations(tmp_path, open_run):
    events = []
    for place, name in enumerate(LAYER * 12):
        at = 100 * place
        events += [span(f"aten::{name}", at, 9), launch(at + 1, place), kernel(name, at + 9, 80, correlation=place)]
    assert open_run(write_trace(tmp_path / "a.json", events)).report().step_time is None


@pytest.mark.parametrize("marker", ["load_batch", "Optimizer.step#AdamW.step"])
def test_a_training_loop_is_timed_and_compared_by_its_iterations(tmp_path, open_run, marker):
    def run(rounds, work_ms):
        return open_run(write_trace(tmp_path / f"{rounds}.json", unmarked(rounds, work_ms=work_ms, marker=marker)))

    before, after = run(12, work_ms=10), run(20, work_ms=20)
    result = before.report()
    assert (result.step_time.basis, result.step_time.median_ns) == ("inferred", 40 * MS)
    assert {step.duration_source for step in result.ranks[0].steps} == {"inferred"}
    assert "steps_inferred" in [notice.code for notice in result.notices]
    assert after.compare(before).summary.startswith("An inferred iteration takes 25.0% longer")
    with pytest.raises(NotComparableError, match="Neither run marks steps"):
        run(2, work_ms=10).compare(before)
