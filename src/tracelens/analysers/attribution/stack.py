"""The stack of one kernel: the functions, modules and operators around its launch."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.device_work.host import Host, Moments
from tracelens.analysers.device_work.origins import Origins
from tracelens.analysers.device_work.window import Window, step_windows
from tracelens.analysers.device_work.work import device_work
from tracelens.analysers.timeline.events import EventQuery
from tracelens.analysers.timeline.view import Timeline
from tracelens.model.columns import ints
from tracelens.model.errors import NotFoundError
from tracelens.model.vocabulary.categories import Category
from tracelens.model.vocabulary.frames import Phase
from tracelens.store.reader import Recording, RunData

FrameKind = Literal["annotation", "line", "module", "operator", "call"]


class Frame(BaseModel):
    kind: FrameKind
    name: str
    span: int | None = Field(description="Its id for `timeline/event`. Null if it is in a graph's capture.")


class KernelStack(BaseModel):
    """Stacks are outermost first, and leave out PyTorch's own Python functions."""

    phase: Phase | None
    category: Category | None
    module: str | None = Field(description="The one that `attribution` charges.")
    stack: list[Frame]
    forward_stack: list[Frame] = Field(description="For backward work, the stack of its forward operator.")


@analyser("attribution/stack", needs=("launches",))
def attribution_stack(run: RunData, query: EventQuery) -> KernelStack:
    """The functions, modules and operators that launched one kernel or copy of the timeline."""
    timeline = Timeline.of(run, query)
    recording = timeline.recording
    origins = Origins(device_work(recording, _step_of_launch(recording, query.id)))
    if query.id not in origins.work.spans:
        raise NotFoundError(f"The recording has no kernel or copy with the id {query.id}.")
    row = int(np.argmax(origins.work.spans == query.id))
    stack: list[Frame] = []
    forward_stack: list[Frame] = []
    # A replay's own launch is the outer part of its stack, and the captured launch the inner.
    for sites in reversed(origins.sites):
        site = np.flatnonzero(sites.rows == row)
        on_timeline = not sites.host.is_captured
        stack += _frames(sites.host, sites.moments.take(site), on_timeline)
        forward_stack += _frames(sites.host, sites.forward.take(site), on_timeline)
    return KernelStack(
        phase=origins.phases[row],
        category=origins.categories[row],
        module=origins.innermost("module")[row],
        stack=stack,
        forward_stack=forward_stack,
    )


def _step_of_launch(recording: Recording, span: int) -> Window | None:
    """A kernel's forward operator is in the same step, so the rest of a long recording need not be read."""
    launches = recording.table("launches")
    calls = ints(launches["call"])[ints(launches["work"]) == span]
    if not len(calls):
        return None
    launched_ns = ints(recording.table("spans")["start_ns"])[calls[0]]
    return next((step for _, step in step_windows(recording) if step.start_ns <= launched_ns < step.end_ns), None)


def _frames(host: Host, moment: Moments, on_timeline: bool) -> list[Frame]:
    layers = {
        "annotation": host.annotations,
        "line": host.frames,
        "module": host.modules,
        "operator": host.operators,
        "call": host.calls,
    }
    kinds = {int(ids[0]): kind for kind, layer in layers.items() for ids in layer.enclosing(moment)}
    spans = sorted(kinds, key=lambda span: (host.starts[span], -host.durations[span], span))
    names = host.names(np.array(spans, np.int64))
    return [
        Frame(kind=kinds[span], name=names[at] or "", span=span if on_timeline else None)
        for at, span in enumerate(spans)
    ]
