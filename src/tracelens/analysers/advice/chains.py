"""Elementwise kernels that follow one another, each of which reads and writes whole tensors."""

from dataclasses import dataclass

import numpy as np

from tracelens.analysers.advice.fix import Fix, time_in_operators
from tracelens.analysers.advice.sequence import CallOrder
from tracelens.analysers.device_work.origins import Origins
from tracelens.model.columns import Groups, Mask
from tracelens.model.vocabulary.categories import is_fused_kernel
from tracelens.model.vocabulary.frames import is_gradient_accumulation

# Casts and reductions fuse too, as in a norm written by hand, but do not make a chain.
SHORTEST_CHAIN = 4
# A long chain works on several tensors, and becomes several kernels.
_LEAST_KEPT_SHARE = 0.25


@dataclass(frozen=True)
class Chains:
    rows: Mask
    count: int
    longest: int
    fix: Fix


def elementwise_chains(origins: Origins, among: Mask, taken: Mask) -> Chains | None:
    """Fused, a chain is taken to last as long as its longest kernel at least. `taken` rows belong to other advice."""
    work, order = origins.work, CallOrder.of(origins, among)
    can_fuse = origins.categories.where(("elementwise", "copy", "reduction").__contains__) & ~taken
    can_fuse &= ~work.names.where(is_fused_kernel) & ~origins.phases.where("optimizer".__eq__)
    can_fuse &= ~origins.inside(is_gradient_accumulation).known
    is_link = can_fuse[order.rows]
    if not is_link.any():
        return None
    goes_on = is_link[1:] & is_link[:-1] & (np.diff(order.streams) == 0)
    goes_on &= np.diff(origins.phases.codes[order.rows]) == 0
    opens = np.r_[True, ~goes_on]
    chains = Groups(np.cumsum(opens) - 1, np.flatnonzero(opens))
    is_elementwise = origins.categories.where("elementwise".__eq__)[order.rows] & is_link
    is_long = chains.sum(is_elementwise.astype(np.int64)) >= SHORTEST_CHAIN
    if not is_long.any():
        return None

    rows = order.of_rows(is_long[chains.of_row])
    longest_share = chains.max(order.durations) / np.maximum(chains.sum(order.durations), 1)
    kept_share = np.maximum(longest_share, _LEAST_KEPT_SHARE)
    saved_ns = np.where(rows, work.durations * (1 - kept_share[chains.of_row][order.position]), 0.0)
    fix = Fix(saved_ns, time_in_operators(work, rows & ~order.of_rows(opens)))
    return Chains(rows, int(is_long.sum()), int(chains.count()[is_long].max()), fix)
