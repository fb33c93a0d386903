"""The rank that the name of a file or folder gives."""

import re

_RANK_IN_NAME = re.compile(r"(?<![a-z])rank[-_ ]?(\d{1,9})(?!\d)", re.IGNORECASE)


def rank_in_name(name: str) -> int | None:
    ranks = _RANK_IN_NAME.findall(name)
    return int(ranks[-1]) if ranks else None
