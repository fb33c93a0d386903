"""Findings: what is wrong with a job, and what to try."""

from typing import Literal

from pydantic import BaseModel, Field

from tracelens.model.notices import Severity

Evidence = dict[str, int | float | str | None]


class Finding(BaseModel):
    code: str
    severity: Severity
    message: str
    advice: str = Field(description="What to try.")
    ranks: list[int] = Field(description="The ranks to look at: the culprit, both ends of a link, the heavier stage.")
    evidence: Evidence = Field(description="The figures behind the message. A key ends in its unit.")
    analysis: str = Field(description="The analysis that shows the evidence, such as `links`.")
    estimated_gain_ns: int | None = Field(default=None, description="The most that could be gained.")
    gain_per: Literal["step", "recording"] = Field(default="step", description="`recording` if no steps are marked.")
