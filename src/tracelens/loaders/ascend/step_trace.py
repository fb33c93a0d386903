"""step_trace_*.csv: the iterations of graph mode, each with its phases and its communication segments."""

import re
from collections import Counter
from dataclasses import replace

import pyarrow as pa

from tracelens.loaders.shared.iterations import Iteration, graph_of
from tracelens.model.drafts import DEVICE
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv import Column, number, read_rows, typed_table, whole_rows
from tracelens.readers.files import RunFile
from tracelens.readers.text import head_text

MAX_SEGMENTS = 2000


def _time(header: str, *, required: bool = False, is_instant: bool = False) -> Column:
    return Column({f"{header}(us)": 1000, f"{header}(ns)": 1}, required, is_instant)


_COLUMNS = {
    "step": number("Iteration ID", required=True),
    "duration": _time("Iteration Time", required=True),
    "forward": _time("FP Start", is_instant=True),
    "end": _time("Iteration End", is_instant=True),
    "forward_backward": _time("FP to BP Time"),
    "tail": _time("Iteration Refresh"),
    "interval": _time("Data Aug Bound"),
    "model": number("Model ID"),
    DEVICE: number("Device_id"),
}


def is_json_table(file: RunFile) -> bool:
    """A step trace has the same name as a table and as a timeline."""
    head = head_text(file)
    return '"Iteration Time(us)"' in head and '"ph"' not in head


def read_step_trace(file: RunFile, notices: NoticeLog) -> list[Iteration]:
    table, segments = _read_table(file, notices)
    iterations = []
    for row in table.to_pylist():
        if row["duration"] < 0 or row["step"] < 0:
            notices.add("invalid_time", "warning", "Iterations with a negative time or id were dropped.", file.name)
            continue
        pairs = ((row.get(f"start {segment}"), row.get(f"length {segment}")) for segment in range(segments))
        iteration = Iteration(
            step=row["step"],
            model=graph_of(row.get("model")),
            device=row.get(DEVICE),
            start_ns=row["end"] - row["duration"] if (row.get("end") or 0) >= row["duration"] > 0 else None,
            duration_ns=row["duration"],
            interval_ns=row.get("interval"),
            forward_backward_ns=row.get("forward_backward"),
            tail_ns=row.get("tail"),
            forward_ns=row.get("forward"),
            segments={(start, length) for start, length in pairs if start is not None and length is not None},
        )
        iterations.append(iteration)
    return iterations


def _read_table(file: RunFile, notices: NoticeLog) -> tuple[pa.Table, int]:
    """The table and its most segments. A row has a pair of Reduce cells for each, whatever the header has."""
    header, lines = read_rows(file, _COLUMNS)
    rows, names = list(lines), list(header.names)
    repeated = [name for name in names if "reduce" in name.lower()]
    while repeated and not names[-1].strip():
        names.pop()
    shortest = names.index(repeated[0]) if repeated else len(names)
    if len(repeated) >= 2 and names[-1] in repeated:
        unnamed_pairs = (max(map(len, rows), default=0) - len(names) + 1) // 2
        names += repeated[:2] * unnamed_pairs
    columns, seen = dict(_COLUMNS), Counter[str]()
    for place, name in enumerate(names):
        if "reduce" in name.lower():
            # Some spreadsheets number repeated headers themselves.
            plain = re.sub(r"[\d._\s]+$", "", name).lower()
            names[place] = f"{seen[plain]} {plain}"
            seen[plain] += 1
    if (segments := max(seen.values(), default=0)) > MAX_SEGMENTS:
        raise UnreadableError(f"The file has more than the limit of {MAX_SEGMENTS} communication segments a step.")
    for segment in range(segments):
        columns[f"start {segment}"] = _time(f"{segment} Reduce Start")
        columns[f"length {segment}"] = _time(f"{segment} Reduce Duration")
    padded = (row + [""] * (len(names) - len(row)) if len(row) >= shortest else row for row in rows)
    whole = whole_rows(padded, len(names), file, notices)
    return typed_table(replace(header, names=names), whole, columns, file, notices), segments
