"""The answers about a hang: the diagnosis, each group's ranks against their last collectives, and a rank's calls."""

from collections import defaultdict
from typing import Literal, NamedTuple, cast, get_args

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.hangs.diagnosis import CauseKind, Diagnosis, diagnosis_of
from tracelens.analysers.hangs.dumps import NO_DUMPS, Call, RankDump, newest_dumps
from tracelens.analysers.hangs.findings import findings_of_dumps
from tracelens.analysers.hangs.groups import Group
from tracelens.analysers.hangs.job import Job
from tracelens.analysers.hangs.wording import caveats_of, is_doubtful
from tracelens.analysers.memo import per_run
from tracelens.analysers.stacks import Stack
from tracelens.model.findings import Finding
from tracelens.model.queries import Index, Page, PageQuery, Query, RankQuery, SearchText
from tracelens.model.schemas.failures import CallState
from tracelens.model.units import ranks_in_words
from tracelens.store.reader import RunData

_NEEDS = ("flight_dump",)
_CAUSES_SHOWN = 100

State = Literal["finished", "ended", "started", "pending"]
Role = Literal["cause", "odd", "no_dump", "waiting", "other"]
Verdict = Literal["hang", "mismatch", "cannot_tell", "no_hang"]


class RecordedCall(BaseModel):
    rank: int = Field(description="The rank whose dump holds it.")
    group: str
    sequence: int = Field(description="Counts the group's collectives. A send or receive repeats the last number.")
    operator: str
    state: State = Field(description="`ended`: finished or failed, which gloo does not tell apart.")
    input_sizes: str | None = Field(description="Null where the ranks may differ in them.")
    input_types: str | None
    created_ns: str | None = Field(description="On the host's clock. A string, to stay exact.")
    stack: Stack | None


class RootCause(BaseModel):
    rank: int
    kind: CauseKind
    awaited_in: RecordedCall = Field(description="The first call in which others wait for it.")
    stuck_in: RecordedCall | None = Field(description="Its own call that does not finish.")
    last_call: RecordedCall | None


class Hang(BaseModel):
    verdict: Verdict
    summary: str
    findings: list[Finding]
    causes: list[RootCause] = Field(description=f"The first {_CAUSES_SHOWN}. The findings name all.")
    waiting_ranks: list[int] = Field(description="Ranks that wait, and are no root cause.")
    ranks_without_dump: list[int]
    dumps: int
    caveats: list[str]


class RanksAlike(BaseModel):
    role: Role = Field(description="In the whole job. `odd` is the odd one out in a mismatch.")
    ranks: list[int]


class Position(BaseModel):
    """The members of a group whose last collective in it is the same."""

    sequence: int | None = Field(description="Of the last collective enqueued; 0 for none. Null: no dump tells.")
    operator: str | None = Field(description="Null if the dumps no longer hold that call.")
    state: State | None
    first_unfinished: int | None = Field(description="The sequence number at which these ranks' devices stand.")
    unfinished_exchange: str | None = Field(description="The first such send or receive, with positions in the group.")
    members: list[RanksAlike]


class GroupProgress(BaseModel):
    group: str
    description: str
    size: int
    is_listed: bool = Field(description="False: the members are those that have calls in it, and there may be more.")
    positions: list[Position] = Field(description="The furthest behind first.")


class GroupsQuery(PageQuery):
    rank: Index | None = Field(default=None, description="Only this rank's groups.")
    search: SearchText | None = Field(default=None, description="A part of the name or description, in any case.")


class RecordedCalls(Page[RecordedCall]):
    rank: int


class CallsQuery(PageQuery, RankQuery):
    pass


class _Place(NamedTuple):
    sequence: int | None = None
    operator: str | None = None
    state: State | None = None
    first_unfinished: int | None = None
    unfinished_exchange: str | None = None


@analyser("hang", needs=_NEEDS)
def hang(run: RunData, query: Query) -> Hang:
    """Why the job stands still: the ranks that are the root cause, apart from those that wait for them."""
    diagnosis = _diagnosis(run)
    job = diagnosis.job
    findings = sorted(findings_of_dumps(run), key=lambda finding: finding.severity != "error")
    verdict, summary = _verdict(diagnosis)
    causes = []
    for cause in diagnosis.causes[:_CAUSES_SHOWN]:
        last = job.dumps[cause.rank].last_call if cause.rank in job.dumps else None
        causes.append(
            RootCause(
                rank=cause.rank,
                kind=cause.kind,
                awaited_in=_described(job.dumps[cause.awaited_in.rank], cause.awaited_in),
                stuck_in=_described(job.dumps[cause.stuck_in.rank], cause.stuck_in) if cause.stuck_in else None,
                last_call=_described(job.dumps[last.rank], last) if last else None,
            )
        )
    return Hang(
        verdict=verdict,
        summary=summary,
        findings=findings,
        causes=causes,
        waiting_ranks=sorted(diagnosis.waiting),
        ranks_without_dump=job.without_dump,
        dumps=len(job.dumps),
        caveats=caveats_of(diagnosis),
    )


@analyser("hang/groups", needs=_NEEDS)
def hang_groups(run: RunData, query: GroupsQuery) -> Page[GroupProgress]:
    """Each process group's ranks against their last collectives. Groups that wait for a root cause come first."""
    diagnosis = _diagnosis(run)
    wanted = (query.search or "").casefold()
    groups = [
        group
        for group in _most_telling_first(run)
        if query.rank is None or query.rank in group.members
        if wanted in f"{group.name} {group.description}".casefold()
    ]
    roles = _roles(diagnosis)
    items = [_progress(diagnosis.job, group, roles) for group in query.page_of(groups)]
    return Page[GroupProgress](items=items, total=len(groups))


