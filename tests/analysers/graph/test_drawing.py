"""The model graph's scopes, their layout, and looking at a node."""

import itertools
import random

import pytest

from samples import graphs as g
from tracelens.analysers.graph import layout
from tracelens.model.errors import NotFoundError, ParameterError


@pytest.fixture
def run(tmp_path, open_run):
    return open_run(g.write_model(tmp_path, *g.NET))


def labels(drawing):
    return [box.label for box in drawing.boxes]


def assert_tidy(drawing):
    """Every box lies in its scope and clear of its siblings, and every arrow joins its two boxes."""
    areas = {box.name: (box.x, box.y, box.x + box.width, box.y + box.height) for box in drawing.boxes}
    areas[None] = 0, 0, drawing.width, drawing.height

    def holds(name, x, y):
        left, top, right, bottom = areas[name]
        return left - 1 <= x <= right + 1 and top - 1 <= y <= bottom + 1

    for box in drawing.boxes:
        assert holds(box.parent, *areas[box.name][:2])
        assert holds(box.parent, *areas[box.name][2:])
    for one, other in itertools.combinations(drawing.boxes, 2):
        a, b = areas[one.name], areas[other.name]
        assert one.parent != other.parent or a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    for arrow in drawing.arrows:
        assert holds(arrow.source, *arrow.points[0])
        assert holds(arrow.target, *arrow.points[-1])


def test_scopes_open_and_their_arrows_count_the_edges(run):
    top = run.analyse("model-graph")
    assert [(box.name, box.operators, box.is_open) for box in top.boxes] == [
        ("Default", 5, False),
        ("Gradients", 1, False),
    ]
    opened = run.analyse("model-graph", open=["Default", "Default/net/fc", "gone"])
    assert labels(opened) == ["Default", "Gradients", "net", "optimizer-SGD"]
    assert [(arrow.source, arrow.target, arrow.data_edges, arrow.control_edges) for arrow in opened.arrows] == [
        ("Default", "Gradients", 1, 0),
        ("Gradients", "Default", 1, 0),
        ("Default/net", "Default/optimizer-SGD", 0, 1),
    ]
    everything = run.analyse("model-graph", fill=100)
    assert labels(everything).count("weight") == 2
    assert "unused" not in labels(everything)
    assert_tidy(everything)


def test_one_scope_is_drawn_alone_and_widens_to_reveal_a_node(run):
    alone = run.analyse("model-graph", scope="Default/net/act-ReLU")
    assert [each.label for each in alone.path] == ["", "Default", "net", "act-ReLU"]
    first, second = alone.boxes
    assert first.y < second.y
    wider = run.analyse("model-graph", scope="Default/net/act-ReLU", reveal=g.PRODUCT)
    assert (wider.path[-1].name, "MatMul-op1" in labels(wider)) == ("Default/net", True)
    with pytest.raises(ParameterError, match="is no scope"):
        run.analyse("model-graph", scope=g.PRODUCT)
    with pytest.raises(NotFoundError, match="no node or scope Nope"):
        run.analyse("model-graph", scope="Nope")
    with pytest.raises(NotFoundError, match=r"is in ms_output\.pb"):
        run.analyse("model-graph", file="other.pb")


def test_a_node_has_its_inputs_shapes_and_types(run):
    node = run.analyse("model-graph/node", name=g.PRODUCT)
    assert [(edge.label, edge.shapes, edge.type) for edge in node.inputs.items] == [
        ("x", [[2, 8]], "DT_TENSOR[DT_FLOAT32]"),
        ("Load-op0", [[8, 3]], "DT_TENSOR[DT_FLOAT32]"),
    ]
    assert [(edge.node, edge.is_control) for edge in node.outputs.items] == [(g.FIRST, False), (g.UPDATE, True)]
    assert node.attributes == {"transpose_a": "False"}
    scope = run.analyse("model-graph/node", name="Gradients")
    assert [edge.node for edge in scope.inputs.items + scope.outputs.items] == [g.SECOND, g.UPDATE]


def test_search_finds_nodes_and_scopes_by_the_end_of_their_name(run):
    def found(search):
        return [node.name for node in run.analyse("model-graph/search", search=search).items]

    assert found("matmul") == [g.PRODUCT, g.GRADIENT]
    assert found("FC/mat") == [g.PRODUCT]
    assert found("act-") == ["Default/net/act-ReLU"]


def test_the_simplified_graph_is_the_forward_pass(run):
    names = [node.name for node in run.analyse("model-graph/search", simplified=True).items]
    assert names == [g.PRODUCT, "Default/net/ReLU-op2", "Default/net/ReLU-op3"]
    inputs = run.analyse("model-graph/node", name=g.PRODUCT, simplified=True).inputs.items
    assert [edge.label for edge in inputs] == ["x", "weight", "cst1"]


def test_no_node_is_lost_to_a_name_that_is_taken(tmp_path, open_run):
    nodes = g.operator("a/b"), g.operator("a/b/Add-op1", "a/b"), g.operator("a/b/Add-op1"), g.operator("/a//Mul-op2")
    drawing = open_run(g.write_model(tmp_path, *nodes)).analyse("model-graph", fill=100)
    assert labels(drawing) == ["a", "(b)", "b", "Mul-op2", "Add-op1", "Add-op1 (2)"]


def test_a_wide_scope_is_split_into_ranges(tmp_path, open_run):
    chain = (g.operator(f"Add-op{number}", f"Add-op{number - 1}") for number in range(10_050))
    run = open_run(g.write_model(tmp_path, *chain))
    drawing = run.analyse("model-graph", reveal="Add[10050]_0/Add-op10049")
    path = [(box.label, box.operators) for box in drawing.boxes if box.is_open]
    assert path == [("Add[10050]_0", 10_050), ("#10001-10050", 50)]
    assert (len(drawing.boxes), len(drawing.arrows), drawing.hidden_arrows) == (1 + 2 + 50, 1 + 49, 0)
    assert_tidy(drawing)


def test_a_dense_scope_keeps_its_short_arrows_and_counts_the_others(tmp_path, open_run):
    names = [f"Type{number}-op1" for number in range(60)]
    nodes = (g.operator(name, *names[:place]) for place, name in enumerate(names))
    drawing = open_run(g.write_model(tmp_path, *nodes)).analyse("model-graph")
    assert len(drawing.arrows) <= layout.MAX_EDGES
    assert len(drawing.arrows) + drawing.hidden_arrows == 60 * 59 // 2
    assert set(itertools.pairwise(names)) <= {(arrow.source, arrow.target) for arrow in drawing.arrows}


def test_any_graph_is_drawn_tidily(tmp_path, open_run):
    """With cycles, edges from a node to itself, and nodes without edges."""
    chance = random.Random(1)
    scopes = ["", "a/", "a/b/", "a/c/", "d/", "d/e/f/"]
    for number in range(15):
        names = [f"{chance.choice(scopes)}T{chance.randrange(6)}-op{each}" for each in range(chance.randrange(1, 60))]
        nodes = [g.operator(name, *chance.choices(names, k=chance.randrange(3))) for name in names]
        g.write_model(tmp_path, *nodes, name=f"ms_output_{number}.pb")
    run = open_run(tmp_path)
    for each in run.analyse("model-graph/files").items:
        assert_tidy(run.analyse("model-graph", file=each.file, fill=200))
