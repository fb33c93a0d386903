"""Figures that thinning, filters or defaults could make wrong. Each is checked against data with a known answer."""

import numpy as np
import pytest
from playwright.sync_api import expect

from samples import ascend, training
from samples.dumps import write_dump
from samples.jobs import Job
from samples.traces import kernel, memory, span, step, write_trace

LONG_NAME = "void at::native::elementwise_kernel<" + "TensorIterator, " * 30 + "the_end>"


def test_a_noisy_curve_is_smoothed_before_it_is_thinned(visitor, root, listed):
    values = np.where(np.arange(20_000) % 10 == 0, 3.0, 0.0)
    training.write(training.ms_path(root / "noisy"), training.curve(enumerate(values)))
    listed("noisy")
    visitor.open("runs/noisy/scalars?smoothing=0.99&log=1")
    raw, smoothed, _ = visitor.traces("loss by step")
    assert max(raw["y"]) == 3
    late = [y for x, y in zip(smoothed["x"], smoothed["y"], strict=True) if x > 1000]
    assert late == pytest.approx([0.3] * len(late), abs=0.015)
    expect(visitor.panel("loss")).to_contain_text("It cannot show 18,000 values of 0 or less.")


def test_a_small_constant_is_not_drawn_as_zero(visitor, root, listed):
    training.write(training.ms_path(root / "constant"), training.curve([(1, 0.001), (2, 0.001)], "rate"))
    listed("constant")
    visitor.open("runs/constant/scalars")
    assert visitor.chart("rate by step").evaluate("plot => plot.layout.yaxis.range") == pytest.approx(
        [0, 0.001], abs=2e-4
    )


def test_images_follow_their_file(visitor, root, listed):
    def logged(number):
        return training.event(number, training.image("input", training.picture(np.zeros((2, 3, 3)))))

    path = training.write(training.ms_path(root / "pictured"), logged(1))
    listed("pictured")
    page = visitor.open("runs/pictured/images")
    training.append(path, logged(2))
    expect(page.get_by_alt_text("input at step 2")).to_have_js_property("naturalWidth", 3)


def test_a_mint_chart_keeps_its_spike_and_its_newest_line(visitor, root, listed):
    lines = ["1 1"] * 2003
    lines[777], lines[-1] = "1 90", "1 7"
    training.write(root / "mint/loss.log", "\n".join([*lines, ""]).encode())
    listed("mint")
    visitor.open("runs/mint/charts")
    curve = visitor.traces("loss.log")[1]
    points = dict(zip(curve["x"], curve["y"], strict=True))
    assert (points[777], points[2002], len(points) < 300) == (90, 7, True)


def test_an_exploding_step_does_not_flatten_a_histogram_which_follows_its_file(visitor, root, listed):
    def logged(number, reach):
        return training.event(number, training.ms_histogram("w", np.linspace(-reach, reach, 100)))

    path = training.write(training.ms_path(root / "spread"), logged(1, 1), logged(2, 1e6), logged(3, 1))
    listed("spread")
    page = visitor.open("runs/spread/histograms")

    def drawn_range():
        edges = visitor.traces("Histograms of w")[0]["y"]
        return edges[0], edges[-1]

    assert drawn_range() == (-1, 1)
    expect(visitor.panel("w")).to_contain_text("The range leaves out 100 values")
    assert visitor.type("Max", "0,5") == ""
    assert drawn_range() == (-1, 0.5)
    page.get_by_role("button", name="Show the whole range").click()
    assert drawn_range() == (-1e6, 1e6)
    training.append(path, logged(4, 2e6))
    expect(visitor.panel("w")).to_contain_text("The values reach from -2000000 to 2000000.")
    assert visitor.traces("Histograms of w")[0]["x"] == [1, 2, 3, 4]


def test_a_filter_matches_what_the_table_shows_and_a_long_name_can_be_read(visitor, root, listed):
    job = Job()
    job.operator("aten::convolution_backward", 3000, kernel="conv_wgrad")
    job.operator("aten::convolution_backward", 36_000, kernel="gemm")
    job.operator("aten::add", 10, kernel=LONG_NAME + "_convert")
    job.write(root / "conv")
    listed("conv")
    visitor.open("runs/conv/kernels?by=type&search=conv")
    assert [row[:3:2] for row in visitor.rows("Kernels")] == [["aten::convolution_backward", "39.00 ms"]]

    page = visitor.open("runs/conv/kernels")
    name = page.locator("td.name > div", has_text="the_end")
    is_cut = "name => name.scrollWidth > name.clientWidth"
    assert name.evaluate(is_cut)
    page.get_by_role("button", name="Show long names in full").click()
    assert not name.evaluate(is_cut)


