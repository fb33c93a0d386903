import errno
import gzip
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from commands import eventually
from samples.gate import listed, post, steady, stored, tar, write, zipped
from tracelens.model.settings import UploadLimits
from tracelens.tasks.uploads import unpack

FILES = steady()
NAME, CONTENT = next(iter(FILES.items()))
LITTER = {"__MACOSX/job/._" + NAME: b"x", "job/._" + NAME: b"x", ".DS_Store": b"x", "job/Thumbs.db": b"x"}


def special(kind, name="odd"):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = kind, NAME
    return tar(FILES, extra=[entry])


def zip_entry(name, **attributes):
    entry = zipfile.ZipInfo(name)
    for key, value in attributes.items():
        setattr(entry, key, value)
    return zipped({**FILES, entry: b"x"})


def step_ms(client, run):
    return client.get(f"/api/v1/runs/{run}/report").json()["ranks"][0]["steps"][0]["duration_ns"] / 1e6


def test_every_way_of_packing_gives_the_same_run(api, data_dir):
    first = post(api, "job", FILES, label=["branch=main", "commit=a=b"])
    assert (first.status_code, first.headers["location"]) == (201, "runs/job")
    assert first.json()["labels"] == {"branch": "main", "commit": "a=b"}
    for body in (
        tar({f"./{NAME}": CONTENT}, "w:gz"),
        tar({f"home/me/job/{NAME}": CONTENT}),
        special(b"V", "the label of a tape"),
        zipped({f"job/{NAME}": CONTENT} | LITTER),
        zipped({"实验\\": b"", f"实验\\{NAME}": CONTENT}),
    ):
        again = post(api, "job", body)
        assert again.status_code == 200, again.text
        assert again.json()["labels"] == first.json()["labels"]
    assert stored(data_dir) == [NAME]
    assert step_ms(api, "job") == 100
    run = listed(api)["job"]
    assert (run["rank_count"], run["notice_count"], run["upload"]["unpacked_bytes"]) == (1, 0, len(CONTENT))


def test_a_sparse_file_is_filled_in_and_digits_in_a_file_are_no_header(api, data_dir):
    entry = tarfile.TarInfo("GNUSparseFile.0/holes")
    sparse = {"major": "1", "minor": "0", "name": "holes", "realsize": "3000"}
    entry.pax_headers = {f"GNU.sparse.{key}": value for key, value in sparse.items()}
    content = b"1\n1000\n1000\n".ljust(tarfile.BLOCKSIZE, b"\0") + b"1" * 1000
    entry.size = len(content)
    body = entry.tobuf() + content.ljust(3 * tarfile.BLOCKSIZE, b"\0") + tar(FILES)
    assert post(api, "job", body).status_code == 201
    assert next(data_dir.glob("uploads/*/holes")).read_bytes() == bytes(1000) + b"1" * 1000 + bytes(1000)


def test_mindspores_profiler_folder_is_the_same_run_without_its_name(api):
    files = FILES | {"profiler_info_0.json": b"{}", "host_info/dataset_0.csv": b""}
    assert post(api, "job", {f"profiler/{name}": content for name, content in files.items()}).status_code == 201
    assert post(api, "job", files | {".env": b"hidden"}).status_code == 200


def test_replacing_needs_the_flag_and_deleting_leaves_nothing(api, data_dir):
    post(api, "feature/x", FILES, label="commit=1")
    (run,) = listed(api)
    assert post(api, "feature/x", steady(200)).status_code == 409
    assert post(api, "feature/x", {NAME: b""}, replace=True).status_code == 422
    assert step_ms(api, run) == 100
    replaced = post(api, "feature/x", steady(200), replace=True)
    assert (replaced.status_code, replaced.json()["labels"], step_ms(api, run)) == (201, {}, 200)
    assert stored(data_dir) == [NAME]
    assert post(api, run, FILES).status_code == 409
    assert api.delete(f"/api/v1/runs/{run}").status_code == 204
    assert (listed(api), stored(data_dir)) == ({}, [])
    assert api.delete(f"/api/v1/runs/{run}").status_code == 404


def test_watched_runs_keep_their_names_and_cannot_be_deleted(tmp_path, open_api):
    write(tmp_path / "watched", FILES)
    api = open_api(tmp_path)
    assert post(api, "watched", FILES, replace=True).status_code == 409
    assert api.delete("/api/v1/runs/watched").status_code == 409
    post(api, "late", FILES)
    write(tmp_path / "late", steady(200))
    (other,) = eventually(lambda: listed(api).keys() - {"late", "watched"})
    assert (step_ms(api, "late"), step_ms(api, other)) == (100, 200)
    assert [notice["code"] for notice in api.get(f"/api/v1/runs/{other}/notices").json()["items"]] == ["name_taken"]
    api.delete("/api/v1/runs/late")
    assert step_ms(api, "late") == 200


