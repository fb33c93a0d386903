"""The pages of the critical path and of what-if, on a job whose rank 1 takes 1.5 ms for each of four products."""

import pytest
from playwright.sync_api import expect

from samples.played_jobs import gpu_job, write_job
from samples.traces import span, write_trace


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    write_job(folder / "uneven", gpu_job(gemm=lambda rank, step: 1000 + 500 * rank))
    names = ("copy(float*)[0]@1", "copy(float const*)0@1", "long" * 400)
    write_trace(folder / "odd/trace.json", [span(name, 1000 * row, 1000) for row, name in enumerate(names)])
    return folder


def test_the_path_leads_to_the_slow_rank_and_on_to_the_timeline(visitor):
    page = visitor.open("runs/uneven/critical-path")
    assert visitor.rows("Work on the path")[0][:4] == ["gemm", "compute", "4", "6.00 ms"]
    assert ["compute", "Kernels"] in [row[:2] for row in visitor.rows("Critical path")]
    page.get_by_role("link", name="See it on the timeline").click()
    expect(page.get_by_text("Rank 1 has the most of it")).to_be_visible()


def test_a_row_and_a_factor_give_the_new_step_time(visitor):
    page = visitor.open("runs/uneven/what-if")
    before = visitor.figures("What if")
    assert before["Recorded step"] == before["Replayed unchanged"]
    page.get_by_role("button", name="gemm", exact=True).click()
    assert visitor.figures("What if")["Change"].startswith("-3.00 ms")

    visitor.type("On ranks", "0")
    assert visitor.figures("What if")["Predicted step"] == before["Replayed unchanged"]
    visitor.type("On ranks", "1")
    visitor.type("Factor", "0,1")
    assert visitor.figures("What if")["Change"].startswith("-2.00 ms")

    page.get_by_role("button", name="Keep this change, and add another").click()
    visitor.type("Factor for transfers", "0")
    assert visitor.figures("What if")["Change"].startswith("-2.30 ms")


def test_a_rank_can_be_made_like_its_peers(visitor):
    visitor.open("runs/uneven/what-if").get_by_label("As fast as its peers: rank").select_option("1")
    assert visitor.figures("What if")["Change"].startswith("-2.00 ms")


@pytest.mark.parametrize("name", ["copy(float*)[0]@1", "long" * 400], ids=["wildcards", "long"])
def test_a_picked_name_stands_for_itself_alone(visitor, name):
    visitor.open("runs/odd/what-if").get_by_role("button", name=name, exact=True).click()
    assert visitor.figures("What if")["Change"].startswith("-500.00 µs")


def test_work_that_does_not_exist_is_refused_beside_its_box(visitor):
    visitor.open("runs/uneven/what-if")
    assert "Similar names: gemm" in visitor.type("Work", "gem")
    assert ["status of 422" in fault for fault in visitor.take_faults()] == [True]
