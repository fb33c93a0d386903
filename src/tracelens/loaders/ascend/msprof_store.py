"""Where msprof's output for raw profiles lies in the data folder, and for how long."""

import contextlib
import hashlib
import os
import shutil
import time
from pathlib import Path

from tracelens.model.settings import DEFAULT_CACHE_MB
from tracelens.model.user_data import UPLOADS_FOLDER
from tracelens.readers.files import stamp_of

OUTPUTS_FOLDER = "msprof"
# Hidden, so that it is no part of the run.
OUTPUTS_OF_UPLOAD = f".{OUTPUTS_FOLDER}"
MAX_OUTPUT_BYTES = DEFAULT_CACHE_MB * 2**20
# Long enough to decode and load every rank of a job that is over the cap by itself.
_SPARED_FOR_S = 2 * 86_400


def home_of(raw_folder: Path, data_dir: Path) -> Path:
    """An upload's output lies in its own folder, so whatever deletes or replaces it takes that along."""
    uploads = data_dir.resolve() / UPLOADS_FOLDER
    upload = next((folder for folder in raw_folder.parents if folder.parent == uploads), None)
    outputs = upload / OUTPUTS_OF_UPLOAD if upload else data_dir / OUTPUTS_FOLDER
    return outputs / hashlib.sha256(os.fsencode(raw_folder)).hexdigest()[:24]


def note_use(home: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(home)


def trim_outputs(data_dir: Path) -> None:
    """Remove the outputs unused for longest until the cap holds.

    Their receipts stay, and so a run that is in the cache is still served from there.
    """
    homes = sorted(
        (stamp_of(home).modified_ns / 1e9, home, _bytes_below(home)) for home in data_dir.glob(f"{OUTPUTS_FOLDER}/*")
    )
    excess = sum(size for _, _, size in homes) - MAX_OUTPUT_BYTES
    for used_at, home, size in homes:
        if excess > 0 and time.time() - used_at > _SPARED_FOR_S:
            excess -= size
            for name in next(os.walk(home), ("", [], []))[1]:
                shutil.rmtree(home / name, ignore_errors=True)


def _bytes_below(folder: Path) -> int:
    return sum(max(stamp_of(Path(parent, name)).size, 0) for parent, _, names in os.walk(folder) for name in names)