TWO = tar(FILES | {"second.json": b"{}"})
SECOND_HEADER = TWO.index(b"second.json")
REFUSED = {
    "empty": (b"", "is empty"),
    "text": (b"not an archive", "no archive"),
    "a bare trace": (gzip.compress(CONTENT), "holds no tar"),
    "no entries": (tar({}), "holds no profile"),
    "other files": (zipped({"notes.md": b"hello"}), "holds no profile"),
    "an unreadable trace": (tar({NAME: b'{"traceEvents": nonsense'[:1]}), NAME),
    "two runs": (tar({f"a/{NAME}": CONTENT, f"b/{NAME}": CONTENT}), "2 runs: a, b"),
    "cut in a file": (TWO[:1000], "cut short"),
    "cut between files": (TWO[:SECOND_HEADER], "no end marker"),
    "a damaged header": (TWO[:SECOND_HEADER] + b"X" + TWO[SECOND_HEADER + 1 :], "damaged"),
    "two archives": (TWO + TWO, "after its end"),
    "cut gzip": (gzip.compress(TWO)[:-4], "cut short"),
    "cut zip": (zipped(FILES)[:-30], "damaged"),
    "parent": (tar(FILES | {"a/../../stray": b""}), "leads out"),
    "absolute": (tar(FILES | {"/stray": b""}), "leads out"),
    "parent in a zip": (zipped(FILES | {"..\\stray": b""}), "leads out"),
    "drive": (zipped(FILES | {"C:\\stray": b""}), "leads out"),
    "symbolic link": (special(tarfile.SYMTYPE), "is a link"),
    "hard link": (special(tarfile.LNKTYPE), "is a link"),
    "device": (special(tarfile.CHRTYPE), "device"),
    "pipe": (special(tarfile.FIFOTYPE), "pipe"),
    "link in a zip": (zip_entry("odd", external_attr=0o120777 << 16), "is a link"),
    "bzip2": (zip_entry("odd", compress_type=zipfile.ZIP_BZIP2), "deflate"),
    "twice": (tar(FILES | {f"./{NAME}": b""}), "earlier entry"),
    "below a file": (tar(FILES | {f"{NAME}/a/b": b""}), "earlier entry"),
    "long name": (tar(FILES | {"x" * 300: b""}), "cannot store"),
    "deep": (tar(FILES | {"x/" * 70 + "y": b""}), "folders deep"),
    "long number": (tar(FILES | {"1" * 600: b""}), "makes no sense"),
    "huge header": (tar(FILES | {"x" * 2**21: b""}, "w:gz"), "bytes of headers"),
}


def test_bad_archives_are_refused_by_their_cause_and_leave_nothing(api, data_dir):
    for case, (body, cause) in REFUSED.items():
        answer = post(api, "bad", body)
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True), (case, answer.text)
        assert str(data_dir) not in answer.text
    assert listed(api) == {}
    assert [path.name for path in (data_dir / "uploads").rglob("*")] == ["incoming"]


def test_an_entry_may_lie_as_deep_as_the_limit(api):
    assert post(api, "job", {"a/" * unpack.MAX_DEPTH + "deep": b""} | FILES).status_code == 201


def test_one_bad_file_or_a_nested_run_is_a_notice(api):
    files = FILES | {"rank1.pt.trace.json": b"", f"older/{NAME}": CONTENT}
    assert post(api, "job", files).status_code == 201
    notices = api.get("/api/v1/runs/job/notices").json()["items"]
    assert {notice["file"] for notice in notices} == {"rank1.pt.trace.json", "older"}


def test_bad_names_and_labels(api):
    for name in ("", ".", "..", "-", "a/../b", "/a", " a", "a\nb", "x" * 201):
        assert post(api, name, FILES).json()["detail"].startswith("name: ")
    for label in ("main", "=x", "a b=c", "a=" + "x" * 257, ["a=1", "a=2"]):
        assert post(api, "job", FILES, label=label).json()["detail"].startswith("label: ")


