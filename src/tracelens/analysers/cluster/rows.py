"""Reading one small table of every rank."""

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Groups, Ints, Mask, ints, where_text
from tracelens.model.vocabulary.collectives import is_point_to_point_operator
from tracelens.store.reader import RunData


def of_all_ranks(run: RunData, table: str) -> pa.Table | None:
    """The rows of all recordings, with the added columns `rank` and `repeat`.

    A restarted job uses step numbers again. `repeat` counts the rank's earlier recordings that have the row's step.
    """
    holders = [recording for recordings in run.ranks.values() for recording in recordings if recording.has(table)]
    if not holders:
        return None
    parts = [recording.table(table) for recording in holders]
    joined = pa.concat_tables(parts).combine_chunks()
    holder = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    ranks = np.array([recording.rank for recording in holders])[holder]
    return joined.append_column("rank", [ranks]).append_column(
        "repeat", [_repeats(ranks, ints(joined["step"]), holder)]
    )


def _repeats(ranks: Ints, steps: Ints, recordings: Ints) -> Ints:
    recorded = Groups.by(recordings, steps)
    rank_step = Groups.by(ranks[recorded.sample_row], steps[recorded.sample_row]).of_row
    order = np.lexsort((recordings[recorded.sample_row], rank_step))
    repeats = np.empty(len(order), np.int64)
    repeats[order] = np.arange(len(order)) - np.searchsorted(rank_step[order], rank_step[order])
    return repeats[recorded.of_row]


def is_point_to_point(calls: pa.Table) -> Mask:
    return where_text(calls["operator"], is_point_to_point_operator)
