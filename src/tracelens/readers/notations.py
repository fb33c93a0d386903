"""Numbers as spreadsheets write them in other countries: decimal commas, grouped digits, full-width digits."""

from collections.abc import Iterable
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

DecimalMark = Literal[".", ","]

_EXPONENT = r"(?:[eE][+-]?\d+)?"
# Cells that can be read in only one way, the surest first. 1,234 and 1.234 are not among them.
_PROOFS: list[tuple[DecimalMark, str]] = [
    (".", r"^-?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})$"),
    (",", r"^-?\d{1,3}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})$"),
    (",", rf"^-?(?:(?:0|\d{{4,}}|\d+(?:[ ']\d{{3}})+),\d+|\d+,(?:\d{{1,2}}|\d{{4,}})){_EXPONENT}$"),
    (".", rf"^-?(?:(?:0|\d{{4,}})\.\d+|\d+\.(?:\d{{1,2}}|\d{{4,}})){_EXPONENT}$"),
]


def in_ascii(cells: pa.Array) -> pa.Array:
    return pc.utf8_normalize(cells, "NFKC") if pc.string_is_ascii(cells).false_count else cells


def proven_marks(columns: Iterable[pa.Array], delimiter: str) -> list[DecimalMark]:
    """The decimal marks that some cell proves, the surest first."""
    cells = pa.concat_arrays(list(columns))
    # All forms but the last have a comma or two points, and one search for those spares most cells three.
    grouped_or_comma = cells.filter(pc.match_substring_regex(cells, r",|\.\d{3}\."))
    marks = [mark for mark, form in _PROOFS[:-1] if pc.match_substring_regex(grouped_or_comma, form).true_count]
    marks += [mark for mark, form in _PROOFS[-1:] if pc.match_substring_regex(cells, form).true_count]
    # Semicolons come with decimal commas, unless commas clearly group digits.
    return (
        [",", *marks] if delimiter == ";" and not pc.match_substring_regex(cells, _PROOFS[0][1]).true_count else marks
    )


def groups_by_points(cells: pa.Array) -> bool:
    return bool(pc.match_substring_regex(cells, _PROOFS[1][1]).true_count)


def with_plain_numbers(cells: pa.Array, mark: DecimalMark | None, points_group: bool) -> pa.Array:
    """Where the mark is unknown, cells with a comma stay as they are, and so are reported as no numbers."""
    separators = " '" + ("," if mark == "." else "." if points_group else "")
    grouped = pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+(?:[.,]\d+)?$")
    if grouped.true_count:
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{separators}]", ""), cells)
    return pc.replace_substring_regex(cells, rf"^(-?\d+),(\d+{_EXPONENT})$", r"\1.\2") if mark == "," else cells
