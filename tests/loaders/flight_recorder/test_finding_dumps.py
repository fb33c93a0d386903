import json
import pickle

import pytest

from samples.flight import one_group, write_dumps
from tracelens.model.errors import UnreadableError

HUNG = one_group(3, 4, host_stops={1: 2})


@pytest.mark.parametrize("name", ["comm_lib_trace_rank_{}", "_dump_{}", "trace_rank_{}.json", "job7_{}.pkl", "{}"])
def test_the_rank_ends_the_name(tmp_path, open_run, name):
    write_dumps(tmp_path, HUNG.dumps(), name)
    (tmp_path / "hccl_trace_rank_0_py_traceback").write_bytes(pickle.dumps({"thread": "text"}))
    (tmp_path / "checkpoint_1").write_bytes(pickle.dumps({"version": 1, "entries": []}))
    report = open_run(tmp_path).report()
    assert ([finding.ranks for finding in report.findings], report.notices) == ([[1]], [])


def test_json_as_pytorch_writes_it(tmp_path, open_run):
    for rank, dump in HUNG.dumps(only_unfinished=True).items():
        dump["pg_status"] = {key: {name: str(n) for name, n in each.items()} for key, each in dump["pg_status"].items()}
        if not dump["entries"]:
            del dump["entries"]
        (tmp_path / f"rank{rank}.json").write_text(json.dumps(dump, sort_keys=True), encoding="utf-8-sig")
    (finding,) = open_run(tmp_path).report().findings
    assert (finding.ranks, finding.evidence["sequence"], finding.evidence["cause"]) == ([1], 3, "stopped")


def test_an_empty_dump_of_gloos_last_rank_is_seen(tmp_path, open_run):
    write_dumps(tmp_path, one_group(3, 4, backend="gloo", host_stops={2: 2}).dumps())
    (tmp_path / "trace_rank_2").write_bytes(b"")
    report = open_run(tmp_path).report()
    assert [(notice.file, notice.message) for notice in report.notices] == [("trace_rank_2", "The file is empty.")]
    assert [(finding.ranks, finding.evidence["cause"]) for finding in report.findings] == [([2], "no_dump")]


def test_both_encodings_of_a_rank_are_one_dump(tmp_path, open_run):
    write_dumps(write_dumps(tmp_path, HUNG.dumps()), HUNG.dumps(), "trace_rank_{}.json")
    answer = open_run(tmp_path).analyse("hang")
    assert (answer.dumps, [cause.rank for cause in answer.causes]) == (3, [1])
    assert "several dumps of ranks 0-2" in answer.caveats[0]


def test_a_name_without_a_rank(tmp_path, open_run):
    write_dumps(tmp_path, {0: HUNG.dumps()[0]}, "dump.pkl")
    with pytest.raises(UnreadableError, match="must end in its rank"):
        open_run(tmp_path).report()
