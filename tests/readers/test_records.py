"""Damage to record files, and the two ways of decoding scalars."""

import contextlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import training as t
from tracelens.loaders.base import LoadContext, Source
from tracelens.loaders.training import scalar_layouts
from tracelens.loaders.training.explain import ExplainLoader
from tracelens.loaders.training.lineage import LineageLoader
from tracelens.loaders.training.mindspore import MindSporeSummaryLoader
from tracelens.loaders.training.mint import MintLoader
from tracelens.loaders.training.tensorboard import TensorBoardLoader
from tracelens.model.errors import UnreadableError
from tracelens.model.tables import make_table
from tracelens.readers import records
from tracelens.readers.files import RunFile

RECORDS = [t.ramp(step, step + 1) for step in range(1, 41)]
SIZE = len(RECORDS[0])
WHOLE = b"".join(RECORDS)


@pytest.fixture
def read(tmp_path):
    def read(data, loader=None, name="file"):
        context = LoadContext(tmp_path)
        source = Source(name, [RunFile(t.write(tmp_path / name, data), name)])
        (draft,) = (loader or MindSporeSummaryLoader()).load(source, context)
        tables = {table: make_table(table, columns).to_pylist() for table, columns in draft.tables.items()}
        return tables.get("scalars", []), [(notice.code, notice.severity, notice.count) for notice in context.notices]

    return read


def steps(rows):
    return [row["step"] for row in rows]


def flipped(data, *places):
    data = bytearray(data)
    for place in places:
        data[place] ^= 0x10
    return bytes(data)


@pytest.mark.parametrize("byte", range(SIZE))
def test_any_flipped_byte_costs_one_record(read, byte):
    rows, notices = read(flipped(WHOLE, 9 * SIZE + byte))
    assert [(row["step"], row["value"]) for row in rows] == [(step, step) for step in range(1, 41) if step != 10]
    assert notices == [("corrupt_record", "warning", 1)]


@pytest.mark.parametrize("kept", [1, 11, 12, 13, SIZE - 1])
def test_a_short_tail_is_no_warning(read, kept):
    rows, notices = read(WHOLE[: 39 * SIZE + kept])
    assert (steps(rows), notices) == (list(range(1, 40)), [("short_tail", "info", 1)])


@pytest.mark.parametrize("cut", [RECORDS[0][:20], t.record(bytes(100_000))[:50], bytes(10_000), b"junk"], ids=len)
def test_reading_resumes_after_a_cut_record_or_junk(read, cut):
    rows, notices = read(WHOLE[: 5 * SIZE] + cut + WHOLE[5 * SIZE :])
    assert (steps(rows), notices) == (list(range(1, 41)), [("corrupt_record", "warning", 1)])


def test_a_damaged_end_is_a_warning_and_each_bad_record_counts(read):
    rows, notices = read(flipped(WHOLE, *(record * SIZE + 20 for record in (0, 1, 2, 3, 39))))
    assert steps(rows) == list(range(5, 40))
    assert sorted(notices) == [("corrupt_record", "warning", 1), ("corrupt_record", "warning", 4)]


def test_a_file_without_a_good_record_is_refused(read):
    with pytest.raises(UnreadableError, match="checksum"):
        read(b"this is plain text, and no summary")


def test_records_larger_than_a_block_and_across_blocks(read, monkeypatch):
    monkeypatch.setattr(records, "_BLOCK_BYTES", 100)
    rows, notices = read(WHOLE[: 5 * SIZE] + t.event(1, t.ms_tensor("w", np.ones(500))) + WHOLE[5 * SIZE :])
    assert (steps(rows), notices) == (list(range(1, 41)), [])


def test_a_value_that_makes_no_sense_costs_only_itself(read):
    short = t.value("w", t.nested(8, t.integer(1, 3), t.packed(3, [1])))
    rows, notices = read(t.event(1, short, t.ms_scalar("loss", 2)) + t.record(b"\xff\xff"))
    assert (steps(rows), notices) == ([1], [("unreadable_record", "warning", 1)] * 2)


def in_list(tag, number):
    return t.value(tag, t.plugin("scalars"), t.tb_tensor(1, [], t.single(5, number)))


def as_double(tag, number):
    return t.value(tag, t.tb_tensor(2, [], t.packed(6, [number], "<f8")))


