"""The form of the vocabulary's entries."""

import re
from functools import cached_property


class Names:
    """The names that have one meaning. Each row is a regular expression, which may match anywhere in a name."""

    def __init__(self, *rows: str) -> None:
        self._rows = rows

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(f"(?:{row})" for row in self._rows))

    def __call__(self, name: str) -> bool:
        return self._pattern.search(name) is not None
