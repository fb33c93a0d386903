import time
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from samples.tables import ask, columns, run_of
from samples.traces import span, step, write_trace
from tracelens.analysers.kernels import kernels
from tracelens.analysers.memo import per_run
from tracelens.analysers.report import report
from tracelens.cli.report_charts import steps_chart

NAMES = st.sampled_from(["a", "b", "B", "é", "c"])
TOTALS = st.lists(st.tuples(NAMES, NAMES, st.just(0), st.none() | st.integers(1, 9), st.integers(0, 3)), min_size=1)


@given(st.lists(TOTALS, min_size=1, max_size=3), st.integers(1, 6))
def test_the_reports_rankings_are_the_first_rows_of_the_kernels_route(tmp_path, recordings, top):
    run = run_of(
        tmp_path, {0: [{"kernel_totals": columns("name type kind count total_ns", *rows)} for rows in recordings]}
    )
    (rank,) = ask(report, run, top=top).ranks
    for name, by in (("kernels", "name"), ("kernel_types", "type")):
        page = ask(kernels, run, by=by, limit=top)
        assert [dict(row) for row in getattr(rank, name)] == [
            row.model_dump(include={"name", "count", "total_ns"}) for row in page.items
        ]
        assert rank.rows_omitted[name] == page.total - len(page.items)


def test_work_without_a_name_is_one_row(tmp_path):
    totals = columns("name kind total_ns", (None, 0, 2), ("", 0, 3), ("a", 0, 4))
    (rank,) = ask(report, run_of(tmp_path, {0: {"kernel_totals": totals}})).ranks
    assert [(row.name, row.count, row.total_ns) for row in rank.kernels] == [("", None, 5), ("a", None, 4)]


def test_the_marks_of_all_steps_are_one_operator(tmp_path, open_run):
    events = [event for n in range(3) for event in (step(n, 100 * n, 50), span("work", 100 * n + 1, 20))]
    run = open_run(write_trace(tmp_path / "t.json", events))
    for rows in (run.report().ranks[0].operators, run.analyse("operators").items):
        assert [(row.name, row.count, row.self_ns) for row in rows] == [
            ("ProfilerStep", 3, 90_000),
            ("work", 3, 60_000),
        ]


def test_the_chart_shows_a_restarted_jobs_steps_after_the_earlier_ones(tmp_path):
    recordings = [{"steps": {"step": [1, 2], "marked_ns": times}} for times in ([10, 20], [30, 40])]
    chart = steps_chart(ask(report, run_of(tmp_path, {0: recordings})))
    assert [list(series.values) for series in chart.series] == [[10, 20, 30, 40]]


def test_callers_at_the_same_time_share_one_computation(tmp_path):
    run, calls = run_of(tmp_path, {}), []

    @per_run
    def answer(run):
        calls.append(run.name)
        time.sleep(0.05)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(answer, [run] * 4))
    assert calls == ["test"]
