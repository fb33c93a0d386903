from types import SimpleNamespace

from tracelens import Notice, RunData, Settings


def test_notices_that_differ_only_in_their_rank_are_joined():
    given = [("No links.", 0), ("No links.", 1), ("No links.", 2), ("No memory.", 1), ("Rank 7: plain words.", None)]
    notices = [Notice(code="c", severity="info", message=message, rank=rank) for message, rank in given]
    run = RunData("run", [SimpleNamespace(folder=None, recordings=[], notices=notices)], [], Settings())
    assert [(notice.message, notice.rank, notice.count) for notice in run.notices] == [
        ("Rank 7: plain words.", None, 1),
        ("Ranks 0-2: No links.", None, 3),
        ("Rank 1: No memory.", 1, 1),
    ]
