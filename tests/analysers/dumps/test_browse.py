import dataclasses
import io
import json
import pickle

import numpy as np
import pytest

from samples.dumps import (
    TIME,
    Slot,
    blocked,
    container,
    numbered,
    overflow_record,
    write_dump,
    write_npy_operator,
    write_overflow,
)
from samples.gate import post, write
from tracelens.loaders.dumps import tensor_files
from tracelens.loaders.dumps.folder import _MAX_LIST_BYTES
from tracelens.model.errors import NotRecordedError, UnreadableError

IMAGE = numbered(2, 3, 4, 5, dtype=np.float32)
HEADER = "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,Shape,Max Value,Min Value,Avg Value"
STATISTICS = [
    HEADER,
    f'Log,Default_Log-op0,0,0,{TIME + 1},input,0,24,float32,"(2,3)",2.5,-1,0.5,',
    f'Log,Default_Log-op0,0,0,{TIME + 2},output,0,24,float32,"(2,3)",nan,-nan,nan,',
]


def listed(run, *fields, **query):
    return [tuple(getattr(item, name) for name in fields) for item in run.analyse("dumps", **query).items]


def notices(run):
    return [(notice.code, notice.message) for notice in run.ask(lambda data: data.notices)]


def test_tensors_are_listed_in_order_of_execution_and_filtered(tmp_path, open_run, monkeypatch):
    for rank in (0, 1):
        for iteration in (2, 10):
            folder = tmp_path / f"rank_{rank}/net/0/{iteration}"
            write_dump(folder, "Relu-op1", [blocked(IMAGE, "NC1HWC0")], [IMAGE], task=1)
            write_dump(folder, "Add-op2", [IMAGE] * 11, task=2)
    monkeypatch.setattr(tensor_files, "open_container", None)
    run = open_run(tmp_path)
    assert listed(run, "op_type", "direction", "slot", rank=1, iteration=10) == [
        ("Relu", "input", "0"),
        ("Relu", "output", "0"),
        *(("Add", "output", str(slot)) for slot in range(11)),
    ]
    assert listed(run, "iteration", "rank", "shape", "device_shape", operator="default_RELU", direction="output") == [
        (iteration, rank, [2, 3, 4, 5], [2, 1, 4, 5, 16]) for iteration in (2, 10) for rank in (0, 1)
    ]
    assert run.analyse("dumps", slot="10", op_type="Add", limit=1).total == 4
    summary = run.analyse("dumps/summary")
    assert (summary.operator_count, summary.iterations, summary.op_types) == (8, [2, 10], ["Add", "Relu"])
    assert run.ask(lambda data: {recording.info.start_ns for recording in data.recordings}) == {None}


def test_the_graphs_own_order_beats_the_clock_unless_an_operator_repeats(tmp_path, open_run):
    (order := tmp_path / "rank_0/execution_order").mkdir(parents=True)
    (order / "ms_execution_order_graph_0.csv").write_text("Header\r\nDefault/B-op2\r\nDefault/A-op1\r\n", "utf-8-sig")
    for iteration, operators in enumerate((["A-op1", "B-op2", "Parameter-w"], ["A-op1", "B-op2", "A-op1"])):
        for time, name in enumerate(operators):
            write_npy_operator(tmp_path / f"rank_0/net/0/{iteration}", name, [1], [1], time)
    found = listed(open_run(tmp_path), "op_type", "position", direction="output")
    assert found == [("B", 0), ("A", 1), ("Parameter", 2), ("A", 0), ("B", 1), ("A", 2)]


def test_the_graphs_of_an_iteration_are_interleaved_by_time(tmp_path, open_run):
    for time, graph in enumerate((1, 0, 1)):
        write_npy_operator(tmp_path / f"rank_0/net/{graph}/0", f"Op{time}-op", [], [1], time)
    assert listed(open_run(tmp_path), "op_type", "graph") == [("Op0", 1), ("Op1", 0), ("Op2", 1)]


