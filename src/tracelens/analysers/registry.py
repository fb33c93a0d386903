"""The analysers, by name."""

import logging
import re

from tracelens.analysers.base import Analyser
from tracelens.analysers.cluster.collectives import arrivals, collectives
from tracelens.analysers.cluster.flop_groups import flop_groups
from tracelens.analysers.cluster.flops import flops
from tracelens.analysers.cluster.links import links
from tracelens.analysers.cluster.view import cluster, cluster_groups
from tracelens.analysers.dumps.browse import dump_histogram, dump_slice, dump_statistics, dump_summary, dumps
from tracelens.analysers.dumps.non_finite import dump_non_finite
from tracelens.analysers.dumps.overflows import dump_overflows
from tracelens.analysers.findings.findings import findings
from tracelens.analysers.input_pipeline import pipeline
from tracelens.analysers.kernels import kernels
from tracelens.analysers.memory.allocations import memory_alive, memory_allocations, memory_operators
from tracelens.analysers.memory.graph import (
    graph_memory,
    graph_memory_curve,
    graph_memory_nodes,
    graph_memory_tensors,
)
from tracelens.analysers.memory.growth import memory_steps
from tracelens.analysers.memory.pools import memory, memory_curve
from tracelens.analysers.memory.summary import memory_summary
from tracelens.analysers.operators import operators
from tracelens.analysers.overview import notices, overview, ranks
from tracelens.analysers.phases import phase_segments, phases
from tracelens.analysers.report import report
from tracelens.analysers.step_spread import step_spread
from tracelens.analysers.steps import steps
from tracelens.analysers.timeline.events import timeline_event, timeline_search
from tracelens.analysers.timeline.lanes import timeline_lanes, timeline_summary
from tracelens.analysers.timeline.points import timeline_counter, timeline_counters, timeline_instants
from tracelens.analysers.timeline.range_totals import timeline_totals
from tracelens.analysers.timeline.viewport import timeline_viewport
from tracelens.analysers.training.charts import chart_files, charts
from tracelens.analysers.training.explanations import explained_samples, explanation_scores, explanations
from tracelens.analysers.training.histograms import histograms
from tracelens.analysers.training.images import images
from tracelens.analysers.training.lineage import lineage
from tracelens.analysers.training.scalars import scalars
from tracelens.analysers.training.tags import summaries, texts
from tracelens.analysers.training.tensors import (
    difference_of_steps,
    histogram_at_step,
    slice_at_step,
    statistics_by_step,
    tensors,
)
from tracelens.model.plugins import installed_plugins

logger = logging.getLogger(__name__)

_ROUTE_NAME = re.compile(r"[a-z][a-z0-9_-]*(/[a-z][a-z0-9_-]*)*").fullmatch
_BUILT_IN: list[Analyser] = [
    report,
    findings,
    overview,
    notices,
    ranks,
    steps,
    step_spread,
    kernels,
    operators,
    timeline_summary,
    timeline_lanes,
    timeline_viewport,
    timeline_event,
    timeline_search,
    timeline_totals,
    timeline_counters,
    timeline_counter,
    timeline_instants,
    memory,
    memory_summary,
    memory_curve,
    memory_alive,
    memory_allocations,
    memory_operators,
    memory_steps,
    phases,
    phase_segments,
    graph_memory,
    graph_memory_curve,
    graph_memory_nodes,
    graph_memory_tensors,
    pipeline,
    summaries,
    scalars,
    histograms,
    images,
    texts,
    tensors,
    statistics_by_step,
    histogram_at_step,
    slice_at_step,
    difference_of_steps,
    lineage,
    explanations,
    explained_samples,
    explanation_scores,
    chart_files,
    charts,
    dumps,
    dump_summary,
    dump_statistics,
    dump_histogram,
    dump_slice,
    dump_non_finite,
    dump_overflows,
    cluster,
    cluster_groups,
    flops,
    flop_groups,
    links,
    collectives,
    arrivals,
]


def all_analysers() -> dict[str, Analyser]:
    analysers = {analyser.name: analyser for analyser in _BUILT_IN}
    for plugin in installed_plugins("tracelens.analysers", lambda plugin: isinstance(plugin, Analyser)):
        if plugin.name in analysers or not _ROUTE_NAME(plugin.name):
            logger.warning("The analyser name %r is taken or is no lower-case path; it is left out", plugin.name)
        else:
            analysers[plugin.name] = plugin
    return analysers
