"""How two runs differ, where there can be no verdict."""

from tracelens.analysers.compare.by_operator import operator_changes
from tracelens.analysers.compare.metrics import metric_changes, metrics_with
from tracelens.analysers.compare.pairing import note_differences, required_timing
from tracelens.analysers.compare.timing import whole_timing
from tracelens.model.answers.comparison import Differences
from tracelens.model.notices import NoticeLog
from tracelens.store.reader import RunData


def differences(baseline: RunData, candidate: RunData, top: int) -> Differences:
    """Each run is taken as it is, with all its ranks. Raises NotComparableError if one holds no timing."""
    before, after = required_timing(baseline, "baseline"), required_timing(candidate, "candidate")
    has_steps = before.has_steps and after.has_steps
    if not has_steps:
        before, after = whole_timing(baseline) or before, whole_timing(candidate) or after
    notices = NoticeLog()
    for side, timing in (("baseline", before), ("candidate", after)):
        if timing.basis == "inferred":
            notices.add("steps_inferred", "info", f"The {side} marks no steps, so its inferred iterations are timed.")
    note_differences(baseline, candidate, notices)
    operators = operator_changes(baseline, before, candidate, after)
    shown = operators[: top or None]
    return Differences(
        baseline=before.described(baseline),
        candidate=after.described(candidate),
        per="step" if has_steps else "recording",
        metrics=metric_changes(baseline, metrics_with(baseline, before), candidate, metrics_with(candidate, after)),
        by_operator=shown,
        rows_omitted={"by_operator": len(operators) - len(shown)},
        notices=list(notices),
    )
