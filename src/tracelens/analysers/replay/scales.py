"""PATTERN=FACTOR and PATTERN@RANKS=FACTOR, as users write them."""

import fnmatch
import re
from dataclasses import dataclass

from tracelens.model.errors import ParameterError

MOST_FACTOR = 1000

_RANGE = r"\d{1,9}(?:-\d{1,9})?"
_RANKS = re.compile(rf"{_RANGE}(?:,{_RANGE})*")


@dataclass(frozen=True)
class Scale:
    pattern: str
    # None for all ranks.
    ranks: list[range] | None
    factor: float

    def matches(self, name: str) -> bool:
        """A name stands for itself too, although brackets in it would mean something else in a glob."""
        return name == self.pattern or fnmatch.fnmatchcase(name, self.pattern)

    def covers(self, rank: int) -> bool:
        return self.ranks is None or any(rank in stretch for stretch in self.ranks)


def parse_scale(text: str) -> Scale:
    target, _, written_factor = text.rpartition("=")
    try:
        factor = float(written_factor)
    except ValueError:
        target = ""
    if not target:
        raise ParameterError(
            f"scale: write PATTERN=FACTOR or PATTERN@RANKS=FACTOR, such as *gemm*@0-3=0.5, not {text}."
        )
    if not 0 <= factor <= MOST_FACTOR:
        raise ParameterError(f"scale: the factor must be from 0 to {MOST_FACTOR}, not {written_factor}.")
    pattern, _, ranks = target.rpartition("@")
    ranks = ranks.replace(" ", "")
    # Names hold an @ too, as in AscendCL@aclrtMemcpy.
    if not pattern or not _RANKS.fullmatch(ranks):
        return Scale(target, None, factor)
    bounds = [[int(number) for number in part.split("-")] for part in ranks.split(",")]
    if any(ends[0] > ends[-1] for ends in bounds):
        raise ParameterError(f"scale: a range of ranks goes from low to high, unlike {ranks}.")
    return Scale(pattern, [range(ends[0], ends[-1] + 1) for ends in bounds], factor)
