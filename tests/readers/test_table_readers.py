"""The readers of CSV, decimal text and small JSON files, which other loaders share."""

from decimal import ROUND_HALF_UP, Context, Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples.ascend import write
from tracelens.model.columns import UNKNOWN
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers import small_json
from tracelens.readers.csv import Column, instant, number, read_csv, text
from tracelens.readers.csv import table as csv_table
from tracelens.readers.decimals import scaled_integer, scaled_integers
from tracelens.readers.files import RunFile

COLUMNS = {
    "name": text("Name", "Op Name", required=True),
    "start": instant("Start(us)"),
    "length": number("Length(us)", unit=1000, required=True),
}
CLEAN = "Name,Start(us),Length(us)\na,1736408883704643.212\t,1234.5\nb,N/A,2000\n"
DECIMALS = st.builds(
    "{}{}{}".format,
    st.integers(-(10**20), 10**20) | st.integers(-9999, 9999),
    st.just("") | st.integers(0, 10**12).map(".{}".format),
    st.sampled_from(["", "", "", "e-3", "E+2"]),
)
ROWS = [("a", 1736408883704643212, 1234500), ("b", None, 2000000)]


@pytest.fixture
def read(tmp_path):
    def rows_and_warnings(content, columns=COLUMNS):
        notices = NoticeLog()
        table = read_csv(RunFile(write(tmp_path / "t.csv", content), "t.csv"), columns, notices)
        warnings = {notice.code: notice.count for notice in notices if notice.severity != "info"}
        return [tuple(row.values()) for row in table.to_pylist()], warnings

    return rows_and_warnings


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\t", "").replace(",", "\t"),
        "sep=,\nMy kernels,,\n\n" + CLEAN + ",,\n\n",
        CLEAN.replace("Name,Start(us)", " OP_NAME ,start \uff08us\uff09"),
        CLEAN.replace("2000", "\uff12\uff10\uff10\uff10"),
        CLEAN.replace("2000", "2E+03"),
        CLEAN + "Total,,3234.5\n",
        CLEAN.replace("1234.5", '"1,234.5"').replace("2000", '"2,000"'),
        CLEAN.replace("1234.5", "1\u202f234.5").replace("2000", "2 000"),
        CLEAN.replace("1234.5", '"1234,5"'),
        "Name;Start(us);Length(us)\na;1736408883704643,212;1.234,5\nb;;2.000\n",
        "Name\tStart(us)\tLength(us)\na\t1736408883704643.212\t1234.5\nb\t\t2,000\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == (ROWS, {})


@pytest.mark.parametrize(
    ("row", "warnings"),
    [
        ("c,1.5,#DIV/0!", {"invalid_number": 1, "incomplete_row": 1}),
        ("c,1.5,N/A", {"incomplete_row": 1}),
        ("c,1.5,1e99", {"invalid_number": 1, "incomplete_row": 1}),
        ("c,1.5", {"invalid_row": 1}),
    ],
)
def test_a_bad_row_is_dropped_with_a_warning(read, row, warnings):
    assert read(CLEAN + row) == (ROWS, warnings)


def test_a_note_in_another_encoding_costs_only_its_row(read):
    assert read((CLEAN + "备注\n").encode("gbk")) == (ROWS, {"invalid_utf8": 1, "invalid_row": 1})


@pytest.mark.parametrize("delimiter", [";", "|"])
def test_a_time_that_stayed_text_does_not_make_commas_group_digits(read, delimiter):
    content = "Name;Start(us);Length(us)\na;1736408883704643.212\t;88,162\n".replace(";", delimiter)
    assert read(content) == ([("a", 1736408883704643212, 88162)], {})


def test_a_comma_that_could_mean_either_is_not_guessed(read):
    assert read('Name,Length(us)\na,"1,234"\n') == ([], {"invalid_number": 1, "incomplete_row": 1})


@pytest.mark.parametrize(
    ("start", "warnings"),
    [("1.73641E+15", {"rounded_times": 1}), ("1736408883704640", {"rounded_times": 1}), ("1736408883704640.000\t", {})],
)
def test_times_that_a_spreadsheet_rounded_get_a_warning(read, start, warnings):
    assert read(f"Name,Start(us),Length(us)\na,{start},1\n")[1] == warnings


