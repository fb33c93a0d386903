"""What a profile lacks, and which setting would record it."""

from tracelens.loaders.ascend.files import Content, OutputFiles
from tracelens.model.columns import ints, where_text
from tracelens.model.drafts import RecordingDraft, on_lanes, table_of
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.collectives import is_transfer_task
from tracelens.model.vocabulary.places import is_plane_lane

_LEVEL_1 = "Record with profiler_level=ProfilerLevel.Level1."
# What is missing and what to do, in a framework's folder and in msprof's.
_ADVICE = {
    "kernels": (
        "kernel_details.csv is missing, so kernels have no cores or counters. Record with ProfilerActivity.NPU.",
        "op_summary_*.csv is missing, so kernels have no cores, shapes or counters. Record with --task-time=on.",
    ),
    "timeline": (
        "trace_view.json is missing, so there is no timeline. The profiler writes it with the export type text.",
        "msprof_*.json is missing, so there is no timeline. msprof --export=on writes it.",
    ),
    "shapes": (
        f"The kernel table has no shapes, so FLOPs come from host operators, if at all. {_LEVEL_1}",
        "The kernel table has no shapes, so FLOPs cannot be worked out. Record with --task-time=l1.",
    ),
    "links": (
        f"communication_matrix.json is missing, so there are no links. {_LEVEL_1}",
        "analyze/communication_matrix.json is missing, so there are no links. Run msprof --analyze=on.",
    ),
    "memory": (
        "memory_record.csv and operator_memory.csv are missing, so memory is unknown. Record with profile_memory=True.",
        "memory_record_*.csv is missing, so memory is unknown. Record with --task-memory=on.",
    ),
    "memory record": (
        "memory_record.csv is missing, so memory is known only as far as operator_memory.csv shows it.",
        "memory_record_*.csv is missing, so memory is known only as far as operator_memory_*.csv shows it.",
    ),
}


def note_missing(files: OutputFiles, draft: RecordingDraft, notices: NoticeLog) -> None:
    kernels = table_of(draft, "kernels")
    has_table = files.has(Content.KERNELS, Content.DATABASE)
    kinds = (ints(table_of(draft, name)["kind"], Kind.OTHER) for name in ("kernels", "spans"))
    communicates = "collectives" in draft.tables or any((found == Kind.COMMUNICATION).any() for found in kinds)
    spans = table_of(draft, "spans")
    transfer_tasks = where_text(spans["name"], is_transfer_task, among=on_lanes(draft, spans, is_plane_lane))
    has_links = "transfers" in draft.tables or transfer_tasks.any()
    has_memory = "memory_samples" in draft.tables or files.has(Content.MEMORY_RECORD, Content.OPERATOR_MEMORY)
    lacks = {
        "kernels": not has_table,
        "timeline": not files.has(Content.TIMELINE, Content.TIMELINE_PART, Content.DATABASE),
        "shapes": has_table and 0 < len(kernels) == kernels["input_shapes"].null_count,
        "links": communicates and not has_links and not files.has(Content.MATRIX),
        "memory": not has_memory,
        "memory record": files.has(Content.OPERATOR_MEMORY) and not files.has(Content.MEMORY_RECORD, Content.DATABASE),
    }
    for subject, is_lacking in lacks.items():
        if is_lacking:
            for_framework, for_msprof = _ADVICE[subject]
            notices.add("missing_file", "info", for_framework if files.is_frameworks else for_msprof, rank=draft.rank)
