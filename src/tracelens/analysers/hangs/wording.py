"""A diagnosis in words."""

from collections.abc import Sequence

from tracelens.analysers.hangs.diagnosis import Cause, Diagnosis
from tracelens.analysers.hangs.dumps import Call
from tracelens.analysers.hangs.job import Job
from tracelens.analysers.hangs.mismatches import Mismatch, Side
from tracelens.analysers.stacks import short_frame
from tracelens.model.units import ranks_in_words
from tracelens.model.vocabulary.recorded_calls import is_described

_SIDES_NAMED = 4
_LINKS_NAMED = 6
_FROZEN_SEND = "A device error on a rank that waits in a send or receive looks the same."
_ASPECT_WORDS = {"operator": "operator", "sizes": "input sizes", "types": "data type"}


def call_in_words(job: Job, call: Call) -> str:
    group = job.groups[call.group]
    where = f"group {group.name}" + (f" ({group.description})" if is_described(group.description) else "")
    if call.is_collective:
        return f"{call.operator} #{call.sequence} of {where}"
    if (peer := group.peer_of(call)) is not None:
        return f"{call.operator.partition(' ')[0]} between ranks {call.rank} and {peer} in {where}"
    return f"{call.operator} in {where}"


def place_of(job: Job, call: Call | None) -> str | None:
    """The user's line that made a call."""
    stack = job.dumps[call.rank].stack_of(call) if call else None
    return stack.owner if stack else None


def cause_in_words(diagnosis: Diagnosis, causes: Sequence[Cause]) -> str:
    """The causes are of one kind, and the first stands for them."""
    job, first = diagnosis.job, causes[0]
    if first.kind == "circle":
        return _circle_in_words(job, causes)
    who = ranks_in_words([cause.rank for cause in causes]).capitalize()
    which = f"rank {first.rank}" if len(causes) > 1 else "it"
    awaited = _located(job, first.awaited_in)
    if first.other_suspects:
        suspects = ranks_in_words(list(first.other_suspects))
        return (
            f"{who} left no usable dump, and may be the cause: others wait for {which} in {awaited}. The job also "
            f"waits for {suspects}, whose last call ended, by a timeout or not. If it succeeded, look at {suspects} "
            "instead."
        )
    if first.kind == "no_dump":
        doubt = "may be a cause too" if is_doubtful(diagnosis, first) else "most likely died or froze"
        return f"{who} left no usable dump, and {doubt}: others wait for {which} in {awaited}."
    if first.kind == "not_started":
        return f"{who} enqueued a collective that the peers have started, but the device never began it: {awaited}."
    if first.kind == "stopped":
        lack = "never reached" if first.is_absent else "never posted the other half of the"
        opening = f"{who} {lack}" if len(causes) == 1 else f"{who} stopped. Rank {first.rank} {lack}"
        last = job.dumps[first.rank].last_call
        return f"{opening} {awaited}." + (f" Its last recorded call is {_located(job, last)}." if last else "")
    stuck_in = _located(job, first.stuck_in or first.awaited_in)
    reason = "although its peers have" if first.kind == "left_behind" else "although no rank is missing from it"
    if first.stuck_in and not first.stuck_in.is_collective:
        reason = "and waits in no collective"
    opening = who if len(causes) == 1 else f"{who} are stuck. Rank {first.rank}"
    return f"{opening} has not finished {stuck_in}, {reason}. Others wait for it in {awaited}."


def is_doubtful(diagnosis: Diagnosis, cause: Cause) -> bool:
    """A rank without a dump may only be waiting for a rank that is known to be a cause."""
    if cause.other_suspects:
        return True
    if cause.kind == "no_dump":
        return any(other.kind != "no_dump" for other in diagnosis.causes) or bool(diagnosis.mismatches.firsts)
    if cause.kind == "circle":
        return _has_send_or_receive([other for other in diagnosis.causes if other.circle == cause.circle])
    return cause.kind == "stuck"


