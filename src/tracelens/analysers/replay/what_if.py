"""The step time after a change."""

import difflib
from itertools import pairwise

import numpy as np
from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.cluster.peers import peer_groups
from tracelens.analysers.replay import changes
from tracelens.analysers.replay.arrays import NONE, Floats
from tracelens.analysers.replay.cache import replay_of
from tracelens.analysers.replay.graph import Part
from tracelens.analysers.replay.replay import NOTHING_TO_REPLAY, Replay
from tracelens.analysers.replay.scales import MOST_FACTOR, Scale, parse_scale
from tracelens.analysers.replay.windows import replayable_steps, sampled_steps
from tracelens.analysers.step_time import StepId
from tracelens.model.columns import Mask
from tracelens.model.errors import NotFoundError, NotRecordedError, ParameterError
from tracelens.model.queries import Index, Query, SearchText
from tracelens.model.units import TIME_LIMIT_NS, ranks_in_words
from tracelens.store.reader import RunData

# Of a larger run, as many steps are replayed as have this many events, and one at least.
MOST_EVENTS = 1_000_000
_MOST_NAMES_COMPARED = 2000


class WhatIfQuery(Query):
    scale: list[SearchText] = Field(
        default=[],
        max_length=100,
        description="PATTERN=FACTOR or PATTERN@RANKS=FACTOR, such as *gemm*@0-3,8=0.5. Kernels, operators and "
        "annotations whose name matches take FACTOR times as long, with all that they call and launch.",
    )
    communication: float | None = Field(
        default=None, ge=0, le=MOST_FACTOR, description="Scales transfer time, which is not waiting for other ranks."
    )
    balance: bool = Field(default=False, description="Every call of one kernel or operator takes its mean time.")
    like_peers: Index | None = Field(default=None, description="This rank's work takes as long as its peers'.")
    step: Index | None = Field(default=None, description="Only this step. Default: all but the warm-up.")


class Change(BaseModel):
    description: str
    before_ns: int = Field(description="The time that it changes, in a step, summed over all ranks.")
    after_ns: int


class StepOutcome(BaseModel):
    """On the rank where the step takes longest."""

    step: int | None
    recorded_ns: int
    replayed_ns: int
    predicted_ns: int


class WhatIf(BaseModel):
    recorded_step_ns: int = Field(description="The mean of the replayed steps, on the slowest rank.")
    replayed_step_ns: int = Field(description="The same, from a replay with nothing changed.")
    predicted_step_ns: int
    gain_ns: int = Field(description="replayed - predicted. Negative if the step grows.")
    has_steps: bool = Field(description="If false, the profile marks no steps, and the times are the recording's.")
    changes: list[Change]
    steps: list[StepOutcome]
    assumptions: list[str]


@analyser("what-if", needs=("spans", "kernels"))
def what_if(run: RunData, query: WhatIfQuery) -> WhatIf:
    """The step time if some work took less or more time, from a replay of what waited for what."""
    scales = [parse_scale(text) for text in query.scale]
    replay = replay_of(run, sampled_steps(run, MOST_EVENTS) if query.step is None else [step_numbered(run, query.step)])
    stages = [("", changes.as_recorded(replay))]
    if query.like_peers is not None:
        stages.append(_like_peers(run, replay, stages[-1][1], query.like_peers))
    if query.balance:
        stages.append(("Every call of a kernel or operator takes its mean", changes.balanced(replay, stages[-1][1])))
    for scale in scales:
        stages.append(_scaled(replay, stages[-1][1], scale))
    if query.communication is not None:
        own_ns = changes.with_transfers_scaled(replay, stages[-1][1], query.communication)
        stages.append((f"Transfers take {query.communication:g} times as long", own_ns))
    if not stages[-1][1].sum() < TIME_LIMIT_NS / 4:
        raise ParameterError("scale: together, the factors make the steps too long to compute.")

    recorded, replayed = replay.recorded, replay.unchanged
    predicted = replay.outcome(stages[-1][1]) if len(stages) > 1 else replayed
    numbers = [number if replay.has_steps else None for _, number in replay.steps]
    times = zip(numbers, *(each.steps_ns.tolist() for each in (recorded, replayed, predicted)), strict=True)
    return WhatIf(
        recorded_step_ns=recorded.step_ns,
        replayed_step_ns=replayed.step_ns,
        predicted_step_ns=predicted.step_ns,
        gain_ns=replayed.step_ns - predicted.step_ns,
        has_steps=replay.has_steps,
        changes=[_change(replay, text, before, after) for (_, before), (text, after) in pairwise(stages)],
        steps=[StepOutcome(step=n, recorded_ns=a, replayed_ns=b, predicted_ns=c) for n, a, b, c in times],
        assumptions=replay.assumptions,
    )