def test_limits_name_their_flags(tmp_path, open_api, data_dir):
    api = open_api(tmp_path, upload_limits=UploadLimits(archive_mb=1, unpacked_mb=2, entries=3))
    large, many = tar(FILES | {"pad": bytes(2**20)}), FILES | {f"{n}": b"" for n in range(9)}
    for body, flag in (
        (large, "--max-upload-mb"),
        (iter([large[:100], large[100:]]), "--max-upload-mb"),
        (tar(FILES | {"pad": bytes(2**21)}, "w:gz"), "--max-unpacked-mb"),
        (zipped(FILES | {"pad": bytes(2**21)}), "--max-unpacked-mb"),
        (tar(many), "--max-upload-entries"),
        (zipped(many), "--max-upload-entries"),
        (tar({"a/b/c/d/e/f": b""}), "--max-upload-entries"),
    ):
        answer = post(api, "big", body)
        assert (answer.status_code, flag in answer.text) == (413, True), answer.text
    assert stored(data_dir) == []
    assert post(api, "fits", FILES | {"a": b"", "b": bytes(2**19)}).status_code == 201


def test_a_full_disk_refuses_the_upload_and_keeps_the_earlier_one(api, data_dir, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device", str(data_dir))

    post(api, "job", FILES)
    for target, name, value in ((unpack, "RESERVE_BYTES", 2**62), (unpack.os, "fsync", no_space)):
        with monkeypatch.context() as patch:
            patch.setattr(target, name, value)
            answer = post(api, "job", steady(200), replace=True)
        assert (answer.status_code, answer.json()["code"]) == (507, "disk_full")
        assert str(data_dir) not in answer.text
    assert (step_ms(api, "job"), stored(data_dir)) == (100, [NAME])


def test_of_simultaneous_uploads_under_one_name_one_wins(api, data_dir):
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda ms: post(api, "job", steady(ms)).status_code, range(100, 104)))
    assert sorted(answers) == [201, 409, 409, 409]
    assert (step_ms(api, "job"), stored(data_dir)) == (100 + answers.index(201), [NAME])


def test_uploading_again_restores_files_that_were_removed(api, data_dir):
    post(api, "job", FILES)
    shutil.rmtree(data_dir / "uploads")
    assert "Upload it again" in api.get("/api/v1/runs/job/report").text
    assert post(api, "job", FILES).status_code == 200
    assert step_ms(api, "job") == 100


def test_two_servers_and_a_command_share_one_data_folder(tmp_path, open_api, open_workspace):
    write(tmp_path / "own/job", steady(300))
    first, second = open_api(tmp_path), open_api(tmp_path)
    post(first, "shared", FILES)
    eventually(lambda: "shared" in listed(second))
    post(first, "shared", steady(200), replace=True)
    assert step_ms(second, "shared") == 200
    assert open_workspace(tmp_path / "own").run().name == "job"


def test_labels_filter_the_list_and_baselines_move(tmp_path, open_api):
    write(tmp_path / "watched", FILES)
    api = open_api(tmp_path)
    post(api, "one", FILES, label=["branch=main", "commit=1"])
    post(api, "two", FILES, label="branch=next")
    changed = api.patch("/api/v1/runs/watched", json={"labels": {"branch": "main"}, "tag": 2}).json()
    assert (changed["tag"], changed["upload"]) == (2, None)
    assert list(listed(api, label="branch=main")) == ["one", "watched"]
    assert list(listed(api, label=["branch=main", "commit=1"])) == ["one"]
    assert api.patch("/api/v1/runs/one", json={"labels": {"commit": None}}).json()["labels"] == {"branch": "main"}
    assert api.patch("/api/v1/runs/one", json={"labels": {f"{n}": "" for n in range(64)}}).status_code == 422

    url = "/api/v1/baselines/release/1"
    assert api.put(url, json={"run": "absent"}).status_code == 404
    assert api.put(url, json={"run": "one"}).json()["run_id"] == "one"
    assert listed(api)["one"]["baselines"] == ["release/1"]
    assert "release/1" in api.delete("/api/v1/runs/one").json()["detail"]
    api.put(url, json={"run": "watched"})
    assert api.delete("/api/v1/runs/one").status_code == 204
    shutil.rmtree(tmp_path / "watched")
    eventually(lambda: api.get(url).json()["run_id"] is None)
    assert [api.delete(url).status_code for _ in range(2)] == [204, 404]


@pytest.mark.parametrize("text", ['"\\ud800"', '"a\\u0000b"'])
def test_odd_text_in_a_body_is_no_fault(api, text):
    post(api, "job", FILES)
    headers = {"content-type": "application/json"}
    for method, url, body in (
        ("PATCH", "runs/job", f'{{"labels": {{"a": {text}}}}}'),
        ("PATCH", "runs/job", f'{{"labels": {{{text}: "a"}}}}'),
        ("PUT", "baselines/main", f'{{"run": {text}}}'),
    ):
        assert api.request(method, f"/api/v1/{url}", content=body, headers=headers).status_code in (200, 404, 422)
