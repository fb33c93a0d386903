"""Kills, hang-ups, damaged archives, and data that an earlier version stored."""

import asyncio
import contextlib
import os
import resource
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import cli, eventually, serving
from samples.gate import listed, post, steady, stored, tar, write, zipped
from tracelens.model.errors import ArchiveError, StalledError, TooLargeError
from tracelens.model.settings import UploadLimits
from tracelens.model.user_data import UploadQuery
from tracelens.store.cache import DiskCache
from tracelens.store.catalog import Catalog
from tracelens.tasks.uploads import receiver
from tracelens.tasks.uploads.claims import Claim, end_abandoned_claims
from tracelens.tasks.uploads.unpack import unpack

FILES = steady()
PADDED = tar(FILES | {"padding.bin": bytes(12 * 2**20)})


@contextlib.contextmanager
def half_sent(server, data_dir):
    with socket.create_connection((server.base_url.host, server.base_url.port)) as connection:
        head = f"POST /api/v1/runs?name=half HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(PADDED)}\r\n\r\n"
        connection.sendall(head.encode() + PADDED[: len(PADDED) // 2])
        eventually(lambda: any(path.stat().st_size for path in data_dir.glob("uploads/incoming/*/archive")))
        yield


def test_a_hang_up_a_write_error_and_a_kill_leave_only_what_was_acknowledged(tmp_path, data_dir, open_api):
    (root := tmp_path / "root").mkdir()
    with serving(root, "--workers", 1) as server:
        assert post(server, "kept", FILES, label="branch=main").status_code == 201
        with half_sent(server, data_dir):
            pass
        eventually(lambda: stored(data_dir) == list(FILES))

        if hasattr(resource, "prlimit"):
            # The kernel then fails the server's writes, as on a full disk.
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (8 * 2**20, 8 * 2**20))
            assert post(server, "full", PADDED).json()["code"] == "disk_full"
            assert stored(data_dir) == list(FILES)

        with half_sent(server, data_dir):
            assert cli("report", write(tmp_path / "own", FILES), "--workers", 1).returncode == 0
            end_abandoned_claims(data_dir / "uploads", Catalog(data_dir))
            assert "Traceback" not in server.log()
            server.process.kill()
            server.process.wait()
    assert "archive" in stored(data_dir)
    restarted = open_api(root)
    assert {name: run["labels"] for name, run in listed(restarted).items()} == {"kept": {"branch": "main"}}
    assert stored(data_dir) == list(FILES)
    assert restarted.get("/api/v1/runs/kept/report").status_code == 200


def test_a_kill_around_the_commit_keeps_exactly_the_folders_in_the_catalog(api, data_dir):
    post(api, "kept", FILES)
    write(data_dir / "uploads" / ("0" * 32), {"unclaimed": b""})
    script = """
import os, pathlib, sys
from tracelens.store.catalog import Catalog
from tracelens.tasks.uploads.claims import Claim
data = pathlib.Path(sys.argv[1])
new, old = (Claim.on(data / "uploads", Catalog(data), name) for name in (None, Catalog(data).upload("kept").folder))
new.folder.mkdir()
(new.folder / "uncommitted").touch()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, data_dir], check=True)
    with Claim.on(data_dir / "uploads", Catalog(data_dir)) as living:
        write(living.scratch, {"in use": b""})
        end_abandoned_claims(data_dir / "uploads", Catalog(data_dir))
        assert [name for name in stored(data_dir) if ".lock" not in name] == ["in use", *FILES, "unclaimed"]


def test_a_client_that_goes_silent_is_given_up(tmp_path, open_workspace, data_dir, monkeypatch):
    async def body():
        yield PADDED[:1000]
        await asyncio.Event().wait()

    monkeypatch.setattr(receiver, "STALL_TIMEOUT_S", 0.01)
    with pytest.raises(StalledError):
        asyncio.run(open_workspace(tmp_path).uploads.receive(UploadQuery(name="silent"), body()))
    assert stored(data_dir) == []


SMALL = {"job/a.json": b"{}" * 400, "job/" + "long" * 30: b"b"}
ARCHIVES = [tar(SMALL)[:5120], tar(SMALL, "w:gz"), zipped(SMALL)]


@settings(max_examples=400)
@given(st.sampled_from(ARCHIVES), st.sampled_from(["cut", "flip", "reorder"]), st.data())
def test_damaged_archives_unpack_or_are_refused(tmp_path_factory, archive, damage, data):
    at, byte = data.draw(st.integers(0, len(archive) - 1)), data.draw(st.integers(1, 255))
    damaged = {
        "cut": archive[:at],
        "flip": archive[:at] + bytes([archive[at] ^ byte]) + archive[at + 1 :],
        "reorder": archive[:at]
        + archive[at + byte : at + 2 * byte]
        + archive[at : at + byte]
        + archive[at + 2 * byte :],
    }[damage]
    folder = write(tmp_path_factory.mktemp("damaged"), {"archive": damaged})
    with contextlib.suppress(ArchiveError, TooLargeError):
        files = unpack(folder / "archive", folder / "files", UploadLimits(unpacked_mb=1), threading.Event())
        assert sorted(file.size for file in files.values()) == [1, 800]
    assert set(os.listdir(folder)) <= {"archive", "files"}


def test_a_data_folder_of_the_first_format_opens(tmp_path, data_dir, open_api):
    """The files beside this test are frozen: they stand for what users have on their disks."""
    frozen = Path(__file__).with_name("format_1")
    with contextlib.closing(sqlite3.connect(data_dir / "catalog.sqlite3")) as connection:
        connection.executescript((frozen / "catalog.sql").read_text(encoding="utf-8"))
    files = {"rank0.pt.trace.json": (frozen / "rank0.pt.trace.json").read_bytes()}
    write(data_dir / "uploads" / ("f" * 32), files)
    api = open_api(tmp_path)
    run = listed(api)["nightly"]
    assert (run["labels"], run["baselines"], run["tag"], run["remark"]) == ({"branch": "main"}, ["main"], 3, "kept")
    assert api.get("/api/v1/comparisons?baseline=main&candidate=nightly").json()["step_time"]["baseline_ns"] == 10**8
    assert post(api, "nightly", files).status_code == 200


def test_an_entry_is_on_the_disk_before_it_is_published(tmp_path, open_run, monkeypatch):
    synced, publish = set(), DiskCache.publish
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    unsynced = []

    def checked_publish(cache, key, finished):
        unsynced.append([path.name for path in (finished, *finished.iterdir()) if path.stat().st_ino not in synced])
        publish(cache, key, finished)

    monkeypatch.setattr(DiskCache, "publish", checked_publish)
    with ThreadPoolExecutor(1) as in_this_process:
        open_run(write(tmp_path, steady()), executor=in_this_process).load()
    assert unsynced == [[]]
