"""One trace file as a recording, for its own loader and for those whose folders hold a trace."""

from collections.abc import Sequence

from tracelens.loaders.base import LoadContext
from tracelens.loaders.chrome.ascend import Ascend
from tracelens.loaders.chrome.dialect import Dialect, event_tables
from tracelens.loaders.chrome.kineto import Kineto
from tracelens.loaders.rank_names import rank_in_name
from tracelens.model.drafts import RecordingDraft
from tracelens.readers.chrome.damage import Damage, report_damage
from tracelens.readers.chrome.merge import merge_ranges
from tracelens.readers.chrome.ranges import scanned_ranges
from tracelens.readers.files import RunFile

_NO_RANK = -1


def read_trace(
    file: RunFile, context: LoadContext, dialect: Dialect | None = None, collective_patterns: Sequence[str] = ()
) -> RecordingDraft:
    trace = merge_ranges(scanned_ranges(file.path, context.scratch))
    known: Sequence[Dialect] = (Ascend(collective_patterns), Kineto(collective_patterns))
    dialect = dialect or next(dialect for dialect in known if dialect.speaks(trace))
    kinds = dialect.classify(trace)
    draft = RecordingDraft(_NO_RANK, event_tables(trace, kinds), arguments=trace.arguments)
    dialect.complete(trace, kinds, draft)

    if draft.rank == _NO_RANK:
        named = rank_in_name(file.name)
        draft.rank = named or 0
        trace.damages[Damage.UNKNOWN_RANK] = named is None and (draft.world_size or 1) > 1
    trace.damages[Damage.NO_SPANS] = not len(trace.spans)
    report_damage(trace.damages, file.name, context.notices)
    return draft
