import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from samples.gate import steady, stored, write
from tracelens.model.errors import DiskFullError, ParameterError, StorageError
from tracelens.model.user_data import Annotation
from tracelens.store import catalog_file
from tracelens.store.catalog import Catalog
from tracelens.store.catalog_file import FILE_NAME, MIGRATIONS, CatalogFile
from tracelens.tasks.uploads.claims import Claim

NEXT = (*MIGRATIONS, ("ALTER TABLE annotations ADD COLUMN colour TEXT DEFAULT 'red'",))


def test_tags_and_remarks_outlive_the_workspace_and_belong_to_one_folder(tmp_path, open_workspace):
    for root in ("a", "b"):
        write(tmp_path / root / "job", steady())
    run = open_workspace(tmp_path / "a").run("job")
    run.annotate(tag=3)
    run.annotate(remark="实验 '; --")
    expected = Annotation(tag=3, remark="实验 '; --")
    assert open_workspace(tmp_path / "a").annotations() == {"job": expected}
    assert open_workspace(tmp_path).run("a/job").annotation() == expected
    assert open_workspace(tmp_path / "b").run("job").annotation() == Annotation()
    assert run.annotate(tag=None) == Annotation(remark=expected.remark)


@pytest.mark.parametrize("change", [{"tag": 11}, {"tag": True}, {"remark": "x" * 1001}, {"remark": "\ud800"}, {"x": 1}])
def test_bad_annotations_are_refused(tmp_path, open_run, change):
    with pytest.raises(ParameterError, match=next(iter(change))):
        open_run(write(tmp_path, steady())).annotate(**change)


def test_reading_creates_nothing_and_a_report_needs_no_catalog(tmp_path, data_dir, open_run):
    assert Catalog(data_dir).annotations() == {}
    assert not (data_dir / FILE_NAME).exists()
    (data_dir / FILE_NAME).write_text("not a database, and long enough to hold a header" * 10)
    run = open_run(write(tmp_path / "job", steady()).parent)
    assert len(run.report().ranks[0].steps) == 8
    with pytest.raises(StorageError, match="not a database"):
        run.annotation()


def test_a_migration_keeps_the_data_and_a_copy_and_shuts_out_the_older_program(data_dir):
    Catalog(data_dir).annotate("run", Annotation(tag=1))
    assert tuple(CatalogFile(data_dir, NEXT).select("SELECT tag, colour FROM annotations")[0]) == (1, "red")
    before = (data_dir / FILE_NAME).read_bytes()
    with pytest.raises(StorageError, match="Upgrade TraceLens"):
        Catalog(data_dir).annotate("run", Annotation(tag=2))
    assert (data_dir / FILE_NAME).read_bytes() == before
    (data_dir / f"catalog.v{len(MIGRATIONS)}.sqlite3").replace(data_dir / FILE_NAME)
    assert Catalog(data_dir).annotation("run").tag == 1


def test_a_failed_migration_changes_nothing(data_dir):
    Catalog(data_dir).annotate("run", Annotation(tag=1))
    with pytest.raises(StorageError):
        CatalogFile(data_dir, (*MIGRATIONS, ("DROP TABLE annotations", "NONSENSE"))).select("SELECT 1")
    assert Catalog(data_dir).annotation("run").tag == 1


def test_another_programs_database_is_left_alone(data_dir):
    with closing(sqlite3.connect(data_dir / FILE_NAME)) as connection:
        connection.execute("CREATE TABLE theirs (x)")
    with pytest.raises(StorageError, match="another program"):
        Catalog(data_dir).annotate("run", Annotation(tag=1))


def test_threads_and_processes_lose_no_write(data_dir):
    script = (
        "import sys, pathlib; from tracelens.store.catalog import *\n"
        "for n in range(10): Catalog(pathlib.Path(sys.argv[1])).annotate(f'{n}', Annotation(remark='theirs'))"
    )
    other = subprocess.Popen([sys.executable, "-c", script, data_dir])
    catalog = Catalog(data_dir)
    with ThreadPoolExecutor(4) as threads:
        has_ended = False
        while not has_ended:
            has_ended = other.poll() is not None
            list(threads.map(lambda n: catalog.annotate(f"{n}", Annotation(tag=n)), range(10)))
            # SQLite's lock is not fair: writing without a pause could starve the other process.
            time.sleep(0.1)
    assert catalog.annotations() == {f"{n}": Annotation(tag=n, remark="theirs") for n in range(10)}


def test_a_write_ahead_log_that_another_tool_turned_on_is_turned_off(data_dir):
    catalog = Catalog(data_dir)
    catalog.annotate("run", Annotation(tag=1))
    with closing(sqlite3.connect(data_dir / FILE_NAME)) as browser:
        browser.execute("PRAGMA journal_mode = WAL")
        browser.execute("SELECT * FROM annotations").fetchall()
        catalog.annotate("run", Annotation(tag=2))
    catalog.annotate("run", Annotation(remark="kept"))
    assert CatalogFile(data_dir).select("PRAGMA journal_mode")[0][0] == "delete"
    assert catalog.annotation("run") == Annotation(tag=2, remark="kept")


def test_a_writer_killed_in_mid_transaction_is_undone_by_the_next_reader(data_dir):
    Catalog(data_dir).annotate("run", Annotation(tag=1))
    before = (data_dir / FILE_NAME).read_bytes()
    script = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 1")
connection.executemany("INSERT INTO annotations VALUES (?, 1, ?)", ((n, "x" * 999) for n in range(999)))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, data_dir / FILE_NAME], check=True)
    assert (data_dir / FILE_NAME).read_bytes() != before
    assert Catalog(data_dir).annotations() == {"run": Annotation(tag=1)}


def test_a_lock_that_is_not_given_is_explained(data_dir, monkeypatch):
    monkeypatch.setattr(catalog_file, "_LOCK_WAIT_S", 0)
    with CatalogFile(data_dir).writing(), pytest.raises(StorageError, match="no working locks"):
        Catalog(data_dir).annotate("run", Annotation(tag=1))


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_catalog_that_turns_read_only_is_still_read(data_dir, monkeypatch, is_empty):
    """SQLite falls back to this mode on a read-only mount. A kill during the first write leaves an empty file."""
    catalog, connect = Catalog(data_dir), sqlite3.connect
    catalog.annotate("run", Annotation(tag=1))
    if is_empty:
        (data_dir / FILE_NAME).write_bytes(b"")
    monkeypatch.setattr(sqlite3, "connect", lambda path, **more: connect(f"{path.as_uri()}?mode=ro", uri=True, **more))
    assert catalog.annotation("run").tag == (None if is_empty else 1)
    with pytest.raises(StorageError, match="readonly"):
        catalog.annotate("run", Annotation(tag=2))


def test_a_catalog_that_cannot_be_looked_at_is_not_taken_for_an_empty_one(data_dir):
    (data_dir / FILE_NAME).symlink_to(FILE_NAME)
    write(data_dir / "uploads" / ("0" * 32), {"kept": b""})
    Claim.on(data_dir / "uploads", Catalog(data_dir), "0" * 32).end()
    assert "kept" in stored(data_dir)


def test_a_full_disk_undoes_the_whole_write(data_dir):
    Catalog(data_dir).annotate("run", Annotation(tag=1))
    statements = [
        "PRAGMA max_page_count = 1",
        "DELETE FROM annotations",
        "INSERT INTO labels VALUES (1, 2, zeroblob(99999))",
    ]
    with pytest.raises(DiskFullError), CatalogFile(data_dir).writing() as connection:
        list(map(connection.execute, statements))
    assert Catalog(data_dir).annotation("run").tag == 1
