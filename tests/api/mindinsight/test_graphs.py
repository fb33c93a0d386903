"""The routes for graphs, landscapes and the optimizer."""

import pytest

from samples import graphs as g
from samples import training as t
from samples.training import integer, nested

WEIGHTS = [f"w{number}" for number in range(5)]
FOLDED = (
    *(g.operator(f"s/Load-op{number}", weight, "cst1") for number, weight in enumerate(WEIGHTS)),
    g.operator(
        "s/Add-op5",
        "w0",
        "s/Load-op4",
        output=g.tensor_type(-1),
        scale=integer(1, g.FLOAT32) + t.single(5, 0.9),
        names=integer(1, g.TUPLE) + nested(18, integer(1, 13), nested(7, 'é"')),
        long=nested(7, "x" * 2000),
    ),
    g.operator("UpdateState-op6", "s/Add-op5", output=integer(1, 49)),
    g.operator("Depend-op7", "UpdateState-op6"),
    *(g.parameter(weight, 3) for weight in WEIGHTS),
    g.constant("cst1", integer(1, g.TENSOR) + nested(8, integer(1, 500), t.packed(3, [0] * 500))),
)


@pytest.fixture
def ask(tmp_path, open_api):
    g.write_model(tmp_path / "folded", *FOLDED)
    g.write_landscapes(tmp_path / "sweep0")
    t.write(t.ms_path(tmp_path / "bare"), g.graph_event(*g.NET), g.landscape("other", (1, 3)))
    api = open_api(g.write_sweep(tmp_path))

    def answer(path, body=None, **query):
        method = "GET" if body is None else "POST"
        response = api.request(method, f"/v1/mindinsight/{path}", params=query, json=body)
        return response.json() if response.is_success else (response.status_code, response.json()["error_code"])

    return answer


def names(nodes):
    return [node["name"] for node in nodes]


def test_folds_are_numbered_and_parameters_are_joined_by_proxies(ask):
    add, loads, weights = ask("datavisual/graphs/nodes", train_id="./folded", name="s")["nodes"]
    assert names([add, loads, weights]) == ["s/Add-op5", "s/Load[5]_0", "s/Parameter[5]_1"]
    assert (loads["type"], loads["subnode_count"], weights["independent_layout"]) == ("aggregation_scope", 6, True)
    data = {"edge_type": "data"}
    assert add["proxy_input"] == loads["proxy_input"] == {"s/Parameter[5]_1": data}
    assert weights["proxy_output"] == {"s/Add-op5": data, "s/Load[5]_0": data}
    edge = data | {"shape": [[3]], "data_type": "DT_TENSOR[DT_FLOAT32]"}
    assert add["input"]["s/Parameter[5]_1/w0"] == edge | {"independent_layout": True}
    assert weights["output"]["s/Add-op5"] == edge | {"independent_layout": False}
    assert (add["is_dynamic_shape_node"], loads["is_dynamic_shape_node"]) == (True, False)
    assert add["attr"] == {
        "scale": "dtype: DT_FLOAT32\nfloat_val: 0.8999999761581421\n",
        "names": 'dtype: DT_TUPLE\nvalues {\n  dtype: DT_STRING\n  str_val: "\\303\\251\\""\n}\n',
    }


def test_leaves_are_listed_depth_first(ask):
    leaves = ask("datavisual/graphs/nodes/all", train_id="./folded")["all_nodes_detail"]
    labels = [name.rpartition("/")[2] for name in names(leaves)]
    assert labels == ["UpdateState-op6", "Depend-op7", "Add-op5", *(f"Load-op{n}" for n in range(5)), "cst1", *WEIGHTS]
    assert leaves[1]["input"]["UpdateState-op6"]["data_type"] == "DT_UNDEFINED"
    assert leaves[8]["attr"] == {"cst1": "dtype: DT_TENSOR"}
    assert leaves[9]["attr"] == {"type": "DT_TENSOR[DT_FLOAT32]", "shape": "[[3]]"}


def test_a_single_node_comes_with_each_enclosing_scope(ask):
    top = ask("datavisual/graphs/single-node", train_id="./bare", name="Default/net/ReLU-op2", mode="optimize")
    net = top["children"]["children"]
    assert (names(top["nodes"]), net["scope_name"], net["children"]) == (["Default"], "Default/net", {})
    assert names(net["nodes"]) == ["Default/net/ReLU-op2", "Default/net/ReLU-op3", "Default/net/fc"]