def _has_send_or_receive(circle: Sequence[Cause]) -> bool:
    """After a device error, such a call looks unfinished although it is over, and the circle is none."""
    return any(cause.stuck_in and not cause.stuck_in.is_collective for cause in circle)


def mismatch_in_words(job: Job, mismatch: Mismatch) -> str:
    call = mismatch.sides[0].call
    sides = [*mismatch.sides[1:_SIDES_NAMED], mismatch.sides[0]]
    values = ", but ".join(_side_in_words(job, mismatch, side) for side in sides)
    text = f"The ranks disagree about the {_ASPECT_WORDS[mismatch.aspect]} of {call_in_words(job, call)}: {values}."
    return text if mismatch.has_majority else f"{text} There is no majority, so the dumps cannot tell who is wrong."


def stall_in_words(diagnosis: Diagnosis) -> str:
    job = diagnosis.job
    call = diagnosis.first_stall
    ranks = {each.rank for each in diagnosis.stalls if (each.group, each.sequence) == (call.group, call.sequence)}
    state = "is unfinished" if call.is_unfinished else "is the last call, and may have failed,"
    opening = f"The call {_located(job, call)} {state} on {ranks_in_words(sorted(ranks))}"
    if diagnosis.has_too_few_dumps:
        return f"{opening}. The dumps cannot tell why: only {len(job.dumps)} of {job.world_size} ranks left one."
    if not job.groups[call.group].is_listed:
        others = sorted({*job.dumps, *job.without_dump} - diagnosis.waiting - ranks)
        hint = f" Not known to wait: {ranks_in_words(others)}." if others else ""
        return f"{opening}. The dumps cannot tell who is missing: they do not list the group's members.{hint}"
    return f"{opening}, although no rank is known to be missing from it. The dumps cannot tell why."


def caveats_of(diagnosis: Diagnosis) -> list[str]:
    job = diagnosis.job
    caveats = []
    if missing := sorted(set(job.without_dump) - set(job.outdated)):
        caveats.append(f"There is no readable dump of {ranks_in_words(missing)}.")
    if job.outdated:
        caveats.append(
            f"The dump of {ranks_in_words(job.outdated)} is not used: it was taken while the others still went on, "
            "or is from an earlier attempt."
        )
    if job.repeated:
        caveats.append(f"There are several dumps of {ranks_in_words(job.repeated)}. The latest is used.")
    if not any(row.members for dump in job.dumps.values() for row in dump.groups.values()):
        caveats.append(
            "These dumps list no members of groups, and gloo's have no sends or receives. A rank that waits in a "
            "receive looks as if it had stopped, and a last rank that left no file cannot be seen."
        )
    if diagnosis.causes and not any(dump.front for dump in job.dumps.values()):
        caveats.append(
            "No call is still unfinished. That is so after a timeout, but also if a healthy job's ranks were dumped "
            "at different moments."
        )
    return caveats


def _located(job: Job, call: Call) -> str:
    place = place_of(job, call)
    return call_in_words(job, call) + (f" at {short_frame(place)}" if place else "")


def _side_in_words(job: Job, mismatch: Mismatch, side: Side) -> str:
    verb = "has" if len(side.ranks) == 1 else "have"
    place = place_of(job, side.call)
    value = getattr(side.call, mismatch.aspect)
    return f"{ranks_in_words(side.ranks)} {verb} {value}" + (f" ({short_frame(place)})" if place else "")


def _circle_in_words(job: Job, causes: Sequence[Cause]) -> str:
    links = [
        f"rank {cause.rank} waits for rank {cause.waits_for} in {call_in_words(job, cause.stuck_in)}"
        for cause in causes[:_LINKS_NAMED]
        if cause.stuck_in
    ]
    who = ranks_in_words([cause.rank for cause in causes]).capitalize()
    more = "; and so on" if len(causes) > _LINKS_NAMED else ""
    doubt = f" {_FROZEN_SEND}" if _has_send_or_receive(causes) else ""
    return f"{who} wait for each other in a circle: {'; '.join(links)}{more}.{doubt}"
