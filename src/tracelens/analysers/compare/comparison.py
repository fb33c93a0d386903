"""The comparison of a candidate with its baseline."""

from collections.abc import Iterable, Sequence
from itertools import chain

from tracelens.analysers.compare.blame import blame
from tracelens.analysers.compare.budget_checks import broken_in_words, check_budgets
from tracelens.analysers.compare.by_operator import operator_changes
from tracelens.analysers.compare.like_steps import LikeSteps, like_steps
from tracelens.analysers.compare.memory_only import compare_memory, holds_only_memory
from tracelens.analysers.compare.metrics import link_rates, metric_changes, metrics_with
from tracelens.analysers.compare.owners import owner_changes
from tracelens.analysers.compare.pairing import devices_differ, levels_differ, paired_timings, some
from tracelens.analysers.compare.remarks import caveats_of_both, new_findings
from tracelens.analysers.compare.timing import Timing
from tracelens.analysers.compare.work import Shift, costs_of, kernels_were_replaced, shifts_of
from tracelens.analysers.findings.findings import findings_of
from tracelens.model.answers.comparison import (
    BudgetCheck,
    Cause,
    Change,
    Comparison,
    LinkChange,
    StepTimeChange,
    relative_change,
)
from tracelens.model.budgets import CompareOptions, share_of
from tracelens.model.errors import NotComparableError
from tracelens.model.notices import NoticeLog
from tracelens.model.units import duration
from tracelens.model.vocabulary.short_names import readable
from tracelens.store.reader import RunData

_SUBJECTS = {"marked": "A step", "device_window": "A step", "inferred": "An inferred iteration"}
# An operator is listed as changed if its time moved by both this share of a step and this share of its own time.
_OF_A_STEP, _OF_ITSELF = 0.005, 0.1


def compare(baseline: RunData, candidate: RunData, options: CompareOptions) -> Comparison:
    if holds_only_memory(baseline) and holds_only_memory(candidate):
        return compare_memory(baseline, candidate, options)
    notices = NoticeLog()
    before, after, lost_ranks = paired_timings(baseline, candidate, notices)
    max_slowdown = share_of(options.max_slowdown)
    # A budget is for the run's own step time, whichever phase decides the verdict.
    budgets = check_budgets(candidate, metrics_with(candidate, after), after.has_steps, options)
    likes = like_steps(before, after, notices)
    deciding = _deciding(likes, max_slowdown)
    _note_doubts(deciding, max_slowdown, notices)
    before, after, step_time = deciding.before, deciding.after, _step_time(deciding, max_slowdown)
    has_failed = step_time.is_regression or not all(check.is_met for check in budgets)
    if not has_failed:
        _require_whole(candidate, lost_ranks)

    shifts = _shifts(baseline, before, candidate, after)
    is_explained = step_time.is_regression and shifts
    causes, victims = blame(shifts, step_time.change * before.median_ns) if is_explained else ([], [])
    changed = _changed([shift for of_rank in shifts.values() for shift in of_rank], before.median_ns)
    operators = operator_changes(baseline, before, candidate, after)
    links = _link_changes(baseline, candidate)
    owners = owner_changes(baseline, candidate)
    findings = new_findings(findings_of(baseline), findings_of(candidate))
    caveats = caveats_of_both(baseline, candidate)
    shown = slice(options.top or None)
    rankings: dict[str, Sequence[object]] = {
        "causes": causes,
        "victims": victims,
        "changes": changed,
        "by_operator": operators,
        "links": links,
        "owners": owners,
        "new_findings": findings,
    }
    return Comparison(
        verdict="regression" if has_failed else "pass",
        summary=" ".join([_summary(step_time, causes, budgets), *caveats]),
        baseline=before.described(baseline),
        candidate=after.described(candidate),
        step_time=step_time,
        causes=causes[shown],
        victims=victims[shown],
        budgets=budgets,
        metrics=metric_changes(baseline, metrics_with(baseline, before), candidate, metrics_with(candidate, after)),
        changes=list(map(_change, changed[shown])),
        links=links[shown],
        owners=owners[shown],
        new_findings=findings[shown],
        rows_omitted={name: len(rows) - len(rows[shown]) for name, rows in rankings.items()},
        notices=list(notices),
        caveats=caveats,
        by_operator=operators[shown],
        by_phase=[_step_time(like, max_slowdown) for like in likes if like.phase],
    )


def _shifts(baseline: RunData, before: Timing, candidate: RunData, after: Timing) -> dict[int, list[Shift]]:
    def of_rank(rank: int, *, by_operator: bool) -> list[Shift]:
        old = costs_of(baseline, before, rank, by_operator=by_operator)
        return shifts_of(rank, old, costs_of(candidate, after, rank, by_operator=by_operator))

    ranks = [
        rank for rank in before.ranks if before.has_all_work(baseline, rank) and after.has_all_work(candidate, rank)
    ]
    shifts = {rank: of_rank(rank, by_operator=False) for rank in ranks}
    # A kernel that only replaces another would look like a slowdown by its whole time, so compare by operator then.
    are_replaced = kernels_were_replaced(chain.from_iterable(shifts.values()))
    if are_replaced:
        shifts = {rank: of_rank(rank, by_operator=True) for rank in ranks}
    if levels_differ(baseline, candidate) or (are_replaced and devices_differ(baseline, candidate)):
        shifts = {rank: [shift for shift in shifts[rank] if not shift.is_one_sided_call] for rank in ranks}
    return shifts


