import errno
import json
import struct
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from commands import cli
from samples.dumps import TIME, Slot, blocked, container, numbered, overflow_record, write_dump, write_overflow
from tracelens.loaders.dumps import file_bytes
from tracelens.model.errors import NotFoundError, ParameterError, StorageError
from tracelens.tasks.convert import batch, one_file
from tracelens.tasks.convert.batch import FAILED_LIST, Resources, convert_all
from tracelens.tasks.convert.inputs import check_selection, dump_files
from tracelens.tasks.convert.options import Options, Outcome

IMAGE = numbered(2, 3, 4, 5, dtype=np.float16)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def dumps(tmp_path):
    return tmp_path / "dumps"


def endings(out):
    return sorted(path.name.partition(f"{TIME + 1}.")[2] or path.name for path in out.iterdir())


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["input.0.npy", "l1buffer.0.bin", "output.0.npy", "space.0.bin"]),
        ({"layout": "NHWC"}, ["input.0..npy", "output.0.2x4x5x3.npy"]),
        ({"layout": "NHWC", "only": ("input", 0)}, ["input.0..npy"]),
        ({"layout": "NCHW", "file_type": "msnpy"}, ["input.0.ND.npy", "output.0.NCHW.npy"]),
        ({"layout": "NCHW", "file_type": "bin"}, ["input.0..int64.ND.bin", "output.0.2_3_4_5.float16.NCHW.bin"]),
        ({"file_type": "bin", "only": ("output", 0)}, ["output.0.640.float16.NC1HWC0.bin"]),
    ],
)
def test_outputs_have_the_vendors_names(convert, dumps, out, version, options, expected):
    write_dump(dumps, "Add-op1", [blocked(IMAGE, "NC1HWC0")], [5], version=version, buffers=[b"ab"], spaces=[b"c"])
    assert not convert(dumps, out, **options).failures
    assert endings(out) == expected


@pytest.mark.parametrize("version", [1, 2])
def test_each_type_keeps_its_values(convert, dumps, out, version):
    plain = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
    cases = [(values, values) for values in (numbered(2, 3, dtype=dtype) for dtype in plain)] + [
        (Slot(np.array([0x3FC0, 0xFF80], "u2"), dtype="bfloat16"), np.array([1.5, -np.inf], "f4")),
        (Slot(np.array([0x8F, 0x07], "u1"), dtype="int4", shape=(3,)), np.array([-1, -8, 7], "i1")),
        (Slot(np.array([-3], "i2"), dtype="qint16"), np.array([-3], "i2")),
        (Slot(np.array([1, 2], "u2"), dtype="undefined"), np.array([1, 0, 2, 0], "i1")),
        (Slot(numbered(8), shape=(3,)), numbered(3)),
        (np.zeros((0, 3), "f2"), np.zeros((0, 3), "f2")),
        (Slot(np.array(0x3FC0, "u2"), dtype="bfloat16"), np.array(1.5, "f4")),
    ]
    path = write_dump(dumps, "Id-op1", [slot for slot, _ in cases], [np.ones(3)], version=version)
    convert(path, out)
    for slot, (_, expected) in enumerate(cases):
        np.testing.assert_array_equal(np.load(out / f"{path.name}.output.{slot}.npy"), expected, strict=True)


def test_a_mapped_tensor_is_converted_in_slabs(convert, dumps, out, monkeypatch):
    monkeypatch.setattr(file_bytes, "_MAP_ABOVE_BYTES", 0)
    monkeypatch.setattr(one_file, "SLAB_BYTES", 1)
    slot = blocked(host := numbered(1100, 20, dtype="u2"), "FRACTAL_NZ")
    slot.dtype = "bfloat16"
    convert(write_dump(dumps, "MatMul-op1", [slot]), out, layout="ND")
    np.testing.assert_array_equal(np.load(next(out.iterdir())).view("u4"), host.astype("u4") << 16)


def test_one_bad_tensor_or_file_costs_only_itself(convert, dumps, out):
    outputs = [Slot(IMAGE, "FRACTAL_ZN_LSTM"), Slot(IMAGE, dtype="string"), Slot(IMAGE, shape=(999,)), IMAGE]
    mixed, cut = write_dump(dumps, "Mixed-op1", outputs), write_dump(dumps, "Cut-op2", [IMAGE], task=2)
    cut.write_bytes(cut.read_bytes()[:-1])
    convert(dumps, out, layout="ND")
    assert endings(out) == [FAILED_LIST, "output.0.npy", "output.3.2x3x4x5.npy"]
    assert (out / FAILED_LIST).read_text() == f"{cut}\n{mixed},output:0,output:1,output:2\n"
    convert(cut, out)
    assert (out / FAILED_LIST).read_text() == f"{cut}\n"
    convert(write_dump(dumps, "Good-op3", [IMAGE]), out)
    assert not (out / FAILED_LIST).exists()


