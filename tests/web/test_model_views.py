"""The pages of the model graph and of loss landscapes, and hyperparameter importance."""

import math

import pytest
from playwright.sync_api import expect

from commands import serving
from samples import graphs as g

BY = " \N{MULTIPLICATION SIGN} "
MARKUP = "<img src=x onerror=alert(1)>-op1"


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    runs = g.write_sweep(folder / "runs")
    g.write_landscapes(runs / "sweep0")
    g.write_model(runs / "alone", g.operator(MARKUP))
    g.write_times(g.write_model(runs / "job", *g.NET), {g.PRODUCT: 100, g.FIRST: 10, g.GRADIENT: 200})
    g.write_outputs(runs / "job", {g.PRODUCT: [1], g.FIRST: [math.nan]})
    with serving(runs, "--data-dir", folder / "data", "--workers", 1) as client:
        yield client


def box(page, name):
    return page.locator(f'.graph-box[data-name="{name}"]')


def shown(visitor):
    return visitor.settle().locator(".graph-box button > span").all_text_contents()


def test_scopes_open_and_close_and_the_address_keeps_them(visitor):
    page = visitor.open("runs/job/model-graph")
    assert "MatMul-op1" in shown(visitor)
    page.get_by_role("button", name="Close all").click()
    assert shown(visitor) == ["Default", "Gradients"]
    box(page, "Default").get_by_role("button").click()
    assert shown(visitor) == ["Default", "Gradients", "net", "optimizer-SGD"]
    page.wait_for_url("**open=Default*")
    page.reload()
    assert len(shown(visitor)) == 4
    box(page, "Default").get_by_role("button").press("Enter")
    assert shown(visitor) == ["Default", "Gradients"]
    page.get_by_role("button", name="Show only this scope").click()
    assert shown(visitor)[:2] == ["net", "optimizer-SGD"]
    page.get_by_role("button", name="Whole graph").click()
    page.get_by_label("Forward pass only").check()
    expect(box(page, "Default/net/ReLU-op2")).to_be_visible()
    assert "Gradients" not in shown(visitor)


def test_a_search_leads_to_a_node_and_on_to_its_input(visitor):
    page = visitor.open("runs/job/model-graph?open=/")
    page.get_by_label("Part of a name").fill("fc/matmul")
    expect(visitor.panel("Find").locator("tbody tr")).to_have_count(1)
    visitor.panel("Find").get_by_role("button", name="MatMul-op1").click()
    expect(box(page, g.PRODUCT).locator("[aria-current]")).to_be_in_viewport()
    facts = visitor.figures("Node")
    assert (facts["Output shape"], facts["Output type"], facts["transpose_a"]) == (f"2{BY}3", "float32", "False")
    inputs = page.get_by_role("list", name="Inputs")
    expect(inputs.get_by_role("listitem").last).to_have_text(f"Load-op08{BY}3 float32")
    inputs.get_by_role("button", name="Load-op0").click()
    assert visitor.figures("Node")["Type"] == "Load"


def test_time_shades_the_boxes_and_the_first_nan_is_marked(visitor):
    page = visitor.open("runs/job/model-graph")
    heat = [
        box(page, name).evaluate("box => +box.style.getPropertyValue('--heat')") for name in (g.GRADIENT, g.PRODUCT)
    ]
    assert heat == [1, 0.5]
    expect(visitor.panel("Model graph")).to_contain_text("first appears in iteration 3, in act-ReLU/ReLU-op2.")
    expect(page.locator(".non-finite")).to_have_attribute("data-name", g.FIRST)
    page.get_by_role("button", name="Close all").click()
    expect(page.locator(".non-finite")).to_have_attribute("data-name", "Default")


def test_a_graph_alone_opens_on_it_and_its_names_stay_text(visitor):
    visitor.open("runs/alone")
    assert shown(visitor) == [MARKUP]


def test_a_landscape_has_the_trainings_path(visitor):
    label = "Contours of the loss, with the training's path"
    page = visitor.open("runs/sweep0/landscapes")
    ground, path, _ = visitor.traces(label)
    assert (ground["z"], path["x"]) == (g.LOSS, [-1, -0.5, 0])
    assert [row[0] for row in visitor.rows("Loss landscape")] == ["3", "4", "5"]
    page.get_by_label("Landscape", exact=True).select_option("landscape_[5]")
    page.get_by_label("Logarithmic").check()
    ground, end = visitor.traces(label)
    assert (ground["z"][0][0], end["name"]) == (pytest.approx(math.log10(4)), "End")


def test_importance_says_what_may_be_chance(visitor):
    page = visitor.open("lineage")
    assert [(row[0], row[-1]) for row in visitor.rows("Hyperparameter importance")[:2]] == [
        ("learning rate", "Runs with more of it have a lower Accuracy"),
        ("batch size", "May be chance"),
    ]
    page.get_by_label("For", exact=True).select_option("loss")
    assert visitor.rows("Hyperparameter importance")[0][-1] == "Runs with more of it have a higher loss"
