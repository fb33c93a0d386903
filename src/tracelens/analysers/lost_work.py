"""Which recordings have lost work, and which of their steps are still complete."""

from collections import Counter
from collections.abc import Collection, Sequence

from tracelens.analysers.memo import per_run
from tracelens.model.columns import UNKNOWN, Groups, ints
from tracelens.model.notices import Notice
from tracelens.store.reader import Recording, RunData

CUT_OFF = ("truncated", "damaged_gzip")
_ROWS_DROPPED = ("incomplete_row", "invalid_row", "invalid_event")
NO_KERNELS = ("no_device_work",)
# A step is complete if it has this part of the calls that it should have.
_COMPLETE = 0.98
_WORK_TABLES = ("kernels", "operator_totals")

# For each step's number, the kernels or host calls in it. None stands for a whole recording without steps.
_Calls = Counter[int | None]


def holds_work(recording: Recording) -> bool:
    """Summaries and dumps are recordings too."""
    return any(map(recording.has, ("kernel_totals", "operator_totals", "spans")))


@per_run
def cut_off_ranks(run: RunData) -> list[int]:
    return ranks_with(run, CUT_OFF)


def is_complete(run: RunData, recording: Recording, step: int | None) -> bool:
    """Whether the step, or a recording without steps, has all its work. What was lost would look like idle time."""
    complete = _complete_steps(run).get(recording)
    return complete is None or step in complete


@per_run
def _complete_steps(run: RunData) -> dict[Recording, set[int | None]]:
    """Only for the recordings that may have lost work."""
    cut_off = _recordings_with(run, CUT_OFF)
    damaged = {*cut_off, *_recordings_with(run, _ROWS_DROPPED)}
    if not damaged:
        return {}
    intact = [recording for recording in run.recordings if recording not in damaged and holds_work(recording)]
    has_steps = run.has("steps")
    complete: dict[Recording, set[int | None]] = {}
    for table in _WORK_TABLES:
        peers = [_calls(recording, table, has_steps) for recording in intact if recording.has(table)]
        for recording in damaged:
            if recording.has(table) or peers:
                steps = _steps_with_all_calls(_calls(recording, table, has_steps), peers, recording in cut_off)
                complete[recording] = complete.get(recording, steps) & steps
    return complete


def _steps_with_all_calls(own: _Calls, peers: Sequence[_Calls], is_cut_off: bool) -> set[int | None]:
    steps = list(own)
    complete = set()
    for before, step in zip([None, *steps], steps, strict=False):
        expected = [calls[step] for calls in peers if step in calls]
        has_enough = own[step] >= _COMPLETE * min(expected, default=0)
        if is_cut_off and step == steps[-1]:
            # The file ends in this step, unless another shows that nothing is missing from it.
            has_enough &= bool(expected) if before is None else own[step] >= _COMPLETE * own[before]
        if has_enough:
            complete.add(step)
    return complete


def _calls(recording: Recording, table: str, has_steps: bool) -> _Calls:
    rows = recording.table(table)
    steps = Groups.by(ints(rows["step"]))
    counts = steps.sum(ints(rows["count"], 0)) if "count" in rows.column_names else steps.count()
    if not has_steps:
        return Counter({None: int(counts.sum())}) if len(rows) else Counter()
    by_step = sorted(zip(ints(rows["step"])[steps.sample_row].tolist(), counts.tolist(), strict=True))
    return Counter({step: count for step, count in by_step if step != UNKNOWN})


def ranks_with(run: RunData, codes: Collection[str]) -> list[int]:
    return sorted({recording.rank for recording in _recordings_with(run, codes)})


def _recordings_with(run: RunData, codes: Collection[str]) -> set[Recording]:
    return {recording for recordings in notices_about_work(run, codes).values() for recording in recordings}


def notices_about_work(run: RunData, codes: Collection[str]) -> dict[Notice, list[Recording]]:
    """The notices with these codes that are about a profile's files, each with the recordings read from its file."""
    found: dict[Notice, list[Recording]] = {}
    for notice in run.notices:
        if notice.code in codes and notice.file:
            readers = [recording for recording in run.recordings if _is_part_of(notice.file, recording.info.source)]
            if profiles := list(filter(holds_work, readers)):
                found[notice] = profiles
    return found


def _is_part_of(file: str, source: str) -> bool:
    return source in (file, "", ".") or file.startswith(f"{source}/")