@pytest.mark.parametrize(
    ("data", "version", "cause"),
    [
        (b"", None, "is empty"),
        (container([IMAGE]) + b"x", None, "extra bytes"),
        (container([IMAGE])[:-1], None, "cut short"),
        (container([IMAGE])[:20], None, "beyond the end"),
        (container([IMAGE], version=1)[:-20], None, "cut short"),
        (container([IMAGE], version=1), 2, "not a version 2 dump"),
        (b"ZZZZ" + bytes(40), None, "nano"),
        (b"some notes about this run\n", None, "not an Ascend dump"),
    ],
    ids=range(8),
)
def test_a_damaged_file_says_why(convert, tmp_path, out, data, version, cause):
    (path := tmp_path / "file").write_bytes(data)
    (failure,) = convert(path, out, version=version).failures
    assert cause in failure.reason
    assert endings(out) == [FAILED_LIST]


def test_overflow_records_become_json(convert, dumps, out):
    def converted(record):
        convert(write_overflow(dumps, record), out)
        return json.loads(next(out.glob("*.output.0.json")).read_text())

    task = {"model_id": 2, "stream_id": 7, "task_id": 12, "task_type": 0, "context_id": 9}
    core = task | {"thread_id": 1, "pc_start": "0x10", "para_base": "0x20", "core_id": 5, "block_id": 3}
    assert converted(overflow_record(12))["acc_list"]["data"] == core | {"status": 32}
    assert converted(overflow_record(12, version=1))["acc_list"]["data"] == core | {"status": [32, 0, 0, 4]}
    cpu = task | {"cpu_id": 1, "thread_id": 16, "status": 32}
    assert converted(overflow_record(12, unit=2))["acc_list"]["data"] == cpu
    old = bytearray(2048)
    struct.pack_into("<6Q", old, 256, 2, 7, 12, 0, 16, 32)
    struct.pack_into("<3Q", old, 1024, 255, 3, 8)
    core = converted(np.frombuffer(old, "u1"))["AI Core"]
    assert (core["task_id"], core["kernel_code"], core["status"]) == (12, "0xff", 8)


def test_a_name_that_is_too_long_is_mapped_once(convert, dumps, out):
    path = write_dump(dumps, "Mul-" + "x" * 210, [IMAGE])
    long = f"{path.name}.output.0.npy"
    short = uuid.uuid3(uuid.NAMESPACE_DNS, long).hex + ".npy"
    out.mkdir()
    (out / "mapping.csv").write_text("1,earlier")
    for _ in range(2):
        convert(dumps, out)
    assert (out / "mapping.csv").read_text() == f"1,earlier\n{short},{long}\n"
    np.testing.assert_array_equal(np.load(out / short), IMAGE)


def test_nothing_is_written_outside_the_output_folder(convert, tmp_path, dumps, out):
    path = write_dump(dumps, "Add-op1", [IMAGE], op_name="a/..\\..\\b\0")
    write_dump(dumps / "linked", "Add-op1", [IMAGE])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    out.mkdir()
    (out / "linked").symlink_to(elsewhere)
    (out / f"{path.name}.output.0.npy").symlink_to(elsewhere / "file")
    assert [failure.reason for failure in convert(dumps, out).failures] == [
        "The folder linked leads out of the output folder."
    ]
    convert(path, out, file_type="msnpy")
    assert (out / f"Add.______b_.1.7.{TIME + 1}.output.0.ND.npy").exists()
    assert not list(elsewhere.iterdir())


def test_a_full_disk_leaves_no_part_of_a_file(convert, dumps, out, monkeypatch):
    def slabs(tensor, way):
        yield tensor[:1]
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(one_file, "_slabs", slabs)
    with pytest.raises(StorageError, match="no space left"):
        convert(write_dump(dumps, "Add-op1", [IMAGE]), out)
    assert not list(out.iterdir())


def test_converting_in_place_twice_takes_only_the_dumps(convert, dumps):
    write_dump(dumps, "Add-op1", [IMAGE])
    assert convert(dumps, dumps) == convert(dumps, dumps) == Outcome(written=1)


