"""Everything that can be wrong with a trace that is still read. Each is a warning, under its name in lower case."""

from collections import Counter
from enum import Enum


class Damage(Enum):
    INVALID_UTF8 = "Bytes that are not UTF-8 were replaced with U+FFFD."
    INVALID_STRING = "Strings hold raw control characters or invalid escapes; they were taken literally."
    INVALID_VALUE = "Values that JSON does not allow (nan, inf, or nothing at all) were read as null."
    INVALID_EVENT = "Events that are not valid JSON, or past the size or nesting limit, were dropped."
    TRUNCATED = "The file ends early; the whole events before that point were kept."
    DAMAGED_GZIP = "The gzip stream is cut off or damaged; what could be unpacked was read."
    TRAILING_TEXT = "Text after the event array could not be read."
    INVALID_TIME = "Events with a missing or invalid ts or dur, or a negative dur, were dropped."
    ZERO_TIMESTAMP = "Spans at time 0 were dropped, because all others start over an hour later."
    UNPAIRED_EVENT = "Begin or end events without a partner were dropped."
    INVALID_ARGUMENTS = "Memory events whose totals are missing or not whole numbers are not in the memory curve."
    STREAM_OVERLAP = "Device work overlaps on one stream. All of it was kept, and the overlap counts once as busy time."
    UNKNOWN_RANK = "The file does not say which rank it is from, so it is shown as rank 0. Put rank<N> in its name."
    NO_DEVICE_WORK = (
        "Kernels were launched but none was recorded. Check that the profiler could use CUPTI or roctracer."
    )
    NO_SPANS = "The trace holds no spans (events with a duration)."


Damages = Counter[Damage]