def step_numbered(run: RunData, number: int) -> StepId:
    """If a restarted job has the number twice, the first."""
    steps = replayable_steps(run)
    if not steps:
        raise NotRecordedError(NOTHING_TO_REPLAY)
    for step in steps:
        if step[1] == number:
            return step
    if steps[0][1] < 0:
        raise NotFoundError("This run marks no steps. Leave `step` out to replay the whole recording.")
    raise NotFoundError(f"There is no step {number} to replay. The steps are from {steps[0][1]} to {steps[-1][1]}.")


def _scaled(replay: Replay, own_ns: Floats, scale: Scale) -> tuple[str, Floats]:
    ranks = [rank for rank in replay.ranks if scale.covers(rank)]
    if not ranks:
        raise ParameterError(f"scale: {scale.pattern} is for none of the replayed {ranks_in_words(replay.ranks)}.")
    chosen = replay.within(replay.named(scale.matches)) & replay.on_ranks(ranks)
    place = "" if scale.ranks is None else f" on {ranks_in_words(ranks)}"
    if not chosen.any():
        raise ParameterError(
            f"scale: no kernel, operator or annotation{place} matches {scale.pattern} in the replayed steps. "
            + _hint(replay, scale.pattern)
        )
    return f"{scale.pattern}{place} takes {scale.factor:g} times as long", changes.scaled(own_ns, chosen, scale.factor)


def _hint(replay: Replay, pattern: str) -> str:
    words = replay.names.words()
    names = [words[code] for code in np.unique(replay.name).tolist() if code != NONE]
    part = pattern.strip("*").lower()
    similar = [name for name in names if part in name.lower()][:3]
    similar = similar or difflib.get_close_matches(pattern, names[:_MOST_NAMES_COMPARED])
    if not similar:
        return "A pattern must match the whole name; * stands for any text."
    return f"Similar names: {', '.join(name[:120] for name in similar)}."


def _like_peers(run: RunData, replay: Replay, own_ns: Floats, rank: int) -> tuple[str, Floats]:
    if rank not in replay.ranks:
        raise ParameterError(f"like_peers: rank {rank} is none of the replayed {ranks_in_words(replay.ranks)}.")
    group = next((group for group in peer_groups(run) if rank in group), [])
    peers = sorted(set(group) & set(replay.ranks) - {rank})
    if not peers:
        raise ParameterError(f"like_peers: no other rank with a profile does the same work as rank {rank}.")
    on_device: Mask = (replay.pieces.part == Part.COMPUTE) | (replay.pieces.part == Part.COPY)
    for work in (on_device, changes.host_work(replay)):
        own_ns = changes.like_peers(replay, own_ns, work, rank, peers)
    return f"Rank {rank} works as fast as {ranks_in_words(peers)}", own_ns


def _change(replay: Replay, description: str, before: Floats, after: Floats) -> Change:
    differs = before != after
    before_ns, after_ns = (round(times[differs].sum() / len(replay.steps)) for times in (before, after))
    return Change(description=f"{description}.", before_ns=before_ns, after_ns=after_ns)
