"""operator_memory.csv without the allocator's own record."""

import pytest

from samples import ascend

MIB = 2**20
HEADER = (
    "Name,Size(KB),Allocation Time(us),Release Time(us),Allocation Total Allocated(MB),Allocation Total Reserved(MB),"
    "Release Total Allocated(MB),Release Total Reserved(MB),Device Type"
)
ROWS = [
    ["aten::mm", 20 * 1024, ascend.at(10), ascend.at(30), 120, 200, 105, 256, "NPU:0"],
    ["aten::add", 5 * 1024, ascend.at(20), "", 125, 256, "", "", "NPU:0"],
    ["aten::empty", 4 * 1024, "", ascend.at(40), "", "", 101, 256, "NPU:0"],
]


@pytest.mark.parametrize("has_modules", [False, True])
def test_its_totals_give_the_curve_and_the_peak(tmp_path, open_run, has_modules):
    ascend.write_csv(tmp_path / "operator_memory.csv", HEADER, ROWS)
    if has_modules:
        header = "Component,Timestamp(us),Total Reserved(MB),Device"
        ascend.write_csv(tmp_path / "npu_module_mem.csv", header, [["HCCL", ascend.at(15), 400, "NPU:0"]])
    run = open_run(tmp_path)
    report = run.report()
    pool = report.ranks[0].memory[0]
    assert (pool.pool, pool.peak_allocated_bytes, pool.peak_reserved_bytes) == ("NPU:0 PTA", 125 * MIB, 256 * MIB)
    assert run.analyse("memory/curve").allocated_bytes == [120 * MIB, 125 * MIB, 105 * MIB, 101 * MIB]
    (about_memory,) = [notice.message for notice in report.notices if "memory" in notice.message]
    assert "as far as operator_memory.csv shows" in about_memory


def test_the_allocators_own_record_decides(tmp_path, open_run):
    ascend.memory_files(tmp_path, [(10, 130, 300)])
    ascend.write_csv(tmp_path / "operator_memory.csv", HEADER, ROWS)
    assert open_run(tmp_path).analyse("memory/curve").allocated_bytes == [130 * MIB]
