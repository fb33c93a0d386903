"""The rules, by the code of their findings."""

import logging
from functools import cache

from tracelens.analysers.findings.base import Rule
from tracelens.analysers.findings.clock import slow_clock
from tracelens.analysers.findings.communication import exposed_communication, slow_link, small_packets
from tracelens.analysers.findings.dumps import (
    collective_mismatch,
    hang,
    non_finite_operator,
    operator_overflow,
    unfinished_collective,
)
from tracelens.analysers.findings.fusion import attention_rule, chains_rule, optimizer_rule
from tracelens.analysers.findings.garbage import garbage_collection
from tracelens.analysers.findings.host_calls import blocking_call, compilation, dynamic_shapes
from tracelens.analysers.findings.idle import host_bound, stalled_device, unexplained_idle
from tracelens.analysers.findings.input import input_bound
from tracelens.analysers.findings.memory import memory_growth, memory_imbalance, near_capacity
from tracelens.analysers.findings.out_of_memory import fragmentation, out_of_memory
from tracelens.analysers.findings.pipeline import pipeline_bubble, stage_imbalance
from tracelens.analysers.findings.products import fp32_rule, low_utilisation, misaligned_rule
from tracelens.analysers.findings.side_work import ai_cpu_fallback, conversion
from tracelens.analysers.findings.stragglers import slow_rank, uneven_work
from tracelens.analysers.training.divergence import loss_diverges
from tracelens.analysers.training.non_finite import non_finite_scalar
from tracelens.model.plugins import installed_plugins

logger = logging.getLogger(__name__)

# From the most specific cause to the most general: a finding is left out if the earlier ones explain it.
_BUILT_IN: list[Rule] = [
    out_of_memory,
    fragmentation,
    hang,
    collective_mismatch,
    unfinished_collective,
    garbage_collection,
    input_bound,
    slow_clock,
    slow_rank,
    slow_link,
    uneven_work,
    stage_imbalance,
    small_packets,
    compilation,
    dynamic_shapes,
    blocking_call,
    attention_rule,
    chains_rule,
    optimizer_rule,
    fp32_rule,
    misaligned_rule,
    ai_cpu_fallback,
    conversion,
    pipeline_bubble,
    exposed_communication,
    host_bound,
    stalled_device,
    unexplained_idle,
    low_utilisation,
    memory_imbalance,
    memory_growth,
    near_capacity,
    non_finite_scalar,
    loss_diverges,
    non_finite_operator,
    operator_overflow,
]


@cache
def all_rules() -> dict[str, Rule]:
    rules = {rule.code: rule for rule in _BUILT_IN}
    for plugin in installed_plugins("tracelens.rules", lambda plugin: isinstance(plugin, Rule)):
        if rules.setdefault(plugin.code, plugin) is not plugin:
            logger.warning("A rule named %r exists already; the plug-in's is left out", plugin.code)
    return rules
