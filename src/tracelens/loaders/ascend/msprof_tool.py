"""Finding and running the vendor's msprof."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tracelens.model.errors import MsprofError, os_reason
from tracelens.model.settings import DEFAULT_MSPROF_TIME_S

_BELOW_ROOT = ("bin", "tools/profiler/bin")
_INFO_SCRIPT = "tools/profiler/profiler_tool/analysis/interface/get_msprof_info.py"
_POLL_S = 0.05
_OUTPUT_KEPT = 256 * 1024
# Ends the process group that it belongs to as soon as its input closes, which it also does if TraceLens is killed.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(0, 9)"


def find_msprof() -> Path | None:
    """On PATH, under ASCEND_TOOLKIT_HOME, or in an Ascend installation that has another folder on PATH."""
    # A relative entry would find a program that lies among the profiles.
    on_path = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    roots = [Path(home)] if (home := os.environ.get("ASCEND_TOOLKIT_HOME")) else []
    for folder in on_path:
        roots += _installations_around(folder)
    for folder in (*on_path, *(root / below for root in roots for below in _BELOW_ROOT)):
        if found := shutil.which("msprof", path=folder):
            return Path(found).absolute()
    return None


def _installations_around(folder: Path) -> Iterator[Path]:
    for parent in (folder, *folder.parents):
        if "Ascend" in parent.parts[:-1]:
            yield parent
        elif parent.name == "Ascend":
            yield from (parent / release for release in ("latest", "ascend-toolkit/latest", "cann"))


@dataclass
class Msprof:
    """All its commands share one time limit, and none is started once `stop` is set."""

    path: Path
    time_limit_s: float = DEFAULT_MSPROF_TIME_S
    stop: threading.Event = field(default_factory=threading.Event)
    _began: float = field(default_factory=time.monotonic)

    def run(self, folder: Path, *options: str) -> str:
        """What it printed. Its exit code says nothing: it is 0 after many failures."""
        return self._output_of([str(self.path), *options, f"--output={folder}"], folder)

    def driver_version(self, folder: Path) -> int | None:
        """Of the host that recorded the profile; None if the installation cannot tell."""
        roots = (*self.path.resolve().parents, *self.path.parents)
        script = next((root / _INFO_SCRIPT for root in roots if (root / _INFO_SCRIPT).is_file()), None)
        if script is None:
            return None
        # The script needs the toolkit's Python packages, which this interpreter may lack.
        python = shutil.which("python3", path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))
        output = self._output_of([python or sys.executable, str(script), "-dir", str(folder / "host")], folder)
        for opening in re.finditer(r"^\{", output, re.MULTILINE):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
                info = json.JSONDecoder().raw_decode(output, opening.start())[0]
                return None if info.get("status") == 1 else int(info["data"]["version_info"]["drv_version"])
        return None

    def _output_of(self, command: Sequence[str], folder: Path) -> str:
        self.check_time()
        with tempfile.TemporaryFile(dir=folder.parent) as output, _process_group() as group:
            try:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=folder.parent,
                    process_group=group,
                    # msprof refuses folders that others may write.
                    umask=0o077,
                )
            except OSError as error:
                raise MsprofError(f"{Path(command[0]).name} cannot be started: {os_reason(error)}.") from error
            try:
                while process.returncode is None:
                    self.check_time()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_S)
            finally:
                process.kill()
                process.wait()
            output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_KEPT, 0))
            return output.read(_OUTPUT_KEPT).decode(errors="replace")

    def check_time(self) -> None:
        if self.stop.is_set():
            raise MsprofError("msprof was stopped, because TraceLens is shutting down.")
        if time.monotonic() - self._began > self.time_limit_s:
            raise MsprofError(f"msprof was stopped at the time limit of {self.time_limit_s:g} s.")


@contextlib.contextmanager
def _process_group() -> Iterator[int]:
    """The id of a new process group, all of which is killed at the end."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(leader.pid, signal.SIGKILL)
