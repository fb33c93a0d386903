"""Writing the sample runs."""

import tempfile
from pathlib import Path

from tracelens.model.errors import StorageError, os_reason
from tracelens.tasks.demo import dumps, flight_recorder, memory_snapshot, mindspore, profiles, training


def write_demo_runs(folder: Path) -> dict[str, str]:
    """Each run's name and planted fault. A run that is already there is left as it is."""
    runs = [*profiles.RUNS, *mindspore.RUNS, *training.RUNS, *dumps.RUNS, *memory_snapshot.RUNS, *flight_recorder.RUNS]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for run in runs:
            if not (folder / run.name).exists():
                # Hidden until it is whole.
                with tempfile.TemporaryDirectory(prefix=".", dir=folder) as staging:
                    (hidden := Path(staging, "run")).mkdir()
                    run.write(hidden)
                    hidden.rename(folder / run.name)
    except OSError as error:
        raise StorageError(f"The sample runs cannot be written to {folder}: {os_reason(error)}.") from error
    return {run.name: run.fault for run in runs}
