"""Files that grow, shrink or are replaced while they are served."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from commands import eventually
from samples import training as t
from tracelens.loaders.training.mindspore import MindSporeSummaryLoader


def steps(run):
    return run.analyse("scalars", tag="loss", max_points=0).steps


def codes(run):
    return [(notice.code, notice.count) for notice in run.analyse("notices").items]


def entries(data_dir):
    return [path.parent for path in data_dir.glob("cache/*/*/manifest.json")]


@pytest.fixture
def passes(monkeypatch):
    """The range of bytes that each pass was given. It needs `threads` as the executor."""
    ranges, read = [], MindSporeSummaryLoader.read
    monkeypatch.setattr(
        MindSporeSummaryLoader, "read", lambda self, file: ranges.append((file.position, file.end)) or read(self, file)
    )
    return ranges


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def test_only_new_bytes_are_read_also_after_a_restart(tmp_path, open_workspace, passes, threads):
    first, second = t.ramp(0, 100), t.ramp(100, 110)
    path = t.write(t.ms_path(tmp_path), first, second[:5])
    with open_workspace(tmp_path, executor=threads) as workspace:
        assert (steps(workspace.run()), codes(workspace.run())) == (list(range(100)), [("short_tail", 1)])
    t.append(path, second[5:])
    run = open_workspace(tmp_path, executor=threads).run()
    assert (steps(run), codes(run)) == (list(range(110)), [])
    assert passes == [(0, len(first) + 5), (len(first), len(first + second))]


def test_passes_leave_few_entries_and_parts_and_keep_what_is_large(tmp_path, open_run, data_dir, threads):
    path = t.write(t.ms_path(tmp_path), t.ramp(0, 1000), t.event(1, t.ms_tensor("w", [1, 2])))
    run = open_run(tmp_path, executor=threads).load()
    large = (entries(data_dir)[0] / "0.scalars.arrow").stat().st_ino
    for step in range(1000, 1060):
        t.append(path, t.ramp(step, step + 1), t.ramp(step, step + 1, f"tag{step}"))
        assert steps(run) == list(range(step + 1))
        assert len(entries(data_dir)) <= 2
    assert {(entry / "0.scalars.arrow").stat().st_ino for entry in entries(data_dir)} == {large}
    assert max(len(list(entry.glob("0.scalars.*"))) for entry in entries(data_dir)) <= 7
    assert run.table("scalars", 0)["tag"].to_pylist()[-2:] == ["loss", "tag1059"]
    assert run.analyse("tensors/slice", tag="w").data == [1, 2]


@pytest.mark.parametrize(
    "later",
    [t.ramp(500, 510), t.ramp(500, 1500), t.ramp(0, 300) + t.ramp(999, 1000) + t.ramp(301, 600)],
    ids=["shrunk", "longer", "edited"],
)
def test_a_rewritten_file_starts_again(tmp_path, open_run, later):
    path = t.write(t.ms_path(tmp_path / "run"), t.ramp(0, 600))
    # The edit keeps the size, and could otherwise fall within the same tick of the file system's clock.
    os.utime(path, (0, 0))
    run = open_run(tmp_path / "run").load()
    t.write(path, later)
    t.write(t.ms_path(tmp_path / "fresh"), later)
    assert steps(run) == steps(open_run(tmp_path / "fresh")) != list(range(600))


def test_a_replaced_file_starts_again_though_its_ends_are_alike(tmp_path, open_run):
    path = t.write(t.ms_path(tmp_path), t.ramp(0, 600))
    run = open_run(tmp_path).load()
    t.write(tmp_path / "new", t.ramp(0, 300), t.ramp(999, 1000), t.ramp(301, 601)).replace(path)
    assert steps(run)[-2:] == [600, 999]


def test_a_notice_about_damage_lasts_and_is_counted_once(tmp_path, open_run):
    path = t.write(t.ms_path(tmp_path), t.ramp(0, 5), bytes(100))
    run = open_run(tmp_path)
    for step in (5, 6, 7):
        assert (steps(run), codes(run)) == (list(range(step)), [("corrupt_record", 1)])
        t.append(path, t.ramp(step, step + 1))
    t.write(path, t.ramp(0, 2))
    assert codes(run) == []


@pytest.mark.parametrize(
    "harm", [shutil.rmtree, lambda entry: (part := entry / "0.scalars.arrow").write_bytes(bytes(part.stat().st_size))]
)
@pytest.mark.parametrize("added", [1, 100])
def test_a_damaged_earlier_entry_is_not_built_upon(tmp_path, open_workspace, data_dir, harm, added):
    path = t.write(t.ms_path(tmp_path), t.ramp(0, 100))
    with open_workspace(tmp_path) as workspace:
        workspace.run().load()
    harm(entries(data_dir)[0])
    t.append(path, t.ramp(100, 100 + added))
    assert steps(open_workspace(tmp_path).run()) == list(range(100 + added))


def test_a_file_that_is_written_all_the_time_is_served_and_never_behind(tmp_path, open_api, data_dir):
    path = t.write(t.ms_path(tmp_path / "live"), t.ramp(0, 1))
    api, written, stop = open_api(tmp_path), [1], threading.Event()

    def train():
        while not stop.wait(0.001):
            t.append(path, t.ramp(written[0], written[0] + 1))
            written[0] += 1

    def ask(_):
        at_least = written[0]
        found = api.get("/api/v1/runs/live/scalars?tag=loss&max_points=0").raise_for_status().json()["steps"]
        assert found == list(range(max(len(found), at_least)))

    with ThreadPoolExecutor(5) as executor:
        executor.submit(train)
        try:
            list(executor.map(ask, range(40)))
            assert api.get("/api/v1/runs/live").json()["status"] == "ready"
        finally:
            stop.set()
    ask(None)
    eventually(lambda: len(entries(data_dir)) <= 2)


def test_requests_during_a_long_pass_share_one_more(tmp_path, open_run, threads, passes, monkeypatch):
    path = t.write(t.ms_path(tmp_path), t.ramp(0, 10))
    run, may_end, decode = open_run(tmp_path, executor=threads), threading.Event(), MindSporeSummaryLoader.decode
    monkeypatch.setattr(MindSporeSummaryLoader, "decode", lambda *arguments: may_end.wait(60) and decode(*arguments))
    with ThreadPoolExecutor(4) as askers:
        answers = []
        for step in range(10, 14):
            waiting = threading.Event()
            answers.append(askers.submit(run.load, lambda *_, waiting=waiting: waiting.set()))
            assert waiting.wait(60)
            eventually(lambda: passes)
            t.append(path, t.ramp(step, step + 1))
        may_end.set()
        assert all(answer.result() for answer in answers)
    assert passes == [(0, len(t.ramp(0, 10))), (len(t.ramp(0, 10)), len(t.ramp(0, 14)))]


def test_an_empty_file_is_named_and_then_followed(tmp_path, open_run):
    path = t.write(t.ms_path(tmp_path))
    run = open_run(tmp_path)
    assert [(each.code, each.file) for each in run.analyse("notices").items] == [("empty_file", path.name)]
    t.append(path, t.ramp(0, 3))
    assert (steps(run), codes(run)) == ([0, 1, 2], [])


def test_a_picture_of_a_replaced_file_is_refused_and_not_mistaken(tmp_path, open_run):
    path = t.write(t.ms_path(tmp_path), t.event(1, t.image("i", b"old")))
    (recording,) = open_run(tmp_path).ask(lambda data: data.recordings)
    locator = recording.rows("images")[0]["locator"]
    t.write(path, t.event(1, t.image("i", b"new")))
    with pytest.raises(Exception, match="has changed since it was loaded"):
        recording.fetch(locator)
