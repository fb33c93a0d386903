"""What MindSpore's summary files and TensorBoard's event files share: events of tagged values."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tracelens.loaders.base import Source
from tracelens.loaders.training.record_files import RecordLoader, Rows
from tracelens.loaders.training.restart_log import RestartLog
from tracelens.loaders.training.scalar_layouts import ScalarLayouts, ScalarRows
from tracelens.model.columns import text_column
from tracelens.model.errors import UnreadableError
from tracelens.model.payloads import Payload
from tracelens.model.tensors import MAX_AXES
from tracelens.readers.protobuf import Schema, text
from tracelens.readers.records import Block, read_record

Floats = NDArray[np.float64]
# A count beyond this is no longer exact as a float, and a sum of such counts could overflow.
_MOST_IN_BUCKET = 2**53
_MOST_ELEMENTS = 2**40


@dataclass(frozen=True)
class Logged:
    """Where and when one value was logged."""

    rows: Rows
    tag: str
    step: int
    wall_time_s: float
    locator: str

    def add(self, table: str, /, **cells: object) -> None:
        self.rows.add(table, tag=self.tag, step=self.step, wall_time_s=self.wall_time_s, **cells)

    def add_image(self, width: int | None, height: int | None, count: int = 1) -> None:
        self.add("images", width=width or None, height=height or None, count=count, locator=self.locator)

    def add_tensor(self, dtype: str, shape: Sequence[int]) -> None:
        self.add("summary_tensors", dtype=dtype, shape=list(shape), locator=self.locator)

    def add_histogram(
        self,
        buckets: tuple[Floats, Floats, Floats],
        extremes: tuple[float, float] | None,
        total: float | None,
        non_finite: tuple[int, int, int] | tuple[None, None, None] = (None, None, None),
    ) -> None:
        """`buckets` are lefts, rights and counts; `non_finite` counts NaN, then positive and negative infinity."""
        lefts, rights, counts = (part[buckets[2] != 0] for part in buckets)
        if not (np.isfinite([lefts, rights]) & (lefts <= rights) & (counts > 0) & (counts < _MOST_IN_BUCKET)).all():
            raise UnreadableError("a bucket has edges or a count that no histogram can have")
        order = np.lexsort((rights, lefts))
        if len(counts) and not (extremes and -math.inf < extremes[0] <= extremes[1] < math.inf):
            extremes = lefts.min(), rights.max()
        low, high = extremes if extremes and len(counts) else (None, None)
        self.add(
            "histograms",
            min=low,
            max=high,
            sum=total if len(counts) else None,
            nan_count=non_finite[0],
            positive_infinity_count=non_finite[1],
            negative_infinity_count=non_finite[2],
            lefts=lefts[order],
            rights=rights[order],
            counts=counts[order],
        )

    def skip(self, what: str) -> None:
        file = self.rows.file
        file.notices.add("summary_not_shown", "info", f"TraceLens does not show {what}.", file.name)


def element_count(shape: Sequence[int]) -> int:
    if len(shape) > MAX_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        raise UnreadableError("a tensor has a shape that no array can have")
    return math.prod(shape)


def _folder_of(rows: Rows) -> str:
    """It begins each tag: a rank's folder has curves of its own, which are no restart of another's."""
    return rows.file.name[: rows.file.name.rfind("/") + 1]


class EventLoader(RecordLoader):
    messages: ClassVar[Schema]

    @abstractmethod
    def scalar_of(self, value: Any) -> float | None:
        """The number, if the value is a scalar. This must depend on nothing else. Raises UnreadableError."""

    @abstractmethod
    def add_value(self, value: Any, logged: Logged) -> None:
        """Take a value that is no scalar. Raises UnreadableError."""

    @abstractmethod
    def payload_of(self, value: Any, index: int) -> Payload:
        """The tensor of a value, or its image with this index."""

    def add_graph(self, payload: bytes, offset: int, rows: Rows) -> None:
        """Take the graph that lies at this offset of the file. Raises UnreadableError."""
        rows.file.draft.facts["graph"] = "recorded, not read"

    def declares_restart(self, event: Any) -> bool:
        """Whether the event voids what was logged from its step on."""
        return False

    def tag_of(self, value: Any) -> str:
        return text(value.tag)

    def fetch(self, source: Source, locator: str) -> Payload:
        offset, checksum, value, *index = map(int, locator.split(":"))
        with source.files[0].path.open("rb") as stream:
            event = self.messages.parse("Event", read_record(stream, offset, checksum))
        return self.payload_of(event.summary.value[value], index[0] if index else 0)

    def decode(self, blocks: Iterator[Block], rows: Rows) -> None:
        folder = _folder_of(rows)
        codes: dict[str, int] = {}
        layouts = ScalarLayouts(self._only_scalars, lambda tag: codes.setdefault(folder + tag, len(codes)))
        columns: dict[str, list[NDArray[Any]]] = {field.name: [] for field in fields(ScalarRows)[1:]}
        restarts = RestartLog(rows)
        for block in blocks:
            found = layouts.decode(block)
            is_left = np.ones(len(block.starts), np.bool_)
            for part in found:
                is_left[part.records] = False
            found += self._decode_each(block, np.flatnonzero(is_left).tolist(), rows, restarts, codes)
            restarts.end_block([part.records for part in found])
            if found:
                order = np.argsort(np.concatenate([part.records for part in found]), kind="stable")
                for name, parts in columns.items():
                    parts.append(np.concatenate([getattr(part, name) for part in found])[order])
        restarts.end_pass()
        if columns["tags"]:
            rows.file.draft.tables["scalars"] = {
                "tag": text_column(np.concatenate(columns.pop("tags")), list(codes)),
                "step": np.concatenate(columns.pop("steps")),
                "wall_time_s": np.concatenate(columns.pop("wall_times")),
                "value": np.concatenate(columns.pop("values")),
            }

    def _decode_each(
        self, block: Block, records: list[int], rows: Rows, restarts: RestartLog, codes: dict[str, int]
    ) -> list[ScalarRows]:
        folder = _folder_of(rows)
        scalars: list[tuple[int, int, int, float, float]] = []
        for record in records:
            with rows.reading("A record"):
                event = self.messages.parse("Event", block.payload(record))
                if event.HasField("graph"):
                    self.add_graph(event.graph, block.offset + int(block.starts[record]), rows)
                if self.declares_restart(event):
                    restarts.note(record, event.step)
                step, wall_time = event.step, event.wall_time if event.HasField("wall_time") else math.nan
                for number, value in enumerate(event.summary.value):
                    tag = folder + self.tag_of(value)
                    try:
                        if (scalar := self.scalar_of(value)) is not None:
                            scalars.append((record, codes.setdefault(tag, len(codes)), step, wall_time, scalar))
                        else:
                            self.add_value(
                                value, Logged(rows, tag, step, wall_time, f"{block.locator(record)}:{number}")
                            )
                    except UnreadableError as error:
                        rows.skipped(f"A value of {tag[:200]}", error)
        types = np.int64, np.int32, np.int64, np.float64, np.float64
        return [ScalarRows(*map(np.array, zip(*scalars, strict=True), types))] if scalars else []

    def _only_scalars(self, body: bytes) -> list[tuple[str, float]] | None:
        scalars = []
        try:
            event = self.messages.parse("Event", body)
            if [field.name for field, _ in event.ListFields()] != ["summary"]:
                return None
            for value in event.summary.value:
                if (scalar := self.scalar_of(value)) is None:
                    return None
                scalars.append((self.tag_of(value), scalar))
        except UnreadableError:
            return None
        return scalars
