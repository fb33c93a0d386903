"""One recording while its tables are derived."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tracelens.derive.span_tree import SpanTree, span_tree
from tracelens.model.columns import Ints, ints, is_any
from tracelens.model.drafts import RecordingDraft, table_of
from tracelens.model.notices import NoticeLog
from tracelens.model.settings import Settings
from tracelens.model.tables import DEVICE_WORK, Columns, Kind, make_table


@dataclass(frozen=True)
class Launches:
    """Rows of `spans`: device work, the call that launched it, and the operator around that call or -1."""

    work: Ints
    call: Ints
    operator: Ints

    def call_of(self, rows: Ints) -> Ints:
        """For rows of device work, the call that launched each, or -1."""
        return self._of_work(rows, self.call)

    def operator_of(self, rows: Ints) -> Ints:
        return self._of_work(rows, self.operator)

    def _of_work(self, rows: Ints, values: Ints) -> Ints:
        by_row = np.full(max(rows.max(initial=0), self.work.max(initial=0)) + 1, -1, np.int32)
        by_row[self.work] = values
        return by_row[rows].astype(np.int64)


@dataclass
class Derivation:
    """`tables[name]` has all the table's columns, and is empty if there is none. Empty tables are not kept."""

    draft: RecordingDraft
    settings: Settings
    notices: NoticeLog
    source: str

    def __contains__(self, name: str) -> bool:
        return name in self.draft.tables

    def __getitem__(self, name: str) -> pa.Table:
        return table_of(self.draft, name)

    def __setitem__(self, name: str, columns: Columns | pa.Table) -> None:
        self.draft.tables.pop(name, None)
        if len(table := make_table(name, columns)):
            self.draft.tables[name] = table

    def as_given(self, name: str) -> pa.Table:
        """The table without the columns that its loader left out."""
        return make_table(name, self.draft.tables[name])

    @cached_property
    def tree(self) -> SpanTree:
        return span_tree(self["spans"])

    @cached_property
    def launches(self) -> Launches:
        work, call = ints(self["launches"]["work"]), ints(self["launches"]["call"])
        is_operator = ints(self["spans"]["kind"]) == Kind.OPERATOR
        return Launches(work, call, self.tree.innermost(call, is_operator))

    @cached_property
    def work_ns(self) -> Ints:
        """For each launch, the device time that it took. A wait that is drawn on the device takes none."""
        spans, work = self["spans"], self.launches.work
        return np.where(is_any(ints(spans["kind"])[work], DEVICE_WORK), ints(spans["duration_ns"])[work], 0)

    @cached_property
    def launched_ns(self) -> Ints:
        """For each span, the device time that was launched inside it."""
        return self.tree.summed_upwards(self.launches.call, self.work_ns)
