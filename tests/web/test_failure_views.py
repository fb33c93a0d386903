"""The owners of memory, and the page about a hang."""

import pytest
from playwright.sync_api import expect

from commands import serving
from samples.snapshots import at, block, entry, segment, write_snapshot
from tracelens.tasks.demo import memory_snapshot
from tracelens.tasks.demo.flight_recorder import HungJob


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    HungJob(ranks=48, tensor_parallel=4, culprit=21, steps=1).write(folder / "runs/hung")
    (folder / "runs/hung/nccl_trace_rank_40").unlink()
    (folder / "runs/full").mkdir()
    memory_snapshot.RUNS[0].write(folder / "runs/full")
    frames = at(3, name="<b>bold</b>")
    untimed = {"segments": [segment(0, block(2048, frames))], "device_traces": [[entry("alloc", 0, 2048, frames)]]}
    write_snapshot(folder / "runs/untimed/a.pkl", untimed)
    with serving(folder / "runs", "--data-dir", folder / "data", "--workers", 2) as client:
        yield client


def test_a_hang_leads_to_its_groups_and_to_each_ranks_calls(visitor):
    page = visitor.open("runs/hung")
    page.get_by_role("link", name="See the groups").first.click()
    expect(visitor.panel("Diagnosis")).to_contain_text("Rank 21 never reached _all_gather_base #9")
    visitor.settle()
    behind, waiting = page.get_by_role("article", name="Group 10", exact=True).locator(".position").all()
    expect(behind.locator(".rank.cause")).to_have_text(["21"])
    expect(waiting).to_contain_text("#11 _all_gather_base unfinished · since #9")
    expect(page.get_by_role("article", name="Group 0", exact=True)).to_contain_text("43 ranks: 0-19, 24-39, 41-47")
    expect(visitor.panel("Calls").locator("pre strong")).to_have_text("/job/train.py:88 in log_loss")

    waiting.get_by_role("button", name="Rank 22: Waiting").click()
    expect(visitor.panel("Calls")).to_contain_text("Of rank 22")
    assert visitor.rows("Calls")[0][:4] == ["10", "11", "_all_gather_base", "unfinished"]
    page.get_by_role("button", name="Rank 40: Root cause").first.click()
    expect(visitor.panel("Calls")).to_contain_text("Rank 40 left no readable dump.")


def test_owners_are_a_tree_that_follows_the_curve(visitor):
    page = visitor.open("runs/full")
    page.get_by_role("link", name="See the memory").first.click()
    first = visitor.panel("Owners").locator(".owners > details").first
    expect(first.locator("summary").first).to_contain_text("metrics.py:18 in remember14 allocations5.25 GiB")
    expect(first.locator("pre")).to_be_hidden()
    first.locator("summary").first.click()
    expect(first.locator("pre")).to_be_visible()
    expect(first.locator("pre")).to_contain_text("/job/train.py:66 in train")
    visitor.click_chart("Memory over time", 0.05)
    expect(first.locator("summary").first).not_to_contain_text("metrics.py:18")
    expect(visitor.panel("Owners")).to_contain_text("optimiser.py:30 in init_state12 allocations3.00 GiB")


def test_a_snapshot_without_times_counts_events_and_its_names_stay_text(visitor):
    visitor.open("runs/untimed/memory")
    expect(visitor.panel("Owners")).to_contain_text("At the peak, event 1: 2.00 KiB")
    expect(visitor.panel("Owners")).to_contain_text("train.py:3 in <b>bold</b>")


def test_snapshots_are_compared_by_their_owners(visitor):
    visitor.open("compare?baseline=untimed&candidate=full")
    assert visitor.rows("Owners of memory")[0][1:] == ["metrics.py:18 in remember", "0 B", "5.25 GiB", "+5.25 GiB"]
    assert visitor.figures("Verdict") == {}
