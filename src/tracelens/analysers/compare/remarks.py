"""What a comparison says about findings and caveats, with or without timing."""

from collections.abc import Sequence

from tracelens.analysers.caveats import caveats_of
from tracelens.model.findings import Finding
from tracelens.store.reader import RunData


def caveats_of_both(baseline: RunData, candidate: RunData) -> list[str]:
    before, after = caveats_of(baseline), caveats_of(candidate)
    return [
        *(f"Candidate: {caveat}" for caveat in after if caveat not in before),
        *(f"Baseline: {caveat}" for caveat in before if caveat not in after),
        *(f"Both runs: {caveat}" for caveat in after if caveat in before),
    ]


def new_findings(before: Sequence[Finding], after: Sequence[Finding]) -> list[Finding]:
    """A finding that now names fewer ranks is not new."""
    return [
        finding
        for finding in after
        if not any(old.code == finding.code and set(finding.ranks) <= set(old.ranks) for old in before)
    ]
