"""A profile's time, placed on the nodes of a graph."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

from tracelens.analysers.graph.files import GraphChoice
from tracelens.analysers.graph.matching import match_names
from tracelens.analysers.graph.nodes import Graph, Node, common_scope
from tracelens.analysers.graph.outline import outline_of
from tracelens.analysers.memo import per_choice
from tracelens.analysers.rows import gathered, summed
from tracelens.model.schemas.model_graph import ModelNodeRow
from tracelens.store.reader import RunData


@dataclass(frozen=True)
class SharedTime:
    """Of operators that the profile's names do not tell apart."""

    total_ns: int
    operators: int


@dataclass
class Times:
    rank: int
    profile_ns: int
    numbers_agree: bool
    # A scope's includes its children's. A node that is not here has no known time.
    total_ns: Counter[Node] = field(default_factory=Counter)
    shared: dict[Node, SharedTime] = field(default_factory=dict)

    def add(self, node: Node, time_ns: int) -> None:
        for each in [*node.ancestors(), node]:
            self.total_ns[each] += time_ns


def times_of(run: RunData, choice: GraphChoice, rank: int | None) -> Times | None:
    """None without a profile, or with one that names none of the graph's operators."""
    if rank is None and not run.has("kernel_totals"):
        return None
    return _times(run, (choice, run.rank_with("kernel_totals", rank, "operator times.")))


@per_choice
def _times(run: RunData, asked: tuple[GraphChoice, int]) -> Times | None:
    choice, rank = asked
    outline = outline_of(run, choice)
    totals = summed(gathered(run.ranks[rank], "kernel_totals"), ["name"], ["total_ns"]).to_pylist()
    measured: dict[str, int] = {row["name"] or "": row["total_ns"] or 0 for row in totals}
    matches = match_names(outline.operators, measured)
    if not any(matches.candidates.values()):
        return None
    times = Times(rank, sum(measured.values()), matches.numbers_agree)
    shown = {node.row.key: node for node in outline.graph.nodes.values() if node.row and node.kind == "operator"}
    # Names with the same candidates are handed the same list.
    groups: dict[int, list[str]] = defaultdict(list)
    for name, candidates in matches.candidates.items():
        groups[id(candidates)].append(name)
    for names in groups.values():
        nodes = _nodes_of(matches.candidates[names[0]], shown)
        if nodes and (len(nodes) > 1 or len(names) == 1 or matches.numbers_agree):
            _place(times, nodes, sum(measured[name] for name in names))
        else:
            for name in names:
                if scope := _scope_named_in(outline.graph, name):
                    times.add(scope, measured[name])
    return times


def _nodes_of(candidates: Sequence[ModelNodeRow], shown: dict[str, Node]) -> list[Node]:
    """None of them if simplifying has hidden one, since the time may be that one's."""
    nodes = [shown[row.key] for row in candidates if row.key in shown]
    return nodes if len(nodes) == len(candidates) else []


def _place(times: Times, nodes: Sequence[Node], time_ns: int) -> None:
    times.add(reduce(common_scope, nodes), time_ns)
    if len(nodes) > 1:
        times.shared |= dict.fromkeys(nodes, SharedTime(time_ns, len(nodes)))


def _scope_named_in(graph: Graph, name: str) -> Node | None:
    """The innermost scope in an operator's name that the graph has."""
    while name := name.rpartition("/")[0]:
        if (node := graph.nodes.get(name)) and not node.row:
            return node
    return None
