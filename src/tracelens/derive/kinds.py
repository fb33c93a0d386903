"""What each span and kernel is."""

import re

import numpy as np

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import ints, nullable, where_text, whole
from tracelens.model.drafts import lanes_of, set_column
from tracelens.model.intervals import Union
from tracelens.model.tables import Kind
from tracelens.model.units import share
from tracelens.model.vocabulary.collectives import is_collective_operator
from tracelens.model.vocabulary.kernels import is_collective_kernel, is_torch_kernel
from tracelens.model.vocabulary.places import is_ascend_lane, kind_of_category
from tracelens.model.vocabulary.spans import span_kinds

_MUCH_TIME = 0.05


def classify(tables: Derivation) -> None:
    """Spans without a kind get one. Work with a collective's name communicates, whichever core runs it."""
    if "spans" in tables and "kind" not in tables.as_given("spans").column_names:
        set_column(tables.draft, "spans", "kind", span_kinds(lanes_of(tables.draft), tables["spans"]))

    users_patterns = [re.compile(pattern) for pattern in tables.settings.collective_patterns]

    def communicates(name: str) -> bool:
        return is_collective_kernel(name) or any(pattern.search(name) for pattern in users_patterns)

    for name in ("spans", "kernels", "kernel_totals"):
        kinds = ints(tables[name]["kind"], Kind.COMPUTE)
        found = where_text(tables[name]["name"], communicates, among=kinds == Kind.COMPUTE)
        if found.any():
            set_column(tables.draft, name, "kind", np.where(found, np.int8(Kind.COMMUNICATION), kinds))


def classify_by_launch(tables: Derivation) -> None:
    """What a collective's own operator launches communicates, so a back end needs no row in the vocabulary."""
    spans, launches = tables["spans"], tables.launches
    kinds = ints(spans["kind"])
    operators = whole(spans["name"]).take(nullable(launches.operator, -1))
    found = where_text(operators, is_collective_operator, among=kinds[launches.work] == Kind.COMPUTE)
    found &= ~where_text(whole(spans["name"]).take(launches.work), is_torch_kernel, among=found)
    if found.any():
        kinds = kinds.copy()
        kinds[launches.work[found]] = Kind.COMMUNICATION
        set_column(tables.draft, "spans", "kind", kinds)


def note_unknown_categories(tables: Derivation) -> None:
    """Such spans are drawn, but counted nowhere. If they are a device's work, it looks idle."""
    spans = tables["spans"]
    is_other = ints(spans["kind"]) == Kind.OTHER
    # On Ascend, lanes decide.
    if not is_other.any() or any(map(is_ascend_lane, lanes_of(tables.draft))):
        return
    starts = ints(spans["start_ns"])
    ends = starts + ints(spans["duration_ns"])
    opens, closes = starts.min(keepdims=True), ends.max(keepdims=True)
    recorded_ns = int(closes[0] - opens[0])
    for category in sorted(filter(None, set(spans["category"].filter(is_other).unique().to_pylist()))):
        rows = where_text(spans["category"], category.__eq__)
        covered_ns = int(Union.of(starts[rows], ends[rows]).within(opens, closes)[0])
        if kind_of_category(category) is None and covered_ns > _MUCH_TIME * recorded_ns:
            message = (
                f"The category {category[:100]} is unknown, and fills {share(covered_ns, recorded_ns)} of the "
                "recording. It is not counted, so if it is device work, the device is less idle than shown."
            )
            tables.notices.add("unknown_category", "warning", message, tables.source, int(rows.sum()))
