"""The ranks in one trace: one as a rule, but more if it was merged or its process drove several GPUs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tracelens.loaders.shared.devices import by_device, by_gpu
from tracelens.model.columns import UNKNOWN, Ints, ints, nullable
from tracelens.model.drafts import DEVICE, RecordingDraft, lanes_of, table_of
from tracelens.model.schemas.profile import MERGED_LABEL
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.places import Lane, RankLabel, gpu_of_lane, rank_label


@dataclass(frozen=True)
class Share:
    """One rank's part of a trace."""

    draft: RecordingDraft
    # Of a merged trace: the lanes that are this rank's, by their numbers in the file.
    lanes: Ints | None = None
    # Of a process on several GPUs: this one's number.
    gpu: int | None = None


def split_merged(draft: RecordingDraft) -> list[Share]:
    """Empty unless the lanes are labelled with their ranks."""
    labels = [rank_label(lane) for lane in lanes_of(draft)]
    distinct = sorted({label for label in labels if label})
    # One process may just be named for its rank.
    if len(distinct) < 2:
        return []
    numbers = [label.rank for label in distinct]
    rank_of = dict(zip(distinct, numbers if len(set(numbers)) == len(numbers) else range(len(numbers)), strict=True))
    owners = np.array([rank_of[label] if label else UNKNOWN for label in labels])
    _set_owners(draft, owners)
    drafts = by_device(draft, set(), are_processes=True)
    return [_merged_share(drafts[rank], label, rank, owners) for label, rank in rank_of.items()]


def split_gpus(draft: RecordingDraft) -> list[Share]:
    """Each GPU of a process is a rank. Where every process of a job has n, process r has the ranks from r * n on."""
    lanes = lanes_of(draft)
    _set_owners(draft, _gpus_of(lanes, draft))
    process, drafts = draft.rank, by_gpu(draft)
    if len(drafts) == 1:
        return [Share(draft)]
    groups = table_of(draft, "groups")
    for position, share in enumerate(drafts.values()):
        share.rank = process * len(drafts) + position
        share.world_size = draft.world_size and draft.world_size * len(drafts)
        members = [[rank * len(drafts) + position for rank in ranks or ()] for ranks in groups["ranks"].to_pylist()]
        share.tables["groups"] = {"group": groups["group"], "purpose": groups["purpose"], "ranks": members}
    return [Share(share, gpu=gpu) for gpu, share in drafts.items()]


def _merged_share(draft: RecordingDraft, label: RankLabel, rank: int, owners: Ints) -> Share:
    draft.rank = rank
    draft.facts[MERGED_LABEL] = label.text
    if draft.world_size and rank >= draft.world_size:
        draft.world_size = None
    # The header is the first rank's, so it describes only the groups that this one shares with it.
    groups = table_of(draft, "groups")
    draft.tables["groups"] = groups.filter(
        pa.array([rank in (ranks or ()) for ranks in groups["ranks"].to_pylist()], pa.bool_())
    )
    return Share(draft, lanes=np.flatnonzero(owners == rank))


def _gpus_of(lanes: Sequence[Lane], draft: RecordingDraft) -> Ints:
    """A process with kernels on any of its lanes is a GPU."""
    spans = table_of(draft, "spans")
    computing = np.unique(ints(spans["lane"])[ints(spans["kind"]) == Kind.COMPUTE])
    with_kernels = {lanes[lane].pid for lane in computing}
    gpus = [gpu_of_lane(lane) if lane.pid in with_kernels else None for lane in lanes]
    return np.array([UNKNOWN if gpu is None else gpu for gpu in gpus], np.int64)


def _set_owners(draft: RecordingDraft, owners: Ints) -> None:
    draft.tables["lanes"] = table_of(draft, "lanes").append_column(DEVICE, nullable(owners))
