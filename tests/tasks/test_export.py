import csv
import errno
import io
import json
import zipfile
from decimal import Decimal

import pyarrow.parquet as parquet
import pytest

from commands import cli
from samples.gate import job, post, steady, write
from samples.tables import run_of
from tracelens.analysers.views import views_of
from tracelens.model.errors import NotFoundError, ParameterError
from tracelens.tasks.export.tables import write_csv

EPOCH = 1_715_000_000_123_456


def timeline(rank, *events):
    """Each event is a name, a start after EPOCH in microseconds as text, and further JSON fields."""
    lines = [
        f'{{"name": {json.dumps(name)}, "cat": "cpu_op", "pid": 1, "tid": 1, "ts": {EPOCH + Decimal(start)}, {fields}}}'
        for name, start, fields in events
    ]
    return {f"rank{rank}.trace.json": f'{{"traceEvents": [{",".join(lines)}]}}'.encode()}


def chrome_events(run, folder):
    (path,) = run.export(folder, "chrome")
    return json.loads(path.read_bytes(), parse_float=Decimal)["traceEvents"]


def test_parquet_holds_every_rank_with_exact_times_and_arguments(tmp_path, open_run):
    files = timeline(0, ("a", "0.789", '"ph": "X", "dur": 1.001, "args": {"k":[1]}'))
    run = open_run(write(tmp_path / "job", files | timeline(1, ("b", "5", '"ph": "X", "dur": 2'))))
    assert "operator_totals.parquet" in [path.name for path in run.export(tmp_path / "out")]
    columns = ["rank", "name", "kind", "start_ns", "duration_ns", "args"]
    rows = parquet.read_table(tmp_path / "out/spans.parquet", columns=columns).to_pylist()
    assert [tuple(row.values()) for row in rows] == [
        (0, "a", "operator", EPOCH * 1000 + 789, 1001, '{"k":[1]}'),
        (1, "b", "operator", EPOCH * 1000 + 5000, 2000, None),
    ]
    with pytest.raises(NotFoundError, match="spans"):
        run.export(tmp_path / "out", "csv", "absent")


def test_csv_cells_that_would_be_formulas_stay_text(tmp_path, open_run):
    formulas, plain = ["=1+1", "+x", "-x", "@x", "\tx", "\rx", " =x"], ['a,"b"\n=c', "实验", "a=b"]
    run = open_run(write(tmp_path / "job", job([dict.fromkeys(formulas + plain, 1)])))
    with run.export(tmp_path / "out", "csv", "spans")[0].open(newline="", encoding="utf-8") as file:
        names = {row["name"] for row in csv.DictReader(file)}
    assert names == {*(f"'{name}" for name in formulas), *plain, "ProfilerStep#0"}


def test_a_plug_ins_table_may_have_any_columns_and_belong_to_no_rank(tmp_path):
    first, second = {"rank": [-1], "kind": ["=x"], "shape": [[1, 2]]}, {"rank": [0.5], "=raw": [b"\xff"]}
    run = run_of(tmp_path, {0: {"own": first}, 1: {"own": second}})
    del run.ranks[1]
    write_csv(views_of(run)["own"], sink := io.BytesIO())
    assert list(csv.reader(io.StringIO(sink.getvalue().decode()))) == [
        ["_rank", "recording", "source", "rank", "kind", "shape", "'=raw"],
        ["0", "0", "0", "-1", "'=x", "[1, 2]", ""],
        ["", "", "1", "0.5", "", "", "ff"],
    ]


def test_a_chrome_trace_has_all_ranks_apart_and_exact_relative_times(tmp_path, open_run):
    def events(start):
        span = ('"q"', start, '"ph": "X", "dur": 0.001, "args": {"k": 1}')
        return span, ("f", start, '"ph": "s", "id": 7'), ("c", "0.789", '"ph": "C", "args": {"v": 2}')

    run = open_run(write(tmp_path / "job", timeline(0, *events("1.790")) | timeline(1, *events("3.001"))))
    found = chrome_events(run, tmp_path / "out")
    processes = {event["pid"]: event["args"]["name"] for event in found if event["name"] == "process_name"}
    spans = [(processes[e["pid"]], e["name"], str(e["ts"]), str(e["dur"]), e["args"]) for e in found if e["ph"] == "X"]
    assert spans == [("Rank 0: 1", '"q"', "1.001", "0.001", {"k": 1}), ("Rank 1: 1", '"q"', "2.212", "0.001", {"k": 1})]
    assert len({event["id"] for event in found if event["ph"] == "s"}) == 2
    assert [(event["ts"], event["args"]) for event in found if event["ph"] == "C"] == [(0, {"v": 2})] * 2


def test_spans_that_overlap_without_nesting_get_threads_of_their_own(tmp_path, open_run):
    spans = [(f"{n}", f"{n * 7 % 40}", f'"ph": "X", "dur": {n * 5 % 13 + 1}') for n in range(60)]
    found = chrome_events(open_run(write(tmp_path / "job", timeline(0, *spans))), tmp_path / "out")
    placed = [(event["tid"], event["ts"], event["ts"] + event["dur"]) for event in found if event["ph"] == "X"]
    assert len(placed) == 60
    assert not [(a, b) for a in placed for b in placed if a[0] == b[0] and a[1] < b[1] < a[2] < b[2]]


def test_an_export_never_replaces_its_input(tmp_path, open_run):
    files = {"trace.json": steady()["rank0.pt.trace.json"]}
    with pytest.raises(ParameterError, match="own trace"):
        open_run(write(tmp_path, files) / "trace.json").export(tmp_path, "chrome")
    assert (tmp_path / "trace.json").read_bytes() == files["trace.json"]


def test_the_route_and_the_command_write_the_same(tmp_path, api):
    post(api, "job", steady())
    folder = write(tmp_path / "job", steady())
    assert cli("export", folder, "--format", "csv", "--output", folder).returncode == 2
    assert cli("export", folder, "--format", "csv", "--output", tmp_path / "out").returncode == 0
    written = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    url = "/api/v1/runs/job/export?format="
    with zipfile.ZipFile(io.BytesIO(api.get(url + "csv").content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == written
    with zipfile.ZipFile(io.BytesIO(api.get(url + "parquet").content)) as archive:
        assert parquet.read_table(io.BytesIO(archive.read("steps.parquet"))).num_rows == 8
    single = api.get(url + "csv&table=steps")
    assert (single.content, single.headers["content-disposition"]) == (
        written["steps.csv"],
        'attachment; filename="job.steps.csv"',
    )
    assert len(api.get(url + "chrome").json()["traceEvents"]) == 16 + 4
    assert [api.get(url + query).status_code for query in ("csv&table=x", "chrome&table=steps", "xls")] == [
        404,
        422,
        422,
    ]


def test_a_full_disk_costs_an_export_and_keeps_the_earlier_one(tmp_path, open_api, open_run, monkeypatch):
    def full(run, sink):
        sink.write(b"half")
        raise OSError(errno.ENOSPC, "full")

    run = open_run(write(tmp_path / "job", steady()))
    (earlier,) = run.export(tmp_path / ".out", "chrome")
    content = earlier.read_bytes()
    monkeypatch.setattr("tracelens.tasks.export.files.write_chrome_trace", full)
    with pytest.raises(ParameterError, match="no space left"):
        run.export(earlier.parent, "chrome")
    assert [path.read_bytes() for path in earlier.parent.iterdir()] == [content]
    assert open_api(tmp_path).get("/api/v1/runs/job/export?format=chrome").json()["code"] == "disk_full"
