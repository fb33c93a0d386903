import csv
import io
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import training as t
from tracelens.analysers.thinning import thinned_floats
from tracelens.analysers.training.divergence import loss_diverges
from tracelens.analysers.training.non_finite import non_finite_scalar
from tracelens.model.errors import NotFoundError, NotRecordedError
from tracelens.tasks.demo.training import RUNS


def points(run, tag="loss", **query):
    found = run.analyse("scalars", tag=tag, **{"max_points": 0} | query)
    return list(zip(found.steps, found.values, strict=True))


def findings(run):
    return {
        finding.code: finding
        for rule in (non_finite_scalar, loss_diverges)
        for finding in run.ask(lambda data, rule=rule: list(rule(data, rule.threshold)))
    }


def test_restarts_follow_the_purge_rule(tmp_path, open_run):
    random = np.random.default_rng(0)
    tags = [f"tag{number}" for number in range(40)]
    kept = {tag: {} for tag in tags}
    for file in range(4):
        logged = [
            (tags[tag], int(step), file * 1000 + n)
            for n, (tag, step) in enumerate(random.integers((0, 1), (40, 12), (150, 2)))
        ]
        # Their names, and not their dates or the order of their text, say which is older.
        t.write(
            t.tb_path(tmp_path, file // 2, 9 + file % 2),
            *(t.event(step, t.tb_scalar(tag, n)) for tag, step, n in logged),
        )
        for tag, step, number in logged:
            kept[tag] = {old: entry for old, entry in kept[tag].items() if old < step or entry[0] == file}
            kept[tag][step] = file, number
    run = open_run(tmp_path)
    for tag in tags:
        assert points(run, tag) == [(step, number) for step, (_, number) in sorted(kept[tag].items())]
    assert sum(each.count + each.superseded for each in run.analyse("summaries").items) == 600


def test_superseded_values_can_be_had(tmp_path, open_run):
    t.write(t.ms_path(tmp_path), t.curve([(1, 1), (2, 2), (3, 3)]), t.ramp(1, 4, "first_only"))
    t.write(t.ms_path(tmp_path, 5), t.curve([(2, 20)]))
    run = open_run(tmp_path)
    assert (points(run), len(points(run, "first_only"))) == ([(1, 1), (2, 20)], 3)
    assert points(run, keep_superseded=True) == [(1, 1), (2, 2), (3, 3), (2, 20)]


def test_a_declared_restart_voids_every_tag(tmp_path, open_run):
    t.write(t.tb_path(tmp_path), t.curve([(1, 1), (5, 5)], "a", t.tb_scalar), t.curve([(7, 7)], "b", t.tb_scalar))
    t.write(t.tb_path(tmp_path, 1), start_record(5))
    run = open_run(tmp_path)
    assert points(run, "a") == [(1, 1)]
    with pytest.raises(NotFoundError, match="restart voided"):
        points(run, "b")


def start_record(step):
    return t.record(t.integer(2, step) + t.nested(7, t.integer(1, 1)))


def logged(steps, value, tag="loss"):
    return t.curve([(step, value) for step in steps], tag, t.tb_scalar)


@pytest.mark.parametrize("is_read_meanwhile", [False, True])
def test_a_start_record_voids_what_its_own_file_logged_before_it(tmp_path, open_run, is_read_meanwhile):
    tensors = [t.event(step, t.value("w", t.tb_tensor(1, [2], t.packed(5, [1, 2])))) for step in (10, 40)]
    path = t.write(t.tb_path(tmp_path), logged(range(1, 40), 1), *tensors)
    run = open_run(tmp_path)
    if is_read_meanwhile:
        assert len(points(run)) == 39
    t.append(path, logged(range(40, 51), 1), start_record(21), logged(range(21, 31), 2), logged([45], 2, "late"))
    assert points(run) == [(step, 1 if step < 21 else 2) for step in range(1, 31)]
    counts = {each.tag: (each.count, each.superseded) for each in run.analyse("summaries").items}
    assert counts == {"loss": (30, 30), "late": (1, 0), "w": (1, 1)}


@pytest.mark.parametrize(
    ("newer", "training", "of_older", "of_newer"),
    [
        pytest.param([0, 50, 60], [], [0, 10, 20, 30, 40], [50, 60], id="goes-on"),
        pytest.param([0, 30, 40], [], [0, 10, 20], [30, 40], id="from-an-earlier-checkpoint"),
        pytest.param([0, 50], [], [0, 10, 20, 30, 40], [50], id="one-later-point"),
        pytest.param([0], [], [0, 10, 20, 30, 40], [], id="only-validates"),
        pytest.param([0], [31, 32], [0, 10, 20, 30], [], id="not-validated-again-yet"),
        pytest.param([0], [1, 2], [], [0], id="afresh-not-validated-again-yet"),
        pytest.param([0, 10], [], [], [0, 10], id="afresh"),
        pytest.param([0, 25, 50], [], [], [0, 25, 50], id="afresh-and-less-often"),
    ],
)
def test_a_point_at_step_0_is_a_restart_only_if_the_job_goes_on_from_there(
    tmp_path, open_run, newer, training, of_older, of_newer
):
    t.write(t.tb_path(tmp_path), logged(range(0, 50, 10), 1, "val"))
    t.write(t.tb_path(tmp_path, 1), logged(newer, 2, "val"), logged(training, 2))
    assert points(open_run(tmp_path), "val") == [(step, 1) for step in of_older] + [(step, 2) for step in of_newer]


def test_ranks_folders_do_not_purge_each_other(tmp_path, open_run):
    for rank in (0, 1):
        t.write(t.ms_path(tmp_path / f"rank_{rank}", rank), t.curve([(1, rank)]))
    assert [points(open_run(tmp_path), f"rank_{rank}/loss") for rank in (0, 1)] == [[(1, 0)], [(1, 1)]]


def test_summaries_add_no_rank_to_a_profile_and_keep_its_origin(tmp_path, open_run):
    span = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 5, "dur": 2}
    (tmp_path / "trace.json").write_text(json.dumps({"distributedInfo": {"rank": 3}, "traceEvents": [span]}))
    run = open_run(tmp_path)
    with pytest.raises(NotRecordedError, match="SummaryWriter"):
        points(run)
    before = run.analyse("overview")
    t.write(t.ms_path(tmp_path), t.ramp(0, 2))
    after = run.analyse("overview")
    assert (after.ranks, after.origin_ns, points(run)) == ([3], before.origin_ns, [(0, 0), (1, 1)])


