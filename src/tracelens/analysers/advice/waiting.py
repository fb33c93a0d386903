"""One rank's idle time in kinds that each have a cure of their own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tracelens.analysers.advice.fix import Fix
from tracelens.analysers.device_work.host import NO_SPAN, Layer
from tracelens.analysers.device_work.labels import Labels, text_labels
from tracelens.analysers.device_work.window import Window
from tracelens.analysers.device_work.work import DeviceWork
from tracelens.analysers.idle.gaps import Gaps, blocking_calls
from tracelens.model.columns import Groups, Ints, Mask, codes, ints
from tracelens.model.intervals import Union
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.host import is_input, is_torch_operator
from tracelens.model.vocabulary.inference import ends_capture
from tracelens.model.vocabulary.runtime import is_compilation, is_event_wait_call, is_shape_work
from tracelens.model.vocabulary.waits import is_garbage_collection

# `overhead` is many short gaps. `host`, `operator`, `allocation` and `sync` are long ones before the launch.
IdleKind = Literal["overhead", "host", "operator", "allocation", "sync", "stall", "unexplained"]

# No launch takes this long. A shorter gap is a pause too if it dwarfs the usual one and is a real part of a step.
_PAUSE_NS = 5_000_000
_SHORT_PAUSE_NS = 1_000_000
_TIMES_THE_USUAL_GAP = 20
_PART_OF_A_STEP = 0.05
# Looking a compiled operator up goes by the same name, and takes some tens of microseconds.
_SHORTEST_COMPILATION_NS = 1_000_000
# Without steps, a call is in a loop if it comes this often.
_FEWEST_REPEATS = 3


def kinds_of(gaps: Gaps, step_ns: float) -> Labels[IdleKind]:
    """Gaps for input and garbage collection have none, since other rules judge those. Nor has a graph's capture."""
    durations = gaps.durations
    # The kernels that follow another at once count as gaps of 0.
    usual_ns = np.median(np.pad(durations, (max(len(gaps.work) - len(gaps), 1), 0)))
    is_pause = durations >= min(_PAUSE_NS, max(_TIMES_THE_USUAL_GAP * usual_ns, _PART_OF_A_STEP * step_ns))
    is_pause |= durations >= max(_SHORT_PAUSE_NS, step_ns / 2)
    collections = gaps.work.host.select(Kind.PYTHON, Kind.OPERATOR, Kind.ANNOTATION, named=is_garbage_collection)
    is_others = gaps.causes.where("input".__eq__) | mostly_in(gaps, collections)
    captures = gaps.work.host.select(Kind.RUNTIME, named=ends_capture)
    is_others |= gaps.work.host.union(captures).within(gaps.since.instants, gaps.until) > 0
    was_launched = gaps.after_launch["sync"] > gaps.before_launch["sync"]
    layers: list[tuple[IdleKind, Mask]] = [
        ("unexplained", gaps.causes.where("unexplained".__eq__)),
        ("stall", gaps.causes.where("dependency".__eq__) | (gaps.causes.where("sync".__eq__) & was_launched)),
        ("sync", gaps.causes.where("sync".__eq__)),
        ("allocation", gaps.causes.where("allocation".__eq__)),
        ("overhead", ~is_pause),
        ("host", gaps.causes.where("host".__eq__)),
        ("operator", gaps.causes.where("launch".__eq__)),
    ]
    first = np.argmax([rows for _, rows in layers], axis=0)
    return Labels(first, [kind for kind, _ in layers]).only(~is_others)


def mostly_in(gaps: Gaps, spans: Ints) -> Mask:
    return 2 * gaps.work.host.union(spans).within(gaps.since.instants, gaps.until) > gaps.durations


def without_gaps(gaps: Gaps, rows: Mask) -> Fix:
    stretches = Union(gaps.since.instants[rows], gaps.until[rows])
    return Fix(host=stretches, rests=stretches)


