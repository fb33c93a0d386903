"""Which operators of a graph a name in a profile or a dump can mean.

A summary holds the graph before the back end has compiled it. Some releases then number the operators anew, and not
in the same order: MatMul-op13 may run as MatMul-op84. There a name says only the scope and the type.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tracelens.model.schemas.dumps import comparable_name
from tracelens.model.schemas.model_graph import ModelNodeRow
from tracelens.model.vocabulary.graph_operators import without_number


@dataclass(frozen=True)
class Matches:
    numbers_agree: bool
    # For each name. Empty for an operator that the compiler added, or one of another model.
    candidates: dict[str, Sequence[ModelNodeRow]]


def match_names(operators: Sequence[ModelNodeRow], names: Collection[str]) -> Matches:
    """Give all the names that were recorded: together they show whether their numbers are the graph's."""
    numbered: dict[str, list[ModelNodeRow]] = defaultdict(list)
    unnumbered: dict[str, list[ModelNodeRow]] = defaultdict(list)
    for row in operators:
        # Some files have names without their scopes.
        for spelling in {comparable_name(row.name), comparable_name(row.name.rpartition("/")[2])}:
            numbered[spelling].append(row)
            unnumbered[without_number(spelling)].append(row)
    spellings = {name: comparable_name(name) for name in names}
    alike = [each for each in spellings.values() if without_number(each) in unnumbered]
    if 2 * sum(each in numbered for each in alike) > len(alike):
        return Matches(True, {name: numbered.get(each, ()) for name, each in spellings.items()})
    return Matches(False, {name: unnumbered.get(without_number(each), ()) for name, each in spellings.items()})