def test_a_folder_named_after_a_step_does_not_hide_the_iterations(tmp_path, open_run):
    for time, folder in enumerate(("3", "4", "constants")):
        write_npy_operator(tmp_path / f"step1000/rank_0/net/0/{folder}", "Add-op1", [], [1], time)
    assert listed(open_run(tmp_path), "iteration") == [(3,), (4,), (None,)]


@pytest.mark.parametrize("name", ["execution_order/ms_execution_order_graph_0.csv", "net/0/0/mapping.csv"])
def test_a_list_of_names_past_the_limit_costs_only_itself(tmp_path, open_run, name):
    write_npy_operator(tmp_path / "rank_0/net/0/0", "Add-op1", [], [1], 0)
    (path := tmp_path / "rank_0" / name).parent.mkdir(exist_ok=True)
    with path.open("wb") as sparse:
        sparse.write(f"11111,Mul.long_name.2.7.{TIME}\n".encode())
        sparse.truncate(_MAX_LIST_BYTES + 1)
    run = open_run(tmp_path)
    (notice,) = run.analyse("notices").items
    assert (notice.file, "limit of 256 MiB" in notice.message) == (f"rank_0/{name}", True)
    assert listed(run, "op_type") == [("Add",)]


def test_ordinary_arrays_are_no_dump(tmp_path, open_workspace):
    for name in ("00001.npy", "fc.weight.npy", "layer.1.output.0.npy", "123456789012345678.npy"):
        np.save(tmp_path / name, IMAGE)
    for name in ("pytorch_model.bin", "libfoo.so.1.2.3", "1700000000000000", "model.ckpt.1.2"):
        (tmp_path / name).write_bytes(bytes(64))
    (tmp_path / "mapping.csv").write_text("00001.npy,cat\n")
    (tmp_path / "statistic.csv").write_text("class,count\ncat,3\n")
    (tmp_path / "dump.json").write_text('{"data": {}}')
    assert open_workspace(tmp_path).runs() == []


def test_old_names_hashed_names_and_converted_copies(tmp_path, open_run, convert):
    folder = tmp_path / "device_3/iteration_2"
    convert(write_dump(folder, "Add-op1", [IMAGE]), folder, layout="ND", file_type="msnpy")
    (folder / "5813270946117203391").write_bytes(container([IMAGE]))
    (folder / "mapping.csv").write_text(f"5813270946117203391,Mul.long_name.2.7.{TIME + 2}\r\n", "utf-8-sig")
    np.save(folder / f"Parameter.layers.0.0.0.{TIME + 3}.output.0.DefaultFormat.npy", IMAGE)
    IMAGE.tofile(folder / "Default--conv--Conv2D-op3_output_1_shape_6_20_Float32_NCHW.bin")
    IMAGE[0, 0, 0, :1].tofile(folder / "fc.bias_output_0_shape_0_kNumberTypeFloat32_DefaultFormat.bin")
    run = open_run(tmp_path)
    assert listed(run, "op_type", "op_name", "shape", device=3, iteration=2) == [
        ("Add", "Default/Add-op1", [2, 3, 4, 5]),
        ("Mul", "long_name", [2, 3, 4, 5]),
        ("Parameter", "layers.0", [2, 3, 4, 5]),
        ("Conv2D", "Default/conv/Conv2D-op3", [6, 20]),
        ("Parameter", "fc.bias", []),
    ]
    assert [run.analyse("dumps/statistics", id=id_).statistics.min for (id_,) in listed(run, "id")] == [100] * 5


