"""A recording's kernels and copies, from whichever table has them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracelens.analysers.device_work.host import NO_SPAN, Host
from tracelens.analysers.device_work.labels import Labels, no_labels, text_labels
from tracelens.analysers.device_work.window import Window, spans_in
from tracelens.model.columns import UNKNOWN, Ints, codes, ints, is_any
from tracelens.model.tables import DEVICE_WORK
from tracelens.store.reader import Recording

NO_DEVICE_WORK = "device work. Record with ProfilerActivity.CUDA or ProfilerActivity.NPU."


@dataclass(frozen=True)
class DeviceWork:
    """One row for each kernel or copy; or, if the profile has only totals, for each name."""

    recording: Recording
    # The spans that touch the window.
    nearby: Ints
    names: Labels[str]
    # What a kernel table calls the operator. A timeline has `operators` instead.
    types: Labels[str]
    kinds: Ints
    streams: Ints
    starts: Ints
    durations: Ints
    counts: Ints
    # Ids in the recording's spans, or NO_SPAN: the work itself, its launch, and the innermost operator around that.
    spans: Ints
    calls: Ints
    operators: Ints

    def __len__(self) -> int:
        return len(self.durations)

    @property
    def ends(self) -> Ints:
        return self.starts + self.durations

    @cached_property
    def host(self) -> Host:
        return Host(self.recording, self.nearby)


def device_work(recording: Recording, window: Window | None = None) -> DeviceWork:
    """The work that runs or is launched in a window; all work, without one."""
    nearby = spans_in(recording, window)
    if recording.has("launches"):
        return _from_timeline(recording, nearby)
    # Without launches, a kernel table knows more: it has types, and it is whole where a timeline may be cut.
    table = recording.table("kernels" if recording.has("kernels") else "kernel_totals")
    rows = np.arange(len(table))
    if recording.has("kernels"):
        starts, durations = ints(table["start_ns"]), ints(table["duration_ns"])
        streams, counts = codes(table["stream"]), np.ones(len(table), np.int64)
        if window is not None:
            rows = np.flatnonzero((starts <= window.end_ns) & (starts + durations >= window.start_ns))
    else:
        starts, durations = np.full(len(table), UNKNOWN), ints(table["total_ns"], 0)
        streams, counts = np.full(len(table), -1), ints(table["count"], 0)
    unknown = np.full(len(rows), NO_SPAN)
    return DeviceWork(
        recording=recording,
        nearby=nearby,
        names=text_labels(table["name"], rows),
        types=text_labels(table["type"], rows),
        kinds=ints(table["kind"])[rows],
        streams=streams[rows],
        starts=starts[rows],
        durations=durations[rows],
        counts=counts[rows],
        spans=_spans_starting_at(recording, nearby, starts[rows]),
        calls=unknown,
        operators=unknown,
    )


def _from_timeline(recording: Recording, nearby: Ints) -> DeviceWork:
    spans, launches = recording.table("spans"), recording.table("launches")
    kinds = ints(spans["kind"])
    launched, calls = ints(launches["work"]), ints(launches["call"])
    is_wanted = np.zeros(len(spans), np.bool_)
    is_wanted[nearby] = True
    is_wanted[launched[is_wanted[calls]]] = True
    ids = np.flatnonzero(is_wanted)
    ids = ids[is_any(kinds[ids], DEVICE_WORK)]

    known = np.flatnonzero(is_wanted[launched])
    known = known[is_any(kinds[launched[known]], DEVICE_WORK)]
    rows = np.searchsorted(ids, launched[known])
    call_of, operator_of = np.full(len(ids), NO_SPAN), np.full(len(ids), NO_SPAN)
    call_of[rows] = calls[known]
    operator_of[rows] = ints(launches["operator"].take(known), NO_SPAN)
    return DeviceWork(
        recording=recording,
        nearby=nearby,
        names=text_labels(spans["name"], ids),
        types=no_labels(len(ids)),
        kinds=kinds[ids],
        streams=ints(spans["lane"])[ids],
        starts=ints(spans["start_ns"])[ids],
        durations=ints(spans["duration_ns"])[ids],
        counts=np.ones(len(ids), np.int64),
        spans=ids,
        calls=call_of,
        operators=operator_of,
    )


def _spans_starting_at(recording: Recording, nearby: Ints, instants: Ints) -> Ints:
    """The rows of a kernel table do not name their spans, but start with them."""
    spans = recording.table("spans")
    ids = nearby[is_any(ints(spans["kind"])[nearby], DEVICE_WORK)]
    if not len(ids):
        return np.full(len(instants), NO_SPAN)
    starts = ints(spans["start_ns"])
    ids = ids[np.argsort(starts[ids], kind="stable")]
    found = ids[np.minimum(np.searchsorted(starts[ids], instants), len(ids) - 1)]
    return np.where(starts[found] == instants, found, NO_SPAN)
