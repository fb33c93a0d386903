"""A plug-in that stops the first load of a trace halfway, so that a test can do harm at a known moment."""

import os
import time
from pathlib import Path

from tracelens.loaders.chrome.loader import ChromeTraceLoader
from tracelens.pool import pool


class HeldLoader(ChromeTraceLoader):
    name = "held"

    def __init__(self):
        super().__init__()
        # Nothing is loaded ahead, so the load that is held is a request's.
        pool._SETTLED_FOR_BACKGROUND_S = 3600

    def load(self, source, context):
        yield from super().load(source, context)
        # The tables are written, and the entry is not yet published.
        folder = Path(os.environ["HELD_LOADS"])
        try:
            (folder / "worker").symlink_to(str(os.getpid()))
        except FileExistsError:
            return
        while not (folder / "released").exists():
            time.sleep(0.02)


class Hold:
    """Commands that are given `environment` have the plug-in."""

    def __init__(self, folder):
        self._folder = folder
        (info := folder / "held-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: held\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[tracelens.loaders]\nheld = {__name__}:HeldLoader\n")
        path = [str(folder), str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "HELD_LOADS": str(folder)}

    def worker(self):
        """The id of the process whose load is held, or None."""
        link = self._folder / "worker"
        return int(os.readlink(link)) if link.is_symlink() else None

    def release(self):
        (self._folder / "released").touch()
