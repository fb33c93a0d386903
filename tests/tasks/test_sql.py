import csv
import io
import json
import re
import shutil
import socket
from pathlib import Path

import duckdb
import httpx
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient
from pyarrow import parquet

from commands import cli, eventually
from samples.traces import ONE_STEP, span, write_trace
from tracelens import Settings, SqlError, Workspace
from tracelens.api.access import Access
from tracelens.api.app import create_app
from tracelens.client import Client
from tracelens.model.errors import SqlStoppedError
from tracelens.tasks.demo.runs import write_demo_runs
from tracelens.tasks.sql.engine import closed_database

DOCS = Path(__file__).parents[2] / "docs"
ENDLESS = "SELECT max(hash(a.range + b.range)) FROM range(10000000) a, range(10000000) b"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, shared_workers):
    """One for all, so that they share its query process."""
    root = tmp_path_factory.mktemp("runs")
    write_demo_runs(root)
    for rank in (0, 1):
        write_trace(root / "job" / f"rank{rank}.json", [*ONE_STEP, span("=odd\x1b", 300, 1)], rank)
    settings = Settings(query_rows=1000, query_memory_mb=256)
    data_dir = tmp_path_factory.mktemp("data")
    with Workspace(root, data_dir=data_dir, executor=shared_workers, workers=2, settings=settings) as opened:
        yield opened


@pytest.fixture(scope="module")
def http(workspace):
    app = create_app(workspace, 0, access=Access("writer", "reader"))
    with TestClient(app, headers={"Authorization": "Bearer reader"}) as client:
        eventually(lambda: workspace.is_ready)
        yield client


@pytest.fixture
def post(http):
    return lambda sql, **more: http.post("/api/v1/runs/job/query", json={"sql": sql, **more})


@pytest.fixture
def rows(workspace):
    return lambda sql, run="job": [tuple(row.values()) for row in workspace.run(run).query(sql).to_pylist()]


def test_views_cover_all_ranks_with_words_for_kinds(rows):
    sql = "SELECT rank, kind, sum(duration_ns) FROM kernels WHERE kind <> 'copy' GROUP BY ALL ORDER BY ALL"
    assert rows(sql) == [
        (rank, *total) for rank in (0, 1) for total in (("communication", 25_000), ("compute", 40_000))
    ]


def test_spans_have_parents_depths_and_arguments(rows):
    family = """SELECT c.depth, p.name FROM spans c JOIN spans p USING (rank, recording)
                WHERE p.id = c.parent AND rank = 1 AND c.name = 'aten::mm'"""
    assert rows(family) == [(2, "aten::linear")]
    assert rows("SELECT rank, name FROM spans WHERE (args->>'$.grid[2]') = '3' ORDER BY 1") == [
        (0, "gemm<float>"),
        (1, "gemm<float>"),
    ]
    assert rows("SELECT count(*) FROM spans WHERE args IS NULL") == [(0,)]


def test_steps_and_links_agree_with_their_analyses(workspace, rows):
    run = workspace.run("synthetic-npu-slow-link")
    links = [(link.src, link.dst, link.transport, link.bytes) for link in run.report().links]
    assert rows("SELECT src, dst, transport, bytes FROM links", run.name) == links != []
    slowest = "SELECT max(time_ns) AS ns FROM steps WHERE left_out IS NULL GROUP BY step"
    assert rows(f"SELECT floor(median(ns)) FROM ({slowest})", run.name) == [(run.report().step_time.median_ns,)]


def test_export_writes_the_same_views_and_the_listing_has_their_types(workspace, rows, tmp_path):
    run = workspace.run("job")
    listed = {view.name: view for view in run.analyse("query/views").items}
    files = run.export(tmp_path)
    assert [path.stem for path in files] == [name for name, view in listed.items() if view.rows]
    for name in ("spans", "steps", "kernels"):
        assert run.query(f"FROM {name}").to_pylist() == parquet.read_table(tmp_path / f"{name}.parquet").to_pylist()
    described = "SELECT table_name, column_name, data_type FROM information_schema.columns"
    columns = {(name, column.name, column.type) for name, view in listed.items() for column in view.columns}
    assert set(rows(described)) == columns


