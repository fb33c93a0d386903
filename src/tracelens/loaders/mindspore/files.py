"""The names of the profiler's files, and which of them make a source."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from tracelens.loaders.base import Source
from tracelens.readers.files import RunFile
from tracelens.readers.text import head_text

HOSTS_FOLDER = "cluster_profiler"
HOST_NAMES = "host_ips_mapping.txt"
SHARED_POINTS = "step_trace_point_info.json"

# `#` is the rank on Ascend, and the device on GPU and CPU.
NAMES = {
    "info": "profiler_info_#.json",
    "aicore_detail": "aicore_intermediate_#_detail.csv",
    "aicore_type": "aicore_intermediate_#_type.csv",
    "aicpu": "aicpu_intermediate_#.csv",
    "pynative_detail": "pynative_op_intermediate_#_detail.csv",
    "pynative_type": "pynative_op_intermediate_#_type.csv",
    "framework": "framework_raw_#.csv",
    "ascend_calls": "output_timeline_data_#.txt",
    "first_tick": "min_cycle_counter_#.txt",
    "gpu_detail": "gpu_op_detail_info_#.csv",
    "gpu_type": "gpu_op_type_info_#.csv",
    "cuda_activity": "gpu_activity_data_#.csv",
    "gpu_calls": "activity_execute_timestamp_#.txt",
    "gpu_operator_calls": "gpu_op_execute_timestamp_#.txt",
    "gpu_framework": "gpu_framework_#.txt",
    "cpu_detail": "cpu_op_detail_info_#.csv",
    "cpu_type": "cpu_op_type_info_#.csv",
    "cpu_calls": "cpu_op_execute_timestamp_#.txt",
    "cpu_framework": "cpu_framework_#.txt",
    "dynamic_shapes": "dynamic_shape_info_#.json",
    "step_trace": "step_trace_raw_#_detail_time.csv",
    "step_points": "step_trace_point_info_#.json",
    "ascend_timeline": "ascend_timeline_display_#.json",
    "gpu_timeline": "gpu_timeline_display_#.json",
    "cpu_timeline": "cpu_timeline_display_#.json",
    "ascend_timeline_summary": "ascend_timeline_summary_#.json",
    "gpu_timeline_summary": "gpu_timeline_summary_#.json",
    "cpu_timeline_summary": "cpu_timeline_summary_#.json",
    "pipeline_table": "minddata_pipeline_raw_#.csv",
    "pipeline_samples": "pipeline_profiling_#.json",
    "pipeline_summary": "minddata_pipeline_summary_#.json",
    "sink_queue": "device_queue_profiling_#.txt",
    "iterator_queue": "dataset_iterator_profiling_#.txt",
    "ascend_get_next": "minddata_aicpu_#.txt",
    "gpu_get_next": "minddata_getnext_profiling_#.txt",
    "cpu_use": "minddata_cpu_utilization_#.json",
    "memory": "memory_usage_#.pb",
    "memory_details": "memory_usage_details_#.json",
    "memory_summary": "memory_usage_summary_#.json",
    "flops": "flops_#.txt",
    "flops_summary": "flops_summary_#.json",
    "flops_scope": "flops_scope_#.json",
    "hccl": "hccl_raw_#.csv",
    "host_timeline": "timeline_#.json",
    "strategy": "parallel_strategy_#.json",
}
_ROLES = {name: role for role, name in NAMES.items()} | {
    "timeline_display_#.json": "ascend_timeline",
    "timeline_summary_#.json": "ascend_timeline_summary",
}
# These say nothing without others, and another loader may need them.
_COMPANIONS = {"info", "first_tick", "step_points", "dynamic_shapes", "host_timeline"}
_PIPELINES = {"pipeline_table", "pipeline_samples", "pipeline_summary"}
# All that is read of a newer folder. Its other files are the Ascend loaders'.
_DATASET = _PIPELINES | {"sink_queue", "iterator_queue", "ascend_get_next", "cpu_use"}
_INFO_BYTES = 64 * 1024
_NUMBERED = re.compile(r"([a-z_]+_)(\d{1,9})([a-z_]*\.[a-z]+)").fullmatch
STAGE_TIMES_NAME = re.compile(
    r"(?P<target>ascend|gpu)_cluster_analyse_(?P<mode>[a-z-]+)_(?P<stages>\d{1,9})_(?P<ranks>\d{1,9})_(?P<id>\d{1,9})\.csv"
).fullmatch
_NEWER_FOLDER = re.compile(r".*_ascend_(ms|pt)|PROF_.*|ASCEND_PROFILER_OUTPUT|FRAMEWORK").fullmatch
_RANK_FOLDER = re.compile(r"rank[-_](\d{1,9})_.*_ascend_ms").fullmatch
_DEVICE_INFO = re.compile(r"(.*)/device_\d+/info\.json\.\d+").fullmatch
_RANK_ID = re.compile(r'"rank_id"\s*:\s*"?([0-9]{1,9})\b').search
_NEWER_TABLES = {
    "kernels": re.compile(r"(op_summary.*|kernel_details)\.csv|(msprof|ascend_mindspore)_.*\.(json|db)").fullmatch,
    "links": re.compile(r"communication_matrix\.json|(msprof|hccl)_\d.*\.json").fullmatch,
    "steps": re.compile(r"step_trace.*\.(csv|json)|kernel_details\.csv").fullmatch,
}


class Place(NamedTuple):
    folder: PurePosixPath
    number: int


@dataclass(frozen=True)
class ProfileSource(Source):
    """`counted_elsewhere` holds "kernels", "steps" and "links" if msprof output inside the folder gives them too."""

    counted_elsewhere: frozenset[str] = frozenset()


def role_of(file_name: str) -> tuple[str, int] | None:
    """What a file is, and its number."""
    name = file_name.lower()
    if match := _NUMBERED(name):
        role = _ROLES.get(f"{match[1]}#{match[3]}")
        return (role, int(match[2])) if role else None
    match = STAGE_TIMES_NAME(name)
    return ("stage_times", int(match["id"])) if match else None


def by_place(files: Sequence[RunFile]) -> dict[Place, dict[str, RunFile]]:
    """Each device's files, by role."""
    places: dict[Place, dict[str, RunFile]] = defaultdict(dict)
    shared_points = {}
    for file in files:
        if found := role_of(file.path.name):
            role, number = found
            folder = PurePosixPath(file.name).parent
            if role == "host_timeline":
                if folder.name == "host_info":
                    places[Place(folder.parent, number)][role] = file
            elif not is_in_newer_folder(file):
                places[Place(folder, number)].setdefault(role, file)
            elif role in _DATASET:
                # The samples lie in one of these, and the tables made from them in the other.
                is_split = folder.name in ("FRAMEWORK", "ASCEND_PROFILER_OUTPUT")
                places[Place(folder.parent if is_split else folder, number)].setdefault(role, file)
        elif file.path.name == SHARED_POINTS:
            shared_points[PurePosixPath(file.name).parent] = file
    for place, roles in places.items():
        if place.folder in shared_points and "step_trace" in roles:
            roles.setdefault("step_points", shared_points[place.folder])
    return {
        place: roles
        for place, roles in places.items()
        if roles.keys() - _COMPANIONS and not _repeats_outer_dataset(place, places)
    }


