"""step_trace_*.csv: the iterations of graph mode, each with its phases and its communication segments."""

import csv
import re
from collections import Counter
from pathlib import Path

from tracelens.loaders.ascend.drafts import DEVICE
from tracelens.loaders.ascend.iterations import Iteration, graph_of
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.readers.csv_table import Column, find_layout, number, read_csv
from tracelens.readers.files import RunFile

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


def read_step_trace(file: RunFile, scratch: Path, notices: NoticeLog) -> list[Iteration]:
    padded, segments = _with_numbered_segments(file, scratch)
    columns = dict(_COLUMNS)
    for segment in range(segments):
        columns[f"start {segment}"] = _time(f"{segment} Reduce Start")
        columns[f"length {segment}"] = _time(f"{segment} Reduce Duration")
    iterations = []
    for row in read_csv(padded, columns, notices).to_pylist():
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


def _with_numbered_segments(file: RunFile, scratch: Path) -> tuple[RunFile, int]:
    """A copy in which all rows are as long as the longest, and the repeated pairs of Reduce columns are numbered."""
    layout = find_layout(file, _COLUMNS)
    try:
        with file.path.open(encoding=layout.encoding, errors="replace", newline="") as stream:
            lines = list(stream)[layout.title_lines + 1 :]
        rows = list(csv.reader(lines, delimiter=layout.delimiter))
    except (csv.Error, UnicodeError) as error:
        raise UnreadableError("The file cannot be read as CSV: it is damaged.") from error
    seen: Counter[str] = Counter()
    headers = list(layout.headers)
    reduce_headers = [header for header in headers if "reduce" in header.lower()]
    while reduce_headers and not headers[-1].strip():
        headers.pop()
    fixed = next((place for place, header in enumerate(headers) if header in reduce_headers), len(headers))
    if len(reduce_headers) >= 2 and headers[-1] in reduce_headers:
        headers += reduce_headers[:2] * ((max(map(len, rows), default=0) - len(headers) + 1) // 2)
    for place, header in enumerate(headers):
        if header in reduce_headers:
            # Some spreadsheets number repeated headers themselves.
            plain = re.sub(r"[\d._\s]+$", "", header).lower()
            headers[place] = f"{seen[plain]} {plain}"
            seen[plain] += 1
    if (segments := max(seen.values(), default=0)) > MAX_SEGMENTS:
        raise UnreadableError(f"The file has more than the limit of {MAX_SEGMENTS} communication segments a step.")
    path = scratch / "step_trace.csv"
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter=layout.delimiter)
        writer.writerow(headers)
        writer.writerows(row + [""] * (len(headers) - len(row)) if len(row) >= fixed else row for row in rows)
    return RunFile(path, file.name), segments
