"""An optimizer that updates the weights in many passes."""

from dataclasses import dataclass

import numpy as np

from tracelens.analysers.advice.fix import Fix, time_in_operators
from tracelens.analysers.device_work.origins import Origins
from tracelens.model.columns import Mask
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.categories import is_foreach_operator, is_fused_kernel, is_fused_update
from tracelens.model.vocabulary.frames import is_optimizer_step

# The tensors that one fused kernel reads and writes, over those that the separate kernels do.
FUSED_TRAFFIC = {"Adam": 7 / 18, "AdamW": 7 / 20, "SGD": 5 / 8}
_FEWEST_KERNELS_OF_A_LOOP = 20
# Of the host's time in the optimizer's step, the part that goes with the loop over the tensors.
_HOST_SHARE_OF_A_LOOP = 0.85


@dataclass(frozen=True)
class UnfusedOptimizer:
    name: str
    rows: Mask
    # Whether it launches kernels for each tensor, and not for lists of them.
    is_loop: bool
    fix: Fix


def unfused_optimizer(origins: Origins, among: Mask, steps: int) -> UnfusedOptimizer | None:
    work = origins.work
    in_step = among & origins.optimizers.known & (work.kinds == Kind.COMPUTE)
    heaviest = origins.optimizers.heaviest(work.durations * in_step)
    if heaviest is None:
        return None
    name, _ = heaviest
    in_step &= origins.optimizers.where(name.__eq__)
    if (in_step & (work.names.where(is_fused_update) | origins.operators.where(is_fused_update))).any():
        return None
    in_lists = origins.operators.where(is_foreach_operator)
    rows = in_step & origins.categories.where("elementwise".__eq__) & (in_lists | ~work.names.where(is_fused_kernel))
    is_loop = np.count_nonzero(rows & ~in_lists) >= max(_FEWEST_KERNELS_OF_A_LOOP * steps, np.count_nonzero(rows) / 2)
    # With a closure, or with products of its own, the step is more than the update.
    is_only_update = work.durations[rows].sum() >= work.durations[in_step].sum() / 2
    # SGD without momentum is one pass already.
    passes = len(np.unique(origins.operators.codes[rows]))
    can_fuse = name in FUSED_TRAFFIC and passes > 1
    if not is_only_update or not (is_loop or can_fuse):
        return None

    saved_ns = np.where(rows, work.durations * (1 - FUSED_TRAFFIC[name] if can_fuse else 0), 0.0)
    if is_loop:
        in_optimizer = work.host.union(work.host.select(Kind.ANNOTATION, Kind.OPERATOR, named=is_optimizer_step))
        return UnfusedOptimizer(name, rows, True, Fix(saved_ns, in_optimizer, _HOST_SHARE_OF_A_LOOP))
    return UnfusedOptimizer(name, rows, False, Fix(saved_ns, time_in_operators(work, rows), 1 - 1 / passes))