def test_of_two_ranks_the_map_colours_the_slow_one(visitor, root, listed):
    for rank, busy_us in enumerate((50, 90)):
        write_trace(root / f"pair/{rank}.json", [step(1, 0, 100), kernel("gemm", 1, busy_us)], rank)
    listed("pair")
    visitor.open("runs/pair/cluster")
    (cells,) = visitor.traces("Compute of each rank")
    assert (cells["z"], cells["zmin"], cells["zmax"]) == ([[50, 90]], 10, 90)


def test_a_link_that_carried_next_to_nothing_is_not_the_slowest(visitor, root, listed):
    output = ascend.framework_folder(root / ".staged", rank=0)
    ascend.communication_files(output)
    links = {
        pair: {"Transport Type": "HCCS", "Transit Size(MB)": megabytes, "Transit Time(ms)": 1}
        for pair, megabytes in (("0-1", 20), ("0-2", 0.0001))
    }
    matrix = {"step7": {"p2p": {}, "collective": {f"allreduce-total@{ascend.GROUP_ID}": links}}}
    ascend.write_json(output / "communication_matrix.json", matrix)
    (root / ".staged").rename(root / "linked")
    listed("linked")
    page = visitor.open("runs/linked/cluster")
    assert [row[-1] for row in visitor.rows("Links")] == ["20.00 GB/s"]
    expect(visitor.panel("Links")).to_contain_text("1 link carried under 1 MB in a step.")
    page.get_by_label("Include small transfers").check()
    assert [row[-1] for row in visitor.rows("Links")] == ["0.00010 GB/s", "20.00 GB/s"]


def test_a_zoom_into_a_flat_stretch_of_memory_keeps_the_curve(visitor, root, listed):
    write_trace(root / "flat/trace.json", [span("work", 0, 100), memory(10, 512, 512), memory(90, -512, 0)])
    listed("flat")
    visitor.open("runs/flat/memory?from=40000&to=60000")
    allocated = visitor.traces("Memory over time")[0]
    assert (allocated["x"], allocated["y"]) == ([40, 60], [512, 512])


def test_a_difference_of_dumps_heeds_the_tolerance_and_is_what_is_downloaded(visitor, root, listed):
    reference = np.ones((3, 2, 2), np.float32)
    values = reference.astype(np.float16)
    values[0, 0, 0], values[2, 1, 1] = 1.125, 3
    write_dump(root / "half", "Add-op1", [values])
    write_dump(root / "single", "Add-op1", [reference])
    listed("half")
    listed("single")
    page = visitor.open("runs/half/dumps?reference=single")
    page.locator(".verdict").get_by_role("button").click()
    assert visitor.figures("Values")["Elements that differ"] == "2 (16.7%)"
    page.get_by_label("Hide differences up to").fill("10")
    assert visitor.figures("Values")["Elements that differ"] == "1 (8.3%)"
    page.get_by_label("Hide differences up to").fill("0")
    visitor.type("rtol", "0.2")
    figures = visitor.figures("Values")
    assert (figures["Elements that differ"], figures["Slice"], figures["Maximum"]) == ("1 (8.3%)", "[2, :, :]", "2")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the difference").click()
    assert np.load(download.value.path()).tolist() == (values - reference).tolist()


def test_the_first_nan_is_on_the_plane_that_opens(visitor, root, listed):
    values = np.zeros((2, 3, 2, 2), np.float32)
    values[1, 2, 0, 1] = np.nan
    write_dump(root / "nan", "Div-op1", [values], [np.ones(1, np.float32)])
    listed("nan")
    visitor.open("runs/nan/dumps").locator(".verdict").get_by_role("button").click()
    figures = visitor.figures("Values")
    assert (figures["Slice"], figures["NaN"]) == ("[1, 2, :, :]", "1")


def test_label_outcome_and_order_concern_one_inference(visitor, root, listed):
    training.write_explanations(root / "explained")
    listed("explained")
    page = visitor.open("runs/explained/explanations?order=desc")
    wanted = ["Sample 0: cat", "Sample 1: sea_lion", "Sample 2: sea_lion", "Sample 1: cat"]
    assert page.locator("h3").all_inner_texts() == wanted
    visitor.open("runs/explained/explanations?label=cat&outcome=FP")
    expect(visitor.panel("Samples")).to_contain_text("No sample has that label with that outcome.")


def test_an_open_run_says_that_there_is_newer_data_and_drops_a_removed_rank(visitor, root, listed):
    paths = [write_trace(root / f"moving/{rank}.json", [kernel("gemm", 1, 10)], rank) for rank in (0, 1)]
    listed("moving")
    page = visitor.open("runs/moving/kernels")
    write_trace(paths[0], [kernel("gemm", 1, 250)], 0)
    page.get_by_role("button", name="Show the newer data").click()
    expect(visitor.panel("Kernels")).to_contain_text("250.00 µs")
    visitor.open("runs/moving/timeline")
    paths[1].unlink()
    expect(page.locator(".run-bar")).not_to_contain_text("2 ranks")
    expect(visitor.settle().locator("canvas")).to_be_visible()
