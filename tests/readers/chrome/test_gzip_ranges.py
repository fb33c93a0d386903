"""A gzip trace that two workers share."""

import gzip
import json

import pytest

from samples.traces import span
from tracelens import LoadContext, RunFile, UnreadableError
from tracelens.loaders.chrome.recording import read_recordings
from tracelens.readers.chrome import ranges, reader, window

TEXT = json.dumps({"traceEvents": [span(f"op{number}", 10 * number + 1, 2) for number in range(300)]}).encode()
PACKED = gzip.compress(TEXT)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 1000)
    monkeypatch.setattr(ranges, "_SEARCH_BYTES", 500)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 8000)


def prepared(folder, content):
    folder.mkdir(exist_ok=True)
    (path := folder / "trace.json.gz").write_bytes(content)
    return path, ranges.range_jobs(path, folder)


def read(folder, content, jobs_done, planned_on=None):
    path, jobs = prepared(folder, planned_on or content)
    path.write_bytes(content)
    for number in jobs_done:
        jobs[number]()
    context = LoadContext(folder)
    draft = read_recordings(RunFile(path, path.name), context)[0]
    return draft.tables["spans"]["name"].to_pylist(), list(context.notices)


def test_the_two_jobs_share_the_file_and_leave_nothing_to_scan(tmp_path, monkeypatch):
    path, jobs = prepared(tmp_path, PACKED)
    for job in jobs:
        job()
    monkeypatch.delattr(ranges, "scan_range")
    first, second = (sum(part.arguments.block_rows) for part in ranges.scanned_ranges(path, tmp_path))
    assert (first + second, first) == (300, pytest.approx(160, abs=5))


@pytest.mark.parametrize("jobs_done", [(), (0,), (1,), (1, 0)])
@pytest.mark.parametrize("content", [PACKED, gzip.compress(TEXT[:-900]) + gzip.compress(TEXT[-900:])], ids=len)
def test_every_event_is_read_once_whichever_jobs_ended(tmp_path, content, jobs_done):
    assert read(tmp_path, content, jobs_done) == ([f"op{number}" for number in range(300)], [])


@pytest.mark.parametrize("percent", range(30, 100, 5))
def test_a_cut_stream_gives_the_same_events_and_notices_as_with_one_worker(tmp_path, percent):
    content = PACKED[: len(PACKED) * percent // 100]
    names, notices = alone = read(tmp_path / "alone", content, ())
    assert names
    assert "damaged_gzip" in {notice.code for notice in notices}
    assert read(tmp_path / "shared", content, (0, 1)) == alone
    assert read(tmp_path / "shared in the middle", content, (0, 1), planned_on=PACKED) == alone


def test_a_wrong_size_in_the_trailer_loses_no_event(tmp_path):
    names, notices = read(tmp_path, PACKED[:-4] + b"\xff" * 4, (0, 1))
    assert (len(names), [notice.code for notice in notices]) == (300, ["damaged_gzip"])


def test_the_limit_on_expansion_holds_on_the_way_to_the_second_range(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "EXPANSION_FREE_BYTES", 10**5)
    _, (_, second) = prepared(tmp_path, gzip.compress(b"[" + b" " * 10**7))
    with pytest.raises(UnreadableError, match="inflates over 200 times"):
        second()
