from playwright.sync_api import expect

from commands import serving
from samples.browser import Visitor
from samples.servers import served, vllm_mark
from samples.traces import write_trace


def test_phases_and_differences_without_a_verdict_are_shown(browser, tmp_path):
    write_trace(tmp_path / "runs/decoding/a.json", served([(vllm_mark(0, 8), 10)] * 4))
    write_trace(tmp_path / "runs/prefilling/a.json", served([(vllm_mark(500, 0), 50)] * 4))
    with serving(tmp_path / "runs", "--data-dir", tmp_path / "data", "--workers", 1) as server:
        visitor = Visitor(browser, server.base_url)
        visitor.open("runs/decoding/overview")
        assert visitor.rows("Step time") == [["decode", "4", "10.00 ms", "8", "800"]]
        page = visitor.open("compare?baseline=decoding&candidate=prefilling")
        expect(page.locator(".verdict")).to_contain_text("No verdict No steps of the two runs have the same phase")
        assert visitor.rows("Device time by operator and shape")[0][0] == "aten::mm"
        assert ["status of 422" in fault for fault in visitor.take_faults()] == [True]
