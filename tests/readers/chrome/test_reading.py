"""The reading rules: what is kept of a trace, and what is said about the rest."""

import gzip
import json
import tempfile
from decimal import Decimal
from pathlib import Path

import msgspec
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.tables import derived
from samples.traces import ONE_STEP, kernel, launch, span
from tracelens import LoadContext, RunFile, UnreadableError
from tracelens.loaders.chrome.recording import read_recordings
from tracelens.model.columns import match_keys
from tracelens.readers.chrome import ranges, reader, scan, window
from tracelens.readers.chrome.times import nanoseconds
from tracelens.readers.decimals import scaled_integer

A, B = (json.dumps(span(name, ts, 2)).encode() for name, ts in (("a", 10), ("b", 20)))
CLEAN = b'{"traceEvents": [%s, %s]}' % (A, B)
BOTH = [("a", 10_000, 2000), ("b", 20_000, 2000)]


def read(text, *, split=False):
    """The spans, and the codes of the notices."""
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "trace.json")).write_bytes(text)
        for job in ranges.range_jobs(path, Path(scratch)) if split else ():
            job()
        context = LoadContext(Path(scratch))
        tables = derived(read_recordings(RunFile(path, path.name), context)[0])
        spans = tables["spans"].to_pylist() if "spans" in tables else []
    found = sorted((row["name"], row["start_ns"], row["duration_ns"]) for row in spans)
    return found, {notice.code for notice in context.notices}


def between(middle):
    return b"[%s, %s, %s]" % (A, middle, B)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.decode().encode("utf-16"),
        gzip.compress(CLEAN[:30]) + gzip.compress(CLEAN[30:]),
        json.dumps(json.loads(CLEAN), indent=1).replace("\n", "\r\n").encode(),
        b"[%s,%s,]" % (B, A),
        between(b"{}"),
        b'{"note": {"traceEvents": [1]}, "text": "\\"traceEvents\\": [", "traceEvents": [%s,%s], "z": 1}' % (A, B),
        CLEAN.replace(b"10,", b'"1e1",'),
    ],
)
def test_harmless_forms_read_like_a_clean_file(text):
    assert read(text) == (BOTH, set())


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (between(b'{"ph": "X", "name": "un"quoted", "ts": 1, "dur": 1}'), "invalid_event"),
        (between(b'{"ph": "X", "name": "x", "ts": null, "dur": 1}'), "invalid_time"),
        (between(b'{"ph": "X", "name": "x", "ts": 1, "dur": -1}'), "invalid_time"),
        (between(b'{"ph": "X", "name": "x", "ts": 1e40, "dur": 1}'), "invalid_time"),
        (between(b'{"ph": "B", "name": "x", "ts": 1}'), "unpaired_event"),
        (between(b'{"ph": "i", "name": "x", "ts": 1, "args": {"loss": nan, "empty": }}'), "invalid_value"),
        (between(b'{"ph": "i", "name": "C:\\dir\x01", "ts": 1}'), "invalid_string"),
        (between(b'{"ph": "i", "name": "\xff", "ts": 1}'), "invalid_utf8"),
        (b"\xef\xbb\xbf" + between(b'{"ph": "i", "name": "\xff", "ts": 1}'), "invalid_utf8"),
        pytest.param(
            between(b'{"ph": "i", "ts": 1, "args": ' + b"[" * 10**5 + b"]" * 10**5 + b"}"), "invalid_event", id="deep"
        ),
        (b'{"traceEvents": [%s, %s, {"ph": "X", "na' % (A, B), "truncated"),
        (gzip.compress(CLEAN)[:-6], "damaged_gzip"),
    ],
)
def test_damage_costs_only_its_event_and_is_named(text, code):
    assert read(text) == (BOTH, {code})


@pytest.mark.parametrize(
    ("text", "reason"), [(b"", "empty"), (b"hello", "not JSON"), (b'{"a": 1}', "no traceEvents"), (b"[1]", "array")]
)
def test_what_is_no_trace_is_refused(text, reason):
    with pytest.raises(UnreadableError, match=reason):
        read(text)


def test_epoch_times_keep_their_nanoseconds():
    event = b'{"ph": "X", "name": "a", "ts": 1715000000123456.789, "dur": "2.30051"}'
    assert read(b"[%s]" % event)[0] == [("a", 1715000000123456789, 2301)]


def test_the_base_time_may_follow_the_events():
    assert read(b'{"traceEvents": [%s], "baseTimeNanoseconds": 5000000000}' % A)[0] == [("a", 5_000_010_000, 2000)]


def test_begin_and_end_events_pair_by_lane_or_id():
    events = [
        {"ph": "B", "name": "outer", "ts": 1, "tid": 1},
        {"ph": "b", "name": "async", "ts": 2, "tid": 1, "id": 5},
        {"ph": "E", "ts": 4, "tid": 1},
        {"ph": "e", "ts": 9, "tid": 2, "id": 5},
    ]
    assert read(json.dumps(events).encode()) == ([("async", 2000, 7000), ("outer", 1000, 3000)], set())


@pytest.mark.parametrize(
    ("events", "code"),
    [
        ([kernel("a", 1, 5), kernel("b", 3, 5)], "stream_overlap"),
        ([launch(1, 1)], "no_device_work"),
        ([span("stray", 0, 1), span("a", 10**15, 1)], "zero_timestamp"),
        ([], "no_spans"),
    ],
)
def test_sound_files_with_suspect_content_get_a_warning(events, code):
    assert read(json.dumps({"traceEvents": events}).encode())[1] == {code}


# Names and arguments that look like the boundary between two events.
TRICKY = st.sampled_from(['}, {"ph": "X"', "\\", "é]", "plain", [{"name": 1}, {"ph": "X", "ts": 1, "dur": 1}]])
EVENTS = st.lists(
    st.tuples(TRICKY, TRICKY, st.integers(10**17, 2 * 10**18), st.integers(0, 10**7)), min_size=1, max_size=40
)


@given(
    EVENTS, st.integers(64, 600), st.sampled_from([",", ",\n  "]), st.sampled_from(["utf-8", "utf-16"]), st.booleans()
)
def test_chunks_and_ranges_give_what_a_plain_reader_gives(events, size, separator, encoding, is_packed):
    texts = [
        f'{{"ph": "X", "name": {json.dumps(str(name))}, "ts": {Decimal(ts).scaleb(-3)}, '
        f'"dur": {Decimal(dur).scaleb(-3)}, "args": {{"x": {json.dumps(argument)}}}}}'
        for name, argument, ts, dur in events
    ]
    text = f'{{"traceEvents": [{separator.join(texts)}], "after": [{{"a": 1}}, {{"ph": "X", "ts": 1, "dur": 1}}]}}'
    plain = json.loads(text, parse_float=Decimal)["traceEvents"]
    expected = sorted((event["name"], int(event["ts"] * 1000), int(event["dur"] * 1000)) for event in plain)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "CHUNK_BYTES", size)
        patch.setattr(ranges, "RANGE_BYTES", size)
        saved = gzip.compress(text.encode(encoding)) if is_packed else text.encode(encoding)
        assert read(saved, split=True) == (expected, set())


@given(st.data())
def test_cut_flipped_and_reordered_bytes_never_crash(data):
    text = bytearray(json.dumps({"distributedInfo": {"rank": 1}, "traceEvents": ONE_STEP}).encode())
    places = st.integers(0, len(text) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.sampled_from(b'"{}[],:-9e.\\\x00\xff')), max_size=6)):
        text[place] = value
    low, high = sorted((data.draw(places), data.draw(places)))
    damaged = data.draw(st.sampled_from([text, text[:high], text[:low] + text[high:] + text[low:high]]))
    try:
        spans, _ = read(bytes(damaged))
    except UnreadableError:
        return
    assert len(spans) <= len(ONE_STEP)
    assert all(duration >= 0 for _, _, duration in spans)