@pytest.mark.parametrize(("content", "cause"), [(" \n", "is empty"), ("Length(us)\n1\n", "Missing: Name or Op Name")])
def test_an_unusable_file_says_why(read, content, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(content)


@pytest.mark.parametrize("end", ["", "\n", "\r\n\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_header_alone_is_a_table_without_rows(read, end, encoding):
    assert read(f"Title\nName,Length(us){end}".encode(encoding)) == ([], {})


def test_a_table_in_json_keeps_every_digit(tmp_path):
    rows = '[{"Name": "a", "Start(us)": 1736408883704643.212, "Length(us)": 1234.5}, {"Name":"b","Length(us)":"2000"}]'
    table = read_csv(RunFile(write(tmp_path / "t.json", rows), "t.json"), COLUMNS, NoticeLog())
    assert [tuple(row.values()) for row in table.to_pylist()] == ROWS


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_one_bad_byte_costs_one_character(read, mark):
    content = mark + "Name,Length(us)\n卷积,1\n".encode() + b"a\xffb,2\n"
    assert read(content) == ([("卷积", 1000), ("a\ufffdb", 2000)], {"invalid_utf8": 1})


def test_binary_sizes_come_out_in_whole_bytes(read):
    assert read("Size(MB)\n954.37060546875\n", {"size": Column({"Size(MB)": 2**20}, True)})[0] == [(1000730112,)]


def test_rows_of_many_blocks_stay_in_order(read, monkeypatch):
    monkeypatch.setattr(csv_table, "_ROWS_AT_ONCE", 6000)
    rows, _ = read("Name,Length(us),Padding\n" + "".join(f"k{n % 7},{n},{'x' * 200}\n" for n in range(15_000)))
    assert rows == [(f"k{n % 7}", n * 1000) for n in range(15_000)]


@given(st.lists(DECIMALS, max_size=8), st.sampled_from([0, 3, 9]))
def test_decimals_agree_with_exact_arithmetic(texts, digits):
    exact = [int(Decimal(text).scaleb(digits, Context(prec=99)).to_integral_value(ROUND_HALF_UP)) for text in texts]
    expected = [value if abs(value) < 2**62 else UNKNOWN for value in exact]
    assert scaled_integers(pa.array([*texts, None], pa.string()), digits).tolist() == [*expected, UNKNOWN]
    assert [scaled_integer(text, digits) for text in texts] == expected


@pytest.mark.parametrize("cell", ["", "-", ".", "1.2.3", "1-2", "nan", "inf", "0x10", "1_0"])
@pytest.mark.parametrize("digits", [0, 3])
def test_what_is_no_number_is_unknown(cell, digits):
    assert scaled_integers(pa.array([cell, "2"]), digits).tolist() == [UNKNOWN, 2 * 10**digits]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_takes_marks_nan_and_numbers_as_text(tmp_path, encoding):
    file = RunFile(write(tmp_path / "a.json", '{"a": "1", "b": NaN}'.encode(encoding)), "a.json")
    assert small_json.read_json(file, dict[str, int | None]) == {"a": 1, "b": None}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ('{"a', "not valid JSON"),
        ("[1]", "expected form"),
        ("[" * 5000, "JSON"),
        (" " * 6000, "limit"),
    ],
)
def test_unusable_json_says_why(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(small_json, "MAX_JSON_BYTES", 5000)
    with pytest.raises(UnreadableError, match=cause):
        small_json.read_json(RunFile(write(tmp_path / "a.json", content), "a.json"), dict[str, int])


def test_a_row_of_several_megabytes_is_read(tmp_path, open_run):
    (tmp_path / "kernel_details.csv").write_text(
        f'Name,Start Time(us),Duration(us),Note\na,1,2,"{"x" * 5_000_000}"\nb,4,2,\n'
    )
    assert open_run(tmp_path).analyse("kernels").total == 2


@pytest.mark.parametrize(
    ("rows", "damaged"),
    [
        ('a,1,"x\n' + "b,2,y\n" * 9, 10),
        ('a,1,"x\nb,2,y\nc,3,"z"\nd,4,y\n', 3),
        ('a,1,x\nb,2,"8,4', 1),
        ('a,1,"two\r\nlines"\n\nb,2,5" disk', 0),
    ],
)
def test_a_quote_that_does_not_close_gets_a_warning(read, rows, damaged):
    assert read(f"Name,Length(us),Note\n{rows}")[1] == ({"invalid_row": damaged} if damaged else {})


@pytest.mark.parametrize("columns", [3000, 12_000])
def test_a_header_longer_than_a_block_is_read(read, columns):
    assert read(f"Name,{('x' * 99 + ',') * columns}Length(us)\na,{',' * columns}1\n") == ([("a", 1000)], {})


def test_a_table_whose_only_timed_rows_are_dropped_is_empty(tmp_path):
    path = write(tmp_path / "table.csv", "Name,Start(us),Length(us)\nmatmul,10,\n")
    notices = NoticeLog()
    assert len(read_csv(RunFile(path, path.name), COLUMNS, notices)) == 0
    assert [notice.code for notice in notices] == ["incomplete_row"]
