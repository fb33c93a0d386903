"""The loaders for exported Ascend profiles: the folders of torch_npu and MindSpore, and msprof's own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tracelens.loaders.ascend.files import OutputFiles
from tracelens.loaders.ascend.layout import Home, find_homes, outputs_in
from tracelens.loaders.base import InnerFolder, LoadContext, Loader, Source
from tracelens.model.drafts import RecordingDraft
from tracelens.model.notices import NoticeLog
from tracelens.readers.files import RunFile


class _OutputLoader(Loader):
    def split(self, source: Source, scratch: Path) -> Sequence[Callable[[], object]]:
        from tracelens.loaders.ascend.outputs import timeline_files
        from tracelens.loaders.ascend.timeline import timeline_jobs

        exports = [OutputFiles(files, NoticeLog()) for files in outputs_in(source.files)]
        return timeline_jobs([file for files in exports for file in timeline_files(files)], scratch)

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        from tracelens.loaders.ascend.outputs import read_outputs

        return read_outputs(source.name, outputs_in(source.files), context)


class AscendFrameworkLoader(_OutputLoader):
    name = "ascend-framework"
    looks_for = "torch_npu and MindSpore folders (*_ascend_pt, *_ascend_ms), as text or SQLite, or one of their files"
    inner_folders = (
        InnerFolder(".*_ascend_(pt|ms)|ASCEND_PROFILER_OUTPUT"),
        InnerFolder.holding("profiler.*", ".*_ascend_ms"),
    )

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return [_source(home) for home in find_homes(files) if not home.belongs_to_msprof]


class MsprofLoader(_OutputLoader):
    name = "msprof"
    looks_for = "msprof exports (PROF_* with op_summary_*.csv, msprof_*.json or msprof_*.db), or one of their files"
    inner_folders = (
        InnerFolder(r"PROF_.*|mindstudio_profiler_output|device_\d+"),
        InnerFolder.holding(
            "profiler.*", r"PROF_.*|mindstudio_profiler_output|op_summary_.*\.csv|msprof_\d.*\.(json|db)"
        ),
    )

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return [_source(home) for home in find_homes(files) if home.belongs_to_msprof]


def _source(home: Home) -> Source:
    return Source(home.files[0].name if len(home.files) == 1 else home.name or ".", home.files, home.others)
