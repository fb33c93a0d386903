"""Placing boxes and the arrows between them, from top to bottom. The graphlay library does the work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import graphlay

Point = tuple[float, float]

# The library holds the interpreter's lock. Its time grows with the edges, and with the layers that they cross.
MAX_EDGES = 300
MAX_LAYER_CROSSINGS = 800

_GAP = 16
_OPTIONS = {
    "direction": "topbottom",
    "effort": "fast",
    "cycles": {"strategy": "follow_flow"},
    "routing": {"style": "diagonal"},
    "spacing": {"layer_gap": 30, "node_gap": _GAP, "dummy_gap": 12, "isolated_gap": _GAP, "isolated_max_columns": 4},
    "limits": {"max_dummies": MAX_LAYER_CROSSINGS},
}


@dataclass(frozen=True)
class Layout:
    size: Point
    # Each box's top left corner.
    corners: Sequence[Point]
    # Of the first edges. The others are not drawn.
    routes: Sequence[Sequence[Point]]


@lru_cache(maxsize=256)
def lay_out(sizes: tuple[Point, ...], edges: tuple[tuple[int, int], ...]) -> Layout:
    """Where there are too many edges, those at the end are left out."""
    count = min(len(edges), MAX_EDGES)
    while count:
        try:
            return _layered(sizes, edges[:count])
        except graphlay.GraphlayError:
            count = count * 4 // 5
    return _grid(sizes)


def _layered(sizes: Sequence[Point], edges: Sequence[tuple[int, int]]) -> Layout:
    request = {
        "nodes": [{"size": {"width": width, "height": height}} for width, height in sizes],
        "edges": [{"source": source, "target": target} for source, target in edges],
    }
    drawing = graphlay.layout(request, options=_OPTIONS)
    left, top = drawing.bounds["min"]["x"], drawing.bounds["min"]["y"]
    corners = [
        (node["center"]["x"] - width / 2 - left, node["center"]["y"] - height / 2 - top)
        for node, (width, height) in zip(drawing.nodes, sizes, strict=True)
    ]
    routes = [[(point["x"] - left, point["y"] - top) for point in edge["points"]] for edge in drawing.edges]
    return Layout((drawing.bounds["max"]["x"] - left, drawing.bounds["max"]["y"] - top), corners, routes)


def _grid(sizes: Sequence[Point]) -> Layout:
    """Without edges, the library would make one long row."""
    columns = math.ceil(math.sqrt(len(sizes) / 4)) or 1
    corners = []
    right = bottom = 0.0
    for start in range(0, len(sizes), columns):
        x, y = 0.0, bottom + _GAP if start else 0.0
        for width, height in sizes[start : start + columns]:
            corners.append((x, y))
            right, bottom = max(right, x + width), max(bottom, y + height)
            x += width + _GAP
    return Layout((right, bottom), corners, [])
