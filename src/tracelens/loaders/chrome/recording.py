"""One trace file as a recording."""

from collections import Counter

import numpy as np

from tracelens.loaders.base import LoadContext
from tracelens.loaders.chrome.allocations import allocations
from tracelens.loaders.chrome.damage import damage_to_work
from tracelens.loaders.chrome.header import identify
from tracelens.loaders.shared.iterations import add_iterations, timeline_iterations
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.loaders.shared.timeline import read_trace, report_damage, timeline_draft
from tracelens.model.columns import ints, is_any
from tracelens.model.drafts import RecordingDraft, table_of
from tracelens.model.tables import DEVICE_WORK
from tracelens.model.vocabulary.places import is_ascend_lane
from tracelens.readers.chrome.damage import Damage, Damages
from tracelens.readers.files import RunFile


def read_recording(file: RunFile, context: LoadContext) -> RecordingDraft:
    trace = read_trace(file, context)
    draft = timeline_draft(trace)
    spans = table_of(draft, "spans")
    kinds = ints(spans["kind"])
    damages: Damages = Counter()
    if any(map(is_ascend_lane, trace.lanes)):
        add_iterations(timeline_iterations(draft), draft)
    else:
        damages.update(damage_to_work(spans))

    if (events := trace.tables.get("memory")) is not None:
        damages[Damage.INVALID_ARGUMENTS] = events["allocated_bytes"].null_count
        samples = events.filter(events["allocated_bytes"].is_valid())
        draft.tables["memory_samples"] = samples.select(["pool", "time_ns", "allocated_bytes", "reserved_bytes"])
        draft.tables["allocations"] = allocations(trace, kinds)

    busy_lanes = np.unique(ints(spans["lane"])[is_any(kinds, DEVICE_WORK)])
    rank = identify(trace, {trace.lanes[lane].pid for lane in busy_lanes}, draft)
    if rank is None:
        rank = rank_in_name(file.name)
    draft.rank = rank or 0
    damages[Damage.UNKNOWN_RANK] = rank is None and (draft.world_size or 1) > 1
    report_damage(damages, file.name, context.notices)
    return draft
