import json

import numpy as np
import pytest

from commands import cli
from samples.dumps import Slot, blocked, numbered, write_dump, write_npy_operator
from tracelens.analysers.dumps.catalog import Catalog, Shelf, catalog_of
from tracelens.analysers.dumps.comparison import Criteria, compare_dumps
from tracelens.analysers.findings.dumps import non_finite_operator, operator_overflow
from tracelens.loaders.dumps.single_file import read_tensor_file
from tracelens.model.errors import ParameterError, UnreadableError
from tracelens.tasks.demo.dumps import RUNS

NAN = np.nan


def write_chain(folder, *values):
    """Operators Op0, Op1 and so on, each of which turns one value into the next."""
    for time in range(len(values) - 1):
        write_npy_operator(folder, f"Op{time}-op", [[values[time], 1]], [[values[time + 1], 1]], time)
    return folder


@pytest.fixture
def compare(tmp_path, open_run):
    return lambda **criteria: compare_dumps(
        *(open_run(tmp_path / side).ask(catalog_of) for side in ("left", "right")), Criteria(**criteria)
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    for run in RUNS:
        run.write(root / run.name)
    return root


def test_the_first_difference_is_the_first_beyond_the_tolerances(tmp_path, compare):
    write_chain(tmp_path / "left", 1, 1.0005, 1.5, 3)
    write_chain(tmp_path / "right", 1, 1, 1, 1)
    result = compare()
    first = result.first_difference
    assert (result.verdict, first.op_type, first.direction, result.differing_count) == ("different", "Op1", "output", 3)
    assert compare(rtol=0).first_difference.op_type == "Op0"
    assert compare(rtol=0, atol=0.5).first_difference.op_type == "Op2"
    assert (compare(rtol=2).verdict, compare(rtol=2, matching=True).total) == ("same", 6)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ((1, 1, NAN, NAN), (1, 1, 1, 1), ("different", "Op1", "left")),
        ((1, 1, 1, NAN), (1, np.inf, 1, 1), ("different", "Op0", "right")),
        ((1, NAN, 1, 1), (1, 1, 1, NAN), ("different", "Op0", "left")),
        ((1, 1, NAN, NAN), (1, 1, NAN, NAN), ("same", "Op1", "both")),
    ],
)
def test_the_first_non_finite_output_of_either_side(tmp_path, compare, left, right, expected):
    write_chain(tmp_path / "left", *left)
    write_chain(tmp_path / "right", *right)
    result = compare()
    assert (result.verdict, result.first_non_finite.op_type, result.first_non_finite.side) == expected


def test_what_is_unpaired_or_unreadable_is_no_agreement(tmp_path, compare):
    write_chain(tmp_path / "left", 1, 1, 1)
    write_chain(tmp_path / "right", 1, 1)
    next((tmp_path / "right").glob("*input*")).write_bytes(b"x")
    result = compare()
    assert (result.verdict, result.uncompared_count, result.only_right) == ("incomplete", 1, [])
    assert [(tensor.op_type, tensor.direction) for tensor in result.only_left] == [("Op1", "input"), ("Op1", "output")]


def test_dumps_with_nothing_in_common_cannot_be_compared(tmp_path, compare):
    write_dump(tmp_path / "left", "Add-op1", [1])
    write_dump(tmp_path / "right", "Mul-op1", [1])
    with pytest.raises(ParameterError, match=r"Add-op1.*Mul-op1"):
        compare()


def test_a_device_dump_pairs_with_a_host_dump_of_another_rank(tmp_path, compare):
    image = numbered(2, 3, 4, 5, dtype="f2")
    write_dump(tmp_path / "left/rank_3/net/0/5", "Relu-op1", [blocked(image, "NC1HWC0"), image])
    write_npy_operator(tmp_path / "right/rank_0/net/1/0", "Relu-op1", [], [image, image[0]], 0)
    assert [pair.outcome for pair in compare(matching=True).pairs] == ["same", "shape"]


def test_a_repeated_operator_is_paired_by_its_turn(tmp_path, compare):
    for side, values in (("left", (1, 2, 3)), ("right", (1, 2, 4))):
        for time, value in enumerate(values):
            write_npy_operator(tmp_path / side, "Add-op0", [], [value], time)
    assert [pair.left.position for pair in compare().pairs] == [2]


def test_statistics_are_compared_where_there_are_no_values(tmp_path, compare):
    write_chain(tmp_path / "left", 3, 5, NAN)
    (tmp_path / "right").mkdir()
    rows = ["Default_Op0-op,input,0,3", "Default_Op0-op,output,0,6", "Default_Op1-op,output,0,1"]
    (tmp_path / "right/statistic.csv").write_text("\n".join(["Op Name,IO,Slot,Max Value", *rows]))
    result = compare(matching=True)
    assert [pair.outcome for pair in result.pairs] == ["same", "statistics", "non_finite"]
    assert (result.first_difference.detail, result.by_statistics_count) == ("The max is 5 against 6.", 3)


