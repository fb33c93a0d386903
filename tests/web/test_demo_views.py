"""Every view, on the demo runs. What is shown is compared with the planted faults and with the API's answers."""

import re

import pytest
from playwright.sync_api import expect

from commands import eventually, serving
from tracelens.model import units
from tracelens.tasks.demo.runs import write_demo_runs

SLOW = "synthetic-gpu-slow-rank"
ADAM = "synthetic-training-adam"


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_runs(folder / "runs")
    with serving(folder / "runs", "--data-dir", folder / "data", "--workers", 2) as client:
        # A run whose status changes redraws the list of runs, perhaps in the middle of a click.
        for run in client.get("api/v1/runs").json()["items"]:
            eventually(lambda run=run: client.get(f"api/v1/runs/{run['id']}/overview").is_success)
        yield client


@pytest.fixture
def ask(server):
    return lambda path, **query: server.get(f"api/v1/{path}", params=query).raise_for_status().json()


def duration(nanoseconds):
    return units.duration(nanoseconds).replace("us", "µs")


def tabs(page):
    return page.get_by_role("navigation", name="Views").get_by_role("link").all_inner_texts()


def test_a_finding_leads_to_its_evidence(visitor, ask):
    page = visitor.open(f"runs/{SLOW}")
    assert tabs(page)[0] == "Overview"
    group = page.get_by_role("group", name="Where the time goes").get_by_role("link")
    assert group.all_inner_texts() == ["Timeline", "Attribution", "Kernels", "Operators"]
    expect(page.locator(".panel").first).to_contain_text("Rank 2 is busier than")
    time = ask(f"runs/{SLOW}/ranks")["items"][2]["device_time"]
    assert visitor.rows("Device time of each rank")[2][2] == f"{time['compute_ns'] / time['window_ns']:.1%}"
    steps = ask(f"runs/{SLOW}/steps", step=1)["items"]
    assert visitor.traces("Duration of each step")[-1]["y"][0] == max(step["duration_ns"] for step in steps) / 1e6

    page.get_by_role("link", name="See the ranks").click()
    expect(page.locator("tr.marked td").first).to_have_text("2")
    delays = visitor.traces("Delay that each rank caused")[0]["y"]
    rates = visitor.traces("FLOPs of each rank")[0]["y"]
    assert delays.index(max(delays)) == rates.index(min(rates)) == 2


def test_the_slow_link_stands_out(visitor):
    page = visitor.open("runs/synthetic-npu-slow-link")
    page.get_by_role("link", name="See the links").click()
    expect(visitor.panel("Links").locator("tr.marked")).to_be_in_viewport()
    assert visitor.rows("Links")[0][:2] == ["5", "6"]
    rates = visitor.traces("Links between ranks")[0]["z"]
    assert rates[5][6] == min(rate for row in rates for rate in row if rate)
    assert visitor.traces("Compute of each rank")[0]["y"] == ["Stage 0", "Stage 1"]


def test_the_findings_open_with_an_account_of_the_step_and_stay_readable_on_a_phone(visitor, ask):
    page = visitor.open(f"runs/{SLOW}")
    account = ask(f"runs/{SLOW}/findings")["account"]
    expect(page.locator(".account")).to_contain_text(f"slow rank {duration(account['parts'][0]['time_ns'])}")
    size = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    try:
        assert page.locator(".finding .message").first.bounding_box()["width"] > 300
        visitor.open(f"runs/{SLOW}/memory")
        assert page.locator(".owners .label").first.bounding_box()["width"] > 250
        visitor.open("runs")
        assert page.locator("td.prose").first.bounding_box()["width"] >= 170
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    finally:
        page.set_viewport_size(size)


def test_kernels_are_sorted_and_filtered_and_the_address_restores_them(visitor, ask):
    page = visitor.open(f"runs/{SLOW}/kernels")
    largest = ask(f"runs/{SLOW}/kernels")["items"][0]
    assert visitor.rows("Kernels")[0][:3] == [largest["name"], "compute", duration(largest["total_ns"])]
    rated = ask(f"runs/{SLOW}/flops/groups", by="kernel")["items"][0]
    shapes = rated["input_shapes"].replace(",", "\N{MULTIPLICATION SIGN}").replace(";", ", ")
    assert {shapes, f"{rated['tflops_per_s']:.2f} TFLOP/s"} < set(visitor.rows("FLOP rates by shape")[0])

    page.get_by_label("Rank", exact=True).select_option("2")
    page.get_by_label("Filter by name").fill("M")
    expect(page).to_have_url(re.compile("search=M"))
    visitor.settle()
    visitor.panel("Kernels").get_by_role("button", name="Name").press("Enter")
    expect(page).to_have_url(re.compile("sort=name"))
    wanted = ask(f"runs/{SLOW}/kernels", rank=2, search="m", sort="name", order="asc")["items"]
    shown = visitor.rows("Kernels")
    assert [(row[0], row[2]) for row in shown] == [(each["name"], duration(each["total_ns"])) for each in wanted]
    expect(page.locator(":focus")).to_have_text("Name ↑")
    page.reload()
    assert visitor.rows("Kernels") == shown


