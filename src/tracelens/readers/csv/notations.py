"""Numbers as spreadsheets write them in other countries: decimal commas, grouped digits, full-width digits."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_EXPONENT = r"(?:[eE][+-]?\d+)?"
# Cells that can be read in only one way. 1,234 and 1.234 are not among them.
_GROUPED_BY_COMMAS = r"^-?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})$"
_GROUPED_BY_POINTS = r"^-?\d{1,3}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})$"
_DECIMAL_COMMA = rf"^-?(?:(?:0|\d{{4,}}|\d+(?:[ ']\d{{3}})+),\d+|\d+,(?:\d{{1,2}}|\d{{4,}})){_EXPONENT}$"
_DECIMAL_POINT = rf"^-?(?:(?:0|\d{{4,}})\.\d+|\d+\.(?:\d{{1,2}}|\d{{4,}})){_EXPONENT}$"


@dataclass(frozen=True)
class Notation:
    """Where `decimal_mark` is unknown, cells with a comma stay as they are, and so are reported as no numbers."""

    decimal_mark: str | None
    points_group: bool = False

    def plain(self, cells: pa.Array) -> pa.Array:
        """The cells with a decimal point, and with nothing between their digits."""
        separators = " '." if self.points_group else " '"
        if self.decimal_mark == ".":
            separators += ","
        grouped = pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+(?:[.,]\d+)?$")
        if grouped.true_count:
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{separators}]", ""), cells)
        if self.decimal_mark == ",":
            cells = pc.replace_substring_regex(cells, rf"^(-?\d+),(\d+{_EXPONENT})$", r"\1.\2")
        return cells


def notation_of(cells: pa.Array, delimiter: str) -> Notation:
    """What the cells prove, the surest proof first. Without any, the separator decides."""

    def some_cell_is(form: str) -> bool:
        return bool(pc.match_substring_regex(cells, form).true_count)

    if some_cell_is(_GROUPED_BY_COMMAS):
        return Notation(".")
    if some_cell_is(_GROUPED_BY_POINTS):
        return Notation(",", points_group=not some_cell_is(_DECIMAL_POINT))
    # Semicolons come with decimal commas.
    if delimiter == ";" or some_cell_is(_DECIMAL_COMMA):
        return Notation(",")
    if some_cell_is(_DECIMAL_POINT):
        return Notation(".")
    return Notation(None if delimiter == "," else ",")


def in_ascii(cells: pa.Array) -> pa.Array:
    return pc.utf8_normalize(cells, "NFKC") if pc.string_is_ascii(cells).false_count else cells
