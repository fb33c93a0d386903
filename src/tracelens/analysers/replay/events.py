"""The events of the replayed steps, from all ranks in one table, on one clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tracelens.analysers.replay.arrays import NONE, Table
from tracelens.analysers.replay.windows import Window
from tracelens.model.columns import UNKNOWN, Column, Ints, Mask, codes, ints, is_any, where_text, whole, words
from tracelens.model.tables import DEVICE_WORK, HOST_WORK, Kind
from tracelens.model.vocabulary.kernels import is_collective_twin
from tracelens.model.vocabulary.places import Lane, thread_of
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
            return np.full(len(rows), NONE, np.int32)
        shared = [self._codes.setdefault(word, len(self._codes)) for word in words(column)]
        return np.array([*shared, NONE], np.int32)[ints(whole(column).indices.take(rows), NONE)]

    def words(self) -> list[str]:
        return list(self._codes)

    def where(self, coded: Ints, test: Callable[[str], object]) -> Mask:
        """The codes whose text passes the test. NONE does not."""
        # Most texts can be of other steps, since HCCL gives every call a name of its own.
        texts, passes = self.words(), np.zeros(len(self._codes) + 1, np.bool_)
        passes[coded] = True
        passes[NONE] = False
        for code in np.flatnonzero(passes).tolist():
            passes[code] = bool(test(texts[code]))
        return passes[coded]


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
    rows = _without_twins(kernels, np.flatnonzero((steps != NONE) | is_between_steps))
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
    all_starts, all_durations, all_kinds = (ints(spans[name]) for name in ("start_ns", "duration_ns", "kind"))
    # The one pass over all spans. Work that is launched in the window has run by the end of its last step.
    last_ns = max(window.step_ends[-1], window.finishes[-1])
    near = np.flatnonzero((all_starts <= last_ns) & (all_starts + all_durations >= window.start_ns))
    host = _host_rows(window, spans, near)
    work, calls, operators = _device_rows(window, spans, near)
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

    # Ascend draws one thread on two lanes: the framework's and the runtime's.
    thread_ids = [thread_of(Lane(**lane)) for lane in window.recording.rows("lanes")]
    thread_of_lane = np.unique(thread_ids, return_inverse=True)[1]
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
        call=np.r_[of_no_host, _positions(calls, host)],
        row=rows,
    )


def _host_rows(window: Window, spans: pa.Table, rows: Ints) -> Ints:
    kinds = ints(spans["kind"])[rows]
    is_wanted = is_any(kinds, HOST_WORK)
    # Python's frames would treble the events and change no dependency. Only its collections are kept.
    if (is_frame := kinds == Kind.PYTHON).any():
        is_wanted[is_frame] = where_text(spans["name"].take(rows[is_frame]), is_garbage_collection)
    is_wanted &= ints(spans["start_ns"])[rows] < window.step_ends[-1]
    return rows[is_wanted]


def _device_rows(window: Window, spans: pa.Table, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Work that is launched or still runs in the window, with the rows of its call and its operator."""
    starts, kinds = ints(spans["start_ns"]), ints(spans["kind"])
    work = _without_twins(spans, rows[is_any(kinds[rows], DEVICE_WORK)])
    launches = window.recording.table("launches")
    position = _positions(ints(launches["work"]), work)
    launches = launches.filter(position != NONE)
    calls, operators = np.full((2, len(work)), NONE)
    calls[position[position != NONE]] = ints(launches["call"], NONE)
    operators[position[position != NONE]] = ints(launches["operator"], NONE)
    is_wanted = np.where(calls == NONE, starts[work], starts[calls]) < window.step_ends[-1]
    # Copies that nobody launched, or that a collective's call did, are parts of other work, such as an HCCL call.
    is_part = (calls == NONE) | np.isin(calls, calls[kinds[work] == Kind.COMMUNICATION])
    is_wanted &= ~is_part | (kinds[work] != Kind.COPY)
    return work[is_wanted], calls[is_wanted], operators[is_wanted]


def _without_twins(table: pa.Table, rows: Ints) -> Ints:
    """Ascend lists the task that carries out a collective beside the collective itself."""
    communicates = ints(table["kind"])[rows] == Kind.COMMUNICATION
    is_twin = where_text(table["name"].take(rows), is_collective_twin, among=communicates)
    return rows[~is_twin] if (communicates & ~is_twin).any() else rows


def _positions(wanted: Ints, ascending: Ints) -> Ints:
    """Where each wanted row stands among the ascending ones, or NONE."""
    position = np.searchsorted(ascending, wanted)
    return np.where(np.append(ascending, UNKNOWN)[position] == wanted, position, NONE)
