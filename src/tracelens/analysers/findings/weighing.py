"""Weighing what the rules propose: the gain of each remedy, one finding for one cause, and the account of a step."""

from collections.abc import Mapping, Sequence

import numpy as np

from tracelens.analysers.cluster.typical import Period
from tracelens.analysers.findings.proposals import Answer, Proposal, Remedy, outcome_of
from tracelens.analysers.findings.wording import severity_of
from tracelens.analysers.replay.replay import Replay
from tracelens.model.findings import Account, AccountPart, Finding

_UPPER_BOUND = "The profile has too little detail to replay this, so the gain is an upper bound from totals."
_HIDDEN = "For now another delay hides it, so fixing it alone gains little."
_FEWEST_STEPS_TO_SPARE_ONE = 3


class Weighing:
    """`answers` are the rules', from the most specific cause to the most general."""

    def __init__(
        self,
        answers: Sequence[Answer],
        replay: Replay | None,
        period: Period | None,
        thresholds: Mapping[str, float],
    ) -> None:
        self.findings: list[Finding] = []
        self._replay, self._period, self._thresholds = replay, period, thresholds
        self._period_ns = period.ns if period else 0
        # The remedies accepted so far, the step with all of them, and what each code's added to those before it.
        self._remedies: list[Remedy] = []
        self._remedied_step_ns = replay.recorded.step_ns if replay else 0
        self._added_ns: dict[str, int] = {}
        self._delays = [answer for answer in answers if isinstance(answer, Proposal) and answer.can_hide]
        for answer in answers:
            if isinstance(answer, Finding):
                self.findings.append(answer)
            elif self._stands(answer):
                self.findings.append(answer.finding)

    def account(self) -> Account | None:
        """Findings without a replayed remedy come last, and get no more than is left of the step."""
        if self._period is None:
            return None
        times = dict(self._added_ns)
        if self._replay and self._period.is_step:
            # The step time is a median, and the replay's a mean.
            scale = self._period_ns / self._replay.recorded.step_ns
            times = {code: round(time_ns * scale) for code, time_ns in times.items()}
        bases = {}
        for finding in sorted(self.findings, key=lambda finding: -(finding.estimated_gain_ns or 0)):
            times.setdefault(finding.code, _time_of(finding))
            bases[finding.code] = finding.gain_basis
        parts, left_ns = [], self._period_ns
        for code, time_ns in times.items():
            if (time_ns := min(time_ns, left_ns)) > 0:
                parts.append(AccountPart(code=code, time_ns=time_ns, basis=bases[code]))
                left_ns -= time_ns
        return Account(
            step_ns=self._period_ns,
            per="step" if self._period.is_step else "recording",
            needed_ns=left_ns,
            parts=sorted(parts, key=lambda part: -part.time_ns),
            assumptions=self._replay.assumptions if self._replay and "replay" in bases.values() else [],
        )

    def _stands(self, proposal: Proposal) -> bool:
        """Whether it becomes a finding. If so, its gain and its message are completed."""
        finding, replay = proposal.finding, self._replay
        least_ns = max(self._thresholds[finding.code] * self._period_ns, 1)
        if finding.gain_basis == "replay":
            return replay is None or self._adds_something(replay, proposal, least_ns)
        if replay and not set(finding.ranks).isdisjoint(replay.ranks) and proposal.remedy.applies_to(replay):
            return self._gains_enough(replay, proposal, least_ns) and self._adds_something(replay, proposal, least_ns)
        finding.message += f" {_UPPER_BOUND}"
        return (finding.estimated_gain_ns or 0) >= least_ns

    def _gains_enough(self, replay: Replay, proposal: Proposal, least_ns: float) -> bool:
        finding, remedy = proposal.finding, proposal.remedy
        bound_ns = finding.estimated_gain_ns or 0
        gain_ns = max(remedy.gain_ns(replay), 0)
        finding.estimated_gain_ns = min(gain_ns, bound_ns) if proposal.is_bounded else gain_ns
        finding.gain_basis = "replay"
        finding.severity = severity_of(finding.estimated_gain_ns, self._period_ns)
        if gain_ns < least_ns <= bound_ns and proposal.can_hide and self._is_hidden(replay, proposal, least_ns):
            finding.message += f" {_HIDDEN}"
            return True
        return finding.estimated_gain_ns >= least_ns and (proposal.is_rare or _recurs(replay, remedy, least_ns))

    def _is_hidden(self, replay: Replay, proposal: Proposal, least_ns: float) -> bool:
        """Whether it would gain enough once the other delays are gone."""
        others = list(dict.fromkeys(each.remedy for each in self._delays if each.finding.code != proposal.finding.code))
        if not all(other.applies_to(replay) for other in others):
            # One of them shows only in totals, so the replay cannot clear this one.
            return True
        if not others:
            return False
        return outcome_of(replay, others).step_ns - outcome_of(replay, [*others, proposal.remedy]).step_ns >= least_ns

    def _adds_something(self, replay: Replay, proposal: Proposal, least_ns: float) -> bool:
        """Enters the remedy in the account, unless the earlier ones have already removed what it would."""
        finding, remedy = proposal.finding, proposal.remedy
        if remedy in self._remedies:
            return True
        gain_ns = finding.estimated_gain_ns or 0
        outcome = outcome_of(replay, [*self._remedies, remedy]) if self._remedies else remedy.outcome(replay)
        added_ns = max(self._remedied_step_ns - outcome.step_ns, 0)
        if proposal.may_be_effect and added_ns < min(least_ns, gain_ns / 2):
            return False
        self._remedies.append(remedy)
        self._remedied_step_ns = outcome.step_ns
        added_ns = min(added_ns, gain_ns) if proposal.is_bounded else added_ns
        self._added_ns[finding.code] = self._added_ns.get(finding.code, 0) + added_ns
        return True


def _time_of(finding: Finding) -> int:
    """Idle time of unknown cause has no gain, but it is no needed work either."""
    measured = finding.evidence.get("time_ns")
    if finding.estimated_gain_ns is None and isinstance(measured, int):
        return measured
    return finding.estimated_gain_ns or 0


def _recurs(replay: Replay, remedy: Remedy, least_ns: float) -> bool:
    """Whether the gain stands without the step that gains most. One stall is no fault of the job."""
    gains = np.sort(replay.recorded.steps_ns - remedy.outcome(replay).steps_ns)
    return len(gains) < _FEWEST_STEPS_TO_SPARE_ONE or bool(gains[:-1].mean() >= least_ns)
