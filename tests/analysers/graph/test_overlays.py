"""A profile's times and a dump's first NaN on the model graph."""

import math

import numpy as np
import pytest

from samples import graphs as g
from tracelens.model.errors import NotRecordedError

ACTIVATION = "Default/net/act-ReLU"


@pytest.fixture
def timed(tmp_path, open_run):
    def opened(microseconds):
        g.write_times(tmp_path, microseconds)
        return open_run(g.write_model(tmp_path, *g.NET))

    return opened


def times(drawing):
    return {box.name: box.time_ns // 1000 for box in drawing.boxes if box.time_ns is not None}


def test_times_add_up_through_the_scopes(timed):
    run = timed({g.PRODUCT: 100, g.FIRST: 10, g.GRADIENT: 200, "Default/net/Cast-op9": 5, "GetNext-op7": 1})
    drawing = run.analyse("model-graph", fill=100)
    assert times(drawing) == {
        "Default": 115,
        "Default/net": 115,
        "Default/net/fc": 100,
        g.PRODUCT: 100,
        ACTIVATION: 10,
        g.FIRST: 10,
        **dict.fromkeys(["Gradients", "Gradients/net", g.GRADIENT], 200),
    }
    assert dict(drawing.profile) == {"rank": 0, "total_ns": 316_000, "placed_ns": 315_000, "numbers_agree": True}
    assert run.analyse("model-graph/node", name="Default/net").unplaced_ns == 5000
    slowest = run.analyse("model-graph/search", sort="time_ns", order="desc", limit=4).items
    assert [node.name for node in slowest] == [g.GRADIENT, g.PRODUCT, g.FIRST, g.LOAD]


def test_operators_that_were_numbered_anew_are_timed_only_together(timed):
    # One number agrees by chance.
    run = timed({"Default/net/fc/MatMul-op70": 100, g.SECOND: 10, f"{ACTIVATION}/ReLU-op72": 20})
    drawing = run.analyse("model-graph", scope="Default/net", fill=100)
    assert times(drawing) == {"Default/net/fc": 100, g.PRODUCT: 100, ACTIVATION: 30}
    assert not drawing.profile.numbers_agree
    node = run.analyse("model-graph/node", name=g.SECOND)
    assert (node.time_ns, node.shared_ns, node.shared_by) == (None, 30_000, 2)


def test_a_name_without_its_scope_is_not_given_to_the_forward_pass_on_a_guess(timed):
    run = timed({"MatMul-op70": 100, "MatMul-op71": 200})
    assert times(run.analyse("model-graph", fill=100, simplified=True)) == {}
    assert run.analyse("model-graph").profile.placed_ns == 300_000


def test_another_models_profile_gives_no_times(timed):
    drawing = timed({"Default/net/Conv2D-op1": 100}).analyse("model-graph")
    assert (drawing.profile, times(drawing)) == (None, {})


@pytest.mark.parametrize(
    ("name", "shape", "marked"),
    [
        (g.SECOND, (9,), [g.SECOND]),
        (f"{ACTIVATION}/ReLU-op72", (9,), [g.FIRST, g.SECOND]),
        ("ReLU-op72", (2, 4), [g.SECOND]),
        ("Default/net/Cast-op9", (9,), []),
    ],
)
def test_the_first_nan_is_marked_as_closely_as_the_names_allow(tmp_path, open_run, name, shape, marked):
    g.write_outputs(tmp_path, {name: np.full(shape, math.nan)})
    found = open_run(g.write_model(tmp_path, *g.NET)).analyse("model-graph/non-finite")
    assert ([node.name for node in found.nodes], found.candidates, found.is_origin) == (marked, len(marked), True)
    assert all(node.scopes == ["Default", "Default/net", ACTIVATION] for node in found.nodes)


def test_a_finite_dump_marks_nothing_and_no_dump_says_so(tmp_path, open_run):
    run = open_run(g.write_model(tmp_path, *g.NET))
    with pytest.raises(NotRecordedError, match="no tensor dump"):
        run.analyse("model-graph/non-finite")
    g.write_outputs(tmp_path, {g.PRODUCT: [1]})
    found = run.analyse("model-graph/non-finite")
    assert (found.tensor, found.nodes) == (None, [])
