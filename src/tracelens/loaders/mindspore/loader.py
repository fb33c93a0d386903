"""The profiler/ folder of MindSpore 0.5 to 2.3, for CPU, GPU and Ascend."""

from collections.abc import Iterable, Iterator, Sequence

from tracelens.loaders.base import LoadContext, Source
from tracelens.loaders.mindspore.files import find_sources
from tracelens.model.drafts import RecordingDraft
from tracelens.readers.files import RunFile


class MindSporeProfileLoader:
    name = "mindspore-profiler"
    version = 4
    looks_for = "MindSpore profiler folders (profiler/ with operator, step trace, timeline, memory or dataset files)"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return find_sources(files)

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        from tracelens.loaders.mindspore.profile import read_profile

        return read_profile(source, context)
