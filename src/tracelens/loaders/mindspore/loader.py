"""The profiler/ folder of MindSpore 0.5 to 2.3, for CPU, GPU and Ascend."""

from collections.abc import Iterable, Iterator, Sequence

from tracelens.loaders.base import InnerFolder, LoadContext, Loader, Source
from tracelens.loaders.mindspore.files import find_sources
from tracelens.model.drafts import RecordingDraft
from tracelens.model.schemas.mindspore import MINDSPORE_PROFILER
from tracelens.readers.files import RunFile

_PROFILER_FILES = (
    "(profiler_info|(aicore|aicpu)_intermediate|(cpu|gpu)_op|step_trace_raw|hccl_raw|minddata|framework_raw|flops"
    "|parallel_strategy|memory_usage|pipeline_profiling|((ascend|gpu|cpu)_)?timeline_display)_.*"
)


class MindSporeProfileLoader(Loader):
    name = MINDSPORE_PROFILER
    looks_for = "MindSpore profiler folders (profiler/ with operator, step trace, timeline, memory or dataset files)"
    inner_folders = (InnerFolder(r"cluster_profiler|rank_\d+"), InnerFolder.holding("profiler.*", _PROFILER_FILES))

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return find_sources(files)

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        from tracelens.loaders.mindspore.profile import read_profile

        return read_profile(source, context)
