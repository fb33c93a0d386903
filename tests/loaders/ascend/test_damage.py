"""Cut, flipped and reordered bytes give notices, never an exception."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples import ascend
from samples.ascend_database import analysis_tables, profile_tables, write_tables
from tracelens.loaders.ascend.loader import AscendFrameworkLoader
from tracelens.loaders.base import LoadContext, Source
from tracelens.model.errors import UnreadableError
from tracelens.model.settings import Settings
from tracelens.pool.job import load_source
from tracelens.readers.files import RunFile

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "15"))
SHARE = st.floats(0, 1, exclude_max=True)
NAMES = [
    "kernel_details.csv",
    "step_trace_1.csv",
    "step_trace_time.csv",
    "memory_record.csv",
    "operator_memory.csv",
    "static_op_mem_1.csv",
    "op_statistic.csv",
    "operator_details.csv",
    "dataset.csv",
    "op_summary_1.json",
    "trace_view.json",
    "communication.json",
    "communication_matrix.json",
    "profiler_metadata.json",
    "info.json.0",
    "msprof_1.db",
    "analysis.db",
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    ascend.kernel_details(folder / "kernel_details.csv")
    ascend.step_trace(
        folder / "step_trace_1.csv", [ascend.iteration_row(n, 200 * n, 90, segments=[(9, 1)]) for n in (1, 2)], 1
    )
    ascend.write_csv(folder / "step_trace_time.csv", "Step,Computing,Overlapped,Communication,Free", [[7, 6, 1, 4, 1]])
    ascend.memory_files(folder, [(1, 2, 3), (2, 1, 3)], [("a", 1, 1, 2), ("cann::b", 1, None, 2)])
    ascend.write_csv(
        folder / "static_op_mem_1.csv", "Op Name,Node Index Start,Node Index End,Size(KB)", [["a", 1, 2, 3]]
    )
    ascend.write_csv(folder / "op_statistic.csv", "OP Type,Count,Total Time(us)", [["Add", 4, 2.5]])
    ascend.write_csv(
        folder / "operator_details.csv", "Name,Host Self Duration(us),Host Total Duration(us)", [["a", 1, 2]]
    )
    ascend.write_json(
        folder / "op_summary_1.json", [{"Op Name": "a", "Task Start Time(us)": 1.5, "Task Duration(us)": 2}]
    )
    ascend.write_json(folder / "trace_view.json", ascend.device_lanes(1000) + ascend.iteration_lane([1, 2]))
    ascend.write_csv(folder / "dataset.csv", "Operation,Stage,Occurrences,Avg. time (us)", [["MapOp", "Get", 4, 2.5]])
    ascend.communication_files(folder)
    groups = {ascend.GROUP_NAME: {"group_name": "pp", "global_ranks": [0, 1]}}
    ascend.write_json(
        folder / "profiler_metadata.json", {"distributed_args": {"world_size": 2}, "parallel_group_info": groups}
    )
    ascend.device_info(folder).rename(folder / "info.json.0")
    write_tables(folder / "msprof_1.db", profile_tables())
    write_tables(folder / "analysis.db", analysis_tables())
    return folder


def load(paths, scratch):
    source = Source(".", [RunFile(path, path.name) for path in paths])
    load_source(AscendFrameworkLoader(), source, scratch, scratch / "entry", Settings())
    return (scratch / "entry").is_dir()


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=EXAMPLES)
@given(
    how=st.sampled_from(["cut", "flip", "swap"]), first=SHARE, second=SHARE, byte=st.sampled_from(b'\0\xff"-,.9\n{e')
)
def test_damaged_bytes(originals, name, how, first, second, byte):
    data = (originals / name).read_bytes()
    # Most of a small database is padding.
    used = [place for place, value in enumerate(data) if value]
    low, high = sorted(used[int(share * len(used))] for share in (first, second))
    damaged = {
        "cut": data[:high],
        "flip": data[:high] + bytes([byte]) + data[high + 1 :],
        "swap": data[:low] + data[high:] + data[low:high],
    }[how]
    with tempfile.TemporaryDirectory() as scratch:
        others = [originals / "kernel_details.csv"] if name in ("profiler_metadata.json", "info.json.0") else []
        assert load([ascend.write(Path(scratch, "ASCEND_PROFILER_OUTPUT", name), damaged), *others], Path(scratch))


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_odd_cells_and_missing_tables_in_a_database(data):
    tables = profile_tables() | analysis_tables()
    for name in data.draw(st.sets(st.sampled_from(sorted(tables)), max_size=3)):
        del tables[name]
    for name in data.draw(st.lists(st.sampled_from(sorted(tables)), max_size=4)):
        rows = tables[name][1]
        cells = list(rows[0])
        odd = st.sampled_from([None, -1, 2**63 - 1, -(2**63), "text", b"\xff", 1e300, float("inf")])
        cells[data.draw(st.integers(0, len(cells) - 1))] = data.draw(odd)
        rows[0] = tuple(cells)
    with tempfile.TemporaryDirectory() as scratch:
        assert load(
            [write_tables(Path(scratch, name), tables) for name in ("msprof_1.db", "analysis.db")], Path(scratch)
        )


def test_a_device_column_of_other_numbers_is_refused(tmp_path):
    path = ascend.op_summary(tmp_path / "op_summary.csv", devices=range(65))
    with pytest.raises(UnreadableError, match="limit is 64 devices"):
        list(AscendFrameworkLoader().load(Source(".", [RunFile(path, path.name)]), LoadContext(tmp_path)))
