"""The jobs that a worker runs to turn one source into a cache entry. They take and leave only paths."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from tracelens.derive.pipeline import derive_tables, time_bounds
from tracelens.loaders.base import FollowingLoader, LoadContext, Loader, Source
from tracelens.model.drafts import RecordingDraft
from tracelens.model.settings import Settings
from tracelens.model.spill import spilling_into
from tracelens.model.tables import make_table
from tracelens.store.manifest import RecordingInfo, Resumption
from tracelens.store.reader import read_manifest
from tracelens.store.writer import EntryWriter


def load_source(loader: Loader, source: Source, scratch: Path, output: Path, settings: Settings) -> None:
    context = LoadContext(scratch)
    writer = EntryWriter(output)
    with spilling_into(scratch):
        _write_recordings(loader, source, context, writer, settings)
    writer.finish(context.notices)


def _write_recordings(
    loader: Loader, source: Source, context: LoadContext, writer: EntryWriter, settings: Settings
) -> None:
    """A function of its own, so that the last draft is freed before `spilling_into` gives memory back."""
    for draft in loader.load(source, context):
        tables = derive_tables(draft, settings, context.notices, source.name)
        writer.add(_info(loader.name, source, draft, tables), tables, draft.arguments)


def follow_source(loader: Loader, source: Source, scratch: Path, output: Path, earlier: Path | None) -> None:
    """One pass over an append-only source. `earlier` is the entry of the pass before; without it, all is read.

    Raises DamagedCacheError if that entry is damaged.
    """
    assert isinstance(loader, FollowingLoader)
    context, writer = LoadContext(scratch), EntryWriter(output)
    before = read_manifest(earlier) if earlier else None
    growth = loader.follow(source, context, before.resumption.bookmark if before and before.resumption else None)
    # Nothing is derived, since a total over the new rows alone would be wrong.
    tables = {name: make_table(name, columns) for name, columns in growth.draft.tables.items()}
    info = _info(loader.name, source, growth.draft, {})
    if earlier and before and before.resumption and not growth.starts_over:
        writer.extend(info, tables, earlier, before.recordings[0])
        context.notices.extend(before.resumption.notices)
    else:
        writer.add(info, tables, ())
    lasting = list(context.notices)
    writer.finish([*lasting, *growth.tail_notices], Resumption(bookmark=growth.bookmark, notices=lasting))


def _info(format_name: str, source: Source, draft: RecordingDraft, tables: Mapping[str, pa.Table]) -> RecordingInfo:
    start_ns, end_ns = time_bounds(dict(tables)) if draft.is_timed else (None, None)
    return RecordingInfo(
        rank=draft.rank,
        format=format_name,
        source=source.name,
        world_size=draft.world_size,
        facts=draft.facts,
        start_ns=start_ns,
        end_ns=end_ns,
        is_rankless=draft.is_rankless,
    )