def _deciding(likes: Sequence[LikeSteps], max_slowdown: float) -> LikeSteps:
    """The phase that regressed most; if none did, the commonest."""
    slower = [like for like in likes if like.ratio.exceeds(max_slowdown)]
    return max(slower, key=lambda like: like.ratio.estimate, default=likes[0])


def _require_whole(candidate: RunData, lost_ranks: Sequence[int]) -> None:
    """A candidate that lacks ranks cannot pass: the slowdown could be there, or the job could have crashed."""
    unread = [notice for notice in candidate.notices if notice.severity == "error"]
    if lost_ranks:
        reason = f" {unread[0].file}: {unread[0].message}" if unread else ""
        raise NotComparableError(f"The candidate cannot pass: it has no timing for rank {some(lost_ranks)}.{reason}")


def _note_doubts(like: LikeSteps, max_slowdown: float, notices: NoticeLog) -> None:
    before, after, ratio = like.before, like.after, like.ratio
    if ratio.low is None:
        counts = f"{len(before.typical_ns)} and {len(after.typical_ns)} usable" if before.has_steps else "none marked"
        message = (
            f"Too few steps for a statistical test ({counts}), so the values are compared as they are, "
            "and noise can decide the verdict. Record 10 steps or more."
        )
        notices.add("too_few_steps", "warning", message)
    elif not ratio.exceeds(max_slowdown) and round(ratio.estimate - 1, 9) > max_slowdown:
        message = "The candidate looks slower than allowed, but its steps vary too much to be sure. Record more steps."
        notices.add("inconclusive", "warning", message)
    stalls, total = _stalls(after), len(after.times_ns)
    if stalls > 1 and stalls / total > 2 * _stalls(before) / len(before.times_ns):
        message = f"{stalls} of the candidate's {total} steps are far slower than the rest, and are left out."
        notices.add("slow_steps", "warning", message)


def _step_time(like: LikeSteps, max_slowdown: float) -> StepTimeChange:
    before, after, ratio = like.before, like.after, like.ratio
    return StepTimeChange(
        basis=before.basis,
        method="values" if ratio.low is None else "rank_test",
        baseline_ns=before.median_ns,
        candidate_ns=after.median_ns,
        change=ratio.estimate - 1,
        change_low=relative_change(1, ratio.low),
        change_high=relative_change(1, ratio.high),
        max_slowdown=max_slowdown,
        is_regression=ratio.exceeds(max_slowdown),
        phase=like.phase,
    )


def _stalls(timing: Timing) -> int:
    if (steps := timing.steps) is None:
        return 0
    outliers = [steps.slowest_ns[key] for key, reason in steps.left_out.items() if reason == "outlier"]
    median_ns = timing.median_ns
    return sum(time > median_ns for time in outliers)


def _changed(shifts: Iterable[Shift], step_ns: int) -> list[Shift]:
    def is_changed(shift: Shift) -> bool:
        before, after = shift.before, shift.after
        if before is None or after is None:
            return True
        is_apart = after.low > before.high or after.high < before.low
        return is_apart and abs(shift.delta_ns) > max(_OF_A_STEP * step_ns, _OF_ITSELF * before.ns)

    return sorted(filter(is_changed, shifts), key=lambda shift: -abs(shift.delta_ns))


def _change(shift: Shift) -> Change:
    status = "changed"
    if shift.before is None:
        status = "added"
    elif shift.after is None:
        status = "removed"
    return Change(**shift.as_cause(shift.delta_ns).model_dump(), status=status)


def _link_changes(baseline: RunData, candidate: RunData) -> list[LinkChange]:
    before, after = link_rates(baseline), link_rates(candidate)
    links = [
        LinkChange(
            src=key[0],
            dst=key[1],
            transport=key[2],
            baseline_gb_per_s=before.get(key),
            candidate_gb_per_s=after.get(key),
            change=relative_change(before.get(key), after.get(key)),
        )
        for key in sorted(before.keys() | after.keys())
    ]
    return sorted(links, key=lambda link: -1 if link.change is None else link.change)


def _summary(step_time: StepTimeChange, causes: Sequence[Cause], budgets: Sequence[BudgetCheck]) -> str:
    subject = _SUBJECTS.get(step_time.basis, "The recording")
    if step_time.phase:
        subject = f"A {step_time.phase} step"
    change = f"{abs(step_time.change):.1%} {'longer' if step_time.change >= 0 else 'less time'}"
    judgement = "more than" if step_time.is_regression else "within"
    if not step_time.is_regression and round(step_time.change, 9) > step_time.max_slowdown:
        judgement = "not surely more than"
    allowance = f", which is {judgement} the {step_time.max_slowdown * 100:g}% allowed" if step_time.change >= 0 else ""
    sentences = [f"{subject} takes {change}{allowance}."]
    if causes:
        name = causes[0].name if causes[0].kind == "operator" else readable(causes[0].name)
        gain = duration(causes[0].delta_ns_per_step)
        sentences.append(f"The likeliest cause is {name[:200]} on rank {causes[0].rank} (+{gain}).")
    if broken := broken_in_words(budgets):
        sentences.append(broken)
    return " ".join(sentences)
