"""Reading graphs and landscapes, whole and damaged."""

import random

import pytest

from samples import graphs as g
from samples import training as t
from samples.training import integer, nested
from tracelens.model.errors import NotRecordedError, UnreadableError


def operators(run, **query):
    return [node.name for node in run.analyse("model-graph/search", **query).items]


def notices(run):
    return [(notice.code, notice.message) for notice in run.analyse("notices").items]


def test_a_graph_file_alone_is_a_run_and_other_programs_files_are_not(tmp_path, open_workspace):
    g.write_model(tmp_path / "usual", *g.NET)
    g.write_model(tmp_path / "renamed", *g.NET, name="lenet.pb")
    t.write(tmp_path / "tensorflow/saved_model.pb", integer(1, 1), nested(2, nested(1, "meta graph")))
    workspace = open_workspace(tmp_path)
    assert [(run.name, run.formats) for run in workspace.runs()] == [
        ("renamed", ["mindspore-graph"]),
        ("usual", ["mindspore-graph"]),
    ]
    assert operators(workspace.run("renamed")) == [g.LOAD, g.PRODUCT, g.FIRST, g.SECOND, g.GRADIENT, g.UPDATE]


def test_only_a_newer_graph_replaces_a_summarys(tmp_path, open_run):
    old, new, newest = (g.graph_event(g.operator(f"Default/Add-op{number}")) for number in range(3))
    t.write(t.ms_path(tmp_path), old)
    second = t.write(t.ms_path(tmp_path, 10), new, g.graph_event())
    t.write(t.ms_path(tmp_path, 20), t.ramp(0, 3))
    run = open_run(g.write_model(tmp_path, *g.NET))
    assert [each.file for each in run.analyse("model-graph/files").items] == [second.name, "ms_output.pb"]
    assert operators(run) == ["Default/Add-op1"]
    t.append(second, newest)
    assert operators(run) == ["Default/Add-op2"]
    assert len(operators(run, file="ms_output.pb")) == 6


def test_a_debuggers_bare_graph_has_stacks_and_tensors_of_its_own(tmp_path, open_run):
    node = nested(1, nested(1, nested(1, "cst1")), nested(2, "7"), nested(3, "Add"), nested(9, "In file net.py:12"))
    half = nested(8, nested(3, b"\0\x3c"), integer(4, 1), integer(5, 10))
    t.write(tmp_path / "ms_output_0.pb", node, g.constant("cst1", integer(1, g.TENSOR) + half))
    run = open_run(tmp_path)
    assert run.analyse("model-graph/node", name="Add-op7").stack == "In file net.py:12"
    assert run.analyse("model-graph/node", name="cst1").attributes == {"value": "DT_TENSOR[DT_FLOAT16] of shape [1]"}


def test_attributes_and_types_are_spelled_out(tmp_path, open_run):
    one = integer(1, 5) + integer(3, 1)
    attributes = {
        "stride": integer(1, g.TUPLE) + nested(18, one) * 2,
        "momentum": integer(1, g.FLOAT32) + t.single(5, 0.9),
        "mode": integer(1, 12) + nested(7, "same"),
        "to": integer(1, 39) + nested(20, integer(1, 46)),
        "long": integer(1, 13) + nested(7, "x" * 2000),
    }
    output = g.tuple_type(g.tensor_type(-1, 4), integer(1, 77))
    run = open_run(g.write_model(tmp_path, g.operator("Op-op1", output=output, **attributes)))
    node = run.analyse("model-graph/node", name="Op-op1")
    assert list(node.attributes.values()) == ["[1, 1]", "0.9", "same", "DT_BFLOAT16", "DT_STRING of 2,005 bytes"]
    assert (node.output_type, node.output_shapes) == ("DT_TUPLE['DT_TENSOR[DT_FLOAT32]', 'DT_77']", [[-1, 4], []])


def test_damage_inside_a_graph_costs_only_itself(tmp_path, open_run):
    damaged = g.operator("Default/Add-op1", output=b"\x12\x7f", axis=b"\x3a\x7f")
    run = open_run(g.write_model(tmp_path, damaged, nested(1, nested(3, "Nameless")), *g.NET))
    assert len(operators(run)) == 7
    assert run.analyse("model-graph/node", name="Default/Add-op1").attributes == {"axis": "unreadable"}
    assert sorted(message[:12] for _, message in notices(run)) == ["An attribute", "Operators wi"]


def test_a_graph_that_is_cut_short_costs_only_itself(tmp_path, open_run):
    cut = nested(4, *g.NET)[:-9]
    t.write(tmp_path / "ms_output.pb", cut)
    t.write(tmp_path / "ms_output_1.pb")
    t.write(t.ms_path(tmp_path), g.graph_event(g.NET[0][:-3]), t.ramp(0, 3))
    g.write_outputs(tmp_path, {g.PRODUCT: [1]})
    run = open_run(tmp_path)
    assert [code for code, _ in notices(run)] == ["unreadable_file", "unreadable_record", "empty_file"]
    assert run.analyse("summaries").items[0].count == 3
    assert run.analyse("dumps/non-finite").unknown_outputs == 0
    with pytest.raises(NotRecordedError, match="no model graph"):
        run.analyse("model-graph")


def test_altered_bytes_give_a_graph_or_a_message(tmp_path, open_workspace):
    chance, whole = random.Random(0), nested(4, *g.NET)
    for number in range(40):
        content = bytearray(whole)
        content[chance.randrange(len(content))] = chance.randrange(256)
        t.write(tmp_path / f"run{number}/ms_output.pb", bytes(content))
    workspace, drawn = open_workspace(tmp_path), 0
    for info in workspace.runs():
        try:
            drawn += bool(workspace.run(info.name).analyse("model-graph", fill=100).boxes)
        except UnreadableError as error:
            assert "is no MindSpore graph" in str(error)  # noqa: PT017
    assert 20 < drawn < 40


def test_a_landscape_that_is_no_grid_costs_only_itself(tmp_path, open_run):
    damaged = g.landscape("grid", loss=[1, 2, 3]), g.landscape("path", (1, 2), path_points=3)
    t.write(t.ms_path(tmp_path), *damaged, g.landscape("good"))
    run = open_run(tmp_path)
    assert [each.tag for each in run.analyse("landscapes").items] == ["good"]
    assert [code for code, _ in notices(run)] == ["unreadable_record"] * 2
