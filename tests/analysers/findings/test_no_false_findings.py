import gzip
import json

import pytest

from samples.loops import synchronous, unmarked
from samples.tables import ask, columns, run_of
from samples.traces import kernel, launch, span, step, write_trace
from tracelens.analysers.cluster.view import cluster
from tracelens.cli.documents import as_markdown
from tracelens.cli.report_document import report_document

MS = 10**6
CUT_OFF = "The profile of rank 0 is cut off, and the work that it lost is not judged."


def spaced(gaps_us, *, with_launches, with_mark):
    """Kernels of 100 us, each launched just in time after its gap."""
    events, now = [], 0
    for number, gap in enumerate(gaps_us):
        now += gap
        events += [kernel("gemm", now, 100, correlation=number), *[launch(now - 1, number)] * with_launches]
        now += 100
    return events + [step(1, 0, now)] * with_mark


@pytest.mark.parametrize("with_launches", [False, True])
@pytest.mark.parametrize("with_mark", [False, True])
def test_one_long_pause_is_not_a_matter_of_launches(tmp_path, open_run, with_launches, with_mark):
    def found(name, gaps):
        events = spaced(gaps, with_launches=with_launches, with_mark=with_mark)
        (finding,) = open_run(write_trace(tmp_path / name, events)).report().findings
        return finding.code, finding.advice.startswith("Launch fewer"), round(finding.estimated_gain_ns / MS)

    code = "host_bound" if with_launches else "unexplained_idle"
    assert found("pause.json", [2, 20_000] + [2] * 100) == (code, False, 20)
    assert found("gaps.json", [2] + [200] * 100) == (code, with_launches, 20)


@pytest.mark.parametrize(("has_device", "waited_ms"), [(True, 210), (False, 240)])
def test_a_slow_loader_is_found_without_marks(tmp_path, open_run, has_device, waited_ms):
    events = [event for event in unmarked(8) if has_device or event["cat"] in ("cpu_op", "user_annotation")]
    (finding,) = open_run(write_trace(tmp_path / "a.json", events)).report().findings
    assert (finding.code, finding.estimated_gain_ns, finding.gain_per) == ("input_bound", waited_ms * MS, "recording")


def write_rank(folder, rank, compute_ms, kept=None, suffix=".json"):
    """Six steps of 100 ms, in Kineto's order: the host's events, then the kernels, of which only `kept` are left."""
    host, device = [], []
    for number in range(6):
        began = number * 100_000
        host += [step(number, began, 100_000), span("aten::mm", began + 1, 50)]
        device += [kernel("gemm", began + place * compute_ms * 100, compute_ms * 100) for place in range(10)]
        device.append(kernel("ncclDevKernel_AllReduce", began + compute_ms * 1000, (100 - compute_ms) * 1000, 20))
    text = json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": host + device[:kept]})
    content = (text if kept is None else text[:-2] + ', {"ph": "X", "na').encode()
    folder.mkdir(exist_ok=True)
    (folder / f"rank{rank}{suffix}").write_bytes(gzip.compress(content) if suffix.endswith("gz") else content)


@pytest.mark.parametrize("kept", [0, 3, 14, 25, 60])
def test_a_cut_off_rank_neither_idles_nor_hides_the_slow_one(tmp_path, open_run, kept):
    write_rank(tmp_path, 0, 60, kept)
    write_rank(tmp_path, 1, 60)
    write_rank(tmp_path, 2, 98)
    run = open_run(tmp_path)
    result = run.report()
    assert [(item.code, item.ranks, item.estimated_gain_ns) for item in result.findings] == [
        ("slow_rank", [2], 38 * MS)
    ]
    assert result.caveats == run.analyse("findings").caveats == [CUT_OFF]


def test_the_complete_steps_of_a_cut_off_rank_still_count(tmp_path, open_run):
    write_rank(tmp_path, 0, 98, kept=40, suffix=".json.gz")
    write_rank(tmp_path, 1, 60)
    assert [(item.code, item.ranks) for item in open_run(tmp_path).report().findings] == [("slow_rank", [0])]


def test_waiting_for_a_rank_whose_kernels_were_lost_is_not_the_networks_fault(tmp_path, open_run):
    write_rank(tmp_path, 0, 98, kept=3)
    write_rank(tmp_path, 1, 60)
    result = open_run(tmp_path).report()
    text = as_markdown(report_document(result, []))
    assert (result.findings, "No rule found" in text, "cannot be cleared" in text) == ([], False, True)


def test_a_comparison_says_beside_its_verdict_that_a_run_is_cut_off(tmp_path, open_run):
    write_rank(tmp_path / "whole", 0, 98)
    write_rank(tmp_path / "cut", 0, 98, kept=25)
    result = open_run(tmp_path / "cut").compare(open_run(tmp_path / "whole"))
    assert (result.verdict, result.changes, result.new_findings) == ("pass", [], [])
    assert result.summary.endswith(f"Candidate: {CUT_OFF}")


def test_a_run_whose_kernels_were_not_recorded_is_not_cleared(tmp_path, open_run):
    def text(name, events):
        return as_markdown(report_document(open_run(write_trace(tmp_path / name, events)).report(), []))

    events = synchronous([100] * 3)
    assert "No rule found a fault" in text("whole.json", events)
    without_kernels = text("host.json", [event for event in events if event["cat"] != "kernel"])
    assert "No rule found" not in without_kernels
    assert "The kernels of rank 0 were not recorded" in without_kernels


@pytest.mark.parametrize(
    ("other_end", "stages"), [(lambda rank: 1 - rank, [0, 1]), (lambda rank: rank + 8, [None] * 2)]
)
def test_stages_are_inferred_only_if_the_links_show_no_other_ranks(tmp_path, other_end, stages):
    def tables(rank):
        return {
            "collectives": columns("step group sequence operator duration_ns", (1, "g", "0", "send", 5)),
            "transfers": columns("src dst transport bytes time_ns", (rank, other_end(rank), "RDMA", 8, 5)),
        }

    assert [rank.stage for rank in ask(cluster, run_of(tmp_path, {0: tables(0), 1: tables(1)})).items] == stages
