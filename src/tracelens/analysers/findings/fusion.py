"""Work that runs as many kernels where one would do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.advice.attention import UnfusedAttention, unfused_attention
from tracelens.analysers.advice.chains import SHORTEST_CHAIN, Chains, elementwise_chains
from tracelens.analysers.advice.optimizer import FUSED_TRAFFIC, UnfusedOptimizer, unfused_optimizer
from tracelens.analysers.advice.sample import Sample
from tracelens.analysers.findings.advised import Advice, advised, busiest_sample, place_of_kernels
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.proposals import Answer
from tracelens.analysers.memo import per_run
from tracelens.model.columns import Mask
from tracelens.model.findings import Evidence
from tracelens.model.vocabulary.attention import is_attention_fallback
from tracelens.store.reader import RunData

# Attention that holds this much of the compute time is named however little a step would gain: it also costs memory.
_ATTENTION_WORTH_NAMING = 0.1


@dataclass(frozen=True)
class Unfused:
    """No kernel belongs to two of these."""

    sample: Sample
    attention: UnfusedAttention | None
    optimizer: UnfusedOptimizer | None
    chains: Chains | None

    @property
    def other_rows(self) -> Mask:
        """The kernels of the sampled steps that none of them has."""
        found = [each.rows for each in (self.attention, self.optimizer, self.chains) if each]
        others: Mask = self.sample.in_steps & ~np.any(found, axis=0)
        return others


@per_run
def unfused_work(run: RunData) -> Unfused | None:
    sample = busiest_sample(run)
    if sample is None:
        return None
    attention = unfused_attention(sample.origins, sample.in_steps, sample.counted)
    taken = attention.rows if attention else np.zeros(len(sample.work), np.bool_)
    optimizer = unfused_optimizer(sample.origins, sample.in_steps, sample.steps)
    return Unfused(sample, attention, optimizer, elementwise_chains(sample.origins, sample.in_steps, taken))


@rule("unfused_attention", threshold=0.03)
def attention_rule(run: RunData, threshold: float) -> Iterator[Answer]:
    if not (found := unfused_work(run)) or not found.attention:
        return
    sample, rows = found.sample, found.attention.rows
    if sample.is_ascend:
        cure = "Use the fused operator: torch_npu.npu_fusion_attention, or flash_attention_score in MindSpore."
    elif sample.origins.inside(is_attention_fallback).known[rows].any():
        cure = (
            "scaled_dot_product_attention found no fused kernel for these inputs. Check their type, the mask and the "
            "head size, and that no sdpa_kernel context forbids one."
        )
    else:
        cure = (
            "Use torch.nn.functional.scaled_dot_product_attention. In Hugging Face models, set "
            'attn_implementation="sdpa". It also frees the memory of the scores.'
        )
    place, evidence = place_of_kernels(sample, rows)
    sentence = f"attention is not fused. Its products, softmax and what lies between take {{time}}{place}."
    evidence |= {"per_step_count": found.attention.calls / sample.steps}
    durations = sample.work.durations
    advice = Advice(sample.per_step(durations[rows]), sentence, cure, found.attention.fix, evidence)
    computing_ns = durations[sample.in_steps & ~sample.origins.categories.where("communication".__eq__)].sum()
    is_large = durations[rows].sum() >= _ATTENTION_WORTH_NAMING * computing_ns
    if is_large and threshold <= attention_rule.threshold:
        threshold = 0
    yield from advised(run, sample, advice, "unfused_attention", "attribution", threshold)


@rule("elementwise_chains", threshold=0.05)
def chains_rule(run: RunData, threshold: float) -> Iterator[Answer]:
    if not (found := unfused_work(run)) or not found.chains:
        return
    sample, chains = found.sample, found.chains
    place, evidence = place_of_kernels(sample, chains.rows)
    sentence = f"chains of {SHORTEST_CHAIN} or more elementwise kernels take {{time}}{place}."
    if sample.is_ascend:
        cure = "Use fused operators there, such as npu_rms_norm, npu_rotary_mul and npu_swiglu, or graph mode."
    else:
        cure = "Apply torch.compile to that code, so that each chain becomes one kernel that reads its tensors once."
    evidence |= {"per_step_count": chains.count / sample.steps, "longest_count": chains.longest}
    advice = Advice(sample.per_step(sample.work.durations[chains.rows]), sentence, cure, chains.fix, evidence)
    yield from advised(run, sample, advice, "elementwise_chains", "attribution", threshold)


@rule("unfused_optimizer", threshold=0.03)
def optimizer_rule(run: RunData, threshold: float) -> Iterator[Answer]:
    if not (found := unfused_work(run)) or not found.optimizer:
        return
    sample, optimizer = found.sample, found.optimizer
    if sample.is_ascend:
        cure = "Use one of torch_npu.optim's fused optimizers, such as NpuFusedAdamW."
    elif optimizer.name in FUSED_TRAFFIC:
        cure = f"Pass fused=True to {optimizer.name}."
    else:
        cure = "Pass foreach=True if the optimizer has it, or apply torch.compile to its step."
    kernels = sample.per_step(optimizer.rows.astype(np.int64))
    on_host_ns = sample.per_step(optimizer.fix.host.ends - optimizer.fix.host.starts)
    on_device_ns = sample.per_step(sample.work.durations[optimizer.rows])
    how = "one tensor at a time" if optimizer.is_loop else "in several passes"
    where = "the CPU" if on_host_ns > on_device_ns else "the device"
    sentence = f"{optimizer.name} updates the weights {how}, with {kernels:,} kernels. That takes {where} {{time}}."
    evidence: Evidence = {
        "optimizer": optimizer.name,
        "per_step_count": kernels,
        "host_ns": on_host_ns,
        "device_ns": on_device_ns,
    }
    advice = Advice(max(on_host_ns, on_device_ns), sentence, cure, optimizer.fix, evidence)
    yield from advised(run, sample, advice, "unfused_optimizer", "attribution", threshold)
