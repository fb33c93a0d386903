"""A run's tags as MindInsight spells them, and whether its summary files are whole."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from tracelens.analysers.mindinsight.graphs import graph_tags
from tracelens.analysers.training.landscapes import landscape_rows
from tracelens.analysers.training.series import SummaryKind, all_series
from tracelens.store.reader import RunData

# The name of a summary file holds the second in which its writer started.
STARTED_IN_NAME = re.compile(r"(?:summary|tfevents)\.(\d{1,10})(?!\d)")
_DAMAGE = ("short_tail", "corrupt_record", "unreadable_record", "unreadable_file", "permission_denied")


class Plugins(BaseModel):
    scalar: list[str] = []
    image: list[str] = []
    histogram: list[str] = []
    tensor: list[str] = []
    graph: list[str] = []
    optimized_graph: list[str] = []
    loss_landscape: list[str] = []


def tags_by_plugin(run: RunData) -> Plugins:
    kinds: Sequence[SummaryKind] = ("scalar", "histogram", "image", "tensor")
    tags = {kind: sorted(f"{tag}/{kind}" for tag in all_series(run, kind)) for kind in kinds}
    return Plugins(
        **tags,
        graph=sorted(graph_tags(run, is_optimized=False)),
        optimized_graph=sorted(graph_tags(run, is_optimized=True)),
        loss_landscape=sorted(f"{tag}/loss_landscape" for tag in landscape_rows(run)),
    )


def has_whole_summaries(run: RunData) -> bool:
    return not any(notice.code in _DAMAGE and STARTED_IN_NAME.search(notice.file or "") for notice in run.notices)