def test_any_two_tensor_files(tmp_path):
    def outcomes(*paths, **described):
        sides = (Catalog(path.name, [Shelf(0, *read_tensor_file(path, **described))]) for path in paths)
        return [pair.outcome for pair in compare_dumps(*sides, Criteria(matching=True), are_files=True).pairs]

    values = numbered(3, 5, dtype="f4")
    np.save(array := tmp_path / "golden.npy", np.asfortranarray(values.astype(">f8")))
    values.tofile(raw := tmp_path / "out.bin")
    assert outcomes(write_dump(tmp_path, "A-op1", [], [blocked(values, "FRACTAL_NZ")]), array) == ["same"]
    assert outcomes(raw, array, dtype="float32", shape=(3, 5)) == ["same"]
    (nibbles := tmp_path / "nibbles.bin").write_bytes(b"\x8f\x07")
    np.save(signed := tmp_path / "signed.npy", [-1, -8, 7])
    assert outcomes(nibbles, signed, dtype="int4", shape=(3,)) == ["same"]
    first = write_dump(tmp_path, "B-op1", [values, Slot(values, dtype="string")], [values])
    second = write_dump(tmp_path, "C-op1", [values + 1, Slot(values + 1, dtype="string")], [values])
    assert outcomes(first, second) == ["same", "values", "bytes"]
    with pytest.raises(UnreadableError, match="--dtype"):
        outcomes(raw, array)


def test_the_rank_that_makes_a_nan_comes_before_those_it_reaches(tmp_path, open_run):
    write_chain(tmp_path / "rank_0/net/0/0", 1, 1, NAN)
    write_chain(tmp_path / "rank_1/net/0/0", 1, NAN, NAN)
    (finding,) = open_run(tmp_path).ask(lambda data: list(non_finite_operator(data, 4)))
    assert (finding.ranks, finding.evidence["op_type"]) == ([1], "Op0")


def test_a_finding_says_when_no_origin_was_seen_or_not_all_was_read(tmp_path, open_run):
    run = open_run(write_chain(tmp_path, NAN, NAN, NAN))
    (inherited,), (unread,) = (run.ask(lambda data, gib=gib: list(non_finite_operator(data, gib))) for gib in (4, 0))
    assert "arrives in Default_Op0-op input 0" in inherited.message
    assert (unread.severity, "not read" in unread.message) == ("info", True)


def test_the_demo_has_its_planted_faults(demo, open_workspace):
    def findings(name):
        run = open_workspace(demo).run(name)
        found = run.ask(lambda data: [*non_finite_operator(data, 4), *operator_overflow(data, 0)])
        return [(finding.code, finding.evidence["op_type"], finding.evidence["iteration"]) for finding in found]

    assert findings("synthetic-dump-good") == []
    assert findings("synthetic-dump-overflow") == [("non_finite_operator", "Exp", 1), ("operator_overflow", "Exp", 1)]


def test_the_route_compares_runs_and_files(demo, open_api):
    api = open_api(demo)

    def get(**query):
        sides = {"left": "synthetic-dump-overflow", "right": "synthetic-dump-good"}
        return api.get("/api/v1/dump-comparisons", params=sides | query)

    first, second = (get(limit=1, offset=offset).json() for offset in (0, 1))
    assert (first["first_difference"]["op_type"], first["first_non_finite"]["op_type"]) == ("Muls", "Exp")
    assert [page["pairs"][0]["op_type"] for page in (first, second)] == ["Muls", "Exp"]
    assert get(iteration=0).json()["verdict"] == "same"
    files = {"left_file": first["pairs"][0]["left"]["file"], "right_file": second["pairs"][0]["right"]["file"]}
    assert get(**files).json()["pair_count"] == 2
    assert [get(**bad).status_code for bad in ({"rtol": "nan"}, {"right": "x"}, {"rank": 9})] == [422, 404, 404]


def test_the_command(demo, tmp_path):
    good, bad = (demo / run.name for run in RUNS)
    done = cli("diff", bad, good, "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["first_difference"]["op_type"]) == (1, "Muls")
    np.save(array := tmp_path / "a.npy", [1.0, NAN])
    same = cli("diff", array, array)
    assert (same.returncode, "The dumps agree." in same.stdout) == (0, True)
    refused = cli("diff", array, tmp_path / "missing.npy")
    assert (refused.returncode, "missing.npy" in refused.stderr) == (2, True)