def test_names_of_files(tmp_path, open_run):
    t.write(tmp_path / "test.summary.1590107366.ubuntu", t.ramp(0, 1))
    t.write(tmp_path / "results.summary.2024.csv", b"a,b\n1,2\n3,4\n5,6\n")
    t.write(tmp_path / "events.out.tfevents.1.host.sagemaker-uploaded")
    t.write(tmp_path / "read_tfevents.py", b"print('not an event file')")
    overview = open_run(tmp_path).analyse("overview")
    assert (overview.formats, overview.notices) == (["mindspore-summary"], [])


@given(st.lists(st.floats() | st.floats(-1, 1), min_size=1, max_size=200), st.integers(1, 60))
def test_thinning_keeps_the_ends_the_extremes_and_what_is_not_finite(values, max_points):
    values = np.array(values)
    rows = thinned_floats(values, max_points).tolist()
    assert rows == sorted(set(rows))
    assert len(rows) <= max_points
    assert rows[-1] == len(values) - 1
    finite, others = values[np.isfinite(values)], np.flatnonzero(~np.isfinite(values)).tolist()
    if max_points >= 5:
        assert {0, *others[:1]} <= set(rows)
        assert not len(finite) or {finite.min(), finite.max()} <= set(values[rows])
    if max_points >= 8 and len(others) <= max_points // 2:
        assert set(others) <= set(rows)


