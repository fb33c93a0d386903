"""What each span and kernel is."""

import re

import numpy as np

from tracelens.derive.derivation import Derivation
from tracelens.model.columns import ints, where_text
from tracelens.model.drafts import lanes_of, set_column
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.kernels import is_collective_kernel
from tracelens.model.vocabulary.spans import span_kinds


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
