"""One timeline from its files: slices, or one file for each iteration."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

import pyarrow as pa

from tracelens.loaders.base import LoadContext
from tracelens.loaders.shared.timeline import report_damage, timeline_draft
from tracelens.model.drafts import DEVICE, RecordingDraft
from tracelens.model.schemas.mindinsight import TimelineLabelRow
from tracelens.model.tables import make_table, tables_of
from tracelens.readers.chrome.damage import Damages
from tracelens.readers.chrome.merge import merge_ranges
from tracelens.readers.chrome.ranges import range_jobs, scanned_ranges
from tracelens.readers.chrome.scan import ScannedRange
from tracelens.readers.files import RunFile

_DEVICE_LABEL = re.compile(r"NPU ?([0-9]{1,9})").fullmatch


def timeline_jobs(files: Sequence[RunFile], scratch: Path) -> list[Callable[[], object]]:
    return [job for file in files for job in range_jobs(file.path, _scratch_of(file, scratch))]


def read_timeline(files: Sequence[RunFile], context: LoadContext) -> RecordingDraft:
    """The draft is empty if no file could be read. Its lanes have a device where the timeline names one."""
    ranges: list[ScannedRange] = []
    reported: Damages = Counter()
    for file in files:
        with context.reading(file):
            scanned = scanned_ranges(file.path, _scratch_of(file, context.scratch))
            damages: Damages = sum((part.damages for part in scanned), Counter())
            report_damage(damages, file.name, context.notices)
            ranges += scanned
            reported += damages
            last_read = file
    if not ranges:
        return RecordingDraft()
    trace = merge_ranges(ranges)
    report_damage(trace.damages - reported, last_read.name, context.notices)

    labels = {key: str(value) for part in ranges for key, value in part.labels.items()}
    named = [_DEVICE_LABEL(labels.get(("process_labels", lane.pid, ""), "")) for lane in trace.lanes]
    draft = timeline_draft(trace, on_ascend=True)
    devices = pa.array([match and int(match[1]) for match in named], pa.int64())
    draft.tables["lanes"] = make_table("lanes", draft.tables["lanes"]).append_column(DEVICE, devices)
    label_rows = [
        TimelineLabelRow(name=name, pid=pid, tid=tid, value=value) for (name, pid, tid), value in labels.items()
    ]
    draft.tables |= tables_of(label_rows)
    return draft


def _scratch_of(file: RunFile, scratch: Path) -> Path:
    folder = scratch / sha256(file.name.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder
