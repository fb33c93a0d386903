"""Input past each limit is refused within a cap on memory and time. Large files are sparse."""

import gzip
import io
import json
import os
import pickle
import re
import shlex
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import google_crc32c
import numpy as np
import pytest

from samples import ascend, gate, graphs, training
from samples.ascend_stand_in import install, raw_folder
from samples.dumps import TIME
from samples.traces import span, write_trace
from tracelens.readers.records import masked

TESTS = Path(__file__).parents[1]
MEMORY_BYTES, TIME_S = 2**30, 180
EVENT = json.dumps(span("kept", 1, 2)).encode()
KERNELS = "x_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"
EVENTS = training.ms_path(Path()).name
TENSOR = f"rank_0/Net/0/0/Add.a.1.7.{TIME}.output.0.ND.npy"


def sparse(size, head=b""):
    def write(path):
        with path.open("wb") as file:
            file.write(head)
            file.truncate(size)

    return write


def holding(make):
    return lambda path: path.write_bytes(make())


def trace_with(value):
    return b'{"traceEvents":[%s,{"ph":"X","name":"a","ts":1,"dur":1,"args":{"a":%s}},%s]}' % (EVENT, value, EVENT)


def lanes():
    events = (b'{"ph":"X","name":"a","pid":1,"tid":%d,"ts":1,"dur":1}' % lane for lane in range(200_001))
    return b'{"traceEvents":[%s]}' % b",".join(events)


def bomb():
    return gzip.compress(b'{"traceEvents":[' + EVENT + b",") + gzip.compress(b" " * 2**24) * 1000


def long_row(path):
    path.write_bytes(b"Name,Start Time(us),Duration(us)\na,1,2\n" + b"x" * (100 * 2**20) + b",1,2\n")


def long_record():
    length = struct.pack("<Q", 2**31)
    return training.ramp(0, 3) + length + struct.pack("<I", masked(google_crc32c.value(length))) + bytes(99)


