"""The charts in `--format html`."""

import re
from xml.etree import ElementTree

import pytest

from samples.traces import ONE_STEP, kernel, step, write_trace
from tracelens.cli.charts import Bars, Lines, Series, as_svg
from tracelens.cli.comparison_document import comparison_document
from tracelens.cli.documents import as_html
from tracelens.cli.report_document import report_document


def charts_of(document):
    page = as_html(document)
    assert not re.search(r"<script|<link|<img|src=|href=|url\(", page)
    return [ElementTree.fromstring(chart) for chart in re.findall("<svg.*?</svg>", page)]


def widths_of(chart):
    return {box.findtext("title"): float(box.get("width")) for box in chart.iter("rect")}


def test_a_report_draws_device_time_to_scale_and_keeps_names_as_text(open_run, tmp_path):
    report = open_run(write_trace(tmp_path / "trace.json", ONE_STEP)).report()
    charts = charts_of(report_document(report, ()))
    widths = {title: width for chart in charts for title, width in widths_of(chart).items()}
    ratio = widths["Rank 0. Compute: 40.00 us"] / widths["Rank 0. Exposed communication: 15.00 us"]
    assert ratio == pytest.approx(40 / 15, rel=1e-3)
    assert any("gemm<float>. Total time: 20.00 us" in widths_of(chart) for chart in charts)


def test_a_comparison_draws_both_runs_and_the_causes(open_workspace, tmp_path):
    for name, length in (("before", 50), ("after", 80)):
        starts = [number * (length + 10) for number in range(12)]
        events = [step(number, start, length + 10) for number, start in enumerate(starts)]
        kernels = [kernel("gemm", start + 1, length) for start in starts]
        kernels += [kernel("relu", start + 1, length // 2, stream=8) for start in starts]
        write_trace(tmp_path / name / "trace.json", events + kernels)
    workspace = open_workspace(tmp_path)
    steps, causes = charts_of(comparison_document(workspace.run("after").compare(workspace.run("before"))))[:2]
    assert {"#1. Baseline's steps: 60.00 us", "#12. Candidate's steps: 90.00 us"} < set(widths_of(steps))
    assert "Rank 0: gemm. Time added: 30.00 us" in widths_of(causes)


@pytest.mark.parametrize("kind", [Bars, Lines])
def test_charts_of_nothing_and_of_a_thousand_ranks(kind):
    assert as_svg(kind("Empty", ["a", "b"], [Series("Time", [None, 0])], str)) == ""
    chart = ElementTree.fromstring(as_svg(kind("Many", ["rank"] * 1024, [Series("Time", range(1024))], str)))
    assert chart.get("viewBox") == "0 0 960 248"
