"""Which of the model's operators lie on either side of those that only move values."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracelens.model.schemas.strategy import StrategyOperatorRow
from tracelens.model.vocabulary import graph_operators as names


@dataclass(frozen=True)
class Neighbours:
    """All by operators' keys. A producer can also be the name of a parameter."""

    of_model: set[str]
    producer: dict[str, str]
    consumer: dict[str, str]


def neighbours_of(rows: Sequence[StrategyOperatorRow]) -> Neighbours:
    """An operator follows its inputs, so one pass forwards finds the producers, and one backwards the consumers."""
    by_key = {row.key: row for row in rows}
    of_model = {row.key for row in rows if _is_of_model(row)}
    producer: dict[str, str] = {}
    for row in rows:
        source = row.inputs[0] if row.inputs else None
        if row.key in of_model or source is None or _unpacks_many(row, by_key):
            continue
        is_parameter = source not in by_key and not source.isdecimal()
        if source in of_model or is_parameter:
            producer[row.key] = source
        elif source in producer:
            producer[row.key] = producer[source]

    consumer: dict[str, str] = {}
    for row in reversed(rows):
        user = row.key if row.key in of_model else consumer.get(row.key)
        if user is None or _unpacks_many(row, by_key):
            continue
        # The other inputs of a Depend or a Load only say what must run first.
        uses_first_only = names.is_plumbing_type(row.type) and not names.is_tuple_maker(row.type)
        for source in row.inputs[:1] if uses_first_only else row.inputs:
            consumer[source] = user
    return Neighbours(of_model, producer, consumer)


def _is_of_model(row: StrategyOperatorRow) -> bool:
    only_moves = (names.is_communication_type, names.is_plumbing_type, names.is_ordering_type)
    return names.purpose_of_instance(row.instance) is None and not any(test(row.type) for test in only_moves)


def _unpacks_many(row: StrategyOperatorRow, by_key: dict[str, StrategyOperatorRow]) -> bool:
    """Which part of a tuple of several values is taken is not recorded, so the trail ends there."""
    source = by_key.get(row.inputs[0]) if row.inputs else None
    return names.is_tuple_reader(row.type) and source is not None and names.is_tuple_maker(source.type)
