"""Settings and defaults that the library and the command line share."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

DEFAULT_CACHE_MB = 20_480
DEFAULT_MEMORY_MB = 2048
DEFAULT_LOAD_TIMEOUT_S = 120.0
DEFAULT_QUESTION_TIMEOUT_S = 300.0
# For one raw folder.
DEFAULT_MSPROF_TIME_S = 3600.0
MAX_MSPROF_TIME_S = 86_400.0
QUERIES_AT_ONCE = 2
# SQL queries count among them. More threads would add no speed, and would slow the event loop.
QUESTIONS_AT_ONCE = 4 + QUERIES_AT_ONCE
_MAX_DEFAULT_WORKERS = 8


@dataclass(frozen=True)
class Settings:
    """What changes how runs are read and judged."""

    # Regular expressions for kernels that are collectives, beyond those that the vocabulary knows.
    collective_patterns: tuple[str, ...] = ()
    # Run msprof on raw Ascend profiles as soon as they are loaded.
    export_raw: bool = False
    # By the code of a finding.
    thresholds: Mapping[str, float] = field(default_factory=dict)
    # Of one device. They replace what a profile records.
    peak_tflops: float | None = None
    peak_memory_gb_per_s: float | None = None
    # Defaults of the charts of mint files.
    sample: int = -200
    max_curves: int = 5
    chart_height: int = 300
    # Limits of one SQL query.
    query_rows: int = 10_000
    query_seconds: float = 30.0
    query_memory_mb: int = 1024

    def for_loading(self) -> "Settings":
        """Only what changes the stored tables. A load is given this, and it is part of the cache key."""
        return Settings(collective_patterns=tuple(self.collective_patterns))


@dataclass(frozen=True)
class UploadLimits:
    archive_mb: int = 100 * 1024
    unpacked_mb: int = 400 * 1024
    entries: int = 500_000


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_DEFAULT_WORKERS)
