"""What the rules about time share."""

from tracelens.analysers.cluster.typical import Period
from tracelens.model.findings import Evidence
from tracelens.model.notices import Severity
from tracelens.model.units import duration, ranks_in_words, share

_WORTH_A_WARNING = 0.1


def severity_of(gain_ns: float, step_ns: int) -> Severity:
    return "warning" if gain_ns >= _WORTH_A_WARNING * step_ns else "info"


def of_the_step(time_ns: float, period: Period) -> str:
    whole = "a step" if period.is_step else "a recording"
    return f"{duration(time_ns)} ({share(time_ns, period.ns)} of {whole} of {duration(period.ns)})"


def in_each(period: Period) -> str:
    """Follows a time or a count."""
    return "a step" if period.is_step else "in the recording"


def period_evidence(period: Period | None) -> Evidence:
    if period and not period.is_step:
        return {"step_ns": None, "recording_ns": period.ns}
    return {"step_ns": period.ns if period else None}


def on_ranks(ranks: list[int]) -> str:
    """Opens a sentence about the worst of some ranks."""
    return f"On {ranks_in_words(ranks)},"


def up_to(ranks: list[int]) -> str:
    return "up to " if len(ranks) > 1 else ""
