"""Finding flight-recorder dumps. A file's name is a prefix and the global rank, which is stored nowhere else."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tracelens.loaders.base import LoadContext, Loader, Source
from tracelens.loaders.flight_recorder.calls import calls_of
from tracelens.loaders.flight_recorder.content import Dump
from tracelens.loaders.flight_recorder.groups import MAX_RANKS, groups_of
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.schemas.failures import FlightDumpRow
from tracelens.model.tables import tables_of
from tracelens.readers.files import RunFile
from tracelens.readers.pickles import PICKLE_SUFFIXES, is_pickled_with, read_pickle
from tracelens.readers.small_json import read_json
from tracelens.readers.stacks import Stacks
from tracelens.readers.text import decode

_NUMBERED = re.compile(r"(?P<prefix>.*?)(?P<rank>[0-9]+)(?P<suffix>\.(?:json|pickle|pkl))?", re.IGNORECASE)
# Claimed whatever it holds, so that a dump that was cut before its first key is explained.
_DEFAULT_NAME = re.compile(r"(^|/)(nccl|hccl|comm_lib)_trace_rank_[0-9]+$")
_KEYS = ("pg_config", "collective_seq_id")
_JSON_HEAD = re.compile(r'\s*\{(?!.*"traceEvents").*("pg_config"\s*:\s*\{|"collective_seq_id"\s*:)', re.DOTALL)
_HEAD_BYTES = 8 * 1024


class FlightRecorderLoader(Loader):
    name = "flight-recorder"
    looks_for = "PyTorch flight-recorder dumps (pickle or JSON, such as nccl_trace_rank_0)"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        """One dump vouches for the files that are named like it, so that an empty or cut one is not overlooked."""
        candidates = [file for file in files if _may_be_dump(file)]
        series: set[object] = set()
        for file in candidates:
            if _series_of(file) not in series and _is_dump(file):
                series.add(_series_of(file))
        return [Source(file.name, [file]) for file in candidates if _series_of(file) in series]

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        file = source.files[0]
        rank = _rank_of(file)
        dump = read_json(file, Dump) if _is_json(file) else read_pickle(file, Dump)
        if not (dump.version or dump.pg_config or dump.entries):
            raise UnreadableError("The file is not a flight-recorder dump: it has no entries and no pg_config.")
        stacks = Stacks()
        groups = groups_of(dump)
        times = [entry.time_created_ns for entry in dump.entries if entry.time_created_ns]
        summary = FlightDumpRow(
            first_call_ns=min(times, default=None),
            last_call_ns=max(times, default=None),
            names_every_used_group=groups.names_every_used_group,
        )
        draft = RecordingDraft(rank=rank, world_size=groups.world_size)
        draft.tables["flight_calls"] = calls_of(dump, stacks)
        draft.tables.update(tables_of([summary, *groups.rows]))
        draft.tables.update(stacks.tables())
        yield draft


def _may_be_dump(file: RunFile) -> bool:
    name = file.name.lower()
    return name[-1].isdigit() or name.endswith((".json", *PICKLE_SUFFIXES))


def _series_of(file: RunFile) -> object:
    match = _NUMBERED.fullmatch(file.name)
    return (match["prefix"], match["suffix"]) if match else file.name


def _is_dump(file: RunFile) -> bool:
    if _DEFAULT_NAME.search(file.name):
        return True
    try:
        head = file.head(_HEAD_BYTES)
    except OSError:
        return False
    return any(is_pickled_with(head, key) for key in _KEYS) or bool(_JSON_HEAD.match(decode(head)))


def _is_json(file: RunFile) -> bool:
    return decode(file.head(_HEAD_BYTES)).lstrip().startswith("{")


def _rank_of(file: RunFile) -> int:
    """The number that ends the name, unless the name says `rank` before another."""
    rank = rank_in_name(file.name)
    if rank is None and (match := _NUMBERED.fullmatch(file.name)):
        rank = int(match["rank"])
    if rank is None or rank >= MAX_RANKS:
        raise UnreadableError(
            f"The name of a dump must end in its rank, below {MAX_RANKS:,}, as nccl_trace_rank_3 does. Rename the file."
        )
    return rank
