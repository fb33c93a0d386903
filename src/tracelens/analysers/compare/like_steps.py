"""Like against like. A server's steps differ in their phase and tokens, and two runs seldom have the same mix."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tracelens.analysers.compare.mann_whitney import Ratio, ratio_of
from tracelens.analysers.compare.timing import Timing
from tracelens.analysers.step_time import StepId, StepTimes, median_of
from tracelens.model.errors import NotComparableError
from tracelens.model.notices import NoticeLog
from tracelens.model.vocabulary.inference import Phase

# Two steps are alike if their tokens differ by at most this part, which is below the usual allowed slowdown.
_TOKENS_DIFFER = 0.03


@dataclass(frozen=True)
class LikeSteps:
    """The steps of both runs that can be held against each other. Training has one such set, without a phase."""

    phase: Phase | None
    before: Timing
    after: Timing
    ratio: Ratio


def like_steps(before: Timing, after: Timing, notices: NoticeLog) -> list[LikeSteps]:
    """One for each phase that can be judged, the baseline's commonest first."""
    old, new = before.steps, after.steps
    if old is None or new is None or old.phases == new.phases == [None]:
        times = (np.array(timing.typical_ns, np.float64) for timing in (before, after))
        return [LikeSteps(None, before, after, ratio_of(*times))]
    found = list(_of_each_phase(before, old, after, new))
    if not found:
        raise NotComparableError(
            f"No steps of the two runs have the same phase and tokens: the baseline has {_in_words(old)}, and the "
            f"candidate {_in_words(new)}. Send both the same requests."
        )
    judged = sum(len(like.after.typical_ns) for like in found)
    if unlike := len(new.slowest) - len(new.left_out) - judged:
        message = f"{unlike:,} of the candidate's steps are not judged: no baseline step has their phase and tokens."
        notices.add("steps_unlike", "warning", message)
    return found


def _of_each_phase(before: Timing, old: StepTimes, after: Timing, new: StepTimes) -> Iterator[LikeSteps]:
    for phase in old.phases:
        offered, wanted = _by_tokens(old, phase), _by_tokens(new, phase)
        # Each step is measured in the baseline's usual time for its tokens.
        old_times: dict[StepId, float] = {}
        new_times: dict[StepId, float] = {}
        for tokens, new_keys in wanted.items():
            if old_keys := _partners(tokens, offered):
                usual_ns = median_of([old.slowest_ns[key] for key in old_keys])
                old_times |= {key: old.slowest_ns[key] / usual_ns for key in old_keys}
                new_times |= {key: new.slowest_ns[key] / usual_ns for key in new_keys}
        if new_times:
            ratio = ratio_of(np.array(list(old_times.values())), np.array(list(new_times.values())))
            yield LikeSteps(phase, before.only(sorted(old_times)), after.only(sorted(new_times)), ratio)


def _by_tokens(steps: StepTimes, phase: Phase | None) -> dict[int | None, list[StepId]]:
    found: dict[int | None, list[StepId]] = defaultdict(list)
    for key in steps.used_in(phase):
        found[steps.slowest[key].row.tokens].append(key)
    return found


def _partners(tokens: int | None, offered: dict[int | None, list[StepId]]) -> list[StepId]:
    """The steps with the closest number of tokens, if it is close enough. Unknown numbers match each other."""
    if tokens is None or tokens in offered:
        return offered.get(tokens, [])
    close = [count for count in offered if count is not None and abs(count - tokens) <= _TOKENS_DIFFER * tokens]
    return offered[min(close, key=lambda count: abs(count - tokens))] if close else []


def _in_words(steps: StepTimes) -> str:
    parts = []
    for phase in steps.phases:
        counts = sorted(filter(None, _by_tokens(steps, phase)))
        text = f"{phase} steps" if phase else "steps without a phase"
        if counts:
            text += f" of {counts[0]:,} tokens" if len(counts) == 1 else f" of {counts[0]:,} to {counts[-1]:,} tokens"
        parts.append(text)
    return " and ".join(parts)
