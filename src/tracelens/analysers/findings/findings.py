"""Asking every rule, and putting the most valuable finding first."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.caveats import caveats_of, has_lost_work
from tracelens.analysers.cluster.typical import period_of
from tracelens.analysers.findings.clock import without_symptoms_of_a_slow_clock
from tracelens.analysers.findings.proposals import Answer
from tracelens.analysers.findings.registry import all_rules
from tracelens.analysers.findings.thresholds import parse_thresholds
from tracelens.analysers.findings.weighing import Weighing
from tracelens.analysers.memo import per_run
from tracelens.analysers.replay.cache import joined_replay
from tracelens.analysers.step_time import recorded_step_times
from tracelens.model.findings import Account, Finding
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
    account: Account | None = Field(description="How the step divides among all findings and the needed work.")
    thresholds: dict[str, float] = Field(description="Every rule, with the threshold that it was given.")
    caveats: list[str] = Field(description="What the rules could not take into account.")
    has_lost_work: bool = Field(description="Events are missing, so the run may have faults that are not found.")


@dataclass(frozen=True)
class _Verdict:
    findings: list[Finding]
    account: Account | None


@per_run
def _usual_verdict(run: RunData) -> _Verdict:
    return _judged(run, _thresholds(run, {}))


def findings_of(run: RunData) -> list[Finding]:
    return _usual_verdict(run).findings


def account_of(run: RunData) -> Account | None:
    return _usual_verdict(run).account


@analyser("findings")
def findings(run: RunData, query: FindingsQuery) -> Findings:
    """What is wrong, who is to blame and what to try, most valuable first."""
    thresholds = _thresholds(run, parse_thresholds(query.threshold))
    verdict = _judged(run, thresholds) if query.threshold else _usual_verdict(run)
    found = [
        finding
        for finding in verdict.findings
        if query.code in (None, finding.code) and (query.rank is None or query.rank in finding.ranks)
    ]
    return Findings(
        items=query.page_of(found),
        total=len(found),
        account=verdict.account,
        thresholds=thresholds,
        caveats=caveats_of(run),
        has_lost_work=has_lost_work(run),
    )


def _thresholds(run: RunData, asked: Mapping[str, float]) -> dict[str, float]:
    given = {**run.settings.thresholds, **asked}
    return {code: given.get(code, rule.threshold) for code, rule in all_rules().items()}


def _judged(run: RunData, thresholds: Mapping[str, float]) -> _Verdict:
    found: list[Answer] = []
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
    weighing = Weighing(found, joined_replay(run), period_of(run), thresholds)
    for finding in weighing.findings:
        if finding.estimated_gain_ns is not None and recorded_step_times(run) is None:
            finding.gain_per = "recording"
    # Wrong numbers matter more than any time; then comes what saves the most.
    ranked = sorted(
        weighing.findings,
        key=lambda item: (item.severity != "error", -(item.estimated_gain_ns or 0), item.severity == "info"),
    )
    return _Verdict(ranked, weighing.account())
