import collections
import pickle
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile
from tracelens.readers.pickles import read_pickle


@pytest.fixture
def read(tmp_path):
    def read(data, shape=Any):
        (tmp_path / "a.pkl").write_bytes(data)
        return read_pickle(RunFile(tmp_path / "a.pkl", "a.pkl"), shape)

    return read


SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64) | st.floats(allow_nan=False) | st.text(max_size=300)
PLAIN = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(item) for key, item in value.items()}
    return list(map(as_lists, value)) if isinstance(value, list | tuple) else value


@given(PLAIN, st.integers(2, 5))
def test_plain_data_comes_back_with_tuples_as_lists(read, value, protocol):
    assert read(pickle.dumps([value, value], protocol)) == as_lists([value, value])


@pytest.mark.parametrize("protocol", [2, 4])
def test_long_texts_and_several_frames(read, protocol):
    value = [{"name": str(number) * 100, "pair": (number, "c" * 70_000 * (number == 7))} for number in range(2000)]
    assert read(pickle.dumps(value, protocol)) == as_lists(value)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("protocol", [2, 4])
def test_nothing_that_a_pickle_names_is_called(read, tmp_path, protocol):
    for value in (Marker(tmp_path / "ran"), collections.OrderedDict()):
        with pytest.raises(UnreadableError, match="names a Python class or function"):
            read(pickle.dumps({"a": value}, protocol))
    assert not (tmp_path / "ran").exists()


def holding_itself():
    (value := []).append(value)
    return pickle.dumps(value)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"{}", "no pickle"),
        (pickle.dumps(["text"] * 3)[:-5], "cut short"),
        (b"\x80\x02X\xff\xff\xff\xffabc.", "cut short"),
        (b"\x80\x02NQ.", "more than plain data"),
        (b"\x80\x02h\x07.", "damaged"),
        (holding_itself(), "nests deeper"),
        # Hashing these keys would overflow the stack, and take 2**200 steps.
        (b"\x80\x02}N" + b"\x85" * 200_000 + b"Ns.", "damaged"),
        (b"\x80\x02}N" + b"q\0h\0\x86" * 200 + b"Ns.", "damaged"),
    ],
    ids=["empty", "json", "cut", "length", "persistent", "memo", "cycle", "deep-key", "wide-key"],
)
def test_refusals_give_their_cause(read, data, words):
    with pytest.raises(UnreadableError, match=words):
        read(data)


def test_another_form_is_refused_with_its_place(read):
    with pytest.raises(UnreadableError, match=r"Expected `int`.*\$\[1\]"):
        read(pickle.dumps([1, None]), list[int])
