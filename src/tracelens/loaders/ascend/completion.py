"""What follows from one device's tables, whichever files they came from."""

import re
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from tracelens.derive.kernels import kernels_from_spans
from tracelens.loaders.ascend.communication import add_communication
from tracelens.loaders.ascend.drafts import arguments_of, set_column, table_of
from tracelens.loaders.ascend.iterations import (
    Iteration,
    add_iterations,
    number_kernels,
    time_each_iteration,
    timeline_iterations,
)
from tracelens.loaders.ascend.kernel_table import SCOPED_NAME, with_types
from tracelens.model.columns import ints, is_any, where_text
from tracelens.model.drafts import RecordingDraft
from tracelens.model.tables import DEVICE_WORK, Kind, make_table


class _Task(msgspec.Struct, gc=False):
    core: str = msgspec.field(default="", name="Task Type")


def complete(draft: RecordingDraft, iterations: Iterable[Iteration] = (), *, by_iteration: bool = False) -> None:
    """`by_iteration` says that each iteration was exported by itself."""
    in_graph_mode = add_iterations([*iterations, *timeline_iterations(draft)], draft)
    if "kernels" not in draft.tables and draft.has_device_spans:
        _add_graph_kernels(draft, in_graph_mode)
    number_kernels(draft)
    if by_iteration:
        time_each_iteration(draft)
    add_communication(draft)


def mark_collectives(draft: RecordingDraft, patterns: Sequence[str]) -> None:
    """Kernels that match one of the user's patterns communicate, whichever core runs them."""
    searches = [re.compile(pattern).search for pattern in patterns]
    for name in draft.tables.keys() & {"spans", "kernels", "kernel_totals"} if searches else ():
        table = table_of(draft, name)
        kinds = ints(table["kind"])
        named = where_text(table["name"], lambda kernel: any(search(kernel) for search in searches))
        set_column(draft, name, "kind", np.where(named & (kinds == Kind.COMPUTE), np.int8(Kind.COMMUNICATION), kinds))


def _add_graph_kernels(draft: RecordingDraft, in_graph_mode: bool) -> None:
    """A graph's kernels have no operator on the host: their names give the type, and their own time the step."""
    spans = table_of(draft, "spans")
    is_work = is_any(ints(spans["kind"]), DEVICE_WORK)
    if not in_graph_mode and not (is_work & where_text(spans["name"], SCOPED_NAME)).any():
        return
    work = spans.filter(is_work)
    unlaunched = dict.fromkeys(("work", "call", "operator"), np.zeros(0, np.int64))
    found = kernels_from_spans(work, table_of(draft, "lanes"), unlaunched, table_of(draft, "step_marks"))
    kernels = make_table("kernels", {name: found[name] for name in found.keys() - {"type"}})
    # The other task types in a timeline are unreliable.
    cores = ["AI_CPU" if task.core == "AI_CPU" else None for task in arguments_of(draft, work, _Task)]
    draft.tables["kernels"] = with_types(kernels).append_column("core", pa.array(cores, pa.string()))
