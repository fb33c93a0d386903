"""Idle causes, the flame graph and the roofline, on a job whose every time is known."""

import pytest
from playwright.sync_api import expect

from commands import eventually, serving
from samples.jobs import Job

MARKUP = "<img src=x>"
SQUARE = [4096, 4096]


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("insight")
    job = Job()
    with job.step(1):
        with job.frame(f"data.py(7): {MARKUP}"):
            job.wait(2995)
        with job.module("Block_0"), job.frame("model.py(3): forward"):
            with job.module("Linear_0"):
                job.operator("aten::mm", 750, SQUARE, SQUARE, kernel="gemm")
            job.operator("aten::add", 250, SQUARE, SQUARE, kernel=MARKUP)
    job.write(folder / "runs" / "job")
    with serving(folder / "runs", "--data-dir", folder / "data", "--workers", 1) as client:
        eventually(lambda: client.get("api/v1/runs/job/overview").is_success)
        yield client


def test_a_gap_has_its_cause_and_leads_to_the_timeline(visitor):
    page = visitor.open("runs/job/idle")
    assert visitor.figures("Idle time by cause")["Share that is idle"] == "75.0%"
    cause, _, place, time, *_ = visitor.rows("Idle time by cause")[0]
    assert (cause, place, time) == ("host", f"data.py(7): {MARKUP} 3.00 ms", "3.00 ms")
    visitor.panel("Longest gaps").get_by_role("link").first.click()
    expect(page.get_by_role("region", name="Details").get_by_role("heading")).to_contain_text("3.00 ms from 0")


def test_the_flame_graph_leads_to_a_kernel_and_its_stack(visitor):
    page = visitor.open("runs/job/attribution")
    assert [row[:3] for row in visitor.rows("Device time")] == [
        ["Linear", "750.00 µs", "75.0%"],
        ["Block", "250.00 µs", "25.0%"],
    ]
    block, linear, added = (page.get_by_role("button", name=name, exact=True) for name in ("Block", "Linear", MARKUP))
    assert linear.bounding_box()["width"] == pytest.approx(0.75 * block.bounding_box()["width"], abs=1)
    expect(added).to_be_visible()
    linear.click()
    expect(added).to_have_count(0)
    page.get_by_role("link", name="See its longest kernel").click()
    frames = page.get_by_role("list", name="Stack, innermost first").get_by_role("listitem")
    expect(frames).to_contain_text(["cudaLaunchKernel", "aten::mm", "nn.Module: Linear_0"])
    frames.get_by_role("button", name="model.py(3): forward").click()
    expect(page.get_by_role("region", name="Details").get_by_role("heading")).to_have_text("model.py(3): forward")


def test_the_roofline_has_the_devices_roof_unless_another_is_given(visitor):
    page = visitor.open("runs/job/roofline")
    roof, dots = visitor.traces("Rate against arithmetic intensity")
    assert (max(roof["y"]), dots["y"]) == (989, [pytest.approx(2 * 4096**3 / 750e6)])
    assert visitor.figures("Roofline")["MFU, over the whole step"] == "3.5%"
    assert [row[7] for row in visitor.rows("Operators against their roof")] == ["compute", "memory"]
    page.get_by_label("Peak TFLOP/s").fill("500")
    page.keyboard.press("Enter")
    expect(visitor.panel("Roofline")).to_contain_text("Given by you")
    assert max(visitor.traces("Rate against arithmetic intensity")[0]["y"]) == 500
