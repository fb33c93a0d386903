"""A verdict on a dump that is damaged, or has overflow records, says so."""

import numpy as np
import pytest

from commands import cli
from samples.dumps import container, overflow_record, write_dump, write_npy_operator, write_overflow

FINITE, NAN = np.ones(2, np.float32), np.full(2, np.nan, np.float32)
# Log makes the first NaN. Div makes another, from finite inputs.
OPERATORS = {"Add-op1": FINITE, "Log-op2": NAN, "Div-op3": NAN}


def write_containers(folder):
    return [write_dump(folder, name, [output], [FINITE], task) for task, (name, output) in enumerate(OPERATORS.items())]


def write_arrays(folder):
    for time, (name, output) in enumerate(OPERATORS.items()):
        write_npy_operator(folder, name, [FINITE], [output], time)
    return [next(folder.glob(f"*{name}*output*")) for name in OPERATORS]


def cut(path):
    path.write_bytes(path.read_bytes()[:-3])


@pytest.mark.parametrize("write", [write_containers, write_arrays])
def test_a_cut_file_does_not_move_the_first_nan_in_silence(tmp_path, open_run, write):
    write(tmp_path / "whole")
    cut(write(tmp_path / "cut")[1])
    whole = open_run(tmp_path / "whole").analyse("dumps/non-finite")
    assert (whole.first_non_finite.op_type, whole.unknown_outputs, whole.caveats) == ("Log", 0, [])
    run = open_run(tmp_path / "cut")
    search = run.analyse("dumps/non-finite")
    (caveat,) = search.caveats
    assert (search.first_non_finite.op_type, search.unknown_outputs, "Log-op2" in caveat) == ("Div", 1, True)
    assert caveat in run.analyse("findings").items[0].message
    verdict = cli("diff", tmp_path / "cut", tmp_path / "whole", "--format", "markdown").stdout.partition("Pairs:")[0]
    assert "may lie there" in verdict


def test_a_cut_array_after_the_first_nan_leaves_no_doubt(tmp_path, open_run):
    cut(write_arrays(tmp_path)[2])
    assert open_run(tmp_path).analyse("dumps/non-finite").caveats == []


def test_a_dump_is_not_cleared_if_its_only_nan_may_be_in_a_cut_row(tmp_path, open_run):
    (tmp_path / "statistic.csv").write_text("Op Name,IO,Slot,Max Value,Min Value\nAdd,output,0,1,0\nLog,output,0,na")
    (finding,) = open_run(tmp_path).analyse("findings").items
    assert "cut short or cannot be read, in statistic.csv" in finding.message


@pytest.mark.parametrize("kept", ["record", "converted", "both"])
def test_overflow_records_count_once_in_either_form(tmp_path, open_run, kept):
    folder = tmp_path / "dump"
    write_dump(folder, "Add-op1", [FINITE], task=4)
    record = write_overflow(folder, overflow_record(4))
    if kept != "record":
        assert cli("convert", record, "--output", tmp_path / "out").returncode == 0
        (converted,) = (tmp_path / "out").glob("Opdebug*.json")
        converted.rename(folder / converted.name)
    if kept == "converted":
        record.unlink()
    run = open_run(folder)
    (finding,) = run.analyse("findings").items
    assert (finding.code, finding.evidence["op_type"], finding.evidence["overflow_count"]) == (
        "operator_overflow",
        "Add",
        1,
    )
    assert "recorded 1 overflow." in run.analyse("dumps/non-finite").caveats[0]


def test_an_overflow_record_that_names_nothing_is_not_passed_over(tmp_path, open_run):
    write_dump(tmp_path, "Add-op1", [FINITE])
    write_overflow(tmp_path, overflow_record(4)).write_bytes(container([np.zeros(2048, np.uint8)]))
    report = open_run(tmp_path).report()
    assert [notice.code for notice in report.notices] == ["empty_overflow_record"]
    assert "Opdebug" in report.findings[0].message
