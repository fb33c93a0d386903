"""What all pages share, on a server with a token and a path prefix."""

import base64
import io
import shutil
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

from commands import eventually, serving
from samples import training
from samples.browser import Visitor
from samples.traces import ONE_STEP, kernel, write_trace
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

TOKEN = "a-token-for-these-tests"
MARKUP = '<a href="#x"><b>bold</b></a> &amp; %{x}'


@pytest.fixture(scope="module")
def server(browser, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "token").write_text(TOKEN)
    flags = ("--token-file", folder / "token", "--url-path-prefix", "/lens", "--reload-interval", 0.2, "--workers", 1)
    with serving(root, "--data-dir", folder / "data", *flags) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield client


@pytest.fixture(scope="module")
def tab(browser, server):
    visitor = Visitor(browser, server.base_url.join("/lens/"))
    visitor.refusals.add((401, "api/v1/service"))
    visitor.page.goto(visitor.base)
    for token in ("wrong", TOKEN):
        visitor.page.get_by_role("dialog").get_by_label("Token").fill(token)
        visitor.page.keyboard.press("Enter")
        if token != TOKEN:
            expect(visitor.page.get_by_role("alert")).to_have_text("The server did not accept that token.")
    visitor.settle()
    return visitor


def test_without_runs_it_says_how_to_record_one_and_a_new_one_appears(visitor, root, server):
    # Other tests may have left runs, and a page that keeps asking for one.
    page = visitor.open("runs")
    for folder in root.iterdir():
        shutil.rmtree(folder)
    for run in server.get("api/v1/runs").json()["items"]:
        server.delete(f"api/v1/runs/{run['id']}")
    eventually(lambda: not server.get("api/v1/runs").json()["total"])
    visitor.open("runs")
    expect(page.locator("pre")).to_contain_text("torch.profiler.profile")
    write_trace(root / "first/trace.json", ONE_STEP)
    expect(page.get_by_role("link", name="first")).to_be_visible()


def test_the_token_is_asked_for_once_and_goes_with_images_and_downloads(visitor, root, listed):
    content = training.picture(np.zeros((2, 3, 3), np.uint8))
    events = [training.ramp(0, 3), training.event(1, training.image("input", content))]
    training.write(training.ms_path(root / "guarded"), *events)
    listed("guarded")
    page = visitor.open("runs/guarded/images")
    page.reload()
    expect(page.get_by_alt_text("input at step 1")).to_have_js_property("naturalWidth", 3)
    visitor.open("runs/guarded/scalars")
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 4


def test_a_curve_follows_a_running_training(visitor, root, listed):
    path = training.ms_path(root / "live")
    training.write(path, training.curve([(1, 4.0), (2, 3.0)]))
    listed("live")
    visitor.open("runs/live/scalars")
    training.append(path, training.curve([(3, 1.25)]))
    expect(visitor.panel("loss")).to_contain_text("Last1.25")
    assert visitor.traces("loss by step")[0]["y"] == [4, 3, 1.25]


def test_a_dropped_archive_is_uploaded_and_a_bad_one_is_explained(visitor, tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.write(write_trace(tmp_path / "trace.json", ONE_STEP), "trace.json")
    visitor.refusals.add((422, "&name=notes"))
    page = visitor.open("runs")
    drop = """([name, content]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(content), letter => letter.charCodeAt(0))], name));
        dispatchEvent(new DragEvent("drop", {dataTransfer}));
    }"""
    page.evaluate(drop, ["my profile.zip", base64.b64encode(archive.getvalue()).decode()])
    expect(page.locator("tbody").get_by_role("link", name="my-profile")).to_be_visible()
    page.locator("main input[type=file]").set_input_files(
        {"name": "notes.zip", "mimeType": "text/plain", "buffer": b"no"}
    )
    expect(page.get_by_role("alert")).to_contain_text("notes.zip was not uploaded. The upload holds no profile")
    page.reload()


def test_names_stay_text_in_tables_and_in_chart_labels(visitor, root, listed):
    write_trace(root / "markup/trace.json", [kernel(MARKUP, 1, 2)])
    for name, optimizer in (("markup-a", "<b>SGD</b>"), ("markup-b", "Adam")):
        settings = training.trained(optimizer, learning_rate=len(optimizer))
        training.write(training.ms_path(root / name, suffix="lineage"), settings)
    (root / "markup-mint").mkdir()
    (root / "markup-mint/<b>x.log").write_text("1 2\n3 4\n")
    for name in ("markup", "markup-a", "markup-b", "markup-mint"):
        listed(name)

    page = visitor.open("runs/markup/kernels")
    assert visitor.rows("Kernels")[0][0] == MARKUP
    visitor.open("lineage")
    expect(page.locator(".annotation-text", has_text="SGD")).to_have_text("<b>SGD</b>")
    visitor.open("runs/markup-mint/charts")
    expect(page.locator(".legendtext").first).to_have_text("<b>x[0]")


def test_errors_are_said_in_words(visitor, root, listed):
    visitor.refusals.add((404, "api/v1/runs/absent"))
    page = visitor.open("runs/absent")
    expect(page.get_by_role("alert")).to_contain_text("absent")
    write_trace(root / "plain/trace.json", ONE_STEP)
    listed("plain")
    expect(visitor.open("runs/plain/images").locator("main")).to_contain_text("This run has no data for that view.")
    expect(visitor.open("constructor").locator("main")).to_contain_text("There is no such page.")


def test_a_chart_says_when_its_library_cannot_be_fetched(visitor, root, listed):
    training.write(training.ms_path(root / "undrawn"), training.ramp(0, 3))
    listed("undrawn")
    visitor.refusals.add((502, "plotly.min.js"))
    page = visitor.open("runs")
    page.route("**/plotly.min.js", lambda route: route.fulfill(status=502), times=1)
    page.reload()
    expect(visitor.open("runs/undrawn/scalars").get_by_role("alert")).to_contain_text("could not be fetched")


def test_the_theme_follows_the_system_until_it_is_chosen(visitor):
    page = visitor.open("runs")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    # The button is made anew when the page has been redrawn.
    visitor.settle()
    page.get_by_role("button", name="Light theme").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_many_ranks_are_drawn_as_charts(visitor, root, listed):
    (root / ".staged").mkdir()
    plan = Plan(ranks=72, stages=2, steps=2, layers=1, fault="slow_link", culprit=41)
    write_torch_npu_job(plan, root / ".staged", with_timeline=False)
    (root / ".staged").rename(root / "wide")
    listed("wide")
    visitor.open("runs/wide")
    assert visitor.traces("Device time of each rank")[0]["x"] == list(range(72))
    visitor.open("runs/wide/cluster?transport=HCCS")
    (links,) = visitor.traces("Links between ranks")
    assert (links["y"][-1], links["x"][-1]) == (41, 42)
