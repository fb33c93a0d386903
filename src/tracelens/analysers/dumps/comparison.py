"""Finding where two dumps first differ."""

import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.dumps.catalog import Catalog, DumpTensor
from tracelens.analysers.dumps.non_finite import NonFiniteOutput, damage_in_words, overflows_in_words, search_non_finite
from tracelens.analysers.dumps.pairs import Judgement, Pairing, TensorPair, judge, pair_rows
from tracelens.model.columns import Ints
from tracelens.model.errors import NotFoundError, ParameterError
from tracelens.model.notices import Notice
from tracelens.model.queries import Index, Query, SearchText
from tracelens.model.units import counted


class Criteria(Query):
    rtol: float = Field(
        default=1e-3,
        ge=0,
        allow_inf_nan=False,
        description="Elements differ where |left - right| > atol + rtol * |right|.",
    )
    atol: float = Field(default=1e-5, ge=0, allow_inf_nan=False)
    rank: Index | None = None
    iteration: Index | None = None
    left_file: SearchText | None = Field(default=None, description="Only this file, as the list of tensors names it.")
    right_file: SearchText | None = Field(default=None, description="With both, the operators' names need not match.")
    matching: bool = Field(default=False, description="List the pairs that agree too.")


class FirstNonFinite(NonFiniteOutput):
    side: Literal["left", "right", "both"]


class DumpComparison(BaseModel):
    verdict: Literal["same", "different", "incomplete"] = Field(
        description="`incomplete`: nothing differs, but some tensors are unpaired or cannot be read."
    )
    first_difference: TensorPair | None
    first_non_finite: FirstNonFinite | None = Field(
        description="The output of the first operator, on either side, whose inputs are finite and whose output is not."
    )
    caveats: list[str] = Field(description="Why the verdict, or what is named as first, may be wrong.")
    left: str
    right: str
    rtol: float
    atol: float
    pair_count: int
    differing_count: int
    uncompared_count: int
    by_statistics_count: int = Field(description="Pairs of which a side has recorded statistics and no values.")
    only_left_count: int
    only_right_count: int
    total: int = Field(description="Rows of `pairs`, on all pages.")
    pairs: list[TensorPair] = Field(description="Those that differ or cannot be compared, in order of execution.")
    only_left: list[DumpTensor]
    only_right: list[DumpTensor]
    left_notices: list[Notice]
    right_notices: list[Notice]


@dataclass(frozen=True)
class _Judged:
    question: tuple[object, ...]
    pairing: Pairing
    judgements: list[Judgement]


