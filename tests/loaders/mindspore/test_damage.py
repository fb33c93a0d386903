"""Damaged files cost a notice, and files that were saved again read like clean ones."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from samples import mindspore as ms
from tracelens.model.errors import TraceLensError

PROFILES = {"ascend": ms.ascend(), "json memory": ms.memory_json(), "gpu": ms.gpu(), "cpu": ms.cpu()}
PROFILES["no timeline"] = ms.ascend_calls() | ms.step_trace() | ms.cluster(0) | ms.only(ms.pipeline(), "pipeline")
PROFILES["dataset summary"] = ms.only(ms.pipeline(), "minddata_pipeline_summary")
ANALYSES = ["report", "phases", "pipeline", "graph-memory/tensors", "graph-memory/curve", "timeline/viewport"]
ROUTES = ["summary/propose", "summary/cluster-propose", "training-trace/graph", "memory-graphics", "cluster-flops"]
SEARCHES = ["search-cluster-communication", "minddata-cpu-utilization-summary", "cluster-step-trace-summary"]


@pytest.fixture
def in_process():
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor, "workers": 1}


def as_bytes(content):
    return (
        content
        if isinstance(content, bytes)
        else (content if isinstance(content, str) else json.dumps(content)).encode()
    )


def damaged(data, chance):
    at, other = sorted(chance.randrange(len(data)) for _ in range(2))
    digit = chance.choice([place for place, byte in enumerate(data) if byte in b"0123456789"] or [0])
    return chance.choice(
        [
            data,
            data[:at],
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:at] + data[other:] + data[at:other],
            data[:digit] + chance.choice([b"-", b"9" * 12, b"9" * 18, b"1e400"]) + data[digit:],
        ]
    )


@pytest.mark.parametrize("profile", PROFILES)
def test_damage_never_breaks_the_loader_or_an_answer(tmp_path, open_api, in_process, profile):
    chance = random.Random(profile)
    for number in range(5):
        files = {name: damaged(as_bytes(content), chance) for name, content in PROFILES[profile].items()}
        ms.profile(tmp_path / str(number), files)
    client = open_api(tmp_path, 0, **in_process)
    for number in range(5):
        answers = [client.get(f"/api/v1/runs/{number}/{analysis}") for analysis in ANALYSES]
        query = {"train_id": number, "dir": number, "profile": "profiler"}
        answers += [client.get(f"/v1/mindinsight/profile/{route}", params=query) for route in ROUTES]
        answers += [client.post(f"/v1/mindinsight/profile/{route}", params=query) for route in SEARCHES]
        for answer in answers:
            assert answer.status_code < 500, answer.url
            assert "The loader" not in answer.text


def test_one_bad_file_costs_only_itself(tmp_path, open_run):
    run = open_run(ms.profile(tmp_path, ms.ascend(), {"memory_usage_0.pb": b"\x0a\xff\x01cut", "hccl_raw_0.csv": ""}))
    report = run.report()
    assert {notice.file for notice in report.notices} == {"profiler/memory_usage_0.pb", "profiler/hccl_raw_0.csv"}
    assert len(report.ranks[0].steps) == 3
    assert run.analyse("graph-memory").peak_bytes == 10.5 * ms.GIB
    with pytest.raises(TraceLensError):
        run.analyse("links")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"{text}\n\n".replace("\n", "\n\n", 1).encode(),
    ],
    ids=["bom-crlf", "utf-16", "blank-lines"],
)
def test_text_that_was_saved_again_reads_the_same(tmp_path, open_workspace, save):
    ms.profile(tmp_path / "clean", ms.ascend())
    ms.profile(
        tmp_path / "saved", {name: save(text) if isinstance(text, str) else text for name, text in ms.ascend().items()}
    )
    workspace = open_workspace(tmp_path)
    clean, saved = workspace.run("clean"), workspace.run("saved")
    assert not saved.report().notices
    for table in ("step_phases", "step_segments", "transfers", "reported_operators", "host_queue", "reported_flops"):
        assert saved.table(table, 0).to_pylist() == clean.table(table, 0).to_pylist() != []


def test_a_column_of_notes_in_a_step_trace_is_passed_over(tmp_path, open_run):
    trace = ms.table(f"notes,{ms.STEP_HEADER}", ["slow", 1, 10, 60, 50, 20, 50, 10, 30, 10])
    report = open_run(ms.profile(tmp_path, {"step_trace_raw_0_detail_time.csv": trace})).report()
    assert ([step.duration_ns for step in report.ranks[0].steps], report.notices) == ([500], [])


def test_a_step_trace_that_a_spreadsheet_rounded_gets_a_warning(tmp_path, open_run):
    row = [1, "1.54908E+13", "1.54908E+13", 2370905, "1.54908E+13", "1.54908E+13", 0, 2366808, 4097]
    report = open_run(
        ms.profile(tmp_path, {"step_trace_raw_0_detail_time.csv": ms.table(ms.STEP_HEADER, row)})
    ).report()
    assert [notice.code for notice in report.notices] == ["rounded_times"]
