"""The form of the vocabulary's entries."""

import re


class Names:
    """The names that have one meaning. Each row is a regular expression, which may match anywhere in a name."""

    def __init__(self, *rows: str) -> None:
        self._search = re.compile("|".join(f"(?:{row})" for row in rows)).search

    def __call__(self, name: str) -> bool:
        return self._search(name) is not None
