"""Finding memory snapshots."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tracelens.loaders.base import LoadContext, Loader, Source
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.model.drafts import RecordingDraft
from tracelens.readers.files import RunFile
from tracelens.readers.pickles import PICKLE_SUFFIXES, is_pickled_with

# Claimed whatever it holds, so that an empty or foreign file under such a name is explained.
_SURELY_A_SNAPSHOT = re.compile(r"(mem|memory|oom|dump)[-_. ]?snapshot[^/]*$", re.IGNORECASE)
_HEAD_BYTES = 8 * 1024


class MemorySnapshotLoader(Loader):
    name = "memory-snapshot"
    looks_for = "PyTorch memory snapshots (.pickle or .pkl)"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        by_rank: dict[int, list[RunFile]] = defaultdict(list)
        for file in filter(_is_snapshot, files):
            by_rank[_rank_of(file)].append(file)
        return [Source(of_rank[0].name, of_rank) for of_rank in by_rank.values()]

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        from tracelens.loaders.memory_snapshot.recording import read_snapshot

        for file in source.files:
            # The histories of a rank's snapshots overlap, so each keeps pools of its own.
            label = file.name if len(source.files) > 1 else None
            draft = None
            with context.reading(file):
                draft = read_snapshot(file, _rank_of(file), label, context.notices)
            if draft:
                yield draft


def _rank_of(file: RunFile) -> int:
    return rank_in_name(file.name) or 0


def _is_snapshot(file: RunFile) -> bool:
    if not file.name.lower().endswith(PICKLE_SUFFIXES):
        return False
    if _SURELY_A_SNAPSHOT.search(file.name):
        return True
    is_called_snapshot = "snapshot" in file.path.name.lower()
    try:
        head = file.head(_HEAD_BYTES)
    except OSError:
        return is_called_snapshot
    # Transcripts and image masks have segments too.
    has_segments = is_pickled_with(head, "segments") and (is_called_snapshot or is_pickled_with(head, "total_size"))
    return has_segments or is_pickled_with(head, "device_traces")
