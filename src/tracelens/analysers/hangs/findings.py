"""Findings from flight-recorder dumps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracelens.analysers.hangs.diagnosis import Cause, CauseKind, Diagnosis, diagnosis_of
from tracelens.analysers.hangs.dumps import Call
from tracelens.analysers.hangs.mismatches import Aspect, Mismatch
from tracelens.analysers.hangs.wording import (
    cause_in_words,
    is_doubtful,
    mismatch_in_words,
    place_of,
    stall_in_words,
)
from tracelens.model.findings import Evidence, Finding
from tracelens.store.reader import RunData

# With more causes than this, those of one kind share a finding.
_OWN_FINDINGS = 4

_ADVICE: dict[CauseKind, str] = {
    "stopped": "Look at what this rank does after its last call: its log, and its stack (py-spy dump). Usual causes "
    "are a stuck data loader, a checkpoint, a swallowed exception, or a branch or loop that differs between ranks.",
    "left_behind": "Its record has stopped, as after a device error. Look for a CUDA error in its log, and for Xid "
    "messages in its host's dmesg.",
    "not_started": "An earlier kernel on its device does not end. Look at that device's health, and at custom kernels.",
    "stuck": "The fault is on this rank, on a peer in that call, or in the network between them. Look at their logs "
    "(NCCL_DEBUG=WARN) and at dmesg on their hosts.",
    "circle": "These ranks make their calls in different orders. Make every rank call its groups in the same order, "
    "and post each receive before what depends on its send.",
    "no_dump": "Look at how its process ended: its log, the out-of-memory killer, or a lost node. If the file was only "
    "not collected, add it.",
}
_MISMATCH_ADVICE: dict[Aspect, str] = {
    "operator": "A rank took another path, or left out a call. Look for branches that depend on the rank or its data.",
    "sizes": "Pad to one size, or use a collective that allows uneven inputs. Look for an uneven last batch.",
    "types": "Cast to one type before the call. If the job went on, its results are wrong from here.",
}


def findings_of_dumps(run: RunData) -> list[Finding]:
    diagnosis = diagnosis_of(run)
    return [*_hangs(diagnosis), *_mismatches(diagnosis), *_stalls(diagnosis)]


def _hangs(diagnosis: Diagnosis) -> Iterator[Finding]:
    job = diagnosis.job
    for causes in _told_together(diagnosis.causes):
        first = causes[0]
        last = job.dumps[first.rank].last_call if first.rank in job.dumps else None
        stack = job.dumps[first.rank].stack_of(last) if last else None
        yield Finding(
            code="hang",
            severity="warning" if is_doubtful(diagnosis, first) else "error",
            message=cause_in_words(diagnosis, causes),
            advice=_ADVICE[first.kind],
            ranks=[cause.rank for cause in causes],
            evidence={
                **_evidence(diagnosis, first.awaited_in),
                "cause": first.kind,
                "last_frame": stack.owner if stack else None,
                "last_stack": "\n".join(stack.frames) if stack else None,
                "waiting_ranks": len(diagnosis.waiting),
            },
            analysis="hang",
        )


def _mismatches(diagnosis: Diagnosis) -> Iterator[Finding]:
    alike: dict[tuple[Aspect, bool], list[Mismatch]] = defaultdict(list)
    for mismatch in diagnosis.mismatches.firsts:
        alike[mismatch.aspect, mismatch.has_majority].append(mismatch)
    for first, *others in alike.values():
        usual, odd = first.sides[0].call, first.sides[1].call
        more = f" There are more such mismatches: {len(others)}." if others else ""
        yield Finding(
            code="collective_mismatch",
            severity="error",
            message=mismatch_in_words(diagnosis.job, first) + more,
            advice=_MISMATCH_ADVICE[first.aspect],
            ranks=sorted({rank for mismatch in (first, *others) for rank in mismatch.odd_ranks}),
            evidence={
                **_evidence(diagnosis, usual),
                "differs_in": first.aspect,
                "usual": getattr(usual, first.aspect),
                "odd": getattr(odd, first.aspect),
                "odd_frame": place_of(diagnosis.job, odd),
            },
            analysis="hang",
        )


def _stalls(diagnosis: Diagnosis) -> Iterator[Finding]:
    """It names no rank, and is given only where nothing else explains why the job stands still."""
    if diagnosis.stalls and not diagnosis.causes:
        yield Finding(
            code="unfinished_collective",
            severity="warning",
            message=stall_in_words(diagnosis),
            advice="If the job did hang, collect every rank's dump, and look at the network and the devices' logs. "
            "TORCH_NCCL_ENABLE_TIMING=1 records which ranks have started a call.",
            ranks=[],
            evidence=_evidence(diagnosis, diagnosis.first_stall),
            analysis="hang",
        )


def _told_together(causes: Sequence[Cause]) -> list[list[Cause]]:
    together: dict[object, list[Cause]] = defaultdict(list)
    for cause in causes:
        if cause.kind == "circle":
            together["circle", cause.circle].append(cause)
        elif cause.kind == "no_dump" or len(causes) > _OWN_FINDINGS:
            together[cause.kind].append(cause)
        else:
            together[cause.rank].append(cause)
    return list(together.values())


def _evidence(diagnosis: Diagnosis, call: Call) -> Evidence:
    return {
        "group": call.group,
        "sequence": call.sequence,
        "operator": call.operator,
        "frame": place_of(diagnosis.job, call),
    }
