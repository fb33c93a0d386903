"""The first operator whose inputs are finite and whose output is not."""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.dumps.catalog import Catalog, DumpTensor, catalog_of
from tracelens.analysers.tensors.statistics import is_finite
from tracelens.model.columns import Ints, where_text
from tracelens.model.errors import NotRecordedError, UnreadableError
from tracelens.model.queries import Index, Query
from tracelens.model.units import counted
from tracelens.model.vocabulary.host import leaves_output_uninitialised
from tracelens.store.reader import RunData

_ALWAYS_FINITE = re.compile(r"bool|q?u?int[0-9]+").fullmatch
# Opening a file takes about as long as reading this much.
_BYTES_PER_FILE = 128 * 1024


class NonFiniteOutput(DumpTensor):
    """An output that holds NaN or an infinity."""

    finite_inputs: int
    unknown_inputs: int = Field(description="Inputs that were dumped but cannot be read.")
    detail: str


class NonFiniteSearch(BaseModel):
    first_non_finite: NonFiniteOutput | None = Field(description="The first one whose operator had finite inputs.")
    first_inherited: DumpTensor | None = Field(
        description="The first non-finite input of an earlier operator with a non-finite output: "
        "it was made by something that was not dumped, or is meant, as in a mask."
    )
    unknown_outputs: int = Field(description="Outputs skipped as unreadable. A lost file counts as one.")
    is_complete: bool = Field(description="False if the search stopped at its limit of bytes to read.")
    caveats: list[str] = Field(description="Why the answer may not be the whole truth. Show them beside it.")


class NonFiniteQuery(Query):
    rank: Index | None = None
    iteration: Index | None = None


@analyser("dumps/non-finite", needs=("dump_tensors",))
def dump_non_finite(run: RunData, query: NonFiniteQuery) -> NonFiniteSearch:
    """The first operator whose inputs are finite and whose output is not. This reads the outputs up to it."""
    catalog = catalog_of(run)
    return search_non_finite(catalog, np.flatnonzero(catalog.where(rank=query.rank, iteration=query.iteration)))


def search_non_finite(catalog: Catalog, rows: Ints, budget_bytes: float = math.inf) -> NonFiniteSearch:
    search = NonFiniteSearch(
        first_non_finite=None, first_inherited=None, unknown_outputs=0, is_complete=True, caveats=[]
    )
    passed_over = _search(search, catalog, rows, budget_bytes)
    lost_files = {notice.file for notice in catalog.unlisted_damage if notice.severity == "error"}
    search.unknown_outputs = len(passed_over) + len(lost_files)
    is_found = search.first_non_finite or search.first_inherited
    doubt = "The first NaN or infinity may lie there instead." if is_found else "NaN or infinity may lie there."
    if unreadable := [row for row in passed_over if catalog.cell("problem", row) or catalog.cell("locator", row)]:
        outputs = counted(len(unreadable), "earlier output" if search.first_non_finite else "output")
        search.caveats.append(f"{outputs} cannot be read, first {catalog.tensor(unreadable[0]).label}. {doubt}")
    if damage := damage_in_words(catalog):
        search.caveats.append(f"{damage} {doubt}")
    if overflows := overflows_in_words(catalog):
        search.caveats.append(f"{overflows} An overflow can saturate, and then leaves no NaN or infinity.")
    return search


def damage_in_words(catalog: Catalog) -> str | None:
    files = list(dict.fromkeys(notice.file or catalog.name for notice in catalog.unlisted_damage))
    if not files:
        return None
    others = f" and {counted(len(files) - 1, 'other file')}" if len(files) > 1 else ""
    return f"Part of the dump is cut short or cannot be read, in {files[0]}{others}."


def overflows_in_words(catalog: Catalog) -> str | None:
    return f"The device recorded {counted(catalog.overflow_count, 'overflow')}." if catalog.overflow_count else None


def _search(search: NonFiniteSearch, catalog: Catalog, rows: Ints, budget_bytes: float) -> list[int]:
    """Fills in what it finds, and returns the outputs on its way of which nothing is known."""
    passed_over: list[int] = []
    is_output = catalog.where(direction="output")
    can_fail = is_output & ~where_text(catalog.table["dtype"], _ALWAYS_FINITE)
    can_fail &= ~where_text(catalog.table["op_type"], leaves_output_uninitialised)
    for execution in catalog.executions(rows):
        for row in (row for row in execution if can_fail[row]):
            budget_bytes -= _cost(catalog, row)
            if budget_bytes < 0:
                search.is_complete = False
                return passed_over
            verdict = _finiteness(catalog, row)
            if verdict is None:
                passed_over.append(row)
            if verdict is False:
                inputs = {other: _finiteness(catalog, other) for other in execution if not is_output[other]}
                bad = [other for other, finite in inputs.items() if finite is False]
                if not bad:
                    search.first_non_finite = _origin(catalog.tensor(row), list(inputs.values()))
                    return passed_over
                search.first_inherited = search.first_inherited or catalog.tensor(bad[0])
                break
    return passed_over


def _cost(catalog: Catalog, row: int) -> int:
    """Four bytes an element, even if the answer is cached, so that a repeated search stops at the same place."""
    if catalog.cell("locator", row) is None:
        return 0
    return max(4 * int(math.prod(catalog.cell("shape", row) or ())), _BYTES_PER_FILE)


def _finiteness(catalog: Catalog, row: int) -> bool | None:
    if row not in catalog.finiteness:
        verdict = True if _ALWAYS_FINITE(catalog.cell("dtype", row) or "") else catalog.cell("is_finite", row)
        with contextlib.suppress(UnreadableError, NotRecordedError):
            verdict = is_finite(catalog.values(row))
        catalog.finiteness[row] = verdict
    return catalog.finiteness[row]


def _origin(tensor: DumpTensor, inputs: Sequence[bool | None]) -> NonFiniteOutput:
    finite, unknown = inputs.count(True), inputs.count(None)
    if unknown:
        detail = f"{unknown} of its {len(inputs)} inputs cannot be read, and the others are finite."
    else:
        detail = "Its inputs are finite." if inputs else "None of its inputs was dumped."
    if tensor.may_hold_padding:
        detail += " The value may lie in the device's padding, which could not be cut off."
    return NonFiniteOutput(**dict(tensor), finite_inputs=finite, unknown_inputs=unknown, detail=detail)
