"""Loading files without a pool, for tests that load hundreds."""

import tempfile
from pathlib import Path

from tracelens.model.settings import Settings
from tracelens.pool.job import load_source
from tracelens.readers.files import RunFile
from tracelens.store.reader import Entry, RunData


def run_data(loader, folder):
    """Every table is opened before the cache entries go."""
    files = [RunFile(path, path.name) for path in sorted(folder.iterdir())]
    with tempfile.TemporaryDirectory() as scratch:
        entries = []
        for number, source in enumerate(loader.find(files)):
            load_source(loader, source, Path(scratch), Path(scratch, str(number)), Settings())
            entries.append(Entry(Path(scratch, str(number)), None))
        run = RunData("run", entries, [], Settings())
        for recording in run.recordings:
            for table in recording.info.table_rows:
                recording.table(table)
        return run
