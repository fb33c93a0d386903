"""Histograms as MindInsight's triples of left edge, width and a whole count."""

import sys
from collections.abc import Sequence

import numpy as np

from tracelens.analysers.tensors.histogram import BinsQuery, TensorHistogram
from tracelens.analysers.training.histograms import Buckets, shared_edges

Bucket = tuple[float, float, int]


def on_shared_buckets(histograms: Sequence[TensorHistogram]) -> list[list[Bucket]]:
    """Each tensor was read once, into bins of its own. Those are shared out as logged histograms are."""
    statistics = [histogram.statistics for histogram in histograms]
    edges = shared_edges(
        min((each.min for each in statistics if each.min is not None), default=None),
        max((each.max for each in statistics if each.max is not None), default=None),
        max(each.finite_count for each in statistics),
        BinsQuery(),
    )
    shared = []
    for histogram in histograms:
        own = {"lefts": histogram.edges[:-1], "rights": histogram.edges[1:], "counts": histogram.counts}
        spread = Buckets.of(own | dict(histogram.statistics)).spread_over(edges)
        shared.append(bucket_triples(edges.tolist(), spread[1:-1].tolist()))
    return shared


def bucket_triples(edges: Sequence[float], counts: Sequence[float]) -> list[Bucket]:
    """The largest fractions are rounded up and the rest down, so that the counts add up to the true total."""
    if not edges:
        return [(-0.5, 1.0, 0)]
    whole = np.floor(counts)
    spare = round(sum(counts) - whole.sum())
    whole[np.argsort(whole - counts, kind="stable")[:spare]] += 1
    width = min(edges[-1] / len(counts) - edges[0] / len(counts), sys.float_info.max)
    return [(left, width, int(count)) for left, count in zip(edges[:-1], whole.tolist(), strict=True)]
