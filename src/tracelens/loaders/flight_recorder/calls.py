"""A dump's entries as calls, each with what is known of its end."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from tracelens.loaders.flight_recorder.content import Dump, Entry, GroupStatus
from tracelens.model.schemas.failures import CallState
from tracelens.model.tables import Columns
from tracelens.model.vocabulary import recorded_calls as vocabulary
from tracelens.model.vocabulary.collectives import is_host_collective
from tracelens.readers.stacks import Stacks, stored_text

# A failed call is followed by little: calls that were already on their way, and perhaps a barrier in a handler.
_KINDS_AROUND_A_FAILURE = 2


@dataclass(frozen=True)
class _Meaning:
    operator: str
    runs_on_host: bool
    is_send_or_receive: bool
    peer: int | None
    closes_batch: bool
    is_part_of_batch: bool
    needs_equal_sizes: bool
    needs_equal_types: bool


@dataclass(slots=True)
class _Call:
    entry: Entry
    meaning: _Meaning
    is_collective: bool
    state: CallState
    batch: int | None = None


def calls_of(dump: Dump, stacks: Stacks) -> Columns:
    meaning_of, text_of = cache(_meaning), cache(stored_text)
    calls = []
    for entry in dump.entries:
        meaning = meaning_of(entry.profiling_name)
        calls.append(_Call(entry, meaning, not (entry.is_p2p or meaning.is_send_or_receive), _state(entry)))
    _mark_proven_ends(calls)
    calls = _with_batches_settled(calls, dump)
    return {
        "group": [text_of(call.entry.process_group[0]) for call in calls],
        "sequence": [call.entry.collective_seq_id for call in calls],
        "operator": [call.meaning.operator for call in calls],
        "is_collective": [call.is_collective for call in calls],
        "peer": [call.meaning.peer for call in calls],
        "batch": [call.batch for call in calls],
        "state": [call.state for call in calls],
        "sizes": [_sizes(call.entry) if call.meaning.needs_equal_sizes else None for call in calls],
        "types": [text_of(_types(call.entry)) or None if call.meaning.needs_equal_types else None for call in calls],
        "created_ns": [call.entry.time_created_ns or None for call in calls],
        "stack": [stacks.number_of(call.entry.frames) for call in calls],
    }


def _meaning(profiling_name: str) -> _Meaning:
    operator = stored_text(profiling_name.rpartition(":")[2])
    return _Meaning(
        operator=operator,
        runs_on_host=is_host_collective(profiling_name),
        is_send_or_receive=vocabulary.is_send_or_receive(operator),
        peer=vocabulary.peer_position(operator),
        closes_batch=vocabulary.closes_batch(operator),
        is_part_of_batch=vocabulary.is_part_of_batch(operator),
        needs_equal_sizes=vocabulary.needs_equal_sizes(operator),
        needs_equal_types=vocabulary.needs_equal_types(operator),
    )


def _sizes(entry: Entry) -> str | None:
    return ", ".join(map(str, entry.input_sizes)) or None


def _types(entry: Entry) -> str:
    return ", ".join(sorted(set(entry.input_dtypes)))


def _state(entry: Entry) -> CallState:
    if entry.state == "completed":
        # Aborting a communicator completes its calls.
        return CallState.ENDED if _outlasted_timeout(entry, entry.time_discovered_completed_ns) else CallState.FINISHED
    if entry.retired:
        return CallState.ENDED
    return CallState.STARTED if entry.state == "started" else CallState.PENDING


def _outlasted_timeout(entry: Entry, until_ns: int | None) -> bool:
    if not (until_ns and entry.time_created_ns and entry.timeout_ms):
        return False
    return until_ns - entry.time_created_ns >= entry.timeout_ms * 10**6


def _mark_proven_ends(calls: Sequence[_Call]) -> None:
    """A call of gloo's did not fail if the rank went on to other work, sooner than a timeout would let it."""
    later_kinds = set()
    next_created_ns = None
    for call in reversed(calls):
        entry = call.entry
        later_kinds.add((entry.process_group[0], entry.profiling_name))
        if call.state == CallState.ENDED and call.meaning.runs_on_host:
            went_on = len(later_kinds) > _KINDS_AROUND_A_FAILURE
            if went_on and not _outlasted_timeout(entry, next_created_ns):
                call.state = CallState.FINISHED
        next_created_ns = entry.time_created_ns


def _with_batches_settled(calls: Sequence[_Call], dump: Dump) -> list[_Call]:
    """The parts of a batch stay `scheduled` for ever. Only the entry that closes the batch has a true state."""
    open_parts: dict[tuple[str, int, int], list[_Call]] = defaultdict(list)
    dropped = set()
    batching_groups = set()
    for number, call in enumerate(calls, 1):
        entry = call.entry
        key = (entry.process_group[0], entry.collective_seq_id, entry.p2p_seq_id)
        if call.meaning.closes_batch:
            parts = open_parts.pop(key, [])
            batching_groups.add(key[0])
            for part in parts:
                part.state, part.batch = call.state, number
            # Sends and receives stand for themselves, and a collective stands for its parts.
            dropped |= {id(part) for part in parts if part.is_collective}
            if any(not part.is_collective for part in parts) or not call.is_collective or number == 1:
                dropped.add(id(call))
        elif call.meaning.is_part_of_batch or not call.is_collective:
            open_parts[key].append(call)

    # A dump of unfinished entries only has lost the closing entry of each batch that finished.
    batching_groups |= {group for (group, _, _), parts in open_parts.items() if len(parts) > 1}
    for (group, _, p2p_sequence), parts in open_parts.items():
        status = dump.pg_status.get(parts[0].entry.pg_id or 0, GroupStatus())
        for part in parts:
            if part.is_collective:
                dropped.add(id(part))
            elif group in batching_groups and 0 < p2p_sequence <= status.last_completed_collective:
                part.state = CallState.FINISHED
    return [call for call in calls if id(call) not in dropped]