def test_matches_are_paged_and_then_put_into_a_tree(ask):
    def found(**query):
        return ask("datavisual/graphs/nodes/names", train_id="./folded", **query)["nodes"]

    (scope,) = found(search="LOAD", limit=2, offset=1)
    assert names(scope["nodes"][0]["nodes"]) == ["s/Load[5]_0/Load-op2", "s/Load[5]_0/Load-op3"]
    assert found(search="load")[0]["nodes"][0]["nodes"] == []
    assert found() == found(search="/") == []


def test_graph_requests_are_refused_with_mindinsights_codes(ask):
    def code(route, train_id="./folded", **query):
        return ask(f"datavisual/graphs/{route}", train_id=train_id, **query)[1]

    assert code("nodes", name="nope") == code("nodes/all", name="nope") == code("single-node", name="n") == "50545009"
    assert code("nodes", "./sweep1") == code("nodes", tag="ms_output.pb", mode="optimize") == "5054500C"
    assert code("nodes", mode="fast") == code("nodes/names", limit=1001) == "50540002"
    assert (code("single-node"), code("nodes", "./none")) == ("50540003", "50545005")


def test_graphs_and_landscapes_are_listed(ask):
    (job,) = ask("datavisual/train-jobs", train_id="./folded")["train_jobs"]
    assert (job["graph_files"], job["plugins"]["optimized_graph"]) == (1, ["ms_output.pb (optimized)"])
    tags = ask("datavisual/plugins", train_id="./sweep0")["plugins"]["loss_landscape"]
    assert tags == [f"landscape_{span}/loss_landscape" for span in ("[1, 3]", "[3, 5]", "[5]")]


def test_an_interval_names_the_same_landscape_in_every_run(ask):
    intervals = ask("datavisual/landscape/intervals", train_id="./sweep0")["intervals"]
    assert [each["value"] for each in intervals] == [[1, 3], [3, 5]]
    runs = ["./sweep0", "./bare", "./sweep1", "bare"]
    found = ask("datavisual/landscape/landscapes", train_id=runs, interval_id=intervals[0]["id"])["landscapes"]
    assert found[0]["points"]["z"] == g.LOSS
    assert found[0]["path"] == found[1]["path"] == {"x": [-1, 0], "y": [-0.5, 0], "z": [1.5, 0.5], "intervals": [1, 3]}
    assert (found[0]["metadata"]["learning_rate"], "loss" in found[1]["metadata"]) == ("1.250000e-01", False)
    assert [each["error_code"] for each in found[2:]] == ["50545017", "50540002"]
    (final,) = ask("datavisual/landscape/landscapes", train_id="./sweep0", type="final")["landscapes"]
    assert ("path" in final, final["convergence_point"]) == (False, [0, 0, 0.5])
    assert ask("datavisual/landscape/landscapes", train_id="./none") == (400, "50545005")
    assert ask("datavisual/landscape/landscapes") == {"landscapes": []}


def test_targets_follow_the_search(ask):
    found = ask("optimizer/targets/search", {"sorted_name": "learning_rate", "sorted_type": "descending", "limit": 5})
    metadata, (accuracy, loss) = found["metadata"], found["targets"]
    assert metadata["train_ids"] == [f"./sweep{number}" for number in (5, 4, 3, 2, 1)]
    assert metadata["possible_hyper_parameters"][3] == {"name": "[U]warmup", "data": [None, None, None, None, 1]}
    assert metadata["unrecognized_params"] == [{"name": "[U]owner", "unselected": True, "reason_code": 1}]
    assert (accuracy["name"], loss["name"]) == ("[M]Accuracy", "loss")
    assert accuracy["buckets"][0] == pytest.approx([0.4, 0.082, 1])
    assert [count for _, _, count in accuracy["buckets"]] == [1] * 5
    assert [(each["name"], each.get("reason_code")) for each in accuracy["hyper_parameters"]] == [
        ("learning_rate", None),
        ("batch_size", None),
        ("epoch", 3),
        ("[U]warmup", 2),
    ]
    assert ask("optimizer/targets/search", {"loss": {"gt": 9}})["targets"] == []
    assert ask("optimizer/targets/search", {"nope": 1}) == (400, "50542218")
