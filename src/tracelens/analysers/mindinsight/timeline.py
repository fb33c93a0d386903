"""A device's whole timeline, and its summary."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from tracelens.analysers.mindinsight.folders import Folder, is_from_mindspore
from tracelens.analysers.mindinsight.units import ms
from tracelens.analysers.timeline.chrome_events import rebuilt_events, written_events
from tracelens.analysers.timeline.view import Timeline
from tracelens.model.columns import exact_sum, ints


class TimelineCounts(BaseModel):
    model_config = ConfigDict(extra="allow")

    max_scope_name_num: JsonValue = 0
    total_time: JsonValue = Field(default=None, description="As the profiler wrote it: ms, but µs in MindSpore 1.")
    num_of_streams: JsonValue = None
    num_of_ops: JsonValue = None
    op_exe_times: JsonValue = None


def counts(folder: Folder, rank: int, target: str) -> TimelineCounts:
    written = folder.document(rank, f"{target}_timeline_summary")
    return TimelineCounts.model_validate({"max_scope_name_num": 0} | (written or _counted(folder, rank)))


def events(folder: Folder, rank: int, target: str, scope_depth: int) -> Iterator[bytes]:
    for recording in folder.recordings(rank, "timeline_events"):
        if (written := written_events(recording, target, scope_depth)) is not None:
            return written
    drawn = [
        rebuilt_events(Timeline(recording, 0, 0), scope_depth)
        for recording in folder.recordings(rank, "spans")
        if not is_from_mindspore(recording) or recording.info.facts.get("target") == target
    ]
    return chain(*drawn)


def _counted(folder: Folder, rank: int) -> dict[str, Any]:
    recording = folder.recording(rank, "kernels")
    if recording is None or is_from_mindspore(recording):
        return {}
    kernels = recording.table("kernels")
    return {
        "total_time": ms(exact_sum(ints(kernels["duration_ns"]))),
        "num_of_streams": len(kernels["stream"].unique().drop_null()) or None,
        "num_of_ops": len(kernels["name"].unique()),
        "op_exe_times": len(kernels),
        "max_scope_name_num": int(Timeline(recording, 0, 0).scope_levels().max(initial=-1)) + 1,
    }
