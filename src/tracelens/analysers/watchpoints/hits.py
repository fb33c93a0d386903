"""Holding watchpoints against a dump."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.dumps.catalog import Catalog, DumpTensor, catalog_of
from tracelens.analysers.dumps.non_finite import damage_in_words
from tracelens.analysers.dumps.overflows import Overflow, overflows_of
from tracelens.analysers.memo import per_run
from tracelens.analysers.watchpoints.conditions import (
    RECOMMENDED,
    DeviceOverflow,
    NotFinite,
    Watchpoint,
    parse_watchpoint,
)
from tracelens.analysers.watchpoints.measures import Measured, Reason, UncheckedError
from tracelens.analysers.watchpoints.selection import Selector
from tracelens.model.queries import Index, Page, PageQuery, SearchText
from tracelens.model.schemas.dumps import comparable_name
from tracelens.model.tensors import Number
from tracelens.model.units import counted
from tracelens.store.reader import RunData

_PASSES = {"gt": (operator.gt, "above"), "lt": (operator.lt, "below"), "ge": (operator.ge, "at least")}
# Paging through one answer must not read the dump again.
_ANSWERS_KEPT = 4


class Breach(BaseModel):
    parameter: str
    limit: float
    actual: Number


class Hit(BaseModel):
    watchpoint: int = Field(description="Its place in `watchpoints`.")
    condition: str
    tensor: DumpTensor | None = Field(description="Null for an overflow record whose operator was not dumped.")
    previous: DumpTensor | None = Field(description="For a weight: itself in the iteration dumped before.")
    breaches: list[Breach]
    detail: str


class WatchpointOutcome(BaseModel):
    watchpoint: str = Field(description="As it was given.")
    condition: str
    checked: int = Field(description="Tensors, or for `operator_overflow` records.")
    hits: int
    unchecked: dict[Reason, int] = Field(description="Tensors that it is about but could not judge, by the reason.")


class Watchpoints(Page[Hit]):
    verdict: Literal["hit", "clear", "nothing_checked"]
    watchpoints: list[WatchpointOutcome]
    caveats: list[str] = Field(description="Why there may be more hits. Show them beside the verdict.")


def _parses(text: str) -> str:
    parse_watchpoint(text)
    return text


class WatchpointsQuery(PageQuery):
    watch: list[Annotated[SearchText, AfterValidator(_parses)]] = Field(
        default=[],
        max_length=100,
        description="CONDITION[,NAME=VALUE...]. May be repeated. Default: the recommended set.",
        examples=[["tensor_too_large,max_gt=100"]],
    )
    watchpoint: Index | None = Field(default=None, description="List only the hits of this one, counted from 0.")


@dataclass(frozen=True)
class _Found:
    """A hit, before its tensors are described."""

    watchpoint: int
    row: int
    earlier: int
    breaches: list[Breach]


@dataclass
class _Tally:
    checked: int = 0
    hits: int = 0
    unchecked: Counter[Reason] = field(default_factory=Counter)


@analyser("watchpoints", needs=("dump_tensors", "dump_overflows"))
def watchpoints(run: RunData, query: WatchpointsQuery) -> Watchpoints:
    """The dumped tensors that meet a condition, in order of execution. This reads all that the conditions are about."""
    return hits_of(run, query.watch, query.rows, query.watchpoint)


def hits_of(run: RunData, texts: Sequence[str], rows: slice, only: int | None = None) -> Watchpoints:
    catalog, chosen = catalog_of(run), tuple(texts) or RECOMMENDED
    given = [parse_watchpoint(text) for text in chosen]
    found, tallies = _checker(run)(chosen)
    recorded = [
        _overflow_hit(number, record)
        for number, watchpoint in enumerate(given)
        if isinstance(watchpoint, DeviceOverflow)
        for record in overflows_of(run, watchpoint.rank, watchpoint.iteration)
        if _is_about(watchpoint, record)
    ]
    records = Counter(hit.watchpoint for hit in recorded)
    outcomes = [
        WatchpointOutcome(
            watchpoint=text,
            condition=watchpoint.condition,
            checked=tally.checked + records[number],
            hits=tally.hits + records[number],
            unchecked=tally.unchecked,
        )
        for number, (text, watchpoint, tally) in enumerate(zip(chosen, given, tallies, strict=True))
    ]
    all_hits: list[Hit | _Found] = [*recorded, *found]
    listed = [hit for hit in all_hits if only in (None, hit.watchpoint)]
    return Watchpoints(
        items=[hit if isinstance(hit, Hit) else _described(hit, given, catalog) for hit in listed[rows]],
        total=len(listed),
        verdict=_verdict(outcomes),
        watchpoints=outcomes,
        caveats=list(_caveats(catalog, outcomes, are_users=bool(texts))),
    )


@per_run
def _checker(run: RunData) -> Callable[[tuple[str, ...]], tuple[list[_Found], list[_Tally]]]:
    return lru_cache(_ANSWERS_KEPT)(partial(_check, catalog_of(run)))


def _check(catalog: Catalog, texts: tuple[str, ...]) -> tuple[list[_Found], list[_Tally]]:
    selector, tallies, found = Selector(catalog), [_Tally() for _ in texts], []
    given = [parse_watchpoint(text) for text in texts]
    is_about = np.array([selector.rows_of(each) & (not isinstance(each, DeviceOverflow)) for each in given])
    for row in np.flatnonzero(is_about.any(axis=0)).tolist():
        earlier = int(selector.earlier[row])
        tensor = Measured(catalog, row, earlier)
        for number in np.flatnonzero(is_about[:, row]).tolist():
            try:
                breaches = _breaches(tensor, given[number])
            except UncheckedError as unchecked:
                tallies[number].unchecked[unchecked.reason] += 1
                continue
            tallies[number].checked += 1
            if breaches:
                tallies[number].hits += 1
                found.append(_Found(number, row, earlier, breaches))
    return found, tallies


def _breaches(tensor: Measured, watchpoint: Watchpoint) -> list[Breach]:
    """One limit that is passed makes a hit, even where another cannot be judged."""
    if isinstance(watchpoint, NotFinite):
        count = tensor.measure("non_finite_count", watchpoint)
        return [Breach(parameter="non_finite_count_gt", limit=0, actual=count)] if count else []
    breaches, doubt = [], None
    for parameter, limit in watchpoint.limits.items():
        name, _, comparison = parameter.rpartition("_")
        try:
            actual = tensor.measure(name, watchpoint)
        except UncheckedError as unchecked:
            doubt = unchecked
            continue
        if _PASSES[comparison][0](actual, limit):
            breaches.append(Breach(parameter=parameter, limit=limit, actual=actual))
    if doubt and not breaches:
        raise doubt
    return breaches


def _described(found: _Found, given: Sequence[Watchpoint], catalog: Catalog) -> Hit:
    return Hit(
        watchpoint=found.watchpoint,
        condition=given[found.watchpoint].condition,
        tensor=catalog.tensor(found.row),
        previous=catalog.tensor(found.earlier) if found.earlier >= 0 else None,
        breaches=found.breaches,
        detail=" ".join(map(_in_words, found.breaches)),
    )


def _in_words(breach: Breach) -> str:
    name, _, comparison = breach.parameter.rpartition("_")
    if name != "non_finite_count":
        return f"{name} is {breach.actual:.6g}, {_PASSES[comparison][1]} {breach.limit:g}."
    if math.isnan(breach.actual):
        return "Its statistics show NaN or an infinity."
    return f"NaN or an infinity in {counted(int(breach.actual), 'element')}."


def _is_about(watchpoint: Watchpoint, record: Overflow) -> bool:
    op_type, name = (record.op_type or "").casefold(), comparable_name(record.op_name or "").casefold()
    part = comparable_name(watchpoint.operator).casefold()
    return op_type.startswith(watchpoint.op_type.casefold()) and (part in name or part in op_type)


def _overflow_hit(number: int, record: Overflow) -> Hit:
    return Hit(
        watchpoint=number,
        condition="operator_overflow",
        tensor=record.tensors[-1] if record.tensors else None,
        previous=None,
        breaches=[],
        detail=f"The device's unit {record.unit} overflowed in task {record.task_id}.",
    )


def _verdict(outcomes: Sequence[WatchpointOutcome]) -> Literal["hit", "clear", "nothing_checked"]:
    if any(outcome.hits for outcome in outcomes):
        return "hit"
    # Where no overflow happened, there is no record to check.
    asks_only_records = all(outcome.condition == "operator_overflow" for outcome in outcomes)
    return "clear" if asks_only_records or any(outcome.checked for outcome in outcomes) else "nothing_checked"


def _caveats(catalog: Catalog, outcomes: Sequence[WatchpointOutcome], *, are_users: bool) -> Iterator[str]:
    if damage := damage_in_words(catalog):
        yield damage
    if unreadable := max(outcome.unchecked.get("unreadable", 0) for outcome in outcomes):
        yield f"{counted(unreadable, 'tensor')} could not be read."
    if any("no_values" in outcome.unchecked for outcome in outcomes):
        yield "Some conditions need values, and the dump has only statistics for some tensors."
    for outcome in outcomes if are_users else ():
        if not outcome.checked and outcome.condition != "operator_overflow":
            yield f"{outcome.watchpoint} was checked on no tensor."
