"""The events of the replayed steps, from all ranks in one table, on one clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tracelens.analysers.replay.arrays import NONE, Table
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import UNKNOWN, Column, Ints, Mask, codes, ints, is_any, where_text, words
from tracelens.model.tables import DEVICE_WORK, HOST_WORK, Kind
from tracelens.model.vocabulary.waits import is_garbage_collection


@dataclass(frozen=True)
class Events(Table):
    """Spans of the host and work of the device. `name`, `type` and `shapes` are codes of `Texts`."""

    window: Ints
    # Tells the threads, or the streams, of one window apart.
    track: Ints
    kind: Ints
    name: Ints
    type: Ints
    shapes: Ints
    start: Ints
    end: Ints
    # Of device work: the position of its step in the window, or NONE, and the event that launched it.
    step: Ints
    call: Ints
    # Its row in the recording's `spans` or, if its window has no host, in `kernels`.
    row: Ints

    @property
    def on_device(self) -> Mask:
        return is_any(self.kind, DEVICE_WORK)


class Texts:
    """One code for each text, whichever recording it comes from."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    def encoded(self, column: Column, rows: Ints) -> Ints:
        if column.null_count == len(column):
            return np.full(len(rows), NONE)
        shared = [self._codes.setdefault(word, len(self._codes)) for word in words(column)]
        return np.array([*shared, NONE])[codes(column)[rows]]

    def words(self) -> list[str]:
        return list(self._codes)

    def where(self, coded: Ints, test: Callable[[str], object]) -> Mask:
        """The codes whose text passes the test. NONE does not."""
        return np.array([*(bool(test(word)) for word in self._codes), False])[coded]


def gather_events(windows: Sequence[Window], names: Texts, shapes: Texts) -> Events:
    parts, count = [], 0
    for number, window in enumerate(windows):
        part = _from_spans(window, names, shapes) if window.has_host else _from_kernels(window, names, shapes)
        parts.append(
            replace(
                part,
                window=np.full(len(part), number),
                start=part.start - window.zero_ns,
                end=part.end - window.zero_ns,
                call=np.where(part.call == NONE, NONE, part.call + count),
            )
        )
        count += len(part)
    return Events.joined(parts)


def _from_kernels(window: Window, names: Texts, shapes: Texts) -> Events:
    kernels = window.recording.table("kernels")
    starts, numbers = ints(kernels["start_ns"]), ints(kernels["step"])
    ends = starts + ints(kernels["duration_ns"])
    steps = window.positions_of(numbers)
    is_between_steps = (numbers == UNKNOWN) & (starts >= window.start_ns) & (starts < window.step_ends[-1])
    rows = np.flatnonzero((steps != NONE) | is_between_steps)
    return Events.filled(
        len(rows),
        track=codes(kernels["stream"])[rows],
        kind=ints(kernels["kind"])[rows],
        name=names.encoded(kernels["name"], rows),
        type=names.encoded(kernels["type"], rows),
        shapes=shapes.encoded(kernels["input_shapes"], rows),
        start=starts[rows],
        end=ends[rows],
        step=steps[rows],
        row=rows,
    )


def _from_spans(window: Window, names: Texts, shapes: Texts) -> Events:
    spans = window.recording.table("spans")
    all_starts, all_kinds = ints(spans["start_ns"]), ints(spans["kind"])
    all_durations = ints(spans["duration_ns"])
    host = _host_rows(window, spans)
    work, calls, operators = _device_rows(window, spans)
    rows = np.r_[host, work]
    starts, lanes = all_starts[rows], ints(spans["lane"])[rows].astype(np.int64)
    ends = starts + all_durations[rows]
    on_host, on_device = slice(len(host)), slice(len(host), None)

    launched_at = np.where(calls == NONE, starts[on_device], all_starts[calls])
    steps = np.searchsorted(window.step_ends, launched_at, side="right")
    first_launched = starts[on_device][calls != NONE].min(initial=window.step_ends[-1])
    # Work that runs before any whose launch was recorded is left over from before the recording.
    is_earlier = (launched_at < window.start_ns) | ((calls == NONE) & (launched_at < first_launched))
    for instants in (starts, ends):
        instants[on_host] = np.clip(instants[on_host], window.start_ns, window.step_ends[-1])
    event_of_span = np.full(len(spans) + 1, NONE, np.int32)
    event_of_span[host] = np.arange(len(host))

    # Ascend draws one thread on two lanes: the framework's and the runtime's.
    thread_of_lane = np.unique([lane["tid"] or "" for lane in window.recording.rows("lanes")], return_inverse=True)[1]
    of_no_host = np.full(len(host), NONE)
    name_codes = names.encoded(spans["name"], rows)
    return Events.filled(
        len(rows),
        track=np.r_[thread_of_lane[lanes[on_host]], lanes[on_device]],
        kind=all_kinds[rows],
        name=name_codes,
        type=name_codes,
        shapes=shapes.encoded(spans["input_shapes"], np.r_[host, np.where(operators == NONE, work, operators)]),
        start=starts,
        end=ends,
        step=np.r_[of_no_host, np.where(is_earlier, NONE, steps)],
        call=np.r_[of_no_host, event_of_span[calls]],
        row=rows,
    )


def _host_rows(window: Window, spans: pa.Table) -> Ints:
    starts, kinds = ints(spans["start_ns"]), ints(spans["kind"])
    # Python's frames would treble the events and change no dependency. Only its collections are kept.
    is_wanted = is_any(kinds, HOST_WORK) | ((kinds == Kind.PYTHON) & where_text(spans["name"], is_garbage_collection))
    rows = np.flatnonzero(is_wanted & (starts < window.step_ends[-1]))
    return rows[starts[rows] + ints(spans["duration_ns"])[rows] >= window.start_ns]


def _device_rows(window: Window, spans: pa.Table) -> tuple[Ints, Ints, Ints]:
    """Work that is launched or still runs in the window, with the rows of its call and its operator."""
    starts, kinds = ints(spans["start_ns"]), ints(spans["kind"])
    work = np.flatnonzero(is_any(kinds, DEVICE_WORK))
    launches = window.recording.table("launches")
    launched = ints(launches["work"])
    launch_of_span = np.full(len(spans), NONE, np.int32)
    launch_of_span[launched] = np.arange(len(launched))
    calls, operators = (np.r_[ints(launches[name], NONE), NONE][launch_of_span[work]] for name in ("call", "operator"))
    is_wanted = np.where(calls == NONE, starts[work], starts[calls]) < window.step_ends[-1]
    is_wanted &= starts[work] + ints(spans["duration_ns"])[work] > window.start_ns
    # Copies that nobody launched are parts of other work, such as the steps of an HCCL call.
    is_wanted &= (calls != NONE) | (kinds[work] != Kind.COPY)
    return work[is_wanted], calls[is_wanted], operators[is_wanted]
