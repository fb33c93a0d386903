"""Which dumped tensors a watchpoint is about, and what each of them was an iteration earlier."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from tracelens.analysers.dumps.catalog import Catalog
from tracelens.analysers.watchpoints.conditions import AllZero, Initialization, Watchpoint
from tracelens.model.columns import Ints, Mask, where_text
from tracelens.model.schemas.dumps import comparable_name
from tracelens.model.vocabulary import tensors as names
from tracelens.model.vocabulary.host import leaves_output_uninitialised

_IDENTITY = ["rank", "device", "graph", "op_name", "direction", "slot"]


class Selector:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        is_output = catalog.where(direction="output")
        self._is_parameter = self._typed(names.is_parameter_type)
        is_gradient = self._named(names.is_gradient_name) | self._typed(names.is_gradient_type)
        self._of_role = {
            "weight": self._weights(),
            # An input is another operator's output, and would be hit twice.
            "tensor": is_output & ~self._typed(leaves_output_uninitialised),
            "gradient": is_output & is_gradient,
            "activation": is_output & ~is_gradient & self._typed(names.is_activation_type),
        }
        # For each weight, its row in the iteration dumped before, or -1.
        self.earlier = self._earlier_rows(np.flatnonzero(self._of_role["weight"]))

    def rows_of(self, watchpoint: Watchpoint) -> Mask:
        chosen = self._of_role[watchpoint.role] & self.filtered_by(watchpoint)
        if isinstance(watchpoint, Initialization):
            chosen &= self.earlier < 0
        if isinstance(watchpoint, AllZero) and not (watchpoint.operator or watchpoint.op_type):
            # Biases, masks, counters and fresh buffers are often zero by design.
            is_float = where_text(self._catalog.table["dtype"], lambda dtype: "float" in dtype.lower())
            chosen &= is_float & ~self._is_parameter & ~self._typed(names.is_filling_type)
        return chosen

    def filtered_by(self, watchpoint: Watchpoint) -> Mask:
        chosen = self._catalog.where(rank=watchpoint.rank, iteration=watchpoint.iteration, slot=watchpoint.slot)
        if start := watchpoint.op_type.casefold():
            chosen &= self._typed(lambda op_type: op_type.casefold().startswith(start))
        return chosen & self._catalog.mentioning(watchpoint.operator)

    def _weights(self) -> Mask:
        catalog = self._catalog
        is_weight = self._is_parameter & self._named(names.is_weight_name) & ~self._named(names.is_optimizer_state)
        # msprobe lists a module's parameters among its inputs.
        is_weight |= where_text(catalog.table["slot"], lambda slot: slot.startswith("parameters."))
        if is_weight.any():
            return is_weight
        return self._typed(names.is_update_type) & catalog.where(direction="input", slot="0")

    def _earlier_rows(self, rows: Ints) -> Ints:
        """The catalog is in order of iteration. An operator that runs twice in one is paired run by run."""
        earlier = np.full(len(self._catalog), -1)
        runs: Counter[object] = Counter()
        latest: dict[object, int] = {}
        cells = self._catalog.table.select([*_IDENTITY, "iteration"]).take(rows).to_pydict()
        for row, *identity, iteration in zip(rows.tolist(), *cells.values(), strict=True):
            runs[*identity, iteration] += 1
            key = (*identity, runs[*identity, iteration])
            earlier[row] = latest.get(key, -1)
            latest[key] = row
        return earlier

    def _typed(self, test: Callable[[str], object]) -> Mask:
        return where_text(self._catalog.table["op_type"], test)

    def _named(self, test: Callable[[str], object]) -> Mask:
        return where_text(self._catalog.table["op_name"], lambda name: test(comparable_name(name)))