def test_operators_and_flops(visitor, ask):
    visitor.open(f"runs/{SLOW}/operators")
    first = ask(f"runs/{SLOW}/operators")["items"][0]
    assert visitor.rows("Host operators")[0][:4:3] == [first["name"], duration(first["self_ns"])]
    visitor.open(f"runs/{SLOW}/flops?rank=2&peak=300")
    rate = ask(f"runs/{SLOW}/flops")["items"][2]["tflops_per_s"]
    assert visitor.figures("FLOPs")["Of the peak, while computing"] == f"{rate / 300:.1%}"


def test_memory_marks_its_peak_and_a_click_shows_what_is_alive(visitor, ask):
    page = visitor.open(f"runs/{SLOW}/memory")
    peak = ask(f"runs/{SLOW}/memory/summary")["peak_allocated_bytes"]
    expect(visitor.chart("Memory over time").locator(".annotation-text")).to_have_text(f"Peak {units.size(peak)}")
    visitor.click_chart("Memory over time", 0.6)
    expect(page).to_have_url(re.compile(r"at=\d+"))
    alive = ask(f"runs/{SLOW}/memory/alive", at_ns=page.url.rpartition("=")[2])
    assert visitor.figures("What is alive")["In recorded allocations"] == units.size(alive["alive_bytes"])
    assert not alive["is_peak"]


def test_the_input_pipeline_and_graph_memory(visitor, ask):
    run = "runs/synthetic-mindspore-slow-input"
    page = visitor.open(run)
    assert len(visitor.traces("Phases of each step")) == 3
    page.get_by_role("link", name="See the input").click()
    expect(page.locator(".tree li li .bottleneck strong")).to_have_text("MapOp_1")
    visitor.open(f"{run}/memory")
    assert visitor.rows("Tensors that are alive")[0][0] == ask(f"{run}/graph-memory/tensors")["items"][0]["name"]


def test_two_picked_runs_are_compared(visitor):
    page = visitor.open("runs")
    page.get_by_label("Search runs").fill("GPU-")
    expect(page.locator("tbody tr")).to_have_count(2)
    for name in ("synthetic-gpu-baseline", SLOW):
        page.get_by_label(f"Pick {name}").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".verdict")).to_contain_text("Regression")
    assert visitor.rows("Causes")[0][:2] == ["2", "matmulv2_kernel"]
    page.get_by_role("button", name="Swap").click()
    expect(page.locator(".verdict")).to_contain_text("Pass")


def test_a_metric_has_a_history(visitor, server, ask):
    for name in ("synthetic-gpu-baseline", SLOW):
        server.patch(f"api/v1/runs/{name}", json={"labels": {"team": "vision"}}).raise_for_status()
    visitor.open("history?label=team=vision&metric=compute_ns")
    points = ask("history", label="team=vision", metric="compute_ns")["items"]
    assert visitor.traces("Compute of each run")[0]["y"] == [point["value"] / 1e6 for point in points]
    assert len(points) == 2


def test_scalars_across_runs(visitor, ask):
    page = visitor.open(f"scalars?run={ADAM}&run=synthetic-training-diverging&search=loss")
    expect(visitor.panel("loss")).to_contain_text("NaN")
    first, second = ask(f"runs/{ADAM}/scalars", tag="loss", max_points=0)["values"][:2]
    curves = visitor.traces("loss by step")
    assert (curves[0]["y"][:2], curves[3]["x"]) == ([first, second], [1900])

    page.get_by_label("Smoothing").fill("2")
    page.get_by_label("Log scale").check()
    assert visitor.traces("loss by step")[1]["y"][1] == pytest.approx((first * 0.5 + second) / 1.5)
    assert visitor.chart("loss by step").evaluate("plot => plot.layout.yaxis.type") == "log"


