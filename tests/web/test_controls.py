"""Typed input, the chosen rank and the Back button, which work alike in every view."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from samples import training
from samples.dumps import write_npy_operator
from samples.jobs import Job
from samples.traces import memory, span, step, write_trace

SQUARE = [4096, 4096]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """In `job`, rank r's product takes r + 1 ms in step 4, and twice that in step 5. Rank 3 has only a host."""
    folder = tmp_path_factory.mktemp("runs")
    for rank in range(3):
        job = Job()
        for number in (4, 5):
            with job.step(number):
                job.operator("aten::mm", 1000 * (rank + 1) * (number - 3), SQUARE, SQUARE, kernel="gemm")
                job.synchronise()
        job.events.append(memory(1001, 512, 1024 * (rank + 1)))
        job.write(folder / "job", device="an unknown device", rank=rank)
    write_trace(folder / "job/rank3.json", [step(4, 1000, 50), span("aten::add", 1001, 7)], 3)
    for name, value in (("dump", 1.25), ("reference", 1)):
        write_npy_operator(folder / name, "Add-op1", [], [[value, 1]], 1)
    training.write(training.ms_path(folder / "logged"), training.event(1, training.ms_tensor("w", np.eye(2))))
    return folder


@pytest.mark.parametrize(("typed", "read"), [("1,600", 1600), ("312,5", 312.5), (" 1 600.5", 1600.5), ("2e2", 200)])
def test_a_number_is_read_whole_and_shown_as_it_was_read(visitor, typed, read):
    page = visitor.open("runs/job/roofline")
    assert visitor.type("Peak TFLOP/s", typed) == ""
    expect(page.get_by_label("Peak TFLOP/s")).to_have_value(str(read))
    assert max(visitor.traces("Rate against arithmetic intensity")[0]["y"]) == read


def test_what_cannot_be_read_is_refused_beside_its_box_and_changes_nothing(visitor):
    visitor.open("runs/job/kernels")
    assert visitor.type("Step", "5") == ""
    for typed in ("4-6", "abc", "4.5", "-1", "4,5", "4 5"):
        assert visitor.type("Step", typed) == f"“{typed}” is not used. Write one whole number, 0 or more."
    assert visitor.rows("Kernels")[0][2] == "2.00 ms"
    assert visitor.type("Step", "") == ""
    assert visitor.rows("Kernels")[0][2] == "3.00 ms"

    visitor.open("runs/job/kernels?step=4-6")
    assert visitor.refusal("Step").startswith("“4-6” is not used.")
    assert visitor.rows("Kernels")[0][2] == "3.00 ms"


def test_a_tolerance_may_have_a_decimal_comma(visitor):
    visitor.open("runs/dump/dumps?reference=reference")
    expect(visitor.panel("First bad operator")).to_contain_text("1 of 1 pair differ")
    assert visitor.type("rtol", "0,5") == ""
    expect(visitor.panel("First bad operator")).to_contain_text("0 of 1 pair differ")


def test_the_servers_messages_speak_of_the_pages_boxes(visitor):
    visitor.refusals.add((422, "%5B0%2C9%5D"))
    visitor.open("runs/logged/tensors")
    assert visitor.type("Slice", "0,9") == "Indices must lie within the shape [2, 2], and 9 is outside axis 1."
    expect(visitor.panel("Tensor")).to_contain_text("Correct the box “Slice” to see this.")
    assert visitor.type("Slice", "0,:") == ""

    visitor.open("runs/job/roofline")
    expect(visitor.panel("Roofline")).to_contain_text("Give one with the box “Peak TFLOP/s”.")


def follow_tab(visitor, title):
    tab = visitor.page.get_by_role("navigation", name="Views").get_by_role("link", name=title, exact=True)
    tab.click()
    expect(tab).to_have_attribute("aria-current", "page")
    return visitor.settle()


def shown_rank(page):
    return page.get_by_label("Rank", exact=True).first.locator("option:checked")


def test_the_rank_goes_along_from_the_timeline_through_the_tabs(visitor):
    page = visitor.open("runs/job/timeline?ranks=2")
    follow_tab(visitor, "Kernels")
    assert visitor.rows("Kernels")[0][2] == "9.00 ms"
    follow_tab(visitor, "Cluster")
    expect(page.locator("tr.marked td").first).to_have_text("2")
    follow_tab(visitor, "Memory")
    expect(shown_rank(page)).to_have_text("2")
    expect(page.locator(".figures").first).to_contain_text("Peak allocated3.00 KiB")


def test_a_rank_without_the_data_says_so_and_no_other_stands_in(visitor):
    page = visitor.open("runs/job/operators")
    page.get_by_label("Rank", exact=True).select_option("3")
    for title in ("Memory", "FLOPs", "Roofline", "Idle time", "Attribution", "Kernels"):
        follow_tab(visitor, title)
        expect(page.locator(".view")).to_contain_text("Rank 3 has no data for this. It was recorded for ranks 0-2.")
        expect(page.locator("tbody, .figures")).to_have_count(0)
    expect(shown_rank(page)).to_have_text("3 (no data)")
    page.get_by_role("button", name="Show rank 0").first.click()
    assert visitor.rows("Kernels")[0][2] == "3.00 ms"
    expect(shown_rank(page)).to_have_text("0")


def test_back_undoes_a_drill_down(visitor):
    page = visitor.open("runs/job/kernels")
    page.get_by_label("Group by").select_option("type")
    visitor.panel("Kernels").get_by_role("button", name="aten::mm").click()
    assert visitor.rows("Kernels")[0][0] == "gemm"
    page.go_back()
    expect(page).to_have_url(re.compile(r"kernels\?by=type$"))
    expect(visitor.panel("Kernels").locator("td").first).to_have_text("aten::mm")
