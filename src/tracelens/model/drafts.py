"""A recording while it is put together: by a loader first, and then by the derive steps."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tracelens.model.arguments import ArgumentFile
from tracelens.model.columns import is_any
from tracelens.model.tables import DEVICE_WORK, Columns


@dataclass
class RecordingDraft:
    """What a loader read about one rank. The summary tables are derived from it."""

    rank: int = 0
    tables: dict[str, Columns | pa.Table] = field(default_factory=dict)
    world_size: int | None = None
    facts: dict[str, str] = field(default_factory=dict)
    # False makes exposed memory time unknown instead of 0.
    copies_recorded: bool = False
    arguments: list[ArgumentFile] = field(default_factory=list)
    # True for what describes the whole job, such as its loss: it then adds no rank to those of a profile.
    is_rankless: bool = False

    @property
    def has_device_spans(self) -> bool:
        return "spans" in self.tables and bool(is_any(np.asarray(self.tables["spans"]["kind"]), DEVICE_WORK).any())
