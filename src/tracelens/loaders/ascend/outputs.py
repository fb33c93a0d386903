"""Reading one process's export. Each table comes from the first file that has it: text, then database, then totals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tracelens.loaders.ascend import database as db
from tracelens.loaders.ascend import memory_tables, totals
from tracelens.loaders.ascend.communication_files import read_collectives, read_matrix
from tracelens.loaders.ascend.cpu_kernels import add_cpu_shapes, has_only_cpu_lanes, read_cpu_kernels
from tracelens.loaders.ascend.database_timeline import database_timeline
from tracelens.loaders.ascend.files import Content, OutputFiles, numbers_in_name
from tracelens.loaders.ascend.identity import (
    DeviceFacts,
    Metadata,
    apply_metadata,
    device_of_info,
    rank_in_info_name,
    read_device_info,
    read_info,
)
from tracelens.loaders.ascend.infer_rank import rank_around
from tracelens.loaders.ascend.kernel_table import read_kernel_table, read_task_table
from tracelens.loaders.ascend.missing_files import note_missing
from tracelens.loaders.ascend.static_memory import add_static_memory, read_static_memory
from tracelens.loaders.ascend.step_events import add_step_events
from tracelens.loaders.ascend.step_table import read_step_summary, vendor_step_tables
from tracelens.loaders.ascend.step_trace import is_json_table, read_step_trace
from tracelens.loaders.ascend.timeline import read_timeline
from tracelens.loaders.base import LoadContext
from tracelens.loaders.shared.devices import by_device
from tracelens.loaders.shared.iterations import Iteration, add_iterations, timeline_iterations
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.model.columns import Groups, codes, ints
from tracelens.model.drafts import RecordingDraft, table_of
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.files import RunFile
from tracelens.readers.small_json import read_json
from tracelens.readers.sqlite_tables import Database, open_database

_Reader = Callable[[RunFile, NoticeLog], pa.Table]


@dataclass
class _Identity:
    rank: int | None = None
    device_ranks: dict[int | None, int] = field(default_factory=dict)
    devices: dict[int, DeviceFacts] = field(default_factory=dict)
    metadata: Metadata | None = None
    facts: dict[str, str] = field(default_factory=dict)

    def rank_of(self, device: int | None) -> int | None:
        if self.rank is not None:
            return self.rank
        ranks = {key: facts.rank for key, facts in self.devices.items() if facts.rank is not None} | self.device_ranks
        return next(iter(ranks.values())) if device is None and len(ranks) == 1 else ranks.get(device)


@dataclass
class _Device:
    id: int | None
    draft: RecordingDraft
    export: "_Export"


def read_outputs(name: str, exports: Sequence[Sequence[RunFile]], context: LoadContext) -> Iterator[RecordingDraft]:
    """A recording for each device. The older layout has an export for each; the newer one has them all in one."""
    devices = [device for files in exports if files for device in _Export(files, context).read()]
    ranks = [device.export.identity.rank_of(device.id) for device in devices]
    if all(rank is None for rank in ranks) and rank_in_name(name) is None:
        around = [rank_around(device.export.any_file, device.id) for device in devices]
        ranks = around if len(set(around)) == len(devices) else ranks
    if len(devices) > 1 and all(rank is None for rank in ranks):
        ranks = list(range(len(devices)))
        listed = ", ".join(str(device.id) for device in devices)
        message = f"No ranks are recorded, so the devices {listed} are shown as ranks 0 to {len(devices) - 1}."
        context.notices.add("ranks_assumed", "info", message, name)
    for device, rank in zip(devices, ranks, strict=True):
        device.draft.rank = (rank_in_name(name) or 0) if rank is None else rank
        device.export.finish(device)
        if not device.export.on_cpu:
            note_missing(device.export.files, device.draft, context.notices)
        yield device.draft


def recorded_rank(files: Sequence[RunFile], context: LoadContext) -> int | None:
    export = _Export(files, context)
    export.read_identity()
    return export.identity.rank_of(None)


def timeline_files(files: OutputFiles) -> list[RunFile]:
    # The files for tasks and for HCCL repeat parts of the whole timeline.
    return files[Content.TIMELINE] or files[Content.TIMELINE_PART]


class _Export:
    def __init__(self, files: Sequence[RunFile], context: LoadContext) -> None:
        self.files = OutputFiles(files, context.notices)
        self.any_file = files[0]
        self.identity = _Identity()
        self.on_cpu = False
        self._context = context
        self._draft = RecordingDraft()
        self._iterations: list[Iteration] = []
        self._summary_file: RunFile | None = None

    def read(self) -> list[_Device]:
        self._draft = read_timeline(timeline_files(self.files), self._context)
        self.read_identity()
        self._read_text()
        for file in self.files[Content.DATABASE]:
            self._read_database(file)
        memory_tables.move_totals_to_samples(self._draft)
        for file in self.files[Content.ANALYSIS]:
            self._read_analysis(file)
        self._read_iterations()
        self._read_totals()
        self._read_cpu_job()
        if not self._draft.tables and not self._iterations:
            return []
        drafts = by_device(self._draft, {item.device for item in self._iterations if item.device is not None})
        if len(drafts) == 1:
            add_step_events(self.files[Content.STEP_TIMELINE], *drafts.values())
        only = next(iter(self.identity.devices)) if len(self.identity.devices) == 1 else None
        return [_Device(only if device is None else device, draft, self) for device, draft in drafts.items()]

    def finish(self, device: _Device) -> None:
        draft, identity = device.draft, self.identity
        draft.facts |= identity.facts | ({} if device.id is None else {"device_id": str(device.id)})
        if identity.metadata:
            apply_metadata(identity.metadata, draft)
        if device.id in identity.devices and (peak := identity.devices[device.id].peak_flops_per_s):
            draft.tables["device"] = {"peak_flops_per_s": [peak]}
        if "kernels" in draft.tables:
            # The kernel table decides, and it lists no copies.
            draft.copies_recorded = False
        if self._summary_file and (summary := draft.tables.pop("step_summary", None)) is not None:
            draft.tables |= vendor_step_tables(summary, self._summary_file, self._context.notices)
        if "allocations" in draft.tables:
            allocations, samples = table_of(draft, "allocations"), table_of(draft, "memory_samples")
            draft.tables["allocations"] = memory_tables.in_recorded_allocator(allocations, samples)
        if (static := draft.tables.pop("static_tensors", None)) is not None:
            add_static_memory(static, draft)
        parts = [*self.files[Content.KERNELS], *timeline_files(self.files)]
        draft.steps_recorded_apart = any(len(numbers_in_name(file)) > 1 for file in parts)
        listed = [iteration for iteration in self._iterations if iteration.device in (None, device.id)]
        add_iterations([*listed, *timeline_iterations(draft)], draft)
        for file in self.files[Content.CPU_SHAPES] if self.on_cpu else ():
            with self._context.reading(file):
                add_cpu_shapes(file, draft, self._context.notices)

    @property
    def _has_kernels(self) -> bool:
        return "kernels" in self._draft.tables or self._draft.has_device_spans

    def read_identity(self) -> None:
        identity = self.identity
        for file in self.files[Content.INFO]:
            # The name first, so that a damaged file still gives the rank.
            identity.rank = rank_in_info_name(file)
            with self._context.reading(file):
                rank, identity.facts = read_info(file)
                identity.rank = identity.rank if rank is None else rank
        for file in self.files[Content.METADATA]:
            with self._context.reading(file):
                identity.metadata = read_json(file, Metadata)
        for file in self.files[Content.DEVICE_INFO]:
            with self._context.reading(file):
                identity.devices[device_of_info(file)] = read_device_info(file)

    def _read_text(self) -> None:
        self._fill("kernels", (Content.KERNELS, read_kernel_table))
        self._fill("collectives", (Content.COLLECTIVES, read_collectives))
        self._fill("transfers", (Content.MATRIX, read_matrix))
        self._fill("allocations", (Content.OPERATOR_MEMORY, memory_tables.read_operator_memory))
        self._fill(
            "memory_samples",
            (Content.MEMORY_RECORD, memory_tables.read_memory_record),
            (Content.MODULE_MEMORY, memory_tables.read_module_memory),
            (Content.DEVICE_MEMORY, memory_tables.read_device_memory),
        )
        self._fill("static_tensors", (Content.STATIC_MEMORY, read_static_memory))
        if "kernels" in self._draft.tables and len({numbers_in_name(file) for file in self.files[Content.KERNELS]}) > 1:
            # The exports of a whole step and of each graph in it list the same kernels.
            rows = self._draft.tables["kernels"]
            unique = Groups.by(codes(rows["name"]), ints(rows["start_ns"]), ints(rows["duration_ns"])).sample_row
            self._draft.tables["kernels"] = pa.table(rows).take(np.sort(unique))

    def _read_database(self, file: RunFile) -> None:
        tables = self._draft.tables
        with self._context.reading(file), self._opened(file, "TASK", "STRING_IDS", "STEP_TIME") as database:
            ranks, facts = db.read_identity(database)
            self.identity.device_ranks |= ranks
            self.identity.facts |= facts
            if self.identity.rank is None and not ranks and file.path.name.lower().startswith("ascend_"):
                self.identity.rank = rank_in_info_name(file)
            if not tables.keys() >= {"kernels", "spans"}:
                profile = db.ProfileDatabase(database, file, self._context.notices)
                self._keep("kernels", profile.kernels)
                if "spans" not in tables:
                    timeline = database_timeline(profile, self._context.scratch)
                    tables |= timeline.tables | {"step_marks": profile.step_marks}
                    self._draft.arguments = timeline.arguments
            self._keep("memory_samples", lambda: db.read_memory_samples(database))
            self._keep("allocations", lambda: db.read_allocations(database))
            self.identity.metadata = self.identity.metadata or db.read_metadata(database)

    def _read_analysis(self, file: RunFile) -> None:
        notices = self._context.notices
        needs_summary = not self._has_kernels and not self.files.has(Content.STEP_SUMMARY)
        if not needs_summary and self._draft.tables.keys() >= {"collectives", "transfers"}:
            return
        known = ("StepTraceTime", "CommAnalyzerTime", "CommAnalyzerMatrix")
        with self._context.reading(file), self._opened(file, *known) as database:
            self._keep("collectives", lambda: db.read_reported_collectives(database, file, notices))
            self._keep("transfers", lambda: db.read_reported_transfers(database, file, notices))
            if needs_summary:
                self._keep("step_summary", lambda: db.read_step_summary(database))
                self._summary_file = file

    def _read_iterations(self) -> None:
        for content in (Content.STEP_TRACE, Content.STEP_TIMELINE):
            read = set()
            for file in self.files[content]:
                # Each of a model's timelines repeats all its iterations.
                model = numbers_in_name(file)[:-1] if content is Content.STEP_TIMELINE else file.name
                if model not in read and (found := self._iterations_in(file, content)):
                    self._iterations += found
                    read.add(model or file.name)
            if self._iterations:
                return

    def _iterations_in(self, file: RunFile, content: Content) -> list[Iteration]:
        with self._context.reading(file):
            if content is Content.STEP_TRACE or is_json_table(file):
                return read_step_trace(file, self._context.notices)
            drafts = by_device(read_timeline([file], self._context), set())
            found = {device: timeline_iterations(draft) for device, draft in drafts.items()}
            for device, iterations in found.items():
                for iteration in iterations:
                    iteration.device = device
            return [iteration for iterations in found.values() for iteration in iterations]
        return []

    def _read_totals(self) -> None:
        if not self._has_kernels:
            self._fill("kernels", (Content.TASKS, read_task_table))
        if not self._has_kernels:
            self._fill("kernel_totals", (Content.KERNEL_TOTALS, totals.read_kernel_totals))
            if self.files.has(Content.STEP_SUMMARY):
                self._fill("step_summary", (Content.STEP_SUMMARY, read_step_summary))
                self._summary_file = self.files[Content.STEP_SUMMARY][0]
        if "spans" not in self._draft.tables:
            self._fill(
                "operator_totals",
                (Content.OPERATORS, totals.read_operator_totals),
                (Content.API_TOTALS, totals.read_api_totals),
                (Content.DATASET_TOTALS, totals.read_dataset_totals),
            )

    def _read_cpu_job(self) -> None:
        calls = self.files[Content.CPU_CALLS]
        self.on_cpu = has_only_cpu_lanes(self._draft) or bool(calls and not self._draft.tables)
        if self.on_cpu and calls and self.identity.rank is None:
            self.identity.rank = rank_in_info_name(calls[0])
        if self.on_cpu and not self._has_kernels:
            self._fill("kernels", (Content.CPU_CALLS, read_cpu_kernels))

    def _fill(self, table: str, *readers: tuple[Content, _Reader]) -> None:
        parts = []
        for content, read in readers:
            for file in self.files[content]:
                with self._context.reading(file):
                    if len(rows := read(file, self._context.notices)):
                        parts.append(rows)
                    else:
                        self._context.notices.add("no_rows", "info", "The table has no rows.", file.name)
        if parts:
            self._draft.tables[table] = pa.concat_tables(parts, promote_options="default").combine_chunks()

    def _keep(self, table: str, read: Callable[[], pa.Table]) -> None:
        if table not in self._draft.tables and len(rows := read()):
            self._draft.tables[table] = rows

    @contextmanager
    def _opened(self, file: RunFile, *tables: str) -> Iterator[Database]:
        with open_database(file, self._context.scratch) as database:
            if not database.has(*tables):
                raise UnreadableError(f"The database has none of the tables {', '.join(tables)}.")
            yield database