def test_a_name_that_the_mapping_lacks_is_not_guessed(tmp_path, open_run):
    stem = f"Mul.long_name.2.7.{TIME - 1}"
    (tmp_path / "mapping.csv").write_text(f"11111.npy,{stem}.input.1.ND.npy\n33333.bin,{stem}.space.0.bin\n")
    for name in ("11111.npy", "22222.npy"):
        np.save(tmp_path / name, IMAGE)
    (tmp_path / "33333.bin").write_bytes(b"x")
    (tmp_path / "44444").write_bytes(container([IMAGE], op_name="Default/Add"))
    (tmp_path / "statistic.csv").write_text(HEADER.replace("Slot,", ""))
    run = open_run(tmp_path)
    assert listed(run, "op_name", "direction") == [("long_name", "input"), ("Default/Add", "output")]
    assert [code for code, _ in notices(run)] == ["unreadable_file", "unreadable_file", "unmapped_name"]
    assert "Missing: Slot" in notices(run)[1][1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\n".join(STATISTICS), "utf-8"),
        ("\r\n".join(["My dump", "", *STATISTICS, ",,,", ""]), "utf-8-sig"),
        ("\n".join(STATISTICS).replace(",", ";").replace(".5", ",5").replace("IO", "Input/Output"), "utf-16"),
    ],
    ids=["plain", "windows", "spreadsheet"],
)
def test_recorded_statistics_stand_in_for_values(tmp_path, open_run, text, encoding):
    (tmp_path / "statistic.csv").write_text(text, encoding, newline="")
    run = open_run(tmp_path)
    first, _ = run.analyse("dumps").items
    assert (first.shape, first.recorded.max, first.recorded.norm, notices(run)) == ([2, 3], 2.5, None, [])
    assert run.analyse("dumps/non-finite").first_non_finite.op_type == "Log"
    assert run.analyse("dumps/statistics", id=first.id).statistics is None
    with pytest.raises(NotRecordedError, match="saved_data"):
        run.analyse("dumps/slice", id=first.id)


def test_statistics_join_their_values_and_a_cut_row_is_reported(tmp_path, open_run):
    write_npy_operator(tmp_path, "Log-op0", [[1, 2]], [[0, 1]], 0)
    (tmp_path / "statistic.csv").write_text("\n".join([*STATISTICS, STATISTICS[1][:-10]]))
    (tmp_path / f"Add.add.5.7.{TIME + 9}.csv").write_text(
        "Input/Output,Index,Data Type,Format,Shape,Max Value,Nan Count\nOutput,0,DT_FLOAT,ND,4x5,3,2\n"
    )
    run = open_run(tmp_path)
    assert listed(run, "op_type", "has_values", "dtype", "shape") == [
        *[("Log", True, "float32", [2])] * 2,
        ("Add", False, "float32", [4, 5]),
    ]
    assert [code for code, _ in notices(run)] == ["invalid_row"]
    assert run.analyse("dumps/non-finite").first_non_finite.op_type == "Add"


def test_msprobe_calls_are_tensors(tmp_path, open_run):
    def tensor(high, **more):
        return {"type": "torch.Tensor", "dtype": "torch.float32", "shape": [2.0], "Max": high, "Min": 0, **more}

    calls = {
        "Torch.empty.0.forward": {"input_args": [], "output": [tensor(float("nan"))]},
        "Module.fc.Linear.forward.0": {
            "input_args": [None, [tensor(1, data_name="x.npy"), {"type": "int", "value": 1}]],
            "input_kwargs": {"mask": tensor(1, data_name="../dump.json")},
            "parameters": {"weight": tensor(1, data_name="w.pt")},
            "output": [tensor("inf")],
        },
    }
    (values := tmp_path / "step4/rank2/dump_tensor_data").mkdir(parents=True)
    np.save(values / "x.npy", np.array([0, 1], "f4"))
    (values.parent / "dump.json").write_text(json.dumps({"task": "tensor", "data": calls}))
    run = open_run(tmp_path)
    found = listed(run, "slot", "has_values", rank=2, iteration=4, op_type="Linear")
    assert found == [("1.0", True), ("mask", False), ("parameters.weight", False), ("0", False)]
    origin = run.analyse("dumps/non-finite").first_non_finite
    assert (origin.op_type, origin.finite_inputs, origin.shape) == ("Linear", 3, [2])
    assert run.analyse("dumps/slice", id=listed(run, "id", slot="1.0")[0][0]).data == [0, 1]
    with pytest.raises(UnreadableError, match="pickle"):
        run.analyse("dumps/slice", id=listed(run, "id", slot="parameters.weight")[0][0])


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_damage_costs_one_file_and_nothing_is_unpickled(tmp_path, open_run):
    write_npy_operator(tmp_path, "Add-op0", [1, 1, 1], [np.nan], 0)
    first, second, third, _ = sorted(tmp_path.iterdir())
    np.save(first, np.array([Marker(tmp_path / "unpickled")]))
    second.write_bytes(pickle.dumps(Marker(tmp_path / "unpickled")))
    third.write_bytes(third.read_bytes()[:-1])
    write_dump(tmp_path, "Mul-op1", [IMAGE]).write_bytes(b"")
    run = open_run(tmp_path)
    assert listed(run, "has_values") == [(False,), (False,), (False,), (True,)]
    assert sorted(message.split(" ", 3)[3][:8] for _, message in notices(run)) == [
        *("cut shor", "empty.", "no valid", "pickled "),
    ]
    assert run.analyse("dumps/non-finite").first_non_finite.unknown_inputs == 3
    assert not (tmp_path / "unpickled").exists()


