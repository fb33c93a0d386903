"""Calls on the host that leave the device without work: blocking ones, compilation, and work for changing shapes."""

from collections.abc import Callable, Iterator

import numpy as np

from tracelens.analysers.advice.fix import Fix
from tracelens.analysers.advice.sample import Sample, sample_of
from tracelens.analysers.advice.waiting import (
    blocking_calls_in_the_loop,
    compilations,
    shape_work,
    type_with_changing_shapes,
    without_input,
    without_spans,
)
from tracelens.analysers.cluster.typical import TypicalStep, typical_steps
from tracelens.analysers.findings.advised import Advice, advised, main_place
from tracelens.analysers.findings.base import FunctionRule
from tracelens.analysers.findings.proposals import Answer
from tracelens.analysers.findings.wording import in_each
from tracelens.model.findings import Evidence
from tracelens.model.vocabulary.runtime import is_copy_operator, is_value_read
from tracelens.store.reader import RunData

Advisor = Callable[[Sample, TypicalStep], Advice | None]

_THRESHOLD = 0.03
_NO_JIT = "torch_npu.npu.set_compile_mode(jit_compile=False)"


def idle_for_host(step: TypicalStep) -> int:
    """The idle time that input does not explain."""
    return (step.idle_ns or 0) - (step.input_ns or 0)


def idlest_sample(run: RunData) -> Sample | None:
    timed = {recording.rank for recording in run.recordings if recording.has("kernels")}
    steps = typical_steps(run).items()
    idle = {rank: idle_for_host(step) for rank, step in steps if step.idle_ns is not None and rank in timed}
    return sample_of(run, max(idle, key=idle.__getitem__)) if idle else None


def _blocking_call(sample: Sample, step: TypicalStep) -> Advice | None:
    found = blocking_calls_in_the_loop(sample.work, sample.window, sample.steps if step.period.is_step else None)
    # The replay does not know what one GPU of a process needs from another, and would let them all run at once.
    if found is None or sample.shares_process:
        return None
    if found.operator and is_copy_operator(found.operator):
        cure = (
            "Copy to the device from pinned memory (pin_memory=True) with non_blocking=True. Copy results back less "
            "often, or a step later."
        )
    elif found.operator and is_value_read(found.operator):
        cure = "Keep the value on the device, and read it only every so many steps. Use torch.where in place of an if."
    elif found.operator:
        cure = f"{found.operator} needs a value from the device. Use an operator whose result has a fixed shape."
    else:
        cure = "Remove the synchronisation from the loop. To time the device, use events."
    place = " in ".join(filter(None, (found.operator or found.call, found.frame)))
    count = f"{found.count / sample.steps:,.0f}"
    sentence = (
        f"the CPU waits for the device for {{time}}, most of all in {place}. After each such call ({count} "
        f"{in_each(step.period)}), the device has no work queued."
    )
    evidence: Evidence = {"call": found.call, "operator": found.operator, "frame": found.frame}
    evidence["per_step_count"] = found.count / sample.steps
    return Advice(found.waited_ns // sample.steps, sentence, cure, found.fix, evidence)


def _compilation(sample: Sample, step: TypicalStep) -> Advice | None:
    spans, host = compilations(sample.work, sample.window), sample.work.host
    if not len(spans) or type_with_changing_shapes(sample.work, sample.window):
        return None
    call = main_place(host.names(spans), host.durations[spans])
    if sample.is_ascend:
        cure = f"Use the prebuilt operators: call {_NO_JIT}. If only the first steps compile, record later ones."
    else:
        cure = "Run with TORCH_LOGS=recompiles to see why. If only the first steps compile, record later ones."
    fix = without_spans(sample.work, spans)
    sentence = f"compiling takes {{time}}{f', in {call}' if call else ''}."
    return Advice(_time_in(sample, fix), sentence, cure, fix, {"call": call})


def _dynamic_shapes(sample: Sample, step: TypicalStep) -> Advice | None:
    spans = np.concatenate([compilations(sample.work, sample.window), shape_work(sample.work)])
    changing = type_with_changing_shapes(sample.work, sample.window) if len(spans) else None
    if changing is None:
        return None
    operator, count = changing
    fix = without_spans(sample.work, spans)
    sentence = (
        f"shapes change from step to step, most often those of {operator}. Compiling and tiling for them take {{time}}."
    )
    other_cure = f"call {_NO_JIT}" if sample.is_ascend else "pass dynamic=True to torch.compile"
    cure = f"Pad the inputs to a few fixed sizes, or {other_cure}."
    return Advice(_time_in(sample, fix), sentence, cure, fix, {"operator": operator, "new_shapes_count": count})


def _time_in(sample: Sample, fix: Fix) -> int:
    edges = np.array([[sample.window.start_ns], [sample.window.end_ns]])
    return sample.per_step(fix.host.within(*edges))


_ADVISORS: dict[str, Advisor] = {
    "blocking_call": _blocking_call,
    "compilation": _compilation,
    "dynamic_shapes": _dynamic_shapes,
}


def _judged(run: RunData, code: str, threshold: float) -> Iterator[tuple[Answer, Fix]]:
    sample = idlest_sample(run)
    advice = sample and _ADVISORS[code](sample, typical_steps(run)[sample.rank])
    if sample and advice:
        # A host that could run ahead would also hide a slow loader, which has a finding of its own.
        given = [without_input(sample.work)] if advice.fix.released else []
        for finding in advised(run, sample, advice, code, "idle", threshold, given=given):
            yield finding, advice.fix


def host_call_fixes(run: RunData) -> list[Fix]:
    """Those that get a finding."""
    thresholds = run.settings.thresholds
    return [fix for code in _ADVISORS for _, fix in _judged(run, code, thresholds.get(code, _THRESHOLD))]


def _rule(code: str) -> FunctionRule:
    return FunctionRule(code, _THRESHOLD, lambda run, threshold: (found for found, _ in _judged(run, code, threshold)))


blocking_call, compilation, dynamic_shapes = map(_rule, _ADVISORS)
