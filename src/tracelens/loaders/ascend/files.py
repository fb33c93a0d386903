"""What each file of an Ascend profile holds, told by its name, and which of several exports counts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from tracelens.model.notices import NoticeLog
from tracelens.readers.files import RunFile

_EXPORT = r"(?:_\d{1,10}){0,3}(?:_slice_\d{1,9})?(?:_\d{14})?"
# Tables that people open in spreadsheets get renamed: "op_summary (1).csv".
_RENAMED = r"(?:[ ._(-].*)?"


class Content(Enum):
    """Each value is a pattern for the names of such files."""

    TIMELINE = rf"trace_view\.json(?:\.gz)?|msprof(?=_\d|_slice){_EXPORT}\.json(?:\.gz)?"
    TIMELINE_PART = rf"(?:hccl|task_time)(?=_\d+_\d){_EXPORT}\.json"
    KERNELS = rf"(?:kernel_details|op_summary){_RENAMED}\.(?:csv|tsv)|op_summary(?=_){_EXPORT}\.json"
    TASKS = rf"task_time{_EXPORT}\.csv"
    KERNEL_TOTALS = rf"op_statistic{_EXPORT}\.csv|op_statistic(?=_){_EXPORT}\.json"
    OPERATORS = r"operator_details\.csv"
    API_TOTALS = rf"api_statistic{_EXPORT}\.csv|api_statistic(?=_){_EXPORT}\.json"
    DATASET_TOTALS = r"dataset\.csv"
    STEP_SUMMARY = rf"step_trace_time{_RENAMED}\.(?:csv|tsv)"
    STEP_TRACE = rf"step_trace(?!_raw){_RENAMED}\.(?:csv|tsv)"
    STEP_TIMELINE = rf"step_trace(?=_){_EXPORT}\.json"
    MEMORY_RECORD = rf"memory_record{_EXPORT}\.csv|memory_record_\d{{14}}\.json"
    MODULE_MEMORY = rf"npu_module_mem{_EXPORT}\.csv"
    DEVICE_MEMORY = rf"npu_mem{_EXPORT}\.csv"
    OPERATOR_MEMORY = rf"operator_memory{_EXPORT}\.csv|operator_memory_\d{{14}}\.json"
    STATIC_MEMORY = rf"static_op_mem{_EXPORT}\.csv"
    COLLECTIVES = r"communication\.json"
    MATRIX = r"communication_matrix\.json"
    DATABASE = rf"(?:ascend_(?:pytorch|mindspore)_profiler|msprof){_EXPORT}\.db"
    ANALYSIS = r"(?:analysis|communication_analyzer)\.db"
    DATABASE_LOG = r"(?:ascend_\w+|msprof\w*|analysis|communication_analyzer)\.db-(?:wal|journal)"
    CPU_CALLS = r"cpu_op_execute_timestamp_\d{1,9}\.txt"
    CPU_SHAPES = r"cpu_framework_\d{1,9}\.txt"
    INFO = r"profiler_info(?:_\d{1,9})?\.json"
    METADATA = r"profiler_metadata\.json"
    DEVICE_INFO = r"info\.json\.\d{1,9}"


# These describe a profile, but are none by themselves.
COMPANIONS = {Content.DATABASE_LOG, Content.CPU_SHAPES, Content.INFO, Content.METADATA, Content.DEVICE_INFO}

_CONTENT = re.compile("|".join(f"(?P<{kind.name}>{kind.value})" for kind in Content), re.IGNORECASE).fullmatch
_VENDOR_NAME = re.compile(
    r"([a-z]+(?:_(?!slice)[a-z]+)*)((?:_\d{1,10}){0,3})(?:_slice_(\d{1,9}))?(?:_(\d{14}))?\.(?:csv|json|db)(?:\.gz)?",
    re.IGNORECASE,
).fullmatch
_MSPROF_NAME = re.compile(
    r"(?:^|/)(?:(?:op_summary|msprof|step_trace(?!_time)|(?!ascend_|cpu_|profiler_info|kernel_d|step_trace_t)[a-z_]+_\d)"
    r"[^/]*$|(?:mindstudio_profiler_output|analyze)/)",
    re.IGNORECASE,
).search
_DEVICE_FOLDER = re.compile(r"(?:^|/)device_(\d{1,9})/").search
_VENDOR_TABLES = ("kernel_details", "op_summary", "step_trace", "step_trace_time")


def content_of(file: RunFile) -> Content | None:
    match = _CONTENT(file.name.rpartition("/")[2])
    content = Content[match.lastgroup] if match and match.lastgroup else None
    # Anybody may give a file this name.
    if content is Content.DATASET_TOTALS and file.path.parts[-2:] != ("ASCEND_PROFILER_OUTPUT", "dataset.csv"):
        return None
    return content


def belongs_to_msprof(file: RunFile) -> bool:
    """Whether msprof named the file, rather than a framework."""
    return bool(_MSPROF_NAME(file.name))


def device_folder_of(file: RunFile) -> int | None:
    return int(match[1]) if (match := _DEVICE_FOLDER(file.name)) else None


@dataclass(frozen=True)
class _Export:
    """`part` tells apart files that belong side by side: those of each model and iteration."""

    file: RunFile
    part: tuple[str, tuple[int, ...]]
    slice: int | None
    time: datetime
    is_renamed: bool


def numbers_in_name(file: RunFile) -> tuple[int, ...]:
    """In the older layout: the device, perhaps the model, and the iteration."""
    return _parsed(file, content_of(file)).part[1]


class OutputFiles:
    """The files of one process's export, by what they hold."""

    def __init__(self, files: Iterable[RunFile], notices: NoticeLog) -> None:
        self._notices = notices
        self._files: dict[Content | None, list[RunFile]] = defaultdict(list)
        self._chosen: dict[Content, list[RunFile]] = {}
        for file in files:
            self._files[content_of(file)].append(file)

    @property
    def is_frameworks(self) -> bool:
        data = (file for content, files in self._files.items() if content not in COMPANIONS for file in files)
        return not all(map(belongs_to_msprof, data))

    def has(self, *contents: Content) -> bool:
        return any(self._files.get(content) for content in contents)

    def __getitem__(self, content: Content) -> list[RunFile]:
        """The newest export's files, in the order of their iterations and slices."""
        if content in COMPANIONS:
            return self._files[content]
        if content not in self._chosen:
            parts: dict[object, list[_Export]] = defaultdict(list)
            exports = [_parsed(file, content) for file in self._files[content]]
            for export in sorted(exports, key=lambda export: export.part):
                parts[export.part].append(export)
            self._chosen[content] = [file for part in parts.values() for file in self._newest(part)]
        return self._chosen[content]

    def _newest(self, exports: Sequence[_Export]) -> list[RunFile]:
        # Times come from names: copying loses the modification time.
        ordered = sorted(exports, key=lambda export: (not export.is_renamed, export.time, -len(export.file.name)))
        beginnings = [export for export in ordered if not export.slice]
        slices = {}
        for export in ordered:
            # Each slice has a time of its own, so it goes with the nearest beginning of an export.
            nearest = min(reversed(beginnings), key=lambda first: abs(first.time - export.time), default=None)
            if not beginnings or export is beginnings[-1]:
                slices[export.slice or 0] = export.file
            elif export.slice and nearest is beginnings[-1]:
                slices[export.slice] = export.file
        chosen = [slices[number] for number in sorted(slices)]
        if absent := max(slices) + 1 - len(slices):
            first = next(number for number in range(len(slices) + 1) if number not in slices)
            message = f"Slice {first} of this export is missing, so its rows are not counted."
            self._notices.add("missing_slice", "warning", message, chosen[0].name, absent)
        message = "This file was read in place of older exports or copies of it in the same folder."
        self._notices.add("older_export", "info", message, chosen[0].name, len(exports) - len(chosen))
        return chosen


def _parsed(file: RunFile, content: Content | None) -> _Export:
    folder, _, name = file.name.rpartition("/")
    match = _VENDOR_NAME(name)
    is_table = content in (Content.KERNELS, Content.STEP_TRACE, Content.STEP_SUMMARY)
    if not match or (is_table and match[1].lower() not in _VENDOR_TABLES):
        return _Export(file, (folder, ()), None, datetime.min, is_renamed=True)
    if content is Content.TIMELINE_PART:
        folder += f"/{match[1]}"
    try:
        time = datetime.fromisoformat(f"{match[4][:8]}T{match[4][8:]}") if match[4] else datetime.min
    except ValueError:
        time = datetime.min
    numbers = tuple(map(int, match[2].split("_")[1:]))
    return _Export(file, (folder, numbers), int(match[3]) if match[3] else None, time, is_renamed=False)
