"""Which files belong together: a framework's folder for one rank, or one process's PROF_* folder."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tracelens.loaders.ascend.duplicates import Clues, Origins
from tracelens.loaders.ascend.files import COMPANIONS, Content, belongs_to_msprof, content_of, device_folder_of
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.readers.files import RunFile, head_of

_BELOW_HOME = re.compile(
    r"(?:^|/)(?:ASCEND_PROFILER_OUTPUT|FRAMEWORK|mindstudio_profiler_output|analyze|(?:device_\d+|host)(?:/(?:summary|timeline))?"
    r"|summary|timeline)$"
)
_PROF = re.compile(r"(.*/)?PROF_[^/]*(?=/)").match
_OLDER_LAYOUT = re.compile(r"(?:^|/)(?:summary|timeline)/[^/]*$").search
# msprof's working files, some of which are named like its exports.
_INTERNAL = re.compile(r"(?:^|/)(?:device_\d+|host)/(?:sqlite|data|log)/").search
_BY_MSPROF = re.compile(
    r"(?:^|/)(?:(?:device_\d+|host)/(?:data|sqlite|log|summary|timeline|sample\.json)\b|mindstudio_profiler_output/"
    r"|(?:timeline/)?[a-z_]+(?:(?:_\d+){2,4}|_\d{14})\.json$)"
).search
# Another loader reads these, wherever they lie.
_INPUT_PIPELINE = re.compile(r"(?:^|/)minddata_[^/]*$").search
_DEVICE_WORK = {Content.TIMELINE, Content.KERNELS, Content.DATABASE}
# Names that other programs use too.
_COMMON_NAMES = {Content.ANALYSIS, Content.COLLECTIVES}


@dataclass
class Home:
    """`others` lie in the folder too, and either repeat `files` or hold nothing that is read."""

    name: str
    files: list[RunFile] = field(default_factory=list)
    others: list[RunFile] = field(default_factory=list)

    @property
    def contents(self) -> set[Content | None]:
        return set(map(content_of, self.files))

    @cached_property
    def belongs_to_msprof(self) -> bool:
        """Remembered, so that a framework's folder stays one when msprof's files are added to it."""
        return bool(_PROF(f"{self.name}/")) or any(map(belongs_to_msprof, self.files))

    def clues(self) -> Clues:
        return Clues(self.name, [*self.files, *self.others])


def prof_folder(file: RunFile) -> str | None:
    return match[0] if (match := _PROF(file.name)) else None


def is_exported(file: RunFile) -> bool:
    return bool(content_of(file)) and not _INTERNAL(file.name)


def is_claimable(file: RunFile) -> bool:
    return not _INPUT_PIPELINE(file.name)


def find_homes(files: Sequence[RunFile]) -> list[Home]:
    """Every folder with exported files. A PROF_* folder that a framework's folder repeats is part of that one."""
    homes = _gathered(files)
    for name in homes:
        # Beside an NPU's profile, the host's CPU kernels alone do not mean that the folder has been analysed.
        if _PROF(f"{name}/") and (around := homes.get(posixpath.dirname(name))):
            around.files = [file for file in around.files if content_of(file) is not Content.CPU_CALLS]
    frameworks = {name: home for name, home in homes.items() if not home.belongs_to_msprof and _has_data(home)}
    origins = Origins([home.clues() for home in frameworks.values()])
    found = list(frameworks.values())
    for name, home in homes.items():
        if home.belongs_to_msprof:
            parent = posixpath.dirname(name)
            if parent in frameworks and _is_framework_folder(frameworks[parent]):
                # Its other PROF_* folders may be those of other devices.
                _absorb(frameworks[parent], home, [file for file in frameworks[parent].files if not prof_folder(file)])
            elif origin := origins.of(home.clues()):
                _absorb(frameworks[origin.name], home, frameworks[origin.name].files)
            elif _has_data(home):
                if parent.endswith(("_ascend_pt", "_ascend_ms")) and parent in homes:
                    home.files += homes[parent].files
                found.append(home)
    return found


def outputs_in(files: Sequence[RunFile]) -> list[list[RunFile]]:
    """The older layout has an export in each device's folder. It is not read where a newer export lies beside it."""
    older = [file for file in files if _OLDER_LAYOUT(file.name)]
    newer = [file for file in files if not _OLDER_LAYOUT(file.name)]
    if not older or any(content_of(file) in _DEVICE_WORK - {Content.DATABASE} for file in newer):
        return [newer]
    numbers = sorted({number for number in map(device_folder_of, older) if number is not None})
    if len(numbers) < 2:
        return [list(files)]
    exports: dict[int, list[RunFile]] = {number: [] for number in numbers}
    for file in files:
        if (number := device_folder_of(file)) is not None:
            exports.get(number, []).append(file)
        elif content_of(file) is not Content.DATABASE:
            exports[numbers[0]].append(file)
    return list(exports.values())


def _gathered(files: Sequence[RunFile]) -> dict[str, Home]:
    homes: dict[str, Home] = {}
    rest: dict[str, list[RunFile]] = defaultdict(list)
    # Where the PROF_* folder, or one inside it, is the run itself.
    loose: dict[str, list[RunFile]] = defaultdict(list)
    for file in files:
        if is_exported(file):
            name = _home_of(file)
            homes.setdefault(name, Home(name)).files.append(file)
        elif "PROF_" in file.name and (folder := prof_folder(file)) and is_claimable(file):
            rest[folder].append(file)
        elif (below := _BY_MSPROF(file.name)) and is_claimable(file):
            loose[file.name[: below.start()]].append(file)
    for folder, others in rest.items():
        homes.setdefault(folder, Home(folder)).others += others
    for folder in loose.keys() & homes.keys():
        homes[folder].others += loose[folder] if homes[folder].belongs_to_msprof else []
    return homes


def _home_of(file: RunFile) -> str:
    folder, name = posixpath.split(file.name)
    if content_of(file) is not Content.DEVICE_INFO and rank_in_name(name) is not None:
        # Tables of several ranks that somebody has gathered in one folder.
        return posixpath.join(folder, f"rank {rank_in_name(name)}")
    return _BELOW_HOME.sub("", folder)


def _has_data(home: Home) -> bool:
    contents = home.contents - COMPANIONS
    if contents - _COMMON_NAMES:
        return True
    return bool(contents) and (
        home.belongs_to_msprof or _is_framework_folder(home) or any(map(_looks_like_hccl, home.files))
    )


def _is_framework_folder(home: Home) -> bool:
    in_output = any("ASCEND_PROFILER_OUTPUT" in file.path.parts[-2:] for file in home.files)
    return in_output or home.name.endswith(("_ascend_pt", "_ascend_ms"))


def _looks_like_hccl(file: RunFile) -> bool:
    head = head_of(file)
    return any(mark in head for mark in (b"Communication Time Info", b"CommAnalyzer", b"StepTraceTime"))


def _absorb(owner: Home, prof: Home, present: Sequence[RunFile]) -> None:
    """The framework's files know the steps, so msprof's only add what they lack."""
    own = set(map(content_of, present))
    if Content.DATABASE in own:
        own |= set(Content) - COMPANIONS - {Content.ANALYSIS, Content.STEP_TRACE, Content.STATIC_MEMORY}
    if Content.TIMELINE in own:
        own |= {Content.TIMELINE_PART}
    if Content.MEMORY_RECORD in own:
        own |= {Content.DEVICE_MEMORY}
    for file in prof.files:
        (owner.others if content_of(file) in own else owner.files).append(file)
    owner.others += prof.others
