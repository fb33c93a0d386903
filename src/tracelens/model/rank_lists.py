"""The members of a process group, as Kineto writes them."""

import re

MAX_GROUP = 2**20
_GAP = "..."


def ranks_in(written: object, size: int | None) -> list[int] | None:
    """From a list, or from its text. None if they cannot be told.

    A long one is shortened to `[0, 1, 2, ..., 63]`, and can be filled in if it is evenly spaced.
    """
    text = ",".join(map(str, written)) if isinstance(written, list) else str(written)
    items = [item.strip() for item in text.strip().strip("[]").split(",") if item.strip()]
    if not all(item == _GAP or re.fullmatch(r"[0-9]{1,9}", item) for item in items):
        return None
    ranks = [int(item) for item in items if item != _GAP]
    if _GAP not in items:
        return ranks
    head = ranks[: items.index(_GAP)]
    if len(head) < 2 or head[1] <= head[0]:
        return None
    stride = head[1] - head[0]
    last = ranks[-1] if len(ranks) > len(head) else head[0] + stride * ((size or 0) - 1)
    filled = range(head[0], last + 1, stride)
    fits = list(filled[: len(head)]) == head and all(rank in filled for rank in ranks)
    return list(filled) if fits and len(filled) == (size or len(filled)) <= MAX_GROUP else None
