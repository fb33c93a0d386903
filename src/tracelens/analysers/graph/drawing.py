"""One scope of the model graph as a drawing, with some of the scopes in it open."""

from collections import deque
from dataclasses import dataclass

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.graph.answers import ModelNode, NodeName, TimedGraphQuery, described
from tracelens.analysers.graph.files import TABLE
from tracelens.analysers.graph.layout import Layout, Point, lay_out
from tracelens.analysers.graph.nodes import Node, common_scope
from tracelens.analysers.graph.outline import Bundle, Outline, outline_of
from tracelens.analysers.graph.times import Times, times_of
from tracelens.model.errors import ParameterError
from tracelens.store.reader import RunData

MAX_BOXES = 2000

# In pixels, for a label in a font of 12.
_LETTER, _LONGEST_LABEL = 7, 34
_LEAST_WIDTH, _HEIGHT, _SMALL_HEIGHT = 160, 42, 24
_HEADER, _PADDING = 34, 12
# The time and the count beside the label of an open scope.
_FIGURES_WIDTH = 110


class DrawingQuery(TimedGraphQuery):
    scope: NodeName = Field(default="", description="The scope to draw. Default: the whole graph.")
    open: list[NodeName] = Field(
        default=[], max_length=MAX_BOXES, description="Scopes to draw with their content. Other names have no effect."
    )
    reveal: NodeName = Field(default="", description="A node whose scopes are opened. `scope` widens to hold it.")
    fill: int = Field(default=0, ge=0, le=MAX_BOXES, description="Open more scopes, outer first, up to so many boxes.")


class GraphBox(ModelNode):
    parent: str | None = Field(description="The box that it lies in.")
    is_open: bool
    x: float
    y: float
    width: float
    height: float


class GraphArrow(BaseModel):
    """All edges from inside one box to inside another of the same scope."""

    source: str
    target: str
    data_edges: int
    control_edges: int
    points: list[tuple[float, float]]


class GraphProfile(BaseModel):
    rank: int
    total_ns: int = Field(description="Of all the rank's operators.")
    placed_ns: int = Field(description="The part of it that lies in the graph.")
    numbers_agree: bool = Field(description="If not, operators of one scope and type are timed only together.")


class GraphDrawing(BaseModel):
    file: str
    path: list[ModelNode] = Field(description="From the whole graph, whose name is empty, to the scope that is drawn.")
    width: float
    height: float
    boxes: list[GraphBox] = Field(description="A box comes after the one that it lies in. x and y are its top left.")
    arrows: list[GraphArrow]
    hidden_arrows: int = Field(description="Left out of scopes that have too many: those that reach furthest.")
    profile: GraphProfile | None


@dataclass(frozen=True)
class _Content:
    layout: Layout
    bundles: list[tuple[tuple[Node, Node], Bundle]]


@analyser("model-graph", needs=(TABLE,))
def model_graph(run: RunData, query: DrawingQuery) -> GraphDrawing:
    """A scope of the model graph, laid out, with each node's time if the run has a profile."""
    choice = query.choice(run)
    outline, times = outline_of(run, choice), times_of(run, choice, query.rank)
    graph = outline.graph
    scope = graph.node(query.scope)
    if scope.row:
        raise ParameterError(f"scope: {scope.name} is no scope. Ask for it with reveal.")
    wanted = {graph.nodes[name] for name in query.open if name in graph.nodes}
    if query.reveal:
        revealed = graph.node(query.reveal)
        scope = common_scope(scope, revealed)
        wanted.update(revealed.ancestors())
    contents: dict[Node, _Content] = {}
    for node in reversed(_open_scopes(scope, wanted, query.fill)):
        contents[node] = _content(node, outline, contents)
    drawing = GraphDrawing(
        file=choice.file,
        path=[described(node, outline, times) for node in [*scope.ancestors(), scope]],
        width=contents[scope].layout.size[0],
        height=contents[scope].layout.size[1],
        boxes=[],
        arrows=[],
        hidden_arrows=sum(len(each.bundles) - len(each.layout.routes) for each in contents.values()),
        profile=_profile(times, graph.top) if times else None,
    )
    _draw(drawing, contents, outline, times)
    return drawing


def _profile(times: Times, top: Node) -> GraphProfile:
    return GraphProfile(
        rank=times.rank, total_ns=times.profile_ns, placed_ns=times.total_ns[top], numbers_agree=times.numbers_agree
    )


def _open_scopes(scope: Node, wanted: set[Node], fill: int) -> list[Node]:
    """Outer ones first, beginning with `scope`."""
    opened, boxes = [scope], len(scope.children)
    waiting = deque(scope.children)
    while waiting:
        node = waiting.popleft()
        has_room = node.kind == "scope" and boxes + len(node.children) <= fill
        if node.children and (node in wanted or has_room):
            opened.append(node)
            boxes += len(node.children)
            waiting += node.children
    if boxes > MAX_BOXES:
        raise ParameterError(f"The open scopes hold {boxes:,} boxes, and the limit is {MAX_BOXES:,}. Close some.")
    return opened


def _content(scope: Node, outline: Outline, contents: dict[Node, _Content]) -> _Content:
    """`contents` has those of its open children."""
    places = {child: place for place, child in enumerate(scope.children)}
    bundles = list(outline.bundles.get(scope, {}).items())
    bundles.sort(key=lambda item: abs(places[item[0][0]] - places[item[0][1]]))
    edges = tuple((places[source], places[target]) for (source, target), _ in bundles)
    return _Content(lay_out(tuple(_size(child, contents) for child in scope.children), edges), bundles)


def _size(node: Node, contents: dict[Node, _Content]) -> Point:
    text_width = _LETTER * min(len(node.label), _LONGEST_LABEL) + 2 * _PADDING
    if node.kind in ("parameter", "constant"):
        return text_width, _SMALL_HEIGHT
    width = max(text_width + (2 * _PADDING if node.children else 0), _LEAST_WIDTH)
    if node not in contents:
        return width, _HEIGHT
    inner_width, inner_height = contents[node].layout.size
    return max(inner_width + 2 * _PADDING, width + _FIGURES_WIDTH), inner_height + _HEADER + _PADDING


def _draw(drawing: GraphDrawing, contents: dict[Node, _Content], outline: Outline, times: Times | None) -> None:
    outer_first = list(reversed(contents))
    origins: dict[Node, Point] = {outer_first[0]: (0, 0)}
    for scope in outer_first:
        (left, top), content = origins[scope], contents[scope]
        for node, (x, y) in zip(scope.children, content.layout.corners, strict=True):
            width, height = _size(node, contents)
            if node in contents:
                origins[node] = left + x + (width - contents[node].layout.size[0]) / 2, top + y + _HEADER
            drawing.boxes.append(
                GraphBox(
                    **dict(described(node, outline, times)),
                    parent=None if scope is outer_first[0] else scope.name,
                    is_open=node in contents,
                    x=left + x,
                    y=top + y,
                    width=width,
                    height=height,
                )
            )
        drawing.arrows += [
            GraphArrow(
                source=source.name,
                target=target.name,
                data_edges=bundle.data,
                control_edges=bundle.control,
                points=[(round(left + x, 1), round(top + y, 1)) for x, y in route],
            )
            for ((source, target), bundle), route in zip(content.bundles, content.layout.routes, strict=False)
        ]
