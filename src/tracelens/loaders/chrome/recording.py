"""One trace file as a recording for each of its ranks."""

from collections import Counter

import numpy as np
import pyarrow as pa

from tracelens.loaders.base import LoadContext
from tracelens.loaders.chrome.allocations import allocations, lanes_of_instants, refused_requests
from tracelens.loaders.chrome.damage import damage_to_work
from tracelens.loaders.chrome.header import identify
from tracelens.loaders.chrome.ranks import Share, split_gpus, split_merged
from tracelens.loaders.shared.iterations import add_iterations, timeline_iterations
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.loaders.shared.timeline import read_trace, report_damage, timeline_draft
from tracelens.model.columns import ints, is_any, where_text
from tracelens.model.drafts import RecordingDraft, table_of
from tracelens.model.tables import DEVICE_WORK
from tracelens.model.vocabulary.places import gpu_of_lane, is_ascend_lane
from tracelens.readers.chrome.damage import Damage, Damages
from tracelens.readers.chrome.trace import Trace
from tracelens.readers.files import RunFile
from tracelens.readers.stacks import Stacks

_SEVERAL_GPUS = "This process used several GPUs. Each is shown as a rank, and each of those has all of the host's work."


def read_recordings(file: RunFile, context: LoadContext) -> list[RecordingDraft]:
    trace = read_trace(file, context)
    draft = timeline_draft(trace)
    spans = table_of(draft, "spans")
    kinds = ints(spans["kind"])
    busy_lanes = np.unique(ints(spans["lane"])[is_any(kinds, DEVICE_WORK)])
    rank = identify(trace, {str(gpu_of_lane(trace.lanes[lane])) for lane in busy_lanes}, draft)
    if rank is None:
        rank = rank_in_name(file.name)
    draft.rank = rank or 0

    damages: Damages = Counter()
    shares = split_merged(draft)
    damages[Damage.UNKNOWN_RANK] = not shares and rank is None and (draft.world_size or 1) > 1
    if any(map(is_ascend_lane, trace.lanes)):
        shares = shares or [Share(draft)]
        for share in shares:
            add_iterations(timeline_iterations(share.draft), share.draft)
    else:
        damages.update(damage_to_work(spans))
        shares = shares or split_gpus(draft)
    if shares[0].gpu is not None:
        context.notices.add("several_gpus", "info", _SEVERAL_GPUS, file.name)

    if (events := trace.tables.get("memory")) is not None:
        damages[Damage.INVALID_ARGUMENTS] = events["allocated_bytes"].null_count
        for share in shares:
            own = _memory_events_of(share, events, trace)
            samples = own.filter(own["allocated_bytes"].is_valid())
            share.draft.tables["memory_samples"] = samples.select(
                ["pool", "time_ns", "allocated_bytes", "reserved_bytes"]
            )
            stacks = Stacks()
            share.draft.tables["allocations"] = allocations(trace, own, kinds, stacks)
            share.draft.tables["refused_requests"] = refused_requests(trace, own, kinds, stacks)
            share.draft.tables.update(stacks.tables())
    report_damage(damages, file.name, context.notices)
    return [share.draft for share in shares]


def _memory_events_of(share: Share, events: pa.Table, trace: Trace) -> pa.Table:
    if share.lanes is not None:
        return events.filter(np.isin(lanes_of_instants(trace, ints(events["args"])), share.lanes))
    if share.gpu is not None:
        # A GPU's pool is named like CUDA:1, and the host's has no number.
        return events.filter(where_text(events["pool"], lambda pool: pool.partition(":")[2] in ("", str(share.gpu))))
    return events
