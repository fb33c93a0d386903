"""The columns that a loader asks for, and where a file has them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Column:
    """`headers` maps each known spelling to what one unit of it is worth: 1000 for microseconds, 0 for text."""

    headers: Mapping[str, int]
    required: bool = False
    is_instant: bool = False


def text(*headers: str, required: bool = False) -> Column:
    return Column(dict.fromkeys(headers, 0), required)


def number(*headers: str, unit: int = 1, required: bool = False) -> Column:
    return Column(dict.fromkeys(headers, unit), required)


def instant(*headers: str, unit: int = 1000, required: bool = False) -> Column:
    return Column(dict.fromkeys(headers, unit), required, is_instant=True)


@dataclass(frozen=True)
class Header:
    """A file's header row, which is its line `line`, counted from 1."""

    names: list[str]
    delimiter: str = ","
    line: int = 1

    @cached_property
    def positions(self) -> dict[str, int]:
        """By plain name. Of a repeated name, the first counts."""
        return {plain_name(name): position for position, name in reversed(list(enumerate(self.names)))}

    def find(self, column: Column) -> tuple[int, int] | None:
        """The column's position and unit."""
        for name, unit in column.headers.items():
            if plain_name(name) in self.positions:
                return self.positions[plain_name(name)], unit
        return None


def plain_name(name: str) -> str:
    """A column's name without what people and releases spell differently."""
    return re.sub(r'[\s_"\ufeff]', "", unicodedata.normalize("NFKC", name)).casefold()