def test_every_query_of_the_manual_finds_something_in_a_demo_run(workspace):
    queries = re.findall(r"```sql\n(.*?)```", (DOCS / "sql.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(queries) == 10
    for sql in queries:
        run = workspace.run("synthetic-training-adam" if "scalars" in sql else "synthetic-gpu-slow-rank")
        assert len(run.query(sql)), sql
    slow = workspace.run("synthetic-gpu-slow-rank")
    assert slow.query(queries[1])["slowest_rank"][0].as_py() == slow.query(queries[7])["last_rank"][0].as_py() == 2


def test_the_manuals_reference_is_made_from_the_descriptions():
    made = cli("views", "--format", "markdown").stdout
    assert made == (DOCS / "views.md").read_text(encoding="utf-8"), "tracelens views --format markdown > docs/views.md"


def test_json_keeps_every_value_exact(post):
    sql = """SELECT 9007199254740993 AS a, 5::HUGEINT AS a, 1.50 AS d, 'nan'::DOUBLE AS n, [1, 2**0] AS l,
             {'k': [9007199254740993]} AS s, 'infinity'::DATE AS t, '\\xFF'::BLOB AS b, NULL AS z, true AS y -- end"""
    answer = post(sql).json()
    assert answer["columns"][:3] == ["a", "a", "d"]
    exact = "9007199254740993"
    assert answer["rows"] == [[exact, 5, 1.5, "NaN", [1, 1], {"k": [exact]}, "infinity", "\\xFF", None, True]]
    assert post("SELECT name FROM spans WHERE false").json() == {
        "columns": ["name"],
        "types": ["VARCHAR"],
        "rows": [],
        "truncated": False,
    }


def test_csv_keeps_formulas_as_text_and_says_when_it_is_truncated(post):
    answer = post("SELECT name, [1] AS \"=l\" FROM spans WHERE name LIKE '=%'", format="csv", limit=1)
    assert list(csv.reader(io.StringIO(answer.text))) == [["name", "'=l"], ["'=odd\x1b", "[1]"]]
    assert answer.headers["x-truncated"] == "true"


def test_the_row_limit(post, workspace):
    assert [post(f"FROM range({count})").json()["truncated"] for count in (1000, 1001)] == [False, True]
    assert "--query-rows" in post("SELECT 1", limit=1001).json()["detail"]
    wide = post("SELECT repeat('x', 30000) || range FROM range(1000)").json()
    assert wide["truncated"]
    assert 0 < len(wide["rows"]) < 1000
    with pytest.warns(UserWarning, match="more than these 2,000 rows"):
        table = workspace.run("job").query("SELECT sum(range) FROM range(3000) GROUP BY range", limit=2000)
    assert (len(table), table.schema.metadata, table.schema.types) == (2000, {b"truncated": b"true"}, [pa.int64()])


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELEC 1", "syntax error"),
        ("SELECT nmae FROM kernels", "nmae"),
        ("FROM kernals", "kernels"),
        ("SELECT CAST(name AS INT) FROM kernels", "Could not convert"),
        ("SELECT $1", "param"),
        ("", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("SELECT 1\0; DROP VIEW kernels", "NUL"),
        ("DROP VIEW kernels", "not DROP"),
        ("SET threads = 1", "not SET"),
        ("FROM duckdb_settings()", "duckdb_settings"),
        ("FROM query('SELECT 1')", "query()"),
        ("PIVOT kernels ON rank USING count(*)", "IN (0, 1)"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000, ""),
        ("SELECT '" + "x" * 100_000 + "'", "100000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_query_gets_its_reason(post, sql, reason):
    answer = post(sql)
    assert answer.status_code == 422
    assert reason in answer.json()["detail"]


def test_a_query_reaches_no_file_and_no_address(post, tmp_path):
    (private := tmp_path / "private.csv").write_text("a\nnot-for-you\n")
    with socket.create_server(("127.0.0.1", 0)) as listener, closed_database(64) as database:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for sql in (
            f"FROM '{private}'",
            f"FROM read_text('{private}')",
            f"FROM glob('{tmp_path}/*')",
            f"FROM '{address}/a.csv'",
            f"INSTALL absent FROM '{address}'",
            f"COPY (SELECT 1) TO '{tmp_path}/out.csv'",
            f"ATTACH '{tmp_path}/other.db'",
            "SET enable_external_access = true",
        ):
            answer = post(sql)
            assert (answer.status_code, "not-for-you" in answer.text) == (422, False), sql
            # The database refuses by itself, too.
            with pytest.raises(duckdb.Error):
                database.execute(sql)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert list(tmp_path.iterdir()) == [private]


def test_no_setting_shows_a_path_of_the_server(rows):
    assert rows("SELECT name FROM pg_settings WHERE regexp_matches(setting, '(^|'')/')") == []


@pytest.mark.parametrize(
    ("sql", "limit"),
    [
        (ENDLESS, "time"),
        # One call of a function, which DuckDB cannot interrupt.
        ("SELECT levenshtein(repeat('a', 1000000), repeat('b', 1000000))", "time"),
        ("SELECT count(DISTINCT range::VARCHAR || repeat('x', 1000)) FROM range(100000000)", "memory"),
        # Memory that DuckDB need not count.
        ("SELECT len(range(200000000))", "memory"),
    ],
)
def test_a_query_is_stopped_at_its_limits(workspace, sql, limit):
    with pytest.raises(SqlStoppedError, match=f"{limit} limit"):
        workspace.run("job").query(sql, time_limit_s=0.3 if limit == "time" else 60)


def test_a_deleted_cache_is_made_again(workspace, rows):
    assert rows("SELECT count(*) FROM kernels") == [(8,)]
    for folder in workspace.run("job").ask(lambda data: data.folders):
        shutil.rmtree(folder)
    assert rows("SELECT count(*) FROM kernels") == [(8,)]


def test_the_client_asks_the_route(http):
    def forward(request):
        answer = http.request(request.method, request.url.path, json=json.loads(request.content))
        return httpx.Response(answer.status_code, content=answer.content)

    with Client("localhost", transport=httpx.MockTransport(forward)) as client:
        answer = client.query("job", "SELECT DISTINCT rank FROM kernels ORDER BY 1", limit=1)
    assert (answer.columns, answer.rows, answer.truncated) == (["rank"], [[0]], True)


def test_the_command_prints_text_that_cannot_steer_a_terminal(workspace):
    done = cli("query", workspace.root / "job", "SELECT name, rank FROM spans WHERE name LIKE '=%'", "--query-rows", 1)
    assert done.stdout.splitlines() == ["name      rank", "--------  ----", "=odd\\x1b     0"]
    assert "truncated" in done.stderr


def test_errors_are_of_one_public_type(workspace):
    with pytest.raises(SqlError, match="absent"):
        workspace.run("job").query("FROM absent")
