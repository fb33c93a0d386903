"""Which rank a device is, what it ran on, and which of the usual files it lacks."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Annotated

import msgspec

from tracelens.loaders.base import LoadContext
from tracelens.loaders.mindspore.device import Device, Target
from tracelens.loaders.mindspore.files import (
    HOST_NAMES,
    NAMES,
    STAGE_TIMES_NAME,
    Place,
    host_of,
    is_in_newer_folder,
    is_rank_table,
)
from tracelens.model.columns import UNKNOWN
from tracelens.readers.decimals import scaled_integer
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json
from tracelens.readers.text import read_text

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]

_ASCEND_ONLY = ("aic", "ascend", "pynative", "framework", "memory", "flops", "hccl")
_OPERATORS = "Profiler(op_time=True) records it, and analyse() writes it"
_DATASET = "Profiler(data_process=True), made before the dataset, records it"
_SINK = f"{_DATASET} with dataset_sink_mode=True"
_EXPECTED: dict[Target, dict[str, str]] = {
    "cpu": dict.fromkeys(("cpu_detail", "cpu_type", "cpu_calls"), _OPERATORS),
    "gpu": dict.fromkeys(("gpu_detail", "gpu_type", "cuda_activity", "gpu_timeline"), _OPERATORS)
    | {"gpu_get_next": _SINK, "pipeline_table": _DATASET},
    "ascend": dict.fromkeys(("aicore_detail", "ascend_timeline"), _OPERATORS)
    | {
        "step_trace": f"{_OPERATORS} in graph mode",
        "aicpu": f"{_OPERATORS} if any operator ran on the AI CPU",
        "pipeline_table": _DATASET,
        "sink_queue": _SINK,
        "memory": "Profiler(profile_memory=True) records it in graph mode",
    },
}


class Info(msgspec.Struct):
    context_mode: str | None = None
    rank_id: Count | str | None = None
    rank_size: Count | None = None
    parallel_mode: str | None = None
    stage_num: Count | None = None
    ms_version: str | None = None
    # Microseconds by which this rank's clock is ahead.
    diff_time: Decimal | None = None


class _Card(msgspec.Struct):
    device_id: Count
    rank_id: Count


class _Server(msgspec.Struct):
    server_id: str
    device: list[_Card]


class _RankTable(msgspec.Struct):
    server_list: list[_Server]


def target_of(files: Mapping[str, RunFile]) -> Target | None:
    """Ascend and GPU runs have CPU files too, for their host operators."""
    stage_times = STAGE_TIMES_NAME(files["stage_times"].path.name.lower()) if "stage_times" in files else None
    roles = [*files, stage_times["target"] if stage_times else ""]
    if any(role.startswith(_ASCEND_ONLY) for role in roles):
        return "ascend"
    if any(role.startswith(("gpu", "cuda")) for role in roles):
        return "gpu"
    return "cpu" if any(role.startswith("cpu") and role != "cpu_use" for role in roles) else None


def identify(device: Device, rank: int | None) -> Info:
    """`rank` is the one that the hosts' layout gives, if the device is in a cluster folder."""
    draft = device.draft
    info = device.read("info", lambda file, _: read_json(file, Info)) or Info()
    recorded = str(info.rank_id)
    known = int(recorded) if recorded.isdecimal() and len(recorded) < 10 else None
    draft.rank = next(number for number in (known, rank, device.number) if number is not None)
    draft.world_size, stages, mode = info.rank_size, info.stage_num, None
    if "stage_times" in device.files and (name := STAGE_TIMES_NAME(device.files["stage_times"].path.name.lower())):
        draft.world_size, stages, mode = int(name["ranks"]), int(name["stages"]), name["mode"]
    offset_ns = scaled_integer(str(info.diff_time), 3)
    facts = {
        "clock_offset_ns": None if offset_ns in (0, UNKNOWN) else str(offset_ns),
        "mindspore_version": info.ms_version,
        "target": device.target,
        "device_id": str(device.number),
        "mode": info.context_mode,
        "parallel_mode": mode or info.parallel_mode,
        "dynamic_shapes": "true" if "dynamic_shapes" in device.files else None,
    }
    draft.facts |= {name: value for name, value in facts.items() if value}
    if stages and draft.world_size and draft.rank < draft.world_size and not draft.world_size % stages:
        per_stage = draft.world_size // stages
        is_data_parallel = draft.facts.get("parallel_mode") in ("data-parallel", "data_parallel")
        placement = {"stage": draft.rank // per_stage, "stages": stages}
        placement |= {"data_parallel": per_stage} if is_data_parallel else {}
        device.add("placement", {name: [value] for name, value in placement.items()})
    return info


def report_missing_files(device: Device) -> None:
    any_file = next(iter(device.files.values()))
    if device.target is None or is_in_newer_folder(any_file):
        return
    for role, remedy in _EXPECTED[device.target].items():
        if role not in device.files:
            message = f"{NAMES[role].replace('#', 'N')} is missing. {remedy}."
            folder = device.draft.facts["folder"]
            device.context.notices.add("expected_file_missing", "info", message, folder, rank=device.draft.rank)


def ranks_on_hosts(places: Collection[Place], files: Sequence[RunFile], context: LoadContext) -> dict[Place, int]:
    """In a cluster folder the files are numbered by device, so the numbers can repeat from host to host."""
    on_hosts = [place for place in places if host_of(place)]
    if not on_hosts:
        return {}
    folders: dict[str, str] = {}
    servers: list[_Server] = []
    for file in files:
        with context.reading(file):
            if file.path.name == HOST_NAMES:
                lines = map(str.split, read_text(file).splitlines())
                folders = {words[0]: words[1] for words in lines if len(words) == 2}
            elif is_rank_table(file):
                servers = read_json(file, _RankTable).server_list
    listed = {
        (host, card.device_id): card.rank_id
        for server in servers
        for host in (server.server_id, folders.get(server.server_id))
        for card in server.device
    }
    if all((host_of(place), place.number) in listed for place in on_hosts):
        return {place: listed[host_of(place), place.number] for place in on_hosts}
    if len({place.number for place in on_hosts}) == len(on_hosts):
        return {}
    message = (
        "Hosts repeat device numbers, so ranks that profiler_info_N.json does not give are counted by host, then "
        "device. Put the job's rank table (JSON) beside cluster_profiler to get the true ones."
    )
    context.notices.add("ranks_assumed", "info", message)
    ordered = sorted(on_hosts, key=lambda place: ([(len(p), p) for p in str(host_of(place)).split(".")], place.number))
    return {place: rank for rank, place in enumerate(ordered)}
