"""A profiler_info_N.json that no other loader wants: its rank has no data, or only msprof's."""

from collections.abc import Iterable, Iterator, Sequence

from tracelens.loaders.base import LoadContext, Loader, Source
from tracelens.loaders.mindspore.device import Device
from tracelens.loaders.mindspore.files import role_of
from tracelens.loaders.mindspore.identity import identify
from tracelens.model.drafts import RecordingDraft
from tracelens.model.schemas.mindinsight import MINDSPORE_INFO
from tracelens.readers.files import RunFile


class MindSporeInfoLoader(Loader):
    name = MINDSPORE_INFO
    looks_for = "MindSpore's profiler/profiler_info_N.json"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return [Source(file.name, [file]) for file in files if _number_of(file) is not None]

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        (file,) = source.files
        device = Device(_number_of(file) or 0, {"info": file}, context, target=None)
        identify(device, None)
        # A rank of which nothing else is known must still be reported as missing.
        yield RecordingDraft(
            rank=device.draft.rank, world_size=device.draft.world_size, facts=device.draft.facts, is_rankless=True
        )


def _number_of(file: RunFile) -> int | None:
    found = role_of(file.path.name) if file.path.parent.name.startswith("profiler") else None
    return found[1] if found and found[0] == "info" else None
