"""Which rank a profile belongs to, its place in the job, and how it was recorded."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.vocabulary.collectives import group_id
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json

_FP16_FLOPS_PER_CYCLE = 8192

_Rank = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Count = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]


class _Experimental(msgspec.Struct, rename={"level": "_profiler_level"}):
    level: str | None = None


class _Config(msgspec.Struct):
    experimental_config: _Experimental | None = None


class _Info(msgspec.Struct):
    rank_id: int | str | None = None
    config: _Config | None = None
    cann_version: str | None = None
    torch_npu_version: str | None = None
    ms_version: str | None = None


class _DistributedArguments(msgspec.Struct):
    world_size: _Count | None = None
    tensor_model_parallel_size: _Count | None = None
    pipeline_model_parallel_size: _Count | None = None
    data_parallel_size: _Count | None = None


class _Group(msgspec.Struct):
    group_name: str | None = None
    group_rank: int | None = None
    global_ranks: list[_Rank] = []


class Metadata(msgspec.Struct):
    distributed_args: _DistributedArguments | None = None
    parallel_group_info: dict[str, _Group] | None = None


class _Chip(msgspec.Struct):
    id: int | None = None
    ai_core_num: int | str | None = None
    aic_frequency: float | str | None = None


class _DeviceInfo(msgspec.Struct, rename={"chips": "DeviceInfo"}):
    rank_id: int | str | None = None
    chips: list[_Chip] = []


@dataclass(frozen=True)
class DeviceFacts:
    rank: int | None = None
    peak_flops_per_s: float | None = None


def as_rank(value: object) -> int | None:
    """A job of one card records -1, or the same bits unsigned."""
    return int(str(value)) if re.fullmatch(r"[0-9]{1,9}", str(value)) else None


def rank_in_info_name(file: RunFile) -> int | None:
    return as_rank(file.path.stem.rpartition("_")[2])


def read_info(file: RunFile) -> tuple[int | None, dict[str, str]]:
    """The rank, and facts for the overview."""
    info = read_json(file, _Info)
    experimental = info.config.experimental_config if info.config else None
    facts = {
        "profiler_level": experimental.level if experimental else None,
        "cann_version": info.cann_version,
        "torch_npu_version": info.torch_npu_version,
        "mindspore_version": info.ms_version,
    }
    return as_rank(info.rank_id), {key: value for key, value in facts.items() if value}


def device_of_info(file: RunFile) -> int:
    return int(file.name.rpartition(".")[2])


def read_device_info(file: RunFile) -> DeviceFacts:
    info = read_json(file, _DeviceInfo)
    chips = [chip for chip in info.chips if chip.id == device_of_info(file)] or info.chips
    try:
        peak = int(chips[0].ai_core_num or 0) * float(chips[0].aic_frequency or 0) * 1e6 * _FP16_FLOPS_PER_CYCLE
    except (IndexError, ValueError, OverflowError):
        peak = 0
    return DeviceFacts(as_rank(info.rank_id), peak if 0 < peak < 1e20 else None)


def metadata_from_texts(texts: dict[str, str]) -> Metadata:
    """A database keeps each key of profiler_metadata.json as JSON text."""
    try:
        fields = {key: msgspec.json.decode(texts[key]) for key in texts.keys() & Metadata.__struct_fields__}
        return msgspec.convert(fields, Metadata, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UnreadableError(f"The table META_DATA does not have the expected form: {error}.") from error


def apply_metadata(metadata: Metadata, draft: RecordingDraft) -> None:
    """Call it once the draft has its rank."""
    arguments = metadata.distributed_args or _DistributedArguments()
    groups = {group_id(key): group for key, group in (metadata.parallel_group_info or {}).items() if group.global_ranks}
    draft.tables["groups"] = {
        "group": list(groups),
        "purpose": [group.group_name for group in groups.values()],
        "ranks": [group.global_ranks for group in groups.values()],
    }
    members = {group.group_name: group.global_ranks for group in groups.values() if draft.rank in group.global_ranks}
    sizes = {purpose: len(ranks) for purpose, ranks in members.items()}
    draft.world_size = arguments.world_size or sizes.get("default_group") or sizes.get("hccl_world_group")
    placement: dict[str, Any] = {
        "stage": None,
        "stages": sizes.get("pp") or arguments.pipeline_model_parallel_size,
        "tensor_parallel": arguments.tensor_model_parallel_size or sizes.get("tp"),
        "data_parallel": arguments.data_parallel_size or sizes.get("dp"),
    }
    if "pp" in members:
        placement["stage"] = members["pp"].index(draft.rank)
    elif placement["stages"] and draft.rank < (draft.world_size or 0):
        # Megatron's default order gives each stage one block of consecutive ranks.
        placement["stage"] = draft.rank * placement["stages"] // (draft.world_size or 1)
    if any(value is not None for value in placement.values()):
        draft.tables["placement"] = {key: [value] for key, value in placement.items()}
