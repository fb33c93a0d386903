"""Decoding a raw PROF_* folder with msprof, which writes into the folder that it is given and so gets a copy."""

import contextlib
import hashlib
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from tracelens.loaders.ascend.files import COMPANIONS, Content, OutputFiles, content_of, numbers_in_name
from tracelens.loaders.ascend.layout import is_exported
from tracelens.loaders.ascend.msprof_store import home_of, trim_outputs
from tracelens.loaders.ascend.msprof_tool import Msprof
from tracelens.loaders.ascend.step_trace import read_step_trace
from tracelens.loaders.base import LoadContext
from tracelens.loaders.shared.iterations import WHOLE_STEP
from tracelens.model.errors import MsprofError
from tracelens.model.file_names import display_name
from tracelens.model.notices import Notice
from tracelens.readers.files import RunFile, stamp_of

DECODES_ALL_AT_ONCE_FROM = 467473
MAX_ITERATIONS = 10_000

_RECEIPT = "export.json"
_RESULTS = {Content.TIMELINE, Content.KERNELS, Content.DATABASE, Content.TASKS}
_OF_ONE_ITERATION = {Content.TIMELINE, Content.TIMELINE_PART, Content.KERNELS, Content.TASKS, Content.KERNEL_TOTALS}
_REFUSED_IN_PATHS = re.compile(r"""[\x00-\x1f\x7f'"\\%><|&$;`]""").search
_QUERY_ROW = re.compile(r"\bdevice_\d+\s+(?:\d{4}-\S+\s+[\d:.]+\s+)?(\d{1,10})\s+(\d{1,9})\b")
_BEFORE_TIME_IN_NAME = re.compile(r"(?=(_slice_\d+)?(_\d{14})?\.\w+$)")
_PATH = re.compile(r"(?<![\w.])/[^\s'\":]*/([^\s/'\":]*)")
_ABANDONED_AFTER_S = 2 * 86_400


class Receipt(msgspec.Struct):
    """Written last, so that output without one is unfinished."""

    fingerprint: str
    folder: str
    files: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class RawProfile:
    """`name` is the PROF_* folder's in its run, and empty if the folder is the run."""

    name: str
    folder: Path
    files: Sequence[RunFile]
    data_dir: Path

    @cached_property
    def home(self) -> Path:
        return home_of(self.folder, self.data_dir)

    @property
    def receipt_path(self) -> Path:
        return self.home / _RECEIPT

    @property
    def shown_name(self) -> str:
        return self.name or display_name(self.folder.name)

    def fingerprint(self) -> str:
        stamps = sorted((str(file.path), stamp_of(file.path)[:2]) for file in self.files)
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()

    def last_receipt(self) -> Receipt | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self.receipt_path.read_bytes(), type=Receipt)
        return None

    def was_decoded(self) -> bool:
        """As the raw files are now. The output may have been removed since."""
        receipt = self.last_receipt()
        return receipt is not None and receipt.fingerprint == self.fingerprint()

    def receipt(self) -> Receipt | None:
        """Of the output for the raw files as they are now, if all its files are still there."""
        receipt = self.last_receipt()
        if receipt is None or receipt.fingerprint != self.fingerprint():
            return None
        return receipt if all(file.path.is_file() for file in self.output_files(receipt)) else None

    def output_files(self, receipt: Receipt) -> list[RunFile]:
        return [RunFile(self.home / receipt.folder / name, f"{self.shown_name}/{name}") for name in receipt.files]

    def notices(self, receipt: Receipt) -> Iterator[Notice]:
        for message in receipt.warnings:
            yield Notice(code="export_incomplete", severity="warning", message=message, file=self.shown_name)


def decode_raw(raw: RawProfile, msprof: Msprof) -> Receipt:
    """Raises MsprofError. Earlier output is kept until this has succeeded."""
    raw.home.mkdir(parents=True, exist_ok=True)
    if _REFUSED_IN_PATHS(str(raw.home.resolve())):
        raise MsprofError("msprof refuses paths with quotes or any of \\ % > < | & $ ; `. Choose another --data-dir.")
    fingerprint, last = raw.fingerprint(), raw.last_receipt()
    earlier = last.folder.partition("/")[0] if last else None
    # Resolved, because msprof refuses links.
    work = Path(tempfile.mkdtemp(dir=raw.home.resolve()))
    try:
        copy = _copied(raw, work, msprof)
        warnings = _run_commands(copy, msprof)
        receipt = Receipt(fingerprint, f"{work.name}/{copy.name}", _keep_only_outputs(copy), warnings)
        (work / _RECEIPT).write_bytes(msgspec.json.encode(receipt))
        (work / _RECEIPT).replace(raw.receipt_path)
    except BaseException:
        shutil.rmtree(work, ignore_errors=True)
        raise
    for other in raw.home.iterdir():
        # Another process may be decoding the same folder.
        is_abandoned = time.time() - stamp_of(other).modified_ns / 1e9 > _ABANDONED_AFTER_S
        if other.name not in (_RECEIPT, work.name) and (other.name == earlier or is_abandoned):
            shutil.rmtree(other, ignore_errors=True)
    trim_outputs(raw.data_dir)
    return receipt


