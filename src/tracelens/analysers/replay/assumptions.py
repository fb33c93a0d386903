"""What a replay had to assume, in words."""

from collections.abc import Iterator, Sequence

from tracelens.analysers.overview import missing_ranks_of
from tracelens.analysers.replay.clocks import clock_offsets
from tracelens.analysers.replay.exchanges import Exchanges
from tracelens.analysers.replay.windows import Window
from tracelens.analysers.step_time import StepId, recorded_step_times
from tracelens.model.units import duration, ranks_in_words
from tracelens.store.reader import RunData


def assumptions(
    run: RunData,
    steps: Sequence[StepId],
    windows: Sequence[Window],
    exchanges: Exchanges,
    cycles_cut: int,
    *,
    has_unseen_waits: bool,
) -> list[str]:
    found = [*_about_steps(run, steps), *_about_ranks(run, steps, windows), *_about_detail(windows)]
    found += _about_clocks(run, {window.rank for window in windows})
    calls = len(exchanges.is_incomplete)
    if incomplete := int(exchanges.is_incomplete.sum()):
        taken = "Waiting for those cannot be told from transfer time, and is kept."
        if has_unseen_waits:
            taken = "Their time beyond the mean of the other calls is taken to be waiting, which a change can end."
        found.append(f"For {incomplete:,} of {calls:,} collective calls, some partners were not found. {taken}")
    if guessed := int(exchanges.is_guessed.sum()):
        found.append(f"{guessed:,} sends and receives name no peer, and were paired by their times.")
    if cycles_cut:
        found.append(f"{cycles_cut:,} dependencies form a cycle and were left out. Their waiting keeps its length.")
    return found


def _about_steps(run: RunData, steps: Sequence[StepId]) -> Iterator[str]:
    times = recorded_step_times(run)
    if times is None:
        yield "The profile marks no steps, so the figures are for the whole recording."
    elif len(steps) == 1 < len(times.slowest_ns):
        yield f"Step {steps[0][1]} was replayed, one of {len(times.slowest_ns):,}."
    elif len(steps) < len(times.slowest_ns):
        yield f"Steps {steps[0][1]} to {steps[-1][1]} were replayed, {len(steps):,} of {len(times.slowest_ns):,}."


def _about_ranks(run: RunData, steps: Sequence[StepId], windows: Sequence[Window]) -> Iterator[str]:
    step_counts = dict.fromkeys(run.ranks, 0)
    for window in windows:
        step_counts[window.rank] += len(window.steps)
    if missing := missing_ranks_of(run):
        yield f"There is no profile of {ranks_in_words(missing)}. A change is taken to help them as much as the others."
    if without := [rank for rank, count in step_counts.items() if not count]:
        yield f"The profile of {ranks_in_words(without)} has only totals, or is cut off, and was left out."
    if partial := [rank for rank, count in step_counts.items() if 0 < count < len(steps)]:
        yield f"Some of the steps are missing or cut off on {ranks_in_words(partial)}."


def _about_detail(windows: Sequence[Window]) -> Iterator[str]:
    if ranks := sorted({window.rank for window in windows if not window.has_host}):
        yield (
            f"No launches are recorded on {ranks_in_words(ranks)}. Each kernel waits for whatever last ended on the "
            "other streams, and the gaps between kernels keep their length."
        )
    with_launches = [window for window in windows if window.has_host and window.recording.has("kernels")]
    if ranks := sorted({window.rank for window in with_launches if not window.shows_waits}):
        yield (
            f"No synchronisation is recorded on {ranks_in_words(ranks)}. A host that pauses until the device is done "
            "is taken to wait for it."
        )


def _about_clocks(run: RunData, ranks: set[int]) -> Iterator[str]:
    offsets = [offset for offset in clock_offsets(run).values() if offset.rank in ranks]
    if shifted := [offset for offset in offsets if offset.offset_ns]:
        most = duration(max(abs(offset.offset_ns) for offset in shifted))
        yield f"Clocks were aligned by the ends of collectives, which moved them by up to {most}."
    if apart := [offset.rank for offset in offsets if offset.reference != offsets[0].reference]:
        yield (
            f"No collective ties the clock of {ranks_in_words(apart)} to that of rank {offsets[0].rank}. "
            "They are taken to agree."
        )