def test_histograms_images_text_and_mint(visitor, ask):
    page = visitor.open(f"runs/{ADAM}/histograms")
    assert tabs(page) == ["Overview", "Scalars", "Histograms", "Images", "Tensors", "Lineage", "Loss landscape", "SQL"]
    counts = ask(f"runs/{ADAM}/histograms", tag="conv1.weight")["steps"][-1]["counts"]
    assert [row[-1] or 0 for row in visitor.traces("Histograms of conv1.weight")[0]["z"]] == counts

    visitor.open(f"runs/{ADAM}/images")
    page.get_by_label("Step", exact=True).press("ArrowLeft")
    expect(page.get_by_alt_text("reconstruction at step 1900")).to_have_js_property("naturalWidth", 288)

    visitor.open("runs/synthetic-tensorboard/texts")
    assert "Restarted from the checkpoint" in visitor.rows("Text")[0][1]

    visitor.open("runs/synthetic-mint/charts")
    wanted = ask("runs/synthetic-mint/charts", file="fc_w.summary", keep_extremes=True)["series"]
    assert [trace["y"] for trace in visitor.traces("fc_w.summary")] == [series["y"] for series in wanted]


def test_the_tensor_viewer(visitor, ask):
    page = visitor.open(f"runs/{ADAM}/tensors")
    page.get_by_label("Slice", exact=True).fill("2:5,1,:,0")
    page.keyboard.press("Enter")
    (cells,) = visitor.traces("The slice's values")
    assert cells["z"] == ask(f"runs/{ADAM}/tensors/slice", tag="conv1.weight", dims="[2:5,1,:,0]")["data"]
    assert cells["y"] == [2, 3, 4]

    page.get_by_label("Difference").check()
    assert visitor.figures("Tensor")["Zeros"] == "0 of 15"
    page.get_by_label("Hide differences up to").press("End")
    assert visitor.figures("Tensor")["Zeros"] == "15 of 15"


def test_lineage(visitor):
    visitor.open("lineage?where=optimizer in [%22Adam%22,%22SGD%22]&sort=learning_rate&order=desc")
    assert [row[0] for row in visitor.rows("Experiments")] == ["synthetic-training-diverging", ADAM]
    lines = visitor.traces("The values that differ among the runs, as parallel coordinates")
    assert [line["y"][:2] for line in lines] == [[1, 1], [0, 0]]
    visitor.open(f"runs/{ADAM}/lineage")
    assert visitor.figures("Metrics") == {"Accuracy": "0.967"}
    expect(visitor.panel("Data pipeline")).to_contain_text("ImageFolderDataset")


def test_explanations_lay_maps_over_the_pictures(visitor):
    page = visitor.open("runs/synthetic-explanations/explanations?outcome=FP")
    expect(page.locator("h3").first).to_have_text("Sample 5: disc")
    page.get_by_label("Overlay").press("ArrowLeft")
    expect(page.locator(".layers img + img").first).to_have_css("opacity", "0.8")
    assert [row[0] for row in visitor.rows("Scores of the explainers")] == ["Gradient", "GradCAM"]


def test_watchpoints_list_their_hits_and_lead_to_the_values(visitor):
    page = visitor.open("runs/synthetic-dump-overflow/watchpoints")
    assert visitor.rows("Hits, in order of execution")[2][::2] == ["Default/softmax/Exp-op6", "tensor_overflow"]
    page.get_by_label("Watch", exact=True).fill("tensor_too_large,max_gt=8,operator=Muls; weight_overflow")
    page.keyboard.press("Enter")
    assert [row[1:3] for row in visitor.rows("Watchpoints")] == [["2", "3"], ["0", "0"]]
    expect(visitor.panel("Watchpoints")).to_contain_text("weight_overflow was checked on no tensor.")
    page.get_by_role("link", name="Default/head/Muls-op5").first.click()
    expect(visitor.panel("Values")).to_contain_text("output 0, rank 0, iteration 1")


def test_dumps_name_the_first_bad_operator(visitor):
    page = visitor.open("runs/synthetic-dump-overflow")
    page.get_by_role("link", name="See the dump").first.click()
    expect(page.locator(".verdict")).to_contain_text("Default/softmax/Exp-op6")
    page.get_by_label("Reference run").select_option("synthetic-dump-good")
    page.locator(".verdict", has_text="First difference").get_by_role("button", name="Default/head/Muls-op5").click()
    assert visitor.figures("Values")["Elements that differ"] == "80 (100.0%)"
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the difference").click()
    assert download.value.path().read_bytes().startswith(b"\x93NUMPY")
