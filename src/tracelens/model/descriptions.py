"""What the views and their columns hold, in a line each. The text is in schemas/descriptions.toml."""

import tomllib
from functools import cache
from pathlib import Path

# The sections of the file are views. This one has the columns that mean the same in many.
_EVERYWHERE = "*"
# This key describes the view itself.
_ITSELF = "_"


def view_description(view: str) -> str | None:
    return _sections().get(view, {}).get(_ITSELF)


def column_description(view: str, column: str) -> str | None:
    own = _sections().get(view, {}).get(column)
    # A view's own `rank` or `source` pushes the added one to `_rank` or `_source`.
    return own or _sections()[_EVERYWHERE].get(column.removeprefix("_"))


@cache
def _sections() -> dict[str, dict[str, str]]:
    return tomllib.loads((Path(__file__).parent / "schemas" / "descriptions.toml").read_text(encoding="utf-8"))
