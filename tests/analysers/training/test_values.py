"""Histograms, images, tensors and text."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import training as t
from tracelens.analysers.training.histograms import Buckets
from tracelens.model.errors import ParameterError

PNG, JPEG = (t.picture(np.zeros((2, 3, 3)), name) for name in ("PNG", "JPEG"))


def test_histograms_share_bins_and_keep_their_totals(tmp_path, open_run):
    logged = [[0, 1, 2, 3, 4, 4, math.nan], [8, 8, 8], [math.nan]]
    t.write(t.ms_path(tmp_path), *(t.event(step, t.ms_histogram("w", each)) for step, each in enumerate(logged)))
    run = open_run(tmp_path)
    found = run.analyse("histograms", tag="w", bins=2)
    assert (found.edges, [step.counts for step in found.steps]) == ([0, 4, 8], [[6, 0], [0, 3], [0, 0]])
    assert [(step.min, step.sum, step.nan_count) for step in found.steps] == [(0, 14, 1), (8, 24, 0), (None, None, 1)]
    first = run.analyse("histograms", tag="w", min=0.5, max=3.5, bins=2).steps[0]
    assert (first.below, first.counts, first.above) == (0.5, [1.5, 2.5], 1.5)
    thinned = run.analyse("histograms", tag="w", max_steps=2)
    assert ([step.step for step in thinned.steps], thinned.thinned, len(thinned.edges)) == ([0, 2], True, 4)
    assert run.analyse("histograms", tag="w", start_step=2).edges == []
    assert run.analyse("histograms", tag="w", start_step=9).steps == []
    for bad in ({"min": 1, "max": 1}, {"min": 9}, {"bins": 0}, {"bins": 1001}, {"max": "nan"}):
        with pytest.raises(ParameterError, match=next(iter(bad))):
            run.analyse("histograms", tag="w", **bad)


ASCENDING = st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.0, 1.0]), min_size=2).map(
    sorted
)


@given(ASCENDING, ASCENDING, st.data())
def test_resampling_preserves_any_total(stored, edges, data):
    counts = data.draw(st.lists(st.integers(1, 10**9), min_size=len(stored) - 1, max_size=len(stored) - 1))
    spread = Buckets(np.array(stored[:-1]), np.array(stored[1:]), np.array(counts, float)).spread_over(np.array(edges))
    assert (spread >= 0).all()
    assert spread.sum() == pytest.approx(sum(counts), rel=1e-12)
    if edges[0] <= stored[0] and stored[-1] <= edges[-1]:
        assert (spread[0], spread[-1]) == (0, 0)


def test_tensorboards_kinds_old_and_new(tmp_path, open_run):
    limits = t.packed(6, [-1, 2, 1.7e308], "<f8"), t.packed(7, [0, 4, 2], "<f8")
    old = t.value("old", t.nested(5, t.double(1, 1), t.double(2, 3), t.double(4, 11), *limits))
    triples = t.tb_tensor(2, [2, 3], t.packed(4, [0, 1, 5, 1, 2, 7], "<f8"))
    note = t.value("note", t.plugin("text"), t.tb_tensor(7, [1], t.nested(8, "<b>é")))
    first = t.event(1, old, t.value("new", triples, t.plugin("histograms")), note, t.value("sound", t.nested(6)))
    path = t.write(t.tb_path(tmp_path), first)
    run = open_run(tmp_path).load()
    t.append(path, t.event(2, t.value("new", triples)))
    found = run.analyse("histograms", tag="old", bins=2)
    assert (found.edges, found.steps[0].counts, found.steps[0].nan_count) == ([1, 2, 3], [4, 2], None)
    assert [step.counts for step in run.analyse("histograms", tag="new", bins=2).steps] == [[5, 7], [5, 7]]
    assert [each.text for each in run.analyse("texts", tag="note").items] == ["<b>é"]
    assert [(each.severity, each.message) for each in run.analyse("notices").items] == [
        ("info", "TraceLens does not show audio.")
    ]


def test_images_by_step_with_their_type_and_validators(tmp_path, open_api):
    several = t.tb_tensor(7, [4], *(t.nested(8, part) for part in ("3", "2", PNG, JPEG)))
    logged = [t.image("i", PNG), t.image("i", b"<svg onload=alert(1)>"), t.value("i", several, t.plugin("images"))]
    t.write(t.tb_path(tmp_path / "r"), *(t.event(step, each) for step, each in enumerate(logged)))
    api, url = open_api(tmp_path), "/api/v1/runs/r/images/content?tag=i"
    listed = api.get("/api/v1/runs/r/images?tag=i").json()["items"]
    assert [(each["width"], each["height"], each["count"]) for each in listed] == [(3, 2, 1), (3, 2, 1), (3, 2, 2)]
    first, svg, last = (api.get(url + query) for query in ("&step=0", "&step=1", "&index=1"))
    assert (first.content, last.content) == (PNG, JPEG)
    assert [each.headers["content-type"] for each in (first, svg, last)] == [
        "image/png",
        "application/octet-stream",
        "image/jpeg",
    ]
    known = {"If-None-Match": first.headers["etag"]}
    assert [
        api.get(url + query, headers=known).status_code for query in ("&step=0", "&step=1", "&step=9", "&index=2")
    ] == [304, 200, 404, 404]


CUBE = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)
BOUND = st.none() | st.integers(-7, 7)
RANGE = st.builds(slice, BOUND, BOUND, st.sampled_from([None, 1, 2, -1, -3]))


def test_slices_equal_numpys(tmp_path, open_run):
    t.write(t.ms_path(tmp_path), t.event(1, t.ms_scalar("w", 1), t.ms_tensor("w", CUBE)))
    run = open_run(tmp_path)

    @given(st.tuples(RANGE, RANGE | st.integers(-3, 2), st.integers(-3, 2)).flatmap(st.permutations))
    def check(items):
        texts = [f"{i.start}:{i.stop}:{i.step}".replace("None", "") if isinstance(i, slice) else str(i) for i in items]
        found = run.analyse("tensors/slice", tag="w", step=1, dims=f"[{', '.join(texts)}]")
        assert (found.data, found.shape) == (CUBE[tuple(items)].tolist(), list(CUBE[tuple(items)].shape))

    check()


@pytest.mark.parametrize(
    ("dtype", "elements", "name", "data"),
    [
        (9, t.packed(4, [2**60 + 1, -1], "<i8"), "int64", [2**60 + 1, -1]),
        (6, t.integer(7, -3) + t.integer(7, 4), "int8", [-3, 4]),
        (10, t.integer(11, 1) + t.integer(11, 0), "bool", [True, False]),
        (19, t.integer(13, 0x3C00), "float16", [1, 1]),
        (14, t.packed(4, [0x3FC0, 0x7F80], "<u2"), "bfloat16", [1.5, "Infinity"]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_tensorflows_dtypes(tmp_path, open_run, dtype, elements, name, data):
    t.write(t.tb_path(tmp_path), t.event(1, t.value("w", t.tb_tensor(dtype, [2], elements))))
    found = open_run(tmp_path).analyse("tensors/slice", tag="w")
    assert (found.dtype, found.data) == (name, data)


def test_statistics_and_differences_between_steps_and_runs(tmp_path, open_api):
    one, two = [0, 1, -2, math.nan], [0, 2, -12, math.inf]
    others = t.ms_tensor("bytes", [1, 2, 3, 4], 6), t.ms_tensor("short", [1])
    t.write(t.ms_path(tmp_path / "a"), t.event(1, t.ms_tensor("w", one), *others), t.event(2, t.ms_tensor("w", two)))
    t.write(t.ms_path(tmp_path / "b"), t.event(1, t.ms_tensor("bytes", [255, 2, 3, 4], 6)))
    api = open_api(tmp_path)

    def get(path):
        return api.get(f"/api/v1/{path}").json()

    statistics = get("runs/a/tensors/statistics?tag=w")["items"][0]["statistics"]
    assert [statistics[name] for name in ("min", "max", "nan_count", "zero_count", "negative_count")] == [
        -2,
        1,
        1,
        1,
        1,
    ]
    assert get("runs/a/tensors?tag=bytes")["items"][0]["dtype"] == "uint8"
    assert get("runs/a/tensors/histogram?tag=w&step=1&bins=3")["counts"] == [1, 0, 2]
    assert get("runs/a/tensors/diff?tag=w")["data"] == [0, 1, -10, "NaN"]
    assert get("runs/a/tensors/diff?tag=w&step=1&other_step=2&dims=[1:3]&tolerance=0.1")["data"] == [0, 10]
    across = get("tensors/diff?run=a&other_run=b&tag=bytes")
    assert (across["data"], across["metrics"]["differing_count"]) == ([-254, 0, 0, 0], 1)
    rules = {
        "other_tag=bytes": "dtypes must match",
        "other_tag=short": "shapes must match",
        "dims=[4]&other_step=2": "within the shape",
        "": "first step",
    }
    for query, rule in rules.items():
        problem = get(f"runs/a/tensors/diff?tag=w&step=1&{query}")
        assert (problem["status"], rule in problem["detail"]) == (422, True), problem