@analyser("hang/calls", needs=_NEEDS)
def hang_calls(run: RunData, query: CallsQuery) -> RecordedCalls:
    """The calls in one rank's dump, the latest first."""
    rank = run.rank_with("flight_dump", query.rank, NO_DUMPS)
    dump = newest_dumps(run.of_rank(rank))[rank]
    rows = range(len(dump.table))[::-1]
    items = [_described(dump, dump.call(row)) for row in rows[query.rows]]
    return RecordedCalls(items=items, total=len(rows), rank=rank)


def _diagnosis(run: RunData) -> Diagnosis:
    run.rank_with("flight_dump", None, NO_DUMPS)
    return diagnosis_of(run)


def _verdict(diagnosis: Diagnosis) -> tuple[Verdict, str]:
    job = diagnosis.job
    if diagnosis.causes:
        causes = ranks_in_words([cause.rank for cause in diagnosis.causes])
        if any(is_doubtful(diagnosis, cause) for cause in diagnosis.causes):
            return "hang", f"The job hangs. The waiting ends at {causes}, though the dumps do not prove each a cause."
        return "hang", f"The job hangs because of {causes}."
    if diagnosis.mismatches.firsts:
        return "mismatch", "The ranks disagree about a collective."
    if job.was_still_running:
        return "cannot_tell", "The dumps were taken at different moments, while the job still made progress."
    if diagnosis.stalls:
        return "cannot_tell", "Calls are unfinished, but the dumps name no cause."
    if not any(len(dump.table) or dump.groups for dump in job.dumps.values()):
        return "cannot_tell", "The dumps are empty. Set TORCH_FR_BUFFER_SIZE above 0 before the job starts."
    if job.without_dump:
        return "cannot_tell", "No rank that left a dump waits for another. One without a dump may still have died."
    return "no_hang", "No rank waits for another, and the ranks agree about their collectives."


def _described(dump: RankDump, call: Call) -> RecordedCall:
    return RecordedCall(
        rank=call.rank,
        group=call.group,
        sequence=call.sequence,
        operator=call.operator,
        state=_state_name(call.state),
        input_sizes=call.sizes,
        input_types=call.types,
        created_ns=None if call.created_ns is None else str(call.created_ns),
        stack=dump.stack_of(call),
    )


def _state_name(state: int) -> State:
    return cast("State", CallState(state).name.lower())


def _roles(diagnosis: Diagnosis) -> dict[int, Role]:
    roles: dict[int, Role] = dict.fromkeys(diagnosis.waiting, "waiting")
    roles |= dict.fromkeys(diagnosis.job.without_dump, "no_dump")
    roles |= {rank: "odd" for mismatch in diagnosis.mismatches.firsts for rank in mismatch.odd_ranks}
    roles |= {cause.rank: "cause" for cause in diagnosis.causes}
    return roles


@per_run
def _most_telling_first(run: RunData) -> list[Group]:
    diagnosis = diagnosis_of(run)
    named = {call.group for cause in diagnosis.causes for call in (cause.awaited_in, cause.stuck_in) if call}
    named |= {mismatch.sides[0].call.group for mismatch in diagnosis.mismatches.firsts}
    culprits = {cause.rank for cause in diagnosis.causes}

    def order(group: Group) -> tuple[object, ...]:
        is_even = len({progress.reached for progress in group.progress.values()}) <= 1
        is_idle = not any(len(progress.open_rows) for progress in group.progress.values())
        is_innocent = culprits.isdisjoint(group.members)
        return group.name not in named, is_idle, is_even, is_innocent, -len(group.members), len(group.name), group.name

    return sorted(diagnosis.job.groups.values(), key=order)


def _progress(job: Job, group: Group, roles: dict[int, Role]) -> GroupProgress:
    at: dict[_Place, list[int]] = defaultdict(list)
    for rank in sorted(group.members):
        at[_place(job, group, rank)].append(rank)
    positions = []
    for place in sorted(at, key=lambda place: (place.sequence or 0, place.first_unfinished or 0)):
        by_role = {role: [rank for rank in at[place] if roles.get(rank, "other") == role] for role in get_args(Role)}
        members = [RanksAlike(role=role, ranks=ranks) for role, ranks in by_role.items() if ranks]
        positions.append(Position(**place._asdict(), members=members))
    return GroupProgress(
        group=group.name,
        description=group.description,
        size=len(group.members),
        is_listed=group.is_listed,
        positions=positions,
    )


def _place(job: Job, group: Group, rank: int) -> _Place:
    progress = group.progress.get(rank)
    if progress is None:
        return _Place()
    dump = job.dumps[rank]
    rows = dump.rows_in(group.name)
    unfinished = rows[dump.states[rows] >= CallState.STARTED].tolist()
    collective = next((row for row in unfinished if dump.is_collective[row]), None)
    exchange = next((row for row in unfinished if not dump.is_collective[row]), None)
    last = next(reversed(dump.collectives_in(group.name).tolist()), None)
    return _Place(
        sequence=progress.reached,
        operator=None if last is None else dump.operator(last),
        state=None if last is None else _state_name(dump.states[last]),
        first_unfinished=None if collective is None else int(dump.sequences[collective]),
        unfinished_exchange=None if exchange is None else dump.operator(exchange),
    )
