"""What a verdict on a run cannot take into account. It is said beside the verdict."""

from tracelens.analysers.lost_work import CUT_OFF, NO_KERNELS, notices_about_work, ranks_with
from tracelens.analysers.memo import per_run
from tracelens.analysers.overview import missing_ranks_of
from tracelens.model.units import ranks_in_words
from tracelens.store.reader import RunData

# Warnings about data that was all kept.
_NOTHING_LOST = ("stream_overlap", "invalid_utf8", "invalid_string", "invalid_value", "unknown_rank", "rounded_times")


@per_run
def caveats_of(run: RunData) -> list[str]:
    """Whole sentences. There are none if the run's data is whole."""
    caveats = []
    if ranks := ranks_with(run, CUT_OFF):
        caveats.append(f"The profile of {ranks_in_words(ranks)} is cut off, and the work that it lost is not judged.")
    if ranks := ranks_with(run, NO_KERNELS):
        caveats.append(f"The kernels of {ranks_in_words(ranks)} were not recorded, so only the host is judged.")
    told = notices_about_work(run, (*CUT_OFF, *NO_KERNELS))
    losses = {notice.code for notice in run.notices if notice.severity != "info" and notice not in told}
    if codes := sorted(losses.difference(_NOTHING_LOST)):
        caveats.append(f"Part of the data is missing or in doubt; see the notices ({', '.join(codes)}).")
    if ranks := missing_ranks_of(run):
        caveats.append(f"There is no profile of {ranks_in_words(ranks)}.")
    return caveats


def has_lost_work(run: RunData) -> bool:
    """Whether so much may be missing that finding no fault means nothing."""
    has_unread_file = any(notice.severity == "error" for notice in run.notices)
    return has_unread_file or bool(ranks_with(run, (*CUT_OFF, *NO_KERNELS)))