def test_several_runs_and_tags_as_json_and_csv(tmp_path, open_api):
    odd = [(1, math.inf), (2, math.nan), (3, -math.inf), (4, 0.5)]
    t.write(t.ms_path(tmp_path / "a"), t.ramp(0, 3000), t.curve(odd, '=odd,"tag"'))
    t.write(t.tb_path(tmp_path / "b/c"), t.curve([(7, 1.5)], "loss", t.tf2_scalar))
    t.write(t.ms_path(tmp_path / "broken"), b"no summary, only some text")
    api = open_api(tmp_path)
    query = {"run": ["a", "b/c"], "tag": ["loss", '=odd,"tag"'], "start_step": 2, "end_step": 2500}
    answer = api.get("/api/v1/scalars", params=query | {"run": ["a", "b/c", "broken"], "max_points": 20}).json()
    loss, with_odd, other = answer["series"]
    assert (loss["total"], loss["thinned"], loss["steps"][0], loss["steps"][-1]) == (2499, True, 2, 2500)
    assert (with_odd["values"], other["run"], other["wall_times_s"]) == (
        ["NaN", "-Infinity", 0.5],
        "b/c",
        [t.STARTED + 7],
    )
    assert ([each["run"] for each in answer["missing"] + answer["skipped"]]) == ["b/c", "broken"]
    rows = list(csv.reader(io.StringIO(api.get("/api/v1/scalars.csv", params=query).text)))
    assert (rows[0], len(rows)) == (["run", "tag", "step", "wall_time_s", "value"], 1 + 2499 + 3 + 1)
    assert rows[-4] == ["a", '\'=odd,"tag"', "2", f"{t.STARTED + 2}.0", "NaN"]
    refused = [
        "scalars.csv?run=a&tag=none",
        "scalars?run=none",
        "scalars.csv?run=broken",
        "scalars?run=a&start_step=2&end_step=1",
    ]
    assert [api.get(f"/api/v1/{path}").status_code for path in refused] == [404, 404, 422, 422]
    assert "The nearest: loss" in api.get("/api/v1/runs/a/scalars?tag=Loss").json()["detail"]


FALLING = 0.2 + 2 * np.exp(-np.arange(400) / 50)


@pytest.mark.parametrize(
    ("tag", "values", "diverges"),
    [
        ("train/loss", np.append(FALLING, np.linspace(0.2, 4, 100)), True),
        ("loss", np.append(FALLING - 5, np.linspace(-4.8, 1, 100)), True),
        ("loss", np.append(FALLING, [50, 0.2, 0.2]), False),
        ("loss", np.append(FALLING - 0.2, np.full(50, 0.01)), False),
        ("policy_loss", np.random.default_rng(0).normal(0, 1, 200), False),
        ("loss_scale", np.arange(100) ** 2, False),
        ("accuracy", np.linspace(0.1, 1, 100), False),
    ],
)
def test_which_curves_diverge(tmp_path, open_run, tag, values, diverges):
    t.write(t.ms_path(tmp_path), t.curve(enumerate(values), tag))
    assert list(findings(open_run(tmp_path))) == ["loss_diverges"] * diverges


def test_the_first_non_finite_value_is_found_unless_a_restart_undid_it(tmp_path, open_run):
    t.write(t.ms_path(tmp_path), t.curve([(1, 1), (4, math.nan)]), t.curve([(1, 1), (3, math.inf)], "norm"))
    run = open_run(tmp_path)
    finding = findings(run)["non_finite_scalar"]
    assert (finding.severity, *map(finding.evidence.get, ("tag", "step", "value"))) == ("error", "norm", 3, "Infinity")
    t.write(t.ms_path(tmp_path, 1), t.curve([(2, 1)]), t.curve([(2, 1)], "norm"))
    assert findings(run) == {}


@pytest.mark.parametrize("demo", RUNS, ids=lambda demo: demo.name)
def test_sample_runs_read_cleanly_and_show_only_their_planted_fault(tmp_path, open_run, demo):
    demo.write(tmp_path)
    run = open_run(tmp_path)
    assert run.analyse("notices").items == []
    assert set(findings(run)) == ({"loss_diverges", "non_finite_scalar"} if "diverging" in demo.name else set())
