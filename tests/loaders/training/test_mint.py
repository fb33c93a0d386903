import pytest

from samples import training as t
from tracelens.loaders.training import mint
from tracelens.model.errors import NotFoundError, ParameterError, UnreadableError
from tracelens.model.settings import Settings


@pytest.fixture
def chart(tmp_path, open_run):
    def chart(name, text, **query):
        t.write(tmp_path / "run" / name, text.encode())
        return series(open_run(tmp_path / "run"), name, **query)

    return chart


def series(run, name, **query):
    return {
        each.name: dict(zip(each.x, each.y, strict=True)) for each in run.analyse("charts", file=name, **query).series
    }


def test_a_summary(chart):
    assert chart("w.summary", "1 4 2.5 1\n1 inf -nan nan\n-3 3 0.") == {
        "min": {0: 1, 1: 1},
        "max": {0: 4, 1: None},
        "mean": {0: 2.5, 1: None},
        "m+std": {0: 3.5, 1: None},
        "m-std": {0: 1.5, 1: None},
    }


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"Tensor a b of type long int. Dims: {rest}\n" for rest in ("(2,): 1,2e0", "(0,): ", "(1,1,): 3")),
        "1,2\n\n3\n",
        "1 2\n\n3\n",
        "\ufeff1, 2,\r\n\r\n3,\r\n",
        "# a comment\n1\t2\n \n3\n",
    ],
)
def test_every_form_of_a_log_reads_alike(chart, text):
    assert chart("b.log", text) == {"b[0]": {0: 1, 1: None, 2: 3}, "b[1]": {0: 2, 1: None, 2: None}}


def test_one_column_has_the_extremes_of_each_full_window(chart):
    text = "1\n9\n2\n4\nnan\n3\n5\n"
    wanted = {"running_min": {0: 1, 3: 3}, "running_max": {0: 9, 3: 4}, "loss": {0: 1, 3: 4, 6: 5}}
    assert chart("loss.log", text, sample=3) == chart("loss.log", text, sample=-2) == wanted
    assert chart("loss.log", text, sample=2**50) == {"running_min": {}, "running_max": {}, "loss": {0: 1}}
    with pytest.raises(ParameterError, match="sample: it cannot be 0"):
        chart("loss.log", text, sample=0)


def test_defaults_come_from_the_settings(tmp_path, open_run):
    t.write(tmp_path / "b.log", b"1 2 3 4 5 6 7\n" * 450)
    found = open_run(tmp_path).analyse("charts", file="b.log")
    assert (len(found.series), found.columns, found.stride, found.chart_height) == (5, 7, 2, 300)
    found = open_run(tmp_path, settings=Settings(sample=100, max_curves=2, chart_height=80)).analyse(
        "charts", file="b.log"
    )
    assert (len(found.series), found.series[0].x, found.chart_height) == (2, [0, 100, 200, 300, 400], 80)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "epoch 1, loss 0.5\n",
        "2024-01-01 12:00:00 start\n",
        "4711\nstarted\nstill going\n",
        "epoch,loss\n1,2\n3,4\n5,6\n",
        "1,5 2,5\n",
        "\0\0\0",
        "...\n",
    ],
)
def test_an_ordinary_log_is_no_mint_file_and_no_warning(tmp_path, open_workspace, text):
    for folder in ("alone", "trained"):
        t.write(tmp_path / folder / "train.log", text.encode())
    t.write(tmp_path / "alone/catalog", b"1 2\n")
    t.write(t.ms_path(tmp_path / "trained"), t.ramp(0, 1))
    workspace = open_workspace(tmp_path)
    assert [(run.name, run.formats) for run in workspace.runs()] == [("trained", ["mindspore-summary"])]
    assert workspace.run("trained").analyse("notices").items == []
    with pytest.raises(NotFoundError, match="no mint file"):
        series(workspace.run("trained"), "train.log")


def test_blank_lines_are_no_rows_where_caffe2_writes_none(chart):
    assert chart("w.summary", "\n1 2 3 4\n\n5 6 7 8\n \n")["min"] == {0: 1, 1: 5}
    assert chart("a.log", "Tensor a of type int. Dims: (): 1\n\n" * 2)["a"] == {0: 1, 1: 1}


def test_empty_and_unusable_files(chart):
    assert chart("never.summary", "")["mean"] == chart("never.log", "") == {}
    with pytest.raises(UnreadableError, match=r"three\.summary: A summary has 4 columns .* has 3"):
        chart("three.summary", "1 2 3\n")
    with pytest.raises(UnreadableError, match="carriage return"):
        chart("mac.log", "Tensor a of type int. Dims: (): 1\r" * 2)
    with pytest.raises(UnreadableError, match="unsigned char"):
        chart("bytes.log", "Tensor b of type unsigned char. Dims: (2,): 1,2\n")


def test_a_log_grows_and_is_truncated_by_a_restart(tmp_path, open_run):
    path = t.write(tmp_path / "a.log", b"1\n2\n3")
    run = open_run(tmp_path)
    assert series(run, "a.log")["a"] == {0: 1, 1: 2}
    t.append(path, b"4\nwhat?\n5\n")
    assert series(run, "a.log")["a"] == {0: 1, 1: 2, 2: 34, 3: None, 4: 5}
    assert [(each.code, each.severity) for each in run.analyse("notices").items] == [("unreadable_line", "warning")]
    t.write(path, b"7\n")
    assert series(run, "a.log")["a"] == {0: 7}
    assert [(each.file, each.rows) for each in run.analyse("charts/files").items] == [("a.log", 1)]


def test_lines_longer_than_the_head_and_than_a_block(chart):
    row = ",".join(["-1.25e-07"] * (mint._BLOCK_BYTES // 8))
    assert chart("wide.log", f"\ufeff{row}\n2,{row}\n", max_curves=1) == {"wide[0]": {0: -1.25e-07, 1: 2}}
