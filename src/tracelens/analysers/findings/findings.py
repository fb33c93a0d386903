"""Asking every rule, and putting the most valuable finding first."""

import logging
from collections.abc import Mapping

from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.caveats import caveats_of, has_lost_work
from tracelens.analysers.findings.clock import without_symptoms_of_a_slow_clock
from tracelens.analysers.findings.registry import all_rules
from tracelens.analysers.findings.thresholds import parse_thresholds
from tracelens.analysers.memo import per_run
from tracelens.analysers.step_time import recorded_step_times
from tracelens.model.findings import Finding
from tracelens.model.queries import Index, Page, PageQuery, SearchText
from tracelens.store.manifest import DamagedCacheError
from tracelens.store.reader import RunData

logger = logging.getLogger(__name__)

RULE_FAILED = "rule_failed"


class FindingsQuery(PageQuery):
    code: SearchText | None = None
    rank: Index | None = Field(default=None, description="Only findings that name this rank.")
    threshold: list[SearchText] = Field(default=[], max_length=100, description="CODE=VALUE, such as slow_rank=10%.")


class Findings(Page[Finding]):
    thresholds: dict[str, float] = Field(description="Every rule, with the threshold that it was given.")
    caveats: list[str] = Field(description="What the rules could not take into account.")
    has_lost_work: bool = Field(description="If so, an empty list of findings clears nothing.")


@per_run
def findings_of(run: RunData) -> list[Finding]:
    return _judged(run, _thresholds(run, {}))


@analyser("findings")
def findings(run: RunData, query: FindingsQuery) -> Findings:
    """What is wrong, who is to blame and what to try, most valuable first."""
    thresholds = _thresholds(run, parse_thresholds(query.threshold))
    found = [
        finding
        for finding in (_judged(run, thresholds) if query.threshold else findings_of(run))
        if query.code in (None, finding.code) and (query.rank is None or query.rank in finding.ranks)
    ]
    return Findings(
        items=query.page_of(found),
        total=len(found),
        thresholds=thresholds,
        caveats=caveats_of(run),
        has_lost_work=has_lost_work(run),
    )


def _thresholds(run: RunData, asked: Mapping[str, float]) -> dict[str, float]:
    given = {**run.settings.thresholds, **asked}
    return {code: given.get(code, rule.threshold) for code, rule in all_rules().items()}


def _judged(run: RunData, thresholds: Mapping[str, float]) -> list[Finding]:
    found: list[Finding] = []
    for code, rule in all_rules().items():
        try:
            found += list(rule(run, thresholds[code]))
        except DamagedCacheError:
            raise
        except Exception as error:
            logger.error("The rule %s failed on %s: %r", code, run.name, error)
            message = f"The rule {code} could not judge this run ({type(error).__name__})."
            advice = "The log has the details. The other findings stand."
            found.append(
                Finding(
                    code=RULE_FAILED,
                    severity="info",
                    message=message,
                    advice=advice,
                    ranks=[],
                    evidence={"rule": code},
                    analysis="overview",
                )
            )
    found = without_symptoms_of_a_slow_clock(found)
    for finding in found:
        if finding.estimated_gain_ns is not None and recorded_step_times(run) is None:
            finding.gain_per = "recording"
    # Wrong numbers matter more than any time; then comes what saves the most.
    return sorted(
        found, key=lambda item: (item.severity != "error", -(item.estimated_gain_ns or 0), item.severity == "info")
    )
