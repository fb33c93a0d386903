"""The limits that a candidate must keep. A budget file and the route take the same names and values."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tracelens.model.queries import Query, SearchText

_QUANTITY = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})\s*(\S*)\s*").fullmatch
_DURATIONS = {"ns": 1, "us": 1e3, "\u00b5s": 1e3, "\u03bcs": 1e3, "ms": 1e6, "s": 1e9, "min": 60e9}
_SIZES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}


def _scaled(text: str, units: Mapping[str, float], example: str) -> float:
    match = _QUANTITY(text)
    if not match or match[2].lower() not in units:
        raise ValueError(f"write a number with its unit, such as {example}")
    return float(match[1]) * units[match[2].lower()]


def share_of(text: str) -> float:
    share = _scaled(text, {"%": 0.01, "": 1}, "5%")
    # A bare 5 is more likely to mean 5% than 500%, and a gate that guessed wrong would pass everything.
    if share >= 1 and "%" not in text:
        raise ValueError(f"write {text.strip()}% for a percentage; a number without % is a fraction below 1")
    return round(share, 12)


def nanoseconds_of(text: str) -> int:
    return round(_scaled(text, _DURATIONS, "120ms or 1.5s"))


def bytes_of(text: str) -> int:
    return round(_scaled(text, _SIZES, "30GiB or 500MB"))


def _share_or_duration(text: str) -> float:
    return share_of(text) if "%" in text else _scaled(text, _DURATIONS, "20ms or 15%")


def _parsed_by(parse: Callable[[str], object]) -> BeforeValidator:
    def check(value: Any) -> str:
        parse(str(value))
        return str(value)

    return BeforeValidator(check)


class Budgets(Query):
    max_slowdown: Annotated[str, _parsed_by(share_of)] = Field(
        default="5%", description="How much slower a step may become, such as 5%."
    )
    max_step_time: Annotated[str, _parsed_by(nanoseconds_of)] | None = Field(default=None, description="Such as 120ms.")
    max_peak_memory: Annotated[str, _parsed_by(bytes_of)] | None = Field(default=None, description="Such as 30GiB.")
    max_exposed_communication: Annotated[str, _parsed_by(_share_or_duration)] | None = Field(
        default=None, description="A time in each step, such as 20ms, or a share of the device's time, such as 15%."
    )
    forbidden_findings: list[SearchText] = Field(default=[], max_length=100, description="Codes, such as slow_rank.")


class CompareOptions(Budgets):
    top: int = Field(default=10, ge=0, lt=2**53, description="Rows in each list; 0 for all.")
