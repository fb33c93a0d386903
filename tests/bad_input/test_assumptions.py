"""Where a library or the system does not behave as one would first think."""

import contextlib
import os
import sqlite3

import numpy as np
import pytest

from samples.ascend_database import write_tables
from samples.dumps import TIME, blocked, container, numbered
from tracelens import RunFile, UnreadableError
from tracelens.loaders.dumps import file_bytes
from tracelens.loaders.dumps.arrays import read_npy
from tracelens.loaders.dumps.container import open_container
from tracelens.readers.small_json import read_json
from tracelens.readers.sqlite_tables import integer, open_database


@pytest.mark.parametrize("copy_above", [0, 2**30])
def test_a_tensor_outlives_the_truncation_of_its_file(tmp_path, monkeypatch, copy_above):
    monkeypatch.setattr(file_bytes, "_COPY_ABOVE_BYTES", copy_above)
    for value in (1, 2):
        np.save(path := tmp_path / "a.npy", np.full(2**21 + value, value, np.int32))
        tensor = read_npy(path)
        os.truncate(path, 0)
        assert tensor.sum() == (2**21 + value) * value


def test_a_dump_that_is_cut_after_its_header_was_read_is_refused(tmp_path):
    (path := tmp_path / f"Add.a.1.7.{TIME}").write_bytes(container([blocked(numbered(2, 3), "FRACTAL_NZ")], version=1))
    opened = open_container(path)
    os.truncate(path, 10)
    with pytest.raises(UnreadableError, match="shorter"):
        opened.stored(opened.parts[0])


def column_of(path, scratch):
    with open_database(RunFile(path, path.name), scratch) as database:
        return database.read("T", a=integer("a"))["a"].to_pylist()


def test_numbers_that_a_database_keeps_as_text_are_read_whole_or_not_at_all(tmp_path):
    cells = {"1.5e3": 1500, "1700000000000000001": 1700000000000000001, "7\t": 7, "0x1f": None, "12 MB": None}
    path = write_tables(tmp_path / "a.db", {"T": ("a", [(cell,) for cell in cells])})
    assert column_of(path, tmp_path) == list(cells.values())


def test_the_log_of_a_linked_database_is_found_beside_its_target(tmp_path):
    path = write_tables(tmp_path / "elsewhere/a.db", {"T": ("a", [(1,)])})
    (link := tmp_path / "b.db").symlink_to(path)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("INSERT INTO T VALUES (2)")
        assert column_of(link, tmp_path) == [1, 2]


def test_half_a_character_in_json_is_replaced(tmp_path):
    (path := tmp_path / "a.json").write_text(r'["a\ud800", "\ud83d\ude00", "\\ud800", "\uDC00"]')
    assert read_json(RunFile(path, path.name), list[str]) == ["a\ufffd", "😀", "\\ud800", "\ufffd"]
