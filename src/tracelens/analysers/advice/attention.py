"""Attention that runs as batched products around a softmax."""

from dataclasses import dataclass

import numpy as np

from tracelens.analysers.advice.fix import Fix, time_in_operators
from tracelens.analysers.advice.products import CountedWork
from tracelens.analysers.advice.sequence import CallOrder
from tracelens.analysers.device_work.origins import Origins
from tracelens.model.columns import Ints, Mask
from tracelens.model.vocabulary.attention import is_backward_softmax, is_batched_product, is_softmax

# Scaling, masking, casting, position biases and dropout stand between a product and the softmax.
_MOST_CALLS_BETWEEN = 12
# What FlashAttention-2 reaches of the 16-bit peak on an H100, where it is furthest from it.
_FUSED_SHARE_OF_PEAK = 0.35


@dataclass(frozen=True)
class UnfusedAttention:
    rows: Mask
    calls: int
    fix: Fix


def unfused_attention(origins: Origins, among: Mask, counted: CountedWork) -> UnfusedAttention | None:
    names = origins.operators | origins.work.names
    softmaxes = names.where(is_softmax) & among
    if not softmaxes.any():
        return None
    order = CallOrder.of(origins, among)
    is_product = names.where(is_batched_product)[order.rows]
    is_filler = origins.categories.where(("elementwise", "copy", "reduction", "other").__contains__)[order.rows]
    centres = np.flatnonzero(softmaxes[order.rows])
    # Each product of the forward pass has two gradients.
    products = np.where(names.where(is_backward_softmax)[order.rows[centres]], 2, 1)
    landmarks = np.union1d(np.flatnonzero(~is_filler), centres)
    firsts, lasts = (_product_beside(centres, way, products, landmarks, is_product, order) for way in (-1, 1))
    is_whole = (firsts >= 0) & (lasts >= 0)
    if not is_whole.any():
        return None

    edges = np.zeros(len(order) + 1, np.int64)
    np.add.at(edges, firsts[is_whole], 1)
    np.add.at(edges, lasts[is_whole] + 1, -1)
    # What looks up a bias or draws random numbers stays.
    rows = order.of_rows(np.cumsum(edges)[:-1] > 0) & ~origins.categories.where("other".__eq__)
    in_products = rows & order.of_rows(is_product)
    # The fused kernel does the products' arithmetic. Without shapes or a 16-bit peak, it takes their time.
    durations = origins.work.durations
    fused_ns = np.fmin(np.where(counted.is_half, counted.computing_ns / _FUSED_SHARE_OF_PEAK, np.nan), durations)
    saved_ns = np.where(rows, durations - np.where(in_products, fused_ns, 0), 0.0)
    fix = Fix(saved_ns, time_in_operators(origins.work, rows & ~in_products))
    return UnfusedAttention(rows, int(is_whole.sum()), fix)


def _product_beside(centres: Ints, way: int, wanted: Ints, landmarks: Ints, is_product: Mask, order: CallOrder) -> Ints:
    """The farthest of up to `wanted` products that adjoin each softmax on one side, or -1 if there is none."""
    found = np.full(len(centres), -1)
    adjoins = np.ones(len(centres), np.bool_)
    for nth in (1, 2):
        at = np.searchsorted(landmarks, centres) + way * nth
        calls = landmarks[np.clip(at, 0, len(landmarks) - 1)]
        adjoins &= (at >= 0) & (at < len(landmarks)) & (nth <= wanted) & is_product[calls]
        adjoins &= (np.abs(calls - centres) <= _MOST_CALLS_BETWEEN) & (order.streams[calls] == order.streams[centres])
        found[adjoins] = calls[adjoins]
    return found