def compare_dumps(
    left: Catalog,
    right: Catalog,
    criteria: Criteria,
    rows: slice = slice(None),
    are_files: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> DumpComparison:
    """`right` is the reference. `rows` is the page of each list; `progress` counts four bytes an element."""
    left_rows, right_rows = _chosen(left, criteria, criteria.left_file), _chosen(right, criteria, criteria.right_file)
    are_files = are_files or bool(criteria.left_file and criteria.right_file)
    question = weakref.ref(right), are_files, criteria.model_dump(include=set(Criteria.model_fields) - {"matching"})
    judged = left.last_comparison
    if not isinstance(judged, _Judged) or judged.question != question:
        pairing = pair_rows(left, left_rows, right, right_rows, are_files)
        judged = _Judged(question, pairing, _judge_all(left, right, pairing, criteria, progress))
        left.last_comparison = judged
    pairing, judgements = judged.pairing, judged.judgements

    def pair(at: int) -> TensorPair:
        first, second, judgement = left.tensor(pairing.pairs[at][0]), right.tensor(pairing.pairs[at][1]), judgements[at]
        outcome = {"outcome": judgement.outcome, "detail": judgement.detail, "metrics": judgement.metrics}
        return TensorPair.model_validate(first.place() | outcome | {"left": first, "right": second})

    differing = [at for at, judgement in enumerate(judgements) if judgement.differs]
    listed = [at for at, judgement in enumerate(judgements) if criteria.matching or judgement.outcome != "same"]
    uncompared = sum(judgement.outcome == "uncompared" for judgement in judgements)
    lost = not are_files and any(notice.severity != "info" for notice in (*left.notices, *right.notices))
    is_incomplete = uncompared or pairing.only_left or pairing.only_right or lost
    verdict_if_equal: Literal["incomplete", "same"] = "incomplete" if is_incomplete else "same"
    return DumpComparison(
        verdict="different" if differing else verdict_if_equal,
        first_difference=pair(differing[0]) if differing else None,
        first_non_finite=_first_non_finite(left, left_rows, right, right_rows, pairing),
        caveats=[] if are_files else [*_caveats(left), *_caveats(right)],
        left=left.name,
        right=right.name,
        rtol=criteria.rtol,
        atol=criteria.atol,
        pair_count=len(judgements),
        differing_count=len(differing),
        uncompared_count=uncompared,
        by_statistics_count=sum(judgement.by_statistics for judgement in judgements),
        only_left_count=len(pairing.only_left),
        only_right_count=len(pairing.only_right),
        total=len(listed),
        pairs=list(map(pair, listed[rows])),
        only_left=list(map(left.tensor, pairing.only_left[rows])),
        only_right=list(map(right.tensor, pairing.only_right[rows])),
        left_notices=list(left.notices),
        right_notices=list(right.notices),
    )


def _caveats(catalog: Catalog) -> Iterator[str]:
    doubt = "The first difference, NaN or infinity may lie there."
    if len(unreadable := np.flatnonzero(catalog.is_unreadable)):
        first = catalog.tensor(int(unreadable[0]))
        yield f"{catalog.name}: {counted(len(unreadable), 'tensor')} cannot be read, first {first.label}. {doubt}"
    if damage := damage_in_words(catalog):
        yield f"{catalog.name}: {damage} {doubt}"
    if overflows := overflows_in_words(catalog):
        yield f"{catalog.name}: {overflows}"


def _chosen(catalog: Catalog, criteria: Criteria, file: str | None) -> Ints:
    filters = {"rank": criteria.rank, "iteration": criteria.iteration, "file": file}
    if not len(rows := np.flatnonzero(catalog.where(**filters))):
        asked = " and ".join(f"{name} {value}" for name, value in filters.items() if value is not None)
        chosen = f" of {asked}" if asked else ""
        raise NotFoundError(f"{catalog.name} has no dumped tensor{chosen}.")
    return rows


def _judge_all(
    left: Catalog, right: Catalog, pairing: Pairing, criteria: Criteria, progress: Callable[[int, int], None]
) -> list[Judgement]:
    if not pairing.pairs:
        raise ParameterError(
            f"No tensor of {left.name} has a partner in {right.name}. The first are "
            f"{left.tensor(pairing.only_left[0]).label} and {right.tensor(pairing.only_right[0]).label}."
        )
    shapes = left.table["shape"].to_pylist()
    sizes = [4 * math.prod(shapes[row] or ()) for row, _ in pairing.pairs]
    done, total, judgements = 0, sum(sizes), []
    for (left_row, right_row), size in zip(pairing.pairs, sizes, strict=True):
        judgements.append(judge(left, left_row, right, right_row, criteria.rtol, criteria.atol))
        progress(done := done + size, total)
    return judgements


def _first_non_finite(
    left: Catalog, left_rows: Ints, right: Catalog, right_rows: Ints, pairing: Pairing
) -> FirstNonFinite | None:
    first = search_non_finite(left, left_rows).first_non_finite
    second = search_non_finite(right, right_rows).first_non_finite
    if not (first and second):
        found = first or second
        return FirstNonFinite(**dict(found), side="left" if first else "right") if found else None
    row, other = left.row_of(first.id), right.row_of(second.id)
    # The place of the right one among the left's rows: that of its partner, or of the last pair before it.
    place = max((pair for pair in pairing.pairs if pair[1] <= other), key=lambda pair: pair[1], default=(-1, -1))
    if place == (row, other):
        return FirstNonFinite(**dict(first), side="both")
    return (
        FirstNonFinite(**dict(first), side="left") if row <= place[0] else FirstNonFinite(**dict(second), side="right")
    )