def _copied(raw: RawProfile, work: Path, msprof: Msprof) -> Path:
    copy = work / re.sub(r"[^\w.-]", "_", raw.folder.name, flags=re.ASCII)
    for file in raw.files:
        msprof.check_time()
        target = copy / file.path.relative_to(raw.folder)
        for folder in reversed(target.relative_to(work).parents):
            (work / folder).mkdir(0o700, exist_ok=True)
        shutil.copyfile(file.path, target)
        target.chmod(0o600)
    return copy


def _run_commands(copy: Path, msprof: Msprof) -> list[str]:
    all_at_once = (msprof.driver_version(copy) or 0) >= DECODES_ALL_AT_ONCE_FROM
    # An older driver's data gives only one iteration this way, but also the step trace, which lists them all.
    output = msprof.run(copy, "--export=on")
    warnings = []
    if not all_at_once and (iterations := _iterations(copy, msprof)):
        warnings += _decode_each(iterations, copy, msprof)
    contents = {content_of(file) for file in _outputs_in(copy) if stamp_of(file.path).size > 0}
    if not contents & _RESULTS:
        raise MsprofError(f"msprof wrote no timeline and no kernel table. {_complaint(output)}")
    output = msprof.run(copy, "--analyze=on", "--rule=communication,communication_matrix")
    has_analysis = any(content_of(file) in (Content.MATRIX, Content.ANALYSIS) for file in _outputs_in(copy))
    if not has_analysis and any(re.search("hccl|communication", path.name) for path in copy.rglob("*")):
        warnings.append(f"msprof wrote no communication analysis. {_complaint(output)}")
    return warnings


def _iterations(copy: Path, msprof: Msprof) -> list[tuple[int, int]]:
    """Models and iterations: whole steps if there are any, since they cover the graphs."""
    context = LoadContext(copy.parent)
    found = set()
    for file in OutputFiles(_outputs_in(copy), context.notices)[Content.STEP_TRACE]:
        with context.reading(file):
            listed = read_step_trace(file, context.notices)
            found |= {(WHOLE_STEP if item.model is None else item.model, item.step) for item in listed}
    if not found:
        for model, count in _QUERY_ROW.findall(msprof.run(copy, "--query=on")):
            found |= {(int(model), step + 1) for step in range(min(int(count), MAX_ITERATIONS + 1))}
    chosen = [pair for pair in found if pair[0] == WHOLE_STEP] or list(found)
    if len(chosen) > MAX_ITERATIONS:
        raise MsprofError(f"The profile has more than the limit of {MAX_ITERATIONS} iterations to export one by one.")
    return sorted(chosen)


def _decode_each(iterations: Sequence[tuple[int, int]], copy: Path, msprof: Msprof) -> list[str]:
    """The first pass's memory, API and step tables cover the whole recording, and so they stay."""
    whole, gathered = copy.parent / "whole", copy.parent / "iterations"
    for file in _results_in(copy):
        _move(file, whole / file.name)
    failed = []
    for model, step in iterations:
        output = msprof.run(copy, "--export=on", f"--model-id={model}", f"--iteration-id={step}")
        made = _results_in(copy)
        if not any(content_of(file) in _OF_ONE_ITERATION and stamp_of(file.path).size > 0 for file in made):
            failed.append(f"iteration {step} of model {model}. {_complaint(output)}")
        for file in made:
            if content_of(file) in _OF_ONE_ITERATION:
                # Newer tools name their files by the time alone, which would make these look like repeats.
                numbers = "" if len(numbers_in_name(file)) > 1 else f"_{model}_{step}"
                _move(file, gathered / _BEFORE_TIME_IN_NAME.sub(numbers, file.name, count=1))
            elif not (whole / file.name).parent.is_dir():
                _move(file, gathered / file.name)
            else:
                file.path.unlink()
    has_iterations = len(failed) < len(iterations)
    for file in _results_in(whole):
        if not has_iterations or content_of(file) not in (*_OF_ONE_ITERATION, Content.DATABASE):
            _move(file, copy / file.name)
    for file in _results_in(gathered):
        _move(file, copy / file.name)
    for folder in (whole, gathered):
        shutil.rmtree(folder, ignore_errors=True)
    return [f"msprof did not export {len(failed)} of {len(iterations)} iterations, first {failed[0]}"] if failed else []


def _move(file: RunFile, target: Path) -> None:
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    file.path.replace(target)


def _results_in(folder: Path) -> list[RunFile]:
    return [file for file in _outputs_in(folder) if content_of(file) not in COMPANIONS]


def _outputs_in(folder: Path) -> list[RunFile]:
    files = (RunFile(path, path.relative_to(folder).as_posix()) for path in sorted(folder.rglob("*")))
    return [file for file in files if is_exported(file) and file.path.is_file() and not file.path.is_symlink()]


def _keep_only_outputs(copy: Path) -> list[str]:
    kept = {file.path: file.name for file in _outputs_in(copy)}
    for path in sorted(copy.rglob("*"), reverse=True):
        if path not in kept:
            with contextlib.suppress(OSError):
                if path.is_dir() and not path.is_symlink():
                    path.rmdir()
                else:
                    path.unlink()
    return list(kept.values())


def _complaint(output: str) -> str:
    """The tool's last error, without the server's paths."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower()] or lines
    return "It said: " + _PATH.sub(r"\1", errors[-1][:2000])[:300] if errors else "It printed nothing."
