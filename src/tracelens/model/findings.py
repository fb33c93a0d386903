"""Findings: what is wrong with a job, and what to try."""

from typing import Literal

from pydantic import BaseModel, Field

from tracelens.model.notices import Severity

Evidence = dict[str, int | float | str | None]
GainBasis = Literal["replay", "totals"]


class Finding(BaseModel):
    code: str
    severity: Severity
    message: str
    advice: str = Field(description="What to try.")
    ranks: list[int] = Field(description="The ranks to look at: the culprit, both ends of a link, the heavier stage.")
    evidence: Evidence = Field(description="The figures behind the message. A key ends in its unit.")
    analysis: str = Field(description="The analysis that shows the evidence, such as `links`.")
    estimated_gain_ns: int | None = Field(default=None, description="What removing the fault would save.")
    gain_per: Literal["step", "recording"] = Field(default="step", description="`recording` if no steps are marked.")
    gain_basis: GainBasis = Field(default="totals", description="A gain from `totals` is only an upper bound.")


class AccountPart(BaseModel):
    code: str = Field(description="Of the findings that this time goes to.")
    time_ns: int = Field(
        description="What their fix saves once more specific causes are fixed, so nothing counts twice."
    )
    basis: GainBasis


class Account(BaseModel):
    """Where a step's time goes. `needed_ns` and the parts add up to `step_ns`."""

    step_ns: int
    per: Literal["step", "recording"] = Field(description="`recording` if no steps are marked.")
    needed_ns: int = Field(description="What no finding would save: the work itself, and losses below every threshold.")
    parts: list[AccountPart]
    assumptions: list[str] = Field(description="Which steps were replayed, and what the replay had to assume.")
