"""Uploads, and what users say about runs: tags, labels, remarks and baselines."""

import gzip
import json

import pytest
from playwright.sync_api import expect

from samples import training
from samples.traces import kernel, step


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return training.write_lineages(tmp_path_factory.mktemp("runs"))


def trace(step_us):
    return json.dumps({"traceEvents": [step(1, 0, step_us), kernel("gemm", 1, step_us - 2)]}).encode()


def choose_file(place, name, content):
    place.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def store(server, name, step_us, *labels):
    query = {"name": name, "file_name": "trace.json", "label": labels}
    server.post("api/v1/runs", params=query, content=trace(step_us)).raise_for_status()


def edit(visitor, name):
    visitor.page.get_by_role("button", name=f"Edit {name}", exact=True).click()
    return visitor.settle().get_by_role("dialog")


def test_a_single_trace_keeps_its_name_in_any_script_and_can_be_found_and_replaced(visitor):
    visitor.refusals.add((409, "name=gr%C3%B6%C3%9Fe"))
    page = visitor.open("runs")
    choose_file(page, "训练结果.json.gz", gzip.compress(trace(100)))
    choose_file(page, "größe.pt.trace.json", trace(100))
    expect(page.locator(".tray a")).to_have_text(["训练结果", "größe"])
    choose_file(page, "größe.json", trace(300))
    expect(page.get_by_role("alert")).to_have_text(
        "größe.json was not uploaded. An upload named größe has other files."
    )
    page.get_by_role("button", name="Replace it").click()
    expect(page.locator(".tray a")).to_have_count(3)

    page.get_by_label("Search runs").fill("SSE grö ")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody").get_by_role("link", name="größe").click()
    expect(visitor.panel("Step time")).to_contain_text("Median 300.00 µs")
    page.reload()


def test_an_upload_outlasts_a_change_of_page_and_leaving_warns(visitor):
    visitor.refusals.add((422, "name=notes"))
    page = visitor.open("runs")
    held = []
    page.route("**/api/v1/runs?file_name=*", held.append, times=1)
    with page.expect_request("**/api/v1/runs?file_name=*"):
        choose_file(page, "notes.zip", b"no trace")
    visitor.open("history")
    expect(page.get_by_role("progressbar", name="Sent")).to_be_visible()
    may_leave = "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert not page.evaluate(may_leave)
    held[0].continue_()
    expect(page.get_by_role("alert")).to_contain_text("notes.zip was not uploaded. The upload holds no profile")
    assert page.evaluate(may_leave)
    page.get_by_role("button", name="Dismiss").click()


def test_marks_follow_a_rename_and_an_upload_can_be_replaced_and_deleted(visitor, server):
    visitor.refusals |= {(409, "/rename"), (409, "runs/kept"), (404, "runs/draft"), (404, "runs/kept")}
    store(server, "draft", 100)
    page = visitor.open("runs/draft")
    dialog = edit(visitor, "draft")
    assert visitor.type("Tag", "11") == "“11” is not used. Write a whole number from 0 to 10."
    for box, text in (("Tag", "7"), ("Remark", "before the fix"), ("Label", "team=vision"), ("Baseline", "release/1")):
        assert visitor.type(box, text) == ""
    expect(dialog.locator(".badge")).to_have_count(2)
    visitor.type("Name", "a")
    expect(dialog).to_contain_text("The watched run a has the name or id a.")
    dialog.get_by_label("Name").fill("kept")
    dialog.get_by_role("button", name="Rename").click()
    expect(page.locator("h1")).to_have_text("kept")
    visitor.open("runs?search=kept")
    assert visitor.rows("Runs")[0][3] == "tag 7baseline release/1team=visionbefore the fix"
    assert server.get("api/v1/baselines/release/1").json()["run_name"] == "kept"
    assert server.get("api/v1/runs/draft").status_code == 404

    choose_file(edit(visitor, "kept"), "other.json", trace(400))
    expect(page.locator(".tray a")).to_have_text("kept")
    expect(visitor.open("runs/kept").locator("main")).to_contain_text("Median 400.00 µs")

    dialog = edit(visitor, "kept")
    page.once("dialog", lambda question: question.accept())
    dialog.get_by_role("button", name="Delete").click()
    expect(dialog).to_contain_text("kept is the baseline release/1.")
    dialog.get_by_role("button", name="Remove baseline release/1").click()
    expect(dialog.locator(".badge")).to_have_count(0)
    page.once("dialog", lambda question: question.accept())
    dialog.get_by_role("button", name="Delete").click()
    expect(visitor.panel("Runs")).to_be_visible()
    assert server.get("api/v1/runs/kept").status_code == 404


def test_a_run_called_main_is_not_the_baseline_main_and_doubts_stand_by_the_verdict(visitor, server):
    for name, step_us in (("main", 100), ("old", 500), ("new", 200)):
        store(server, name, step_us)
    server.put("api/v1/baselines/main", json={"run": "old"}).raise_for_status()
    page = visitor.open("runs?pick=main&pick=new")
    page.get_by_role("button", name="Compare").click()
    expect(visitor.panel("Verdict")).to_contain_text("Too few steps")
    assert visitor.figures("Verdict")["Baseline"] == "100.00 µs"
    page.get_by_label("Baseline", exact=True).select_option(label="baseline main (now old)")
    expect(visitor.panel("Verdict")).to_contain_text("Baseline500.00 µs")


def test_a_label_with_a_comma_has_a_history(visitor, server):
    store(server, "first", 100, "setup=lr=0.1,size=32", "team=speech, text")
    store(server, "second", 200, "setup=lr=0.1,size=32")
    page = visitor.open("runs")
    page.get_by_role("link", name="setup=lr=0.1,size=32").first.click()
    page.get_by_role("link", name="See their history").click()
    expect(visitor.panel("History")).to_be_visible()
    assert visitor.traces("Step time of each run")[0]["y"] == [100, 200]
    assert visitor.type("Runs labelled", "team=speech, text, setup=lr=0.1,size=32") == ""
    assert visitor.traces("Step time of each run")[0]["y"] == [100]
    assert visitor.type("Runs labelled", "speech").startswith("“speech” is not used.")


def test_experiments_are_filtered_by_their_headings_and_show_results_and_marks_first(visitor, server):
    change = {"tag": 3, "remark": "best so far", "labels": {"pr": "12"}}
    server.patch("api/v1/runs/b", json=change).raise_for_status()
    page = visitor.open("lineage")
    assert visitor.rows("Experiments")[1][:6] == ["b", "0.25", "0.9", "3", "best so far", "12"]
    expect(visitor.panel("Experiments").locator("td").first).to_have_css("position", "sticky")
    for where, names in (
        ("Learning rate < 0,1; accuracy>=0.85", ["b"]),
        ("optimizer != SGD", ["b", "d"]),
        ("pr = 12", ["b"]),
    ):
        assert visitor.type("Only where", where) == ""
        assert [row[0] for row in visitor.rows("Experiments")] == names
    assert "Begin with one of the headings: Run, " in visitor.type("Only where", "speed > 1")
    expect(page.get_by_label("Only where")).to_have_attribute("aria-invalid", "true")
