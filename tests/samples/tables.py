"""A loaded run made directly from tables, for questions that span ranks."""

import tempfile
from pathlib import Path

from tracelens import RecordingDraft, RunData, Settings
from tracelens.derive.pipeline import derive_tables
from tracelens.model.notices import NoticeLog
from tracelens.store.manifest import RecordingInfo
from tracelens.store.reader import Entry
from tracelens.store.writer import EntryWriter


def columns(names, *rows):
    return dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))


def derived(draft, **settings):
    return derive_tables(draft, Settings(**settings), NoticeLog(), "test")


def run_of(tmp_path, ranks, world_size=None, **settings):
    """`ranks` maps each rank to its tables, or to a list with those of each recording."""
    folder = Path(tempfile.mkdtemp(dir=tmp_path), "entry")
    writer = EntryWriter(folder)
    for rank, recordings in ranks.items():
        for tables in recordings if isinstance(recordings, list) else [recordings]:
            info = RecordingInfo(rank=rank, format="test", source=str(rank), world_size=world_size)
            writer.add(info, derived(RecordingDraft(rank, dict(tables))), [])
    writer.finish([])
    return RunData("test", [Entry(folder, lambda locator: b"")], [], Settings(**settings))


def ask(analyser, run, **parameters):
    return analyser(run, analyser.query(**parameters))