def test_input_past_a_limit_is_refused_or_dropped(monkeypatch):
    monkeypatch.setattr(window, "EXPANSION_FREE_BYTES", 10**5)
    monkeypatch.setattr(scan, "MAX_TRACKS", 10)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(reader, "MAX_VALUE_BYTES", 10_000)
    with pytest.raises(UnreadableError, match="inflates over 200 times"):
        read(gzip.compress(b"[" + b" " * 10**7))
    with pytest.raises(UnreadableError, match="over 10 combinations"):
        read(json.dumps([kernel("k", 1, 1, stream) for stream in range(11)]).encode())
    assert read(between(json.dumps(span("x" * 50_000, 1, 1)).encode())) == (BOTH, {"invalid_event"})


DECIMALS = st.builds("{}.{}".format, st.integers(0, 10**17), st.text("0123456789", min_size=1, max_size=3))
ODD_TIMES = st.sampled_from(
    ["", "null", "7", "-1.5", "1.0005", "1.5e3", '"1,2.5"', '"1.2.3"', '".5"', '" 1.5"', "[1.5]"]
)


@settings(max_examples=300)
@given(
    st.lists(DECIMALS, min_size=1, max_size=5), st.booleans(), st.lists(ODD_TIMES | DECIMALS, max_size=1), st.booleans()
)
def test_the_quick_reading_of_times_equals_the_exact_one(plain, is_quoted, others, reverse):
    texts = [f'"{text}"' if is_quoted else text for text in plain] + others
    texts = texts[::-1] if reverse else texts
    expected = [scaled_integer(text.replace('"', ""), 3) for text in texts]
    assert nanoseconds([msgspec.Raw(text) for text in texts]).tolist() == expected


@settings(max_examples=300)
@given(st.data(), st.integers(1, 18), st.integers(0, 4), st.sampled_from(['"%s"', "%s"]))
def test_times_of_one_width_are_read_exactly(data, whole, decimals, form):
    alike = st.from_regex(rf"[0-9]{{{whole}}}" + rf"\.[0-9]{{{decimals}}}" * bool(decimals), fullmatch=True)
    texts = data.draw(st.lists(alike, min_size=2, max_size=4))
    if odd := data.draw(st.sampled_from(["", "", "", "-", ".", "e", "/", ":", "7"])):
        at = data.draw(st.integers(0, len(texts[-1]) - 1))
        texts[-1] = texts[-1][:at] + odd + texts[-1][at + 1 :]
    expected = [scaled_integer(text, 3) for text in texts]
    assert nanoseconds([msgspec.Raw(form % text) for text in texts]).tolist() == expected


def test_collectives_have_their_sizes_in_every_range_and_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(ranges, "RANGE_BYTES", 20_000)
    events = [
        {"ph": "M", "name": f"{what}_name", "pid": 4, "tid": 1, "args": {"name": name}}
        for what, name in (("process", "HCCL"), ("thread", "Group 0 Communication"))
    ]
    for number in range(1, 31):
        name = f"hcom_allReduce__123_{number}_1" if number % 7 else "AllReduce-op1"
        arguments = {"count": number, "data_type": "FP16"}
        events.append({"ph": "X", "name": name, "pid": 4, "tid": 1, "ts": 10 * number, "dur": 5, "args": arguments})
        events += [span("filler", 10 * number, 1)] * (2 * number)
    (path := tmp_path / "trace.json").write_text(json.dumps(events))
    for job in ranges.range_jobs(path, tmp_path):
        job()
    draft = read_recordings(RunFile(path, path.name), LoadContext(tmp_path))[0]
    assert len(draft.arguments) > 1
    assert derived(draft)["collectives"]["bytes"].to_pylist() == list(range(2, 62, 2))


KEYS = st.lists(st.none() | st.sampled_from(["1", "2", "3", "10"]), max_size=4)


@settings(max_examples=300)
@given(KEYS, st.none() | KEYS)
def test_each_key_is_matched_with_the_first_equal_one(offered, others):
    wanted = offered if others is None else others
    found = match_keys(pa.array(wanted, pa.string()), pa.array(offered, pa.string()))
    assert found.tolist() == [offered.index(key) if key and key in offered else -1 for key in wanted]