@pytest.mark.parametrize(("budget", "expected"), [(1, 1), (2**30, 2)])
def test_files_run_together_only_within_the_budget(dumps, out, monkeypatch, budget, expected):
    running, seen, lock = [], [], threading.Lock()
    together = threading.Barrier(expected)

    def convert_files(files, *_):
        with lock:
            running.append(files)
            seen.append(len(running))
        together.wait(60)
        # Time for one too many to begin.
        time.sleep(0.05)
        running.remove(files)
        return Outcome()

    monkeypatch.setattr(batch, "convert_files", convert_files)
    monkeypatch.setattr(batch, "_BATCH_BYTES", 1)
    total = sum(write_dump(dumps, "Add-op1", [IMAGE], task=task).stat().st_size for task in range(4))
    progress = []
    with ThreadPoolExecutor(4) as threads:
        files = dump_files(str(dumps), [], recursive=False)
        convert_all(files, out, Options(), Resources(threads, 2, budget), lambda *pair: progress.append(pair))
    assert (max(seen), progress[-1]) == (expected, (total, total))


def test_files_can_be_named_in_every_way(dumps, tmp_path):
    first, second, _ = (write_dump(dumps, "Add-op1", [IMAGE, IMAGE], task=task) for task in range(3))
    for given in ((f"{first},{second}", []), (str(dumps), [first.name, second.name]), (None, [first, second])):
        assert [file.path for file in dump_files(*given, recursive=False)] == [first, second]
    with pytest.raises(NotFoundError, match="--recursive"):
        dump_files(str(tmp_path), [], recursive=False)
    for path, options, cause in [
        (first, Options(shape=(1,)), "needs --format"),
        (first, Options("ND", shape=(1,)), "which tensor"),
        (first, Options("ND", only=("input", 0)), "has no input 0"),
        (dumps, Options("ND", only=("output", 0)), "a single file"),
    ]:
        with pytest.raises(ParameterError, match=cause):
            check_selection(dump_files(str(path), [], recursive=False), options)


def test_two_files_of_one_name_do_not_overwrite_each_other(convert, dumps, out):
    first, second = (write_dump(dumps / name, "Add-op1", [IMAGE]) for name in "ab")
    (failure,) = convert(f"{first},{first},{second}", out).failures
    assert (failure.file, "would replace" in failure.reason) == (str(second), True)


def test_the_command_runs_scripts_and_survives_one_that_dies(tmp_path, dumps, out):
    (scripts := tmp_path / "format_convert").mkdir()
    (scripts / "convert_FRACTAL_ZN_LSTM_to_ND.py").write_text(
        "def convert(shape_from, shape_to, array):\n    return array.reshape(shape_to) + len(shape_from)"
    )
    (scripts / "convert_NHWC_to_ND.py").write_text("import os\nos._exit(1)")
    (scripts / "convert_HWCN_to_ND.py").write_text("def convert(a, b, c):\n    raise KeyError(1)")
    layouts = ["FRACTAL_ZN_LSTM", "NHWC", "HWCN"]
    paths = [write_dump(dumps, f"{name}-op1", [Slot(IMAGE, name, (6, 20))]) for name in layouts]
    done = cli("convert", "-l", *paths, "-out", out, "-f", "nd", "-c", tmp_path)
    assert done.returncode == 1
    assert "KeyError" in done.stderr
    assert (out / FAILED_LIST).read_text() == f"{paths[2]},output:0\n{paths[1]}\n"
    np.testing.assert_array_equal(np.load(out / f"{paths[0].name}.output.0.6x20.npy"), IMAGE.reshape(6, 20) + 4)
    assert endings(out) == [FAILED_LIST, "output.0.6x20.npy", "output.0.npy"]


def test_the_command_takes_the_long_flags(dumps, out):
    path = write_dump(dumps, "MatMul-op1", [Slot(blocked(numbered(3, 5), "FRACTAL_NZ").array, "FRACTAL_NZ")])
    flags = ["--dump_file", path, "--output", out, "--format", "ND", "--output_tensor", 0, "--version", 2]
    assert cli("convert", *flags, "--shape", "3,5", "--type", "bin").returncode == 0
    assert (out / f"{path.name}.output.0.3_5.int32.ND.bin").read_bytes() == numbered(3, 5).tobytes()
    refused = cli("convert", *flags, "--shape", "3,x")
    assert (refused.returncode, "--shape" in refused.stderr) == (2, True)