def test_an_overflow_record_leads_to_its_operator(tmp_path, open_run):
    for iteration in (0, 1):
        for task, name in enumerate(["Add-op1", "Exp-op2"], 11):
            write_dump(tmp_path / f"rank_0/net/0/{iteration}", name, [IMAGE], [IMAGE], task=task)
    write_overflow(tmp_path / "rank_0/net/0/1", overflow_record(12))
    write_overflow(tmp_path / "rank_0/net/0/2", overflow_record(12))
    led, alone = open_run(tmp_path).analyse("dumps/overflows").items
    assert (led.op_name, [tensor.iteration for tensor in led.tensors]) == ("Default/Exp-op2", [1, 1])
    assert (alone.op_name, alone.task_id, alone.tensors) == (None, 12, [])


def test_a_tensor_over_http(tmp_path, open_api):
    unknown_shape = dataclasses.replace(blocked(IMAGE, "NC1HWC0"), original=())
    outputs = [blocked(IMAGE, "NC1HWC0"), IMAGE * 2, unknown_shape, Slot(IMAGE[0, 0, 0], dtype="string")]
    write_dump(tmp_path / "a", "Add-op1", outputs, op_name='Add"\r\né')
    api = open_api(tmp_path)

    def get(route, **query):
        return api.get(f"/api/v1/runs/a/dumps{route}", params=query)

    items = get("").json()["items"]
    image, doubled, _, text = (item["id"] for item in items)
    assert [item["may_hold_padding"] for item in items] == [False, False, True, False]
    assert get("/statistics", id=image).json()["statistics"]["min"] == 100
    assert get("/histogram", id=image, bins=2).json()["counts"] == [60, 60]
    assert get("/slice", id=image, dims="[1,-1,:2,::2]").json()["data"] == IMAGE[1, -1, :2, ::2].tolist()
    difference = get("/diff", id=doubled, other_id=image, other_run="a", dims="[:,0,0,0]", tolerance=0.5).json()
    assert (difference["data"], difference["metrics"]["max_absolute_error"]) == ([0, 160], 219)
    download = get("/download", id=image)
    assert download.headers["content-disposition"] == 'attachment; filename="Add.Add____.output.0.npy"'
    np.testing.assert_array_equal(np.load(io.BytesIO(download.content)), IMAGE, strict=True)
    assert np.load(io.BytesIO(get("/download", id=text).content)).tobytes() == IMAGE[0, 0, 0].tobytes()
    refused = [get("/slice", id=image, dims="[0]"), get("/slice", id=text), get("/download", id="0" * 16)]
    assert [response.status_code for response in refused] == [422, 422, 404]


def test_a_ranks_folder_is_one_run_under_any_name_or_none(tmp_path, open_run, open_api):
    for iteration in (0, 1):
        write_npy_operator(tmp_path / f"copy/net/0/{iteration}", "Add-op1", [], [1], iteration)
    write(tmp_path / "copy", {"execution_order/ms_execution_order_graph_0.csv": b"Default/Add-op1\n"})
    assert listed(open_run(tmp_path / "copy"), "iteration") == [(0,), (1,)]
    files = {path.relative_to(tmp_path / "copy").as_posix(): path.read_bytes() for path in tmp_path.rglob("*.*")}
    api = open_api(tmp_path)
    assert post(api, "packed", files).status_code == 201
    assert api.get("/api/v1/runs/packed/dumps/summary").json()["iterations"] == [0, 1]