def without_spans(work: DeviceWork, spans: Ints) -> Fix:
    """Where a queue's thread is held up, the replay sees a stream that rests."""
    stretches = work.host.union(spans)
    return Fix(host=stretches, rests=stretches)


def without_input(work: DeviceWork) -> Fix:
    return Fix(host=work.host.union(work.host.select(Kind.ANNOTATION, Kind.OPERATOR, named=is_input)))


def compilations(work: DeviceWork, window: Window) -> Ints:
    host = work.host
    spans = host.select(Kind.RUNTIME, Kind.OPERATOR, Kind.ANNOTATION, named=is_compilation)
    is_inside = (host.ends(spans) > window.start_ns) & (host.starts[spans] < window.end_ns)
    return spans[is_inside & (host.durations[spans] >= _SHORTEST_COMPILATION_NS)]


def shape_work(work: DeviceWork) -> Ints:
    return work.host.select(Kind.RUNTIME, Kind.OPERATOR, named=is_shape_work)


def type_with_changing_shapes(work: DeviceWork, window: Window) -> tuple[str, int] | None:
    """The operator that most often meets shapes which no earlier step had, and how often all do."""
    kernels = work.recording.table("kernels")
    starts, steps = ints(kernels["start_ns"]), ints(kernels["step"], -1)
    rows = np.flatnonzero((steps >= 0) & (starts < window.end_ns) & (codes(kernels["input_shapes"]) >= 0))
    if not len(rows):
        return None
    alike = Groups.by(codes(kernels["type"])[rows], codes(kernels["input_shapes"])[rows])
    is_new = (alike.min(steps[rows]) > steps[rows].min()) & (alike.min(starts[rows]) >= window.start_ns)
    types = text_labels(kernels["type"], rows[alike.sample_row])
    commonest = types.heaviest(is_new.astype(np.int64))
    return (commonest[0], int(is_new.sum())) if commonest else None


@dataclass(frozen=True)
class BlockingCalls:
    """`call`, `operator` and `frame` are those at which the host waits longest."""

    count: int
    waited_ns: int
    call: str
    operator: str | None
    frame: str | None
    fix: Fix


def blocking_calls_in_the_loop(work: DeviceWork, window: Window, steps: int | None) -> BlockingCalls | None:
    """Those of an operator, such as item or a copy, and bare ones that every step repeats."""
    host = work.host
    calls = blocking_calls(host)
    calls = calls[(host.ends(calls) > window.start_ns) & (host.ends(calls) <= window.end_ns)]
    moments = host.beginnings(calls)
    outermost = np.full(len(calls), NO_SPAN)
    for spans in host.operators.enclosing(moments):
        outermost = np.where(host.names(spans).where(is_torch_operator), spans, outermost)
    names, operators = host.names(calls), host.names(outermost)
    frames = host.names(host.frames.innermost(moments))

    sites = Groups.by(names.codes, operators.codes, frames.codes)
    repeats = sites.count()[sites.of_row]
    # The profiler synchronises once when it stops. Waiting for an event is how a job limits its own lead.
    is_in_loop = repeats >= (_FEWEST_REPEATS if steps is None else steps)
    is_in_loop &= operators.known | ((repeats > 1) & ~names.where(is_event_wait_call))
    if not is_in_loop.any():
        return None
    waits = host.durations[calls] * is_in_loop
    released = frozenset(filter(None, names.only(is_in_loop).totals(waits)))
    # CANN records one wait twice: the API's call, and inside it the runtime's.
    is_counted = is_in_loop & np.isin(calls, Layer(host, calls).outermost)
    waits = waits * is_counted
    worst = int(sites.sample_row[sites.sum(waits).argmax()])
    count, fix = int(is_counted.sum()), Fix(released=released)
    return BlockingCalls(count, int(waits.sum()), names[worst] or "", operators[worst], frames[worst], fix)