FORMS = {
    "mindspore": (MindSporeSummaryLoader(), [t.ms_scalar]),
    "tensorboard": (TensorBoardLoader(), [t.tb_scalar, t.tf2_scalar, in_list, as_double]),
}
# Some tags look like the bytes around a value.
TAGS = st.sampled_from(["a", "b", "loss", "lost", "\x1d\0\0\0\0", "\x15\0\0\0\0", "数", ""])
STEPS = st.integers(0, 300) | st.integers(-(2**63), 2**63 - 1)
VALUES = st.lists(st.tuples(TAGS, st.floats(width=32) | st.just(0.0), st.integers(0, 3)), max_size=3)


@pytest.mark.parametrize("form", FORMS)
@given(logged=st.lists(st.tuples(STEPS, VALUES), max_size=40))
def test_layouts_and_protobuf_read_what_was_logged(read, form, logged):
    loader, encoders = FORMS[form]
    data = b"".join(
        t.event(step, *(encoders[way % len(encoders)](tag, number) for tag, number, way in values))
        for step, values in logged
    )
    truth = [(tag, step, t.STARTED + step % 1000, repr(number)) for step, values in logged for tag, number, _ in values]
    for fewest in (1, math.inf):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(scalar_layouts, "_FEWEST_ALIKE", fewest)
            rows, _ = read(data, loader)
        assert [(row["tag"], row["step"], row["wall_time_s"], repr(row["value"])) for row in rows] == truth


@pytest.mark.parametrize(
    ("loader", "scalar"),
    [
        (MindSporeSummaryLoader(), t.ms_scalar),
        *((TensorBoardLoader(), s) for s in (t.tb_scalar, t.tf2_scalar, in_list)),
    ],
)
def test_usual_scalars_are_not_parsed_one_by_one(read, monkeypatch, loader, scalar):
    parsed, parse = [], loader.messages.parse
    monkeypatch.setattr(loader.messages, "parse", lambda *arguments: parsed.append(1) or parse(*arguments))
    data = b"".join(t.event(step, scalar("loss", step), scalar(f"lr{step % 3}", 0)) for step in range(500))
    assert len(read(data, loader)[0]) == 1000
    assert len(parsed) < 20


MINDSPORE = [t.ms_scalar("s", 1), t.ms_tensor("t", np.ones((2, 2))), t.ms_histogram("h", [1, 2]), t.image("i", b"x")]
TENSORBOARD = [
    t.tf2_scalar("s", 1),
    t.value("h", t.plugin("histograms"), t.tb_tensor(2, [1, 3], t.packed(4, [0, 1, 2], "<f8"))),
    t.value("i", t.plugin("images"), t.tb_tensor(7, [3], *(t.nested(8, part) for part in "12x"))),
    t.value("t", t.tb_tensor(19, [2], t.integer(13, 15360))),
    t.value("g", t.nested(5, t.double(1, 0), t.double(2, 1), t.packed(6, [1], "<f8"), t.packed(7, [2], "<f8"))),
]
SAMPLES = {
    "mindspore": (MindSporeSummaryLoader(), t.event(1, *MINDSPORE)),
    "tensorboard": (TensorBoardLoader(), t.event(1, *TENSORBOARD) + t.hparams({"a": 1}, ["m"])),
    "lineage": (LineageLoader(), t.trained(owner="x") + t.evaluated(a=1)),
    "explain": (ExplainLoader(), t.explain(t.integer(1, 1), t.nested(2, "p"), t.nested(4, t.single(1, 1)))),
    "mint.log": (MintLoader(), b"Tensor a of type float. Dims: (2,): 1,2\n" * 3),
    "mint.summary": (MintLoader(), b"1 2 3 4\n" * 3),
}


def mangled(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        start, stop = sorted(random.integers(0, len(data) + 1, 2))
        piece = data[start:stop]
        changes = [piece[:-1] + random.bytes(1), piece[1:], piece[3:] + piece[:3], b""]
        data[start:stop] = changes[random.choice(4, p=[0.7, 0.1, 0.1, 0.1])]
    return bytes(data)


def payloads(data):
    while data:
        length = int.from_bytes(data[:8], "little")
        yield data[12 : 12 + length]
        data = data[16 + length :]


@pytest.mark.parametrize("name", SAMPLES)
def test_mangled_bytes_give_a_notice_or_a_clear_error(read, name):
    loader, data = SAMPLES[name]
    random, noticed = np.random.default_rng(0), 0
    for attempt in range(300):
        damaged = mangled(data, random)
        if attempt % 3 and not name.startswith("mint"):
            # With checksums that hold, the damage reaches the decoders.
            damaged = b"".join(t.record(mangled(payload, random)) for payload in payloads(data))
        with contextlib.suppress(UnreadableError):
            noticed += bool(read(damaged, loader, name)[1])
    assert noticed > 30
