"""Whether two runs can be compared, and on which ranks and which kind of time."""

from collections.abc import Iterable, Sequence

import numpy as np

from tracelens.analysers.compare.timing import WHOLE_BASES, Timing, best_timing
from tracelens.analysers.compare.work import call_counts
from tracelens.analysers.overview import world_size_of
from tracelens.model.answers.comparison import Basis
from tracelens.model.errors import NotComparableError
from tracelens.model.notices import NoticeLog
from tracelens.store.reader import RunData

_MARK_STEPS = "Mark steps by calling the profiler's step() in each."
_ENOUGH_NAMES = 5
_RANKS_NAMED = 8
_SAME_LENGTH = 1.1
_WHOLES = {
    "whole_device_window": "the device's window",
    "whole_kernel_time": "the sum of all kernels",
    "whole_recording": "the length of the recording",
}


def paired_timings(baseline: RunData, candidate: RunData, notices: NoticeLog) -> tuple[Timing, Timing, list[int]]:
    """The same kind of time on the ranks that both have, and the ranks that only the baseline has."""
    before, after = _same_basis(baseline, candidate)
    sizes = world_size_of(baseline), world_size_of(candidate)
    if all(sizes) and sizes[0] != sizes[1]:
        raise NotComparableError(f"The baseline is a job of {sizes[0]} ranks, and the candidate one of {sizes[1]}.")
    shared = [rank for rank in before.ranks if rank in after.ranks]
    lost, gained = (sorted(set(timing.ranks).difference(shared)) for timing in (before, after))
    if not shared:
        raise NotComparableError(f"The runs share no rank: one has {some(lost)}, and the other {some(gained)}.")
    for side, ranks in (("baseline", lost), ("candidate", gained)):
        message = f"Only the {side} has timing for rank {some(ranks)}, which is left out."
        notices.add("ranks_differ", "warning", message, count=len(ranks))
    if lost or gained:
        before = Timing.of(baseline, before.basis, shared) or before
        after = Timing.of(candidate, after.basis, shared) or after
    _check_same_work(baseline, candidate, shared[0], before.has_steps)
    if not before.has_steps:
        message = f"Neither run marks steps, so whole recordings are timed, by {_WHOLES[before.basis]}. {_MARK_STEPS}"
        notices.add("no_steps", "info", message)
    elif before.basis == "inferred":
        message = f"Neither run marks steps, so their iterations were inferred from work that repeats. {_MARK_STEPS}"
        notices.add("steps_inferred", "info", message)
    note_differences(baseline, candidate, notices)
    return before, after, lost


def levels_differ(baseline: RunData, candidate: RunData) -> bool:
    """Whether Ascend's profiler ran at different levels. A higher level records more runtime calls."""
    return _differing(baseline, candidate, "profiler_level") is not None


def devices_differ(baseline: RunData, candidate: RunData) -> bool:
    return _differing(baseline, candidate, "device") is not None


def some(ranks: Iterable[int]) -> str:
    texts = list(map(str, ranks))
    if len(texts) > _RANKS_NAMED:
        texts[_RANKS_NAMED:] = ["..."]
    return ", ".join(texts)


def _same_basis(baseline: RunData, candidate: RunData) -> tuple[Timing, Timing]:
    before, after = required_timing(baseline, "baseline"), required_timing(candidate, "candidate")
    if before.basis == after.basis:
        return before, after
    if before.is_numbered != after.is_numbered:
        side = "baseline" if before.is_numbered else "candidate"
        raise NotComparableError(f"Only the {side} has steps, so their times cannot be compared. {_MARK_STEPS}")
    bases: Sequence[Basis] = ["device_window"] if before.is_numbered else WHOLE_BASES
    for basis in bases:
        if (first := Timing.of(baseline, basis)) and (second := Timing.of(candidate, basis)):
            return first, second
    raise NotComparableError(
        f"The runs measure time differently: the baseline's basis is {before.basis}, and the candidate's is "
        f"{after.basis}. Record both with the same profiler settings."
    )


def required_timing(run: RunData, side: str) -> Timing:
    if timing := best_timing(run):
        return timing
    reasons = "".join(f" {notice.file}: {notice.message}" for notice in run.notices[:3] if notice.file)
    raise NotComparableError(f"The {side} holds no timing: no steps, kernels or operators.{reasons}")


def _check_same_work(baseline: RunData, candidate: RunData, rank: int, has_steps: bool) -> None:
    before, after = call_counts(baseline, rank), call_counts(candidate, rank)
    shared = [work for work in before if work in after and work.activity != "untracked"]
    if not shared and min(len(before), len(after)) >= _ENOUGH_NAMES:
        raise NotComparableError("The runs share no operator or kernel, so they are not the same job.")
    counted = [work for work in shared if before[work] and after[work]]
    if has_steps or not counted:
        return
    # Weighted by calls, since what happens once at the start says nothing about a recording's length.
    ratios, weights = [after[work] / before[work] for work in counted], [before[work] for work in counted]
    ratio = float(np.quantile(ratios, 0.5, method="inverted_cdf", weights=weights))
    if not 1 / _SAME_LENGTH <= ratio <= _SAME_LENGTH:
        raise NotComparableError(
            f"Neither run marks steps, and the candidate makes {ratio:.3g} times the baseline's calls. {_MARK_STEPS}"
        )


def _differing(baseline: RunData, candidate: RunData, fact: str) -> tuple[str, str] | None:
    """A fact's values in words, if both runs record it and they differ."""
    first, second = (
        ", ".join(sorted({item.info.facts[fact] for item in run.recordings if fact in item.info.facts}))
        for run in (baseline, candidate)
    )
    return (first, second) if first and second and first != second else None


def note_differences(baseline: RunData, candidate: RunData, notices: NoticeLog) -> None:
    runs = (baseline, candidate)
    if devices := _differing(baseline, candidate, "device"):
        notices.add("devices_differ", "warning", "The baseline ran on {}, and the candidate on {}.".format(*devices))
    if levels := _differing(baseline, candidate, "profiler_level"):
        message = "The baseline was recorded at {}, and the candidate at {}. A higher level itself costs time."
        notices.add("recorded_differently", "warning", message.format(*levels))
    for table, subject in (("kernel_totals", "device work"), ("operator_totals", "host operators")):
        has = [run.has(table) for run in runs]
        if has[0] != has[1]:
            side = "baseline" if has[0] else "candidate"
            notices.add("recorded_differently", "warning", f"Only the {side} has {subject} recorded.")
    for side, run in (("Baseline", baseline), ("Candidate", candidate)):
        for notice in [notice for notice in run.notices if notice.severity != "info"][:20]:
            notices.add(
                notice.code, notice.severity, f"{side}: {notice.message}", notice.file, notice.count, notice.rank
            )