def npy_header(*shape):
    np.lib.format.write_array_header_2_0(out := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return out.getvalue()


def picture(write):
    def with_explanations(path):
        training.write_explanations(path.parents[1])
        write(path)

    return with_explanations


def many_pixels(path):
    from PIL import Image

    Image.new("1", (6000, 6000)).save(path)


def below_titles(path):
    path.write_text("A title\n" * 20 + ascend.kernel_details(path).read_text())


def logged_axes():
    tensor = training.nested(8, training.integer(1, 1) * 33, training.integer(2, 11), training.packed(3, [1]))
    return training.ramp(0, 3) + training.event(3, training.value("w", tensor))


def name_list(path):
    dump = next(parent for parent in path.parents if parent.name == "rank_0").parent / TENSOR
    dump.parent.mkdir(parents=True, exist_ok=True)
    np.save(dump, np.zeros(1))
    sparse(2**33, b"1234567890,%s\n" % dump.name.encode())(path)


def snapshot_with(value):
    """A snapshot with one more key, whose value is given as instructions."""
    return pickle.dumps({"segments": [], "device_traces": []}, protocol=2)[:-1] + b"X\1\0\0\0a" + value + b"s."


def pickled(make):
    return holding(lambda: pickle.dumps(make(), protocol=4))


def many_groups():
    return {"pg_config": {str(name): {} for name in range(10_001)}}


def long_field():
    return training.nested(1, "1.0") + training.nested(6, b"x" * (2**20 + 1))


SNAPSHOT = "memory_snapshot.pickle"
SEGMENT = {"address": 0, "total_size": 1, "blocks": [{"size": 1, "state": "inactive"}] * 500}
NESTED_CALL = b'{"data":{"a":{"input_args":%s}}}' % (b"[" * 40 + b"]" * 40)
# The file, how it is written, and words of the refusal.
FILES = {
    "event": ("a.pt.trace.json", holding(lambda: trace_with(b'"%s"' % (b"x" * 65 * 2**20))), "invalid_event"),
    "nesting": ("a.pt.trace.json", holding(lambda: trace_with(b"[" * 10**5 + b"]" * 10**5)), "invalid_event"),
    "gzip": ("a.pt.trace.json.gz", holding(bomb), "inflates over 200 times"),
    "lanes": ("a.pt.trace.json", holding(lanes), "over 200,000"),
    "row": (KERNELS, long_row, "over 32 MiB"),
    "json": (KERNELS.replace("kernel_details.csv", "communication.json"), sparse(2**33, b"{"), "limit of 512 MiB"),
    "text": ("profiler/cpu_op_execute_timestamp_0.txt", sparse(2**33, b"a;b;1,2\n"), "limit of 1024 MiB"),
    "pb": ("profiler/memory_usage_0.pb", sparse(2**33), "limit of 512 MiB"),
    "graph": ("ms_output.pb", sparse(2**33), "limit of 512 MiB for graphs"),
    "scopes": ("ms_output.pb", holding(lambda: graphs.operator("a/" * 65 + "Add-op1")), "more than 64 scopes deep"),
    "record": (EVENTS, holding(long_record), '"severity":"warning"'),
    "line": ("a.summary", sparse(2**33, b"1 2 3 4\n" * 2000), "limit of 64 MiB"),
    "picture": ("_explain_1/heat0.png", picture(sparse(2**33)), "limit of 64 MiB"),
    "pixels": ("_explain_1/heat0.png", picture(many_pixels), "25,000,000 pixels"),
    "tensor": (TENSOR, sparse(2**36 + 999, npy_header(2**34)), "limit of 32 GiB"),
    "axes": (TENSOR, sparse(999, npy_header(*[1] * 33)), "shape is not valid"),
    "npy-header": (TENSOR, sparse(2**33, b"\x93NUMPY\x02\0\xff\xff\xff\xff"), "no valid .npy header"),
    "fields": (f"rank_0/Net/0/0/Add.a.1.7.{TIME}", sparse(2**33, b"\x10\x01" * 200_000), "100,000 fields"),
    "field": (f"rank_0/Net/0/0/Add.a.1.7.{TIME}", holding(long_field), "limit of 1 MiB"),
    "titles": (KERNELS, below_titles, "No header row"),
    "devices": (
        f"{ascend.OUTPUT}/op_summary_20260101000000.csv",
        lambda path: ascend.op_summary(path, devices=range(65)),
        "limit is 64 devices",
    ),
    "merged": (
        "merged.json",
        lambda path: write_trace(path, [span("a", 1, 1) | {"pid": f"[TP{rank}] 1"} for rank in range(257)]),
        "limit is 256 devices",
    ),
    "segments": (
        f"{ascend.OUTPUT}/step_trace_20260101000000.csv",
        lambda path: ascend.step_trace(path, [ascend.iteration_row(1, 0, 99, segments=[(1, 2)] * 2001)], 2001),
        "limit of 2000 communication segments",
    ),
    "logged-axes": (EVENTS, holding(logged_axes), "a shape that no array can have"),
    "mapping": ("rank_0/Net/0/0/mapping.csv", name_list, "256 MiB for lists of names"),
    "order": ("rank_0/execution_order/ms_execution_order_graph_0.csv", name_list, "256 MiB for lists of names"),
    "arguments": ("step0/rank0/dump.json", holding(lambda: NESTED_CALL), "more than 32 deep"),
    "pickle": (SNAPSHOT, sparse(2**33, b"\x80\x04"), "limit of 2 GiB"),
    "pickle-depth": (SNAPSHOT, holding(lambda: snapshot_with(b"]" * 10**5 + b"a" * (10**5 - 1))), "32 levels"),
    "pickle-lists": (SNAPSHOT, holding(lambda: snapshot_with(b"]" * 10**8)), "would unfold"),
    "pickle-memo": (SNAPSHOT, holding(lambda: snapshot_with(b"Nr\xff\xff\xff\x7f")), "would unfold"),
    "pickle-values": (SNAPSHOT, pickled(lambda: {"segments": [[[SEGMENT] * 999] * 999] * 999}), "would unfold"),
    "snapshot-rows": (SNAPSHOT, pickled(lambda: {"segments": [SEGMENT] * 500}), "repeats its blocks"),
    "snapshot-devices": (SNAPSHOT, pickled(lambda: {"segments": [SEGMENT | {"device": 256}]}), "<= 255"),
    "flight-rank": ("nccl_trace_rank_1000000", pickled(lambda: {"version": "2.10"}), "below 1,000,000"),
    "flight-groups": ("nccl_trace_rank_0", pickled(many_groups), "10,000 process groups"),
}


def zip_of_many():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for number in range(2000):
            archive.writestr(str(number), b"")
    return out.getvalue()


# The server of the test takes 1 MiB, which may unpack to 2 MiB in 100 entries.
UPLOADS = {
    "upload": (lambda: gate.tar({"a": bytes(2**21)}), "--max-upload-mb"),
    "unpacked": (lambda: gate.zipped({"a": bytes(2**22)}), "--max-unpacked-mb"),
    "entries": (zip_of_many, "--max-upload-entries"),
    "depth": (lambda: gate.tar({"a/" * 65 + "b": b""}), "64 folders deep"),
    "tar-header": (lambda: gate.tar({"a" * 2**21: b""}, "w:gz"), "bytes of headers"),
    "body": (lambda: b" " * (2**20 + 1), "larger than 1,048,576 bytes"),
}


def get(route, **query):
    return {"method": "GET", "url": route, "params": query}


def change(**body):
    return {"method": "PATCH", "url": "runs/large", "json": body}


def export(**query):
    return {"method": "POST", "url": "runs/raw/msprof-exports", "params": query}


STATES = 3200
RANGES = [f"UpdateState[{STATES}]_0/#{first + 1}-{first + 100}" for first in range(0, 2000, 100)]
# The request, and a pattern for its answer. The run `large` holds more than one answer may.
REQUESTS = {
    "page": (get("runs", limit=1001), "422 .*limit: .* 1000"),
    "runs": (get("scalars", run=["large"] * 101), "422 .*run: .* 100 "),
    "tags": (get("scalars", run="large", tag=["loss"] * 1001), "422 .*tag: .* 1000 "),
    "slice": (get("runs/large/tensors/slice", tag="w", step=0, dims="[:]"), "422 .*100,000 elements"),
    "bins": (get("runs/large/histograms", tag="h", bins=1001), "422 .*bins: .* 1000"),
    "counts": (get("runs/large/histograms", tag="h", bins=1000, max_steps=0), "422 .*5,000,000 counts"),
    "points": (get("runs/large/charts", file="a.log", sample=1, max_curves=1000), "422 .*5,000,000 points"),
    "boxes": (get("runs/large/model-graph", open=[f"UpdateState[{STATES}]_0", *RANGES]), "422 .*limit is 2,000"),
    "bridged": (get("runs/large/model-graph", simplified=True), "422 .*5,000,000 edges"),
    "labels": (change(labels=dict.fromkeys(range(65), "")), "422 .*labels: .* 64 "),
    "key": (change(labels={"k" * 65: ""}), "422 .*labels.*1,64"),
    "value": (change(labels={"k": "v" * 257}), "422 .*labels.* 256 "),
    "remark": (change(remark="r" * 1001), "422 .*remark: .* 1000 "),
    "sql": ({"method": "POST", "url": "runs/large/query", "json": {"sql": "x" * 100_001}}, "422 .*sql: .* 100000 "),
    "time-limit": (export(time_limit_s=86_401), "422 .*time_limit_s: .* 86400"),
    "hang": (export(time_limit_s=0.5), '"failed".*time limit of 0.5 s'),
    "iterations": (export(), '"failed".*limit of 10000 iterations'),
}
REFUSALS = (
    {name: re.escape(case[-1]) for name, case in (FILES | UPLOADS).items()}
    | {name: pattern for name, (_, pattern) in REQUESTS.items()}
    | dict.fromkeys(["budgets", "token"], "Exit 2: .* larger than 65,536 bytes")
    | {"jobs": "^2 run. 503 .*100 jobs", "loads": "at most 1 at once"}
)
# Limits that need processes, sockets or a lower value, and their tests.
TESTED_ELSEWHERE = {
    "sql-rows": ("tasks/test_sql.py", "test_the_row_limit"),
    "sql-stopped": ("tasks/test_sql.py", "test_a_query_is_stopped_at_its_limits"),
    "sql-turns": ("api/test_concurrency.py", "test_queries_take_turns"),
    "replay": ("analysers/findings/test_replayed_findings.py", "test_a_sample_of_steps_is_stated"),
    "questions": ("api/test_under_load.py", "test_heavy_questions_hold_up_no_listing"),
    "deadline": ("api/test_under_load.py", "test_a_question_past_its_deadline"),
    "connections": ("api/test_under_load.py", "test_idle_connections_give_way"),
}
# For each row of the table in docs/limits.md, in its order: how its second cell begins, and its cases.
ROWS = [
    ("One event", "event"),
    ("Nesting in an event", "nesting"),
    ("gzip expansion", "gzip"),
    ("Lanes", "lanes"),
    ("A row", "row"),
    ("Rows above the header", "titles"),
    ("A file", "json"),
    ("Devices", "devices merged"),
    ("Communication segments", "segments"),
    ("Iterations", "iterations"),
    ("msprof's time", "hang time-limit"),
    ("A text file", "text"),
    ("A `.pb` file", "pb"),
    ("A record", "record"),
    ("A `.pb` file", "graph"),
    ("Scopes", "scopes"),
    ("Boxes", "boxes"),
    ("Edges", "bridged"),
    ("A file", "picture"),
    ("Pixels", "pixels"),
    ("A line", "line"),
    ("A tensor", "tensor"),
    ("Axes", "axes logged-axes"),
    ("A `.npy` header", "npy-header"),
    ("Fields", "fields field"),
    ("`mapping.csv`", "mapping order"),
    ("Nesting of arguments", "arguments"),
    ("A file", "pickle"),
    ("Nesting", "pickle-depth"),
    ("Lists and dictionaries", "pickle-lists pickle-memo"),
    ("Values", "pickle-values"),
    ("Blocks and entries", "snapshot-rows"),
    ("Devices", "snapshot-devices"),
    ("Ranks", "flight-rank flight-groups"),
    ("A file", "budgets token"),
    ("A body", "body"),
    ("Rows in a page", "page"),
    ("Runs and tags", "runs tags"),
    ("Elements", "slice"),
    ("Bins", "bins"),
    ("Counts", "counts points"),
    ("Labels", "labels key value remark"),
    ("The body", "upload"),
    ("Its content", "unpacked"),
    ("Entries", "entries"),
    ("Folders above", "depth"),
    ("Headers", "tar-header"),
    ("Characters of a query", "sql"),
    ("Rows", "sql-rows"),
    ("Time and memory", "sql-stopped"),
    ("Queries", "sql-turns"),
    ("Events in one step", "replay"),
    ("Conversions", "jobs"),
    ("Loads", "loads"),
    ("Questions", "questions"),
    ("The time for one question", "deadline"),
    ("Open at once", "connections"),
]


def write_large_run(folder):
    histogram = training.ms_histogram("h", [1, 2], bins=1)
    events = [training.event(step, histogram) for step in range(1, 5002)]
    training.write(folder / EVENTS, training.event(0, training.ms_tensor("w", np.zeros(100_001))), *events)
    (folder / "a.log").write_bytes((b"0 " * 999 + b"0\n") * 5001)
    states = (graphs.operator(f"UpdateState-op{n}", f"UpdateState-op{n - 1}", f"w{n}") for n in range(STATES))
    graphs.write_model(folder, *states, *(graphs.parameter(f"w{n}") for n in range(STATES)))


def with_many_iterations(tools):
    """The stand-in for msprof, saying that there are 10,001."""
    tool = (tools / "msprof").rename(tools / "stand-in")
    script = f"#!/bin/sh\n{shlex.quote(str(tool))} \"$@\" | sed 's/\t2\t3\t/\t2\t10001\t/'\n"
    ascend.write(tools / "msprof", script).chmod(0o755)
    return tools


def plan_in(folder):
    """Writes the inputs, and says what the capped server is to do with them."""
    for name, (file, write, _) in FILES.items():
        (path := folder / "runs" / name / file).parent.mkdir(parents=True)
        write(path)
    write_large_run(folder / "runs/large")
    raw_folder(folder / "runs/raw")
    requests = {name: request for name, (request, _) in REQUESTS.items()}
    for name, (make, _) in UPLOADS.items():
        (file := folder / f"{name}.body").write_bytes(make())
        route = change() if name == "body" else {"method": "POST", "url": "runs?name=new"}
        requests[name] = {"method": route["method"], "url": route["url"], "file": file}
    for name, tools in {
        "hang": install(folder / "hanging", hangs=True, driver=None),
        "iterations": with_many_iterations(install(folder / "old", driver=None, no_step_trace=True)),
    }.items():
        requests[name] = requests[name] | {"path": f"{tools}{os.pathsep}{os.defpath}"}
    sparse(2**33)(huge := folder / "runs/huge.txt")
    commands = {
        "budgets": ["compare", folder, folder, "--budgets", huge],
        "token": ["serve", folder / "absent", "--port", "0", "--token-file", huge],
    }
    return {"runs": list(FILES), "requests": requests, "commands": commands}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "plan.json").write_text(json.dumps(plan_in(folder), default=str))
    command = [sys.executable, "-m", "samples.capped_server", folder, str(MEMORY_BYTES)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ASCEND", "TRACELENS"))}
    try:
        done = subprocess.run(command, cwd=TESTS, env=environment, capture_output=True, text=True, timeout=TIME_S)
    finally:
        shutil.rmtree(folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory against RLIMIT_DATA")
@pytest.mark.parametrize("name", REFUSALS)
def test_input_past_the_limit_is_refused(answers, name):
    assert re.search(REFUSALS[name], answers[name]), answers[name][:1000]
    assert "worker_crashed" not in answers[name]
    assert "loader_failed" not in answers[name]


def test_every_documented_limit_has_a_case():
    page = (TESTS.parent / "docs/limits.md").read_text(encoding="utf-8")
    documented = [line.split("|")[2].strip() for line in page.splitlines() if line.startswith("| ")][1:]
    assert [cell[: len(words)] for cell, (words, _) in zip(documented, ROWS, strict=True)] == [row[0] for row in ROWS]
    assert sorted(name for _, names in ROWS for name in names.split()) == sorted(REFUSALS | TESTED_ELSEWHERE)
    for file, test in TESTED_ELSEWHERE.values():
        assert f"def {test}" in (TESTS / file).read_text(encoding="utf-8")
