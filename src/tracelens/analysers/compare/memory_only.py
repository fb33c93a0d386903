"""Comparing runs that hold memory but no timing, as snapshots do."""

from tracelens.analysers.cluster.peers import main_pools
from tracelens.analysers.compare.budget_checks import broken_in_words, check_budgets
from tracelens.analysers.compare.metrics import metric_changes, metrics_of
from tracelens.analysers.compare.owners import owner_changes
from tracelens.analysers.compare.remarks import caveats_of_both, new_findings
from tracelens.analysers.compare.timing import best_timing
from tracelens.analysers.findings.findings import findings_of
from tracelens.model.answers.comparison import ComparedRun, Comparison, OwnerChange, StepTimeChange
from tracelens.model.budgets import CompareOptions, share_of
from tracelens.model.errors import NotComparableError
from tracelens.model.notices import Notice
from tracelens.model.units import ranks_in_words, size
from tracelens.store.reader import RunData

_NO_BUDGET = "Without timing or a budget, a higher peak passes. Set max_peak_memory to hold the candidate to one."


def holds_only_memory(run: RunData) -> bool:
    return best_timing(run) is None and bool(main_pools(run))


def compare_memory(baseline: RunData, candidate: RunData, options: CompareOptions) -> Comparison:
    old, new = metrics_of(baseline), metrics_of(candidate)
    budgets = check_budgets(candidate, new, False, options)
    findings = new_findings(findings_of(baseline), findings_of(candidate))
    # A job that died may have peaked lower than one that finished.
    has_died = any(finding.code == "out_of_memory" and finding.severity == "error" for finding in findings)
    has_failed = has_died or not all(check.is_met for check in budgets)
    if not has_failed:
        _require_whole(baseline, candidate)
    owners, caveats = owner_changes(baseline, candidate), caveats_of_both(baseline, candidate)
    peaks = [size(round(metrics["peak_memory_bytes"] or 0)) for metrics in (old, new)]
    sentences = [
        f"Neither run holds timing. Peak memory went from {peaks[0]} to {peaks[1]}.",
        "The candidate ran out of memory." if has_died else "",
        _growth_in_words(owners),
        broken_in_words(budgets),
        *caveats,
    ]
    shown = slice(options.top or None)
    omitted = {"owners": len(owners) - len(owners[shown]), "new_findings": len(findings) - len(findings[shown])}
    return Comparison(
        verdict="regression" if has_failed else "pass",
        summary=" ".join(filter(None, sentences)),
        baseline=_described(baseline),
        candidate=_described(candidate),
        step_time=StepTimeChange.not_timed(share_of(options.max_slowdown)),
        causes=[],
        victims=[],
        budgets=budgets,
        metrics=metric_changes(baseline, old, candidate, new),
        changes=[],
        links=[],
        owners=owners[shown],
        new_findings=findings[shown],
        rows_omitted=dict.fromkeys(("causes", "victims", "changes", "by_operator", "links"), 0) | omitted,
        notices=[] if options.max_peak_memory else [Notice(code="no_budget", severity="info", message=_NO_BUDGET)],
        caveats=caveats,
    )


def _require_whole(baseline: RunData, candidate: RunData) -> None:
    """What is missing could hold the peak, or the timing."""
    if unread := next((notice for notice in candidate.notices if notice.severity == "error"), None):
        raise NotComparableError(f"The candidate cannot pass with a file unread. {unread.file}: {unread.message}")
    if lost := sorted(main_pools(baseline).keys() - main_pools(candidate).keys()):
        raise NotComparableError(f"The candidate cannot pass: it has no memory records of {ranks_in_words(lost)}.")


def _described(run: RunData) -> ComparedRun:
    return ComparedRun(name=run.name, ranks=[], steps=0, steps_used=0, step_times_ns=[])


def _growth_in_words(owners: list[OwnerChange]) -> str:
    if not owners or owners[0].delta_bytes < 0 or owners[0].owner is None:
        return ""
    most = owners[0]
    return f"The owner that grew most is {most.owner} (+{size(most.delta_bytes)}), in {most.pool} of rank {most.rank}."
