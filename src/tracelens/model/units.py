"""Quantities: their limits, and how people read them."""

UNKNOWN = "-"
# Instants are below 2**62, so that an instant plus an offset still fits int64.
TIME_LIMIT_NS = 2**62


def duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return UNKNOWN
    for unit, size in (("s", 10**9), ("ms", 10**6), ("us", 10**3)):
        if abs(nanoseconds) >= size:
            return f"{nanoseconds / size:,.2f} {unit}"
    return f"{nanoseconds:.0f} ns"


def size(count: int | None) -> str:
    if count is None:
        return UNKNOWN
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if abs(count) >= 2**power:
            return f"{count / 2**power:,.2f} {unit}"
    return f"{count} B"


def share(part: float | None, whole: float | None) -> str:
    return UNKNOWN if part is None or not whole else f"{part / whole:.1%}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def ranks_in_words(ranks: list[int]) -> str:
    """`rank 3`, or `ranks 0-7, 12`; a long list is cut short."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    parts = [str(low) if low == high else f"{low}{', ' if high == low + 1 else '-'}{high}" for low, high in runs[:8]]
    more = sum(high - low + 1 for low, high in runs[8:])
    noun = "ranks" if len(ranks) > 1 else "rank"
    listed = f"{noun} {', '.join(parts)}"
    return f"{listed} and {more} more" if more else listed