def _repeats_outer_dataset(place: Place, places: dict[Place, dict[str, RunFile]]) -> bool:
    outer = places.get(Place(place.folder.parent, place.number), {})
    return bool(_NEWER_FOLDER(place.folder.name) and outer.keys() & _PIPELINES)


def find_sources(files: Sequence[RunFile]) -> Iterator[Source]:
    """One source for each device, but one for all hosts of a cluster folder: only together do they give the ranks."""
    places = by_place(files)
    if not places:
        return
    elsewhere = _counted_elsewhere(files)
    on_hosts: list[RunFile] = []
    for place, roles in places.items():
        if host_of(place):
            on_hosts += roles.values()
        else:
            counted = frozenset(elsewhere[place.folder, place.number] | elsewhere[place.folder, None])
            # The name must be unique in the run, and is part of the cache key.
            name = str(place.folder / f"*_{place.number}*")
            name += f" (without {' and '.join(sorted(counted))})" if counted else ""
            yield ProfileSource(name, list(roles.values()), counted_elsewhere=counted)
    if on_hosts:
        helpers = [file for file in files if file.path.name == HOST_NAMES or is_rank_table(file)]
        name = HOSTS_FOLDER if on_hosts[0].name.startswith(f"{HOSTS_FOLDER}/") else "*/profiler"
        yield ProfileSource(name, [*on_hosts, *helpers])


def host_of(place: Place) -> str | None:
    """The host in [cluster_profiler/]<host>/profiler."""
    parts = place.folder.parts
    return parts[-2] if parts[-1:] == ("profiler",) and parts[:-2] in ((), (HOSTS_FOLDER,)) and parts[1:] else None


def is_rank_table(file: RunFile) -> bool:
    if not file.name.endswith(".json") or "/" in file.name.removeprefix(f"{HOSTS_FOLDER}/"):
        return False
    return '"server_list"' in head_text(file)


def is_in_newer_folder(file: RunFile) -> bool:
    return any(map(_NEWER_FOLDER, (*file.name.split("/")[:-1], file.path.parent.name)))


def _counted_elsewhere(files: Sequence[RunFile]) -> dict[tuple[PurePosixPath, int | None], set[str]]:
    """By folder and rank. An export that does not tell its rank is taken to repeat any."""
    inner: dict[PurePosixPath, set[str]] = defaultdict(set)
    infos: dict[str, list[RunFile]] = defaultdict(list)
    for file in files:
        if match := _DEVICE_INFO(file.name):
            infos[match[1]].append(file)
        elif tables := {table for table, gives in _NEWER_TABLES.items() if gives(file.path.name)}:
            for folder in PurePosixPath(file.name).parents:
                if _NEWER_FOLDER(folder.name):
                    inner[folder] |= tables
    counted: dict[tuple[PurePosixPath, int | None], set[str]] = defaultdict(set)
    for folder, tables in inner.items():
        named = _RANK_FOLDER(folder.name)
        for rank in [int(named[1])] if named else list(map(_recorded_rank, infos[str(folder)])) or [None]:
            counted[folder.parent, rank] |= tables
    return counted


def _recorded_rank(info: RunFile) -> int | None:
    return int(match[1]) if (match := _RANK_ID(head_text(info, _INFO_BYTES))) else None
