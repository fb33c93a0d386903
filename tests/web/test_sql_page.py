import pytest
from playwright.sync_api import expect

from commands import serving
from tracelens.tasks.demo.runs import write_demo_runs

SLOW = "synthetic-gpu-slow-rank"


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_runs(folder / "runs")
    with serving(folder / "runs", "--data-dir", folder / "data", "--workers", 1, "--query-rows", 60) as client:
        yield client


def run(visitor, sql):
    visitor.page.get_by_role("textbox", name="SQL").fill(sql)
    visitor.page.keyboard.press("Control+Enter")


def test_a_query_is_in_the_address_and_its_answer_is_text(visitor):
    page = visitor.open(f"runs/{SLOW}/sql")
    run(visitor, "SELECT range, '<img src=x>' AS text, NULL AS nothing FROM range(100)")
    assert visitor.rows("Answer")[0] == ["0", "<img src=x>", "null"]
    expect(visitor.panel("Answer")).to_contain_text("Truncated")
    page.get_by_role("button", name="Next").click()
    page.wait_for_url("**page=2")
    page.reload()
    assert [cells[0] for cells in visitor.rows("Answer")] == list(map(str, range(50, 60)))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text().splitlines()[:2] == ['"range","text","nothing"', '0,"<img src=x>",']


def test_only_a_row_of_spans_leads_to_the_timeline(visitor):
    visitor.open(f"runs/{SLOW}/sql")
    run(visitor, "SELECT rank, recording, id, thread AS name FROM lanes")
    assert len(visitor.rows("Answer")[0]) == 4


def test_a_wrong_query_shows_the_reason(visitor):
    visitor.refusals.add((422, "/query"))
    page = visitor.open(f"runs/{SLOW}/sql")
    run(visitor, "SELECT nmae FROM kernels")
    expect(page.get_by_role("alert")).to_contain_text('"nmae" not found')


def test_a_view_shows_its_columns_and_a_span_leads_to_the_timeline(visitor):
    page = visitor.open(f"runs/{SLOW}/sql")
    spans = page.locator("details", has=page.locator("summary").get_by_text("spans", exact=True))
    spans.locator("summary").click()
    expect(spans).to_contain_text("nearest span above")
    spans.get_by_role("button", name="Show rows").click()
    assert len(visitor.rows("Answer")) == 50
    run(
        visitor,
        "SELECT rank, recording, id, name, start_ns, duration_ns FROM spans WHERE rank = 2 AND kind = 'compute'",
    )
    name = visitor.rows("Answer")[0][4]
    visitor.panel("Answer").get_by_role("link", name="Timeline").first.click()
    expect(visitor.panel("Details")).to_contain_text(name)


def test_every_example_finds_something(visitor, server):
    page = visitor.open(f"runs/{SLOW}/sql")
    examples = page.evaluate("import('./static/views/sql_examples.js').then(module => module.EXAMPLES)")
    page.get_by_label("Example").select_option(examples[0]["title"])
    assert len(visitor.rows("Answer")) > 1
    runs = {
        "links": "synthetic-npu-slow-link",
        "scalars": "synthetic-training-adam",
        "dump_tensors": "synthetic-dump-good",
    }
    for example in examples:
        answer = server.post(f"api/v1/runs/{runs.get(example['needs'], SLOW)}/query", json={"sql": example["sql"]})
        assert answer.raise_for_status().json()["rows"], example["title"]
