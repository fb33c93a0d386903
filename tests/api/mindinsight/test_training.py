"""The datavisual, lineage and explainer routes, and each fault of MindInsight's that they do not copy."""

import itertools
import math
import os
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from samples import graphs
from samples import training as t

PREFIX = "/v1/mindinsight"
PNG = t.picture(np.zeros((2, 3, 3)))
OVERFLOW = [[1.5, math.nan], [math.inf, -2]]


class Client:
    def __init__(self, api):
        self.api = api

    def get(self, path, **query):
        return self.api.get(f"{PREFIX}/{path}", params=query).json()

    def post(self, path, body):
        return self.api.post(f"{PREFIX}/{path}", json=body).json()

    def refusal(self, path, /, **query):
        answer = self.api.get(f"{PREFIX}/{path}", params=query)
        return answer.status_code, answer.json()["error_code"]

    def tensor(self, tag, **query):
        return self.get("datavisual/tensors", train_id="./a", tag=f"{tag}/tensor", **query)["tensors"][0]["values"]


@pytest.fixture
def root(tmp_path):
    root = t.write_lineages(tmp_path / "base")
    values = [
        t.ms_scalar("loss", math.nan),
        t.ms_histogram("w", range(10), 3),
        t.image("input", PNG),
        t.ms_tensor("overflow", OVERFLOW),
        t.ms_tensor("all_nan", np.full((2, 2), math.nan), 10),
        t.ms_tensor("conv", np.ones((1, 1, 2, 2))),
    ]
    graph = graphs.graph_event(*graphs.NET)
    t.write(
        t.ms_path(root / "a"),
        graph,
        t.event(1, *values),
        t.event(2, t.ms_histogram("w", [-7, 20]), t.ms_scalar("loss", 2)),
    )
    t.write_explanations(root / "x")
    for age, folder in enumerate("bcad"):
        for path in (root / folder).iterdir():
            os.utime(path, (t.STARTED - age, t.STARTED - age))
    return root


@pytest.fixture
def client(root, open_api):
    return Client(open_api(root))


def test_jobs_are_listed_newest_first_in_numbered_pages(client):
    listed = client.get("datavisual/train-jobs", offset=1, limit=2)
    assert (listed["name"], listed["total"], [job["train_id"] for job in listed["train_jobs"]]) == (
        "base",
        4,
        ["./a", "./d"],
    )
    job = listed["train_jobs"][0]
    assert (job["summary_files"], job["lineage_files"], job["is_integrity"], job["profiler_dir"]) == (1, 2, True, None)
    assert job["plugins"] == client.get("datavisual/plugins", train_id="./a")["plugins"]
    assert (job["plugins"]["scalar"], job["plugins"]["graph"]) == (["loss/scalar"], [t.ms_path(Path()).name])
    assert client.get("datavisual/single-job", train_id="./a", plugin_name="image")["train_jobs"][0]["tags"] == [
        "input/image"
    ]
    assert client.get("datavisual/train-jobs", train_id="./none")["total"] == 0
    cached = client.post("datavisual/train-job-caches", {"train_ids": ["./a", "./none"]})
    assert cached == {"cache_result": [{"train_id": "./a", "cache_status": "CACHED"}]}


def test_a_profile_is_listed_with_its_folder_and_type(tmp_path, open_api):
    t.write(tmp_path / "p/profiler/cpu_op_type_info_0.csv", b"op_type,type_occurrences\n")
    (job,) = Client(open_api(tmp_path)).get("datavisual/train-jobs")["train_jobs"]
    assert (job["profiler_dir"], job["profiler_type"], job["graph_mode"]) == ("./profiler", "cpu", "static")


def test_scalars_and_images(client):
    points = [
        {"wall_time": t.STARTED + 1, "step": 1, "value": None},
        {"wall_time": t.STARTED + 2, "step": 2, "value": 2},
    ]
    assert client.get("datavisual/scalar/metadata", train_id="./a", tag="loss/scalar") == {"metadatas": points}
    several = client.get("datavisual/scalars", train_id=["./none", "./a", "./d"], tag=["loss/scalar", "loss"])
    assert several == {"scalars": [{"train_id": "./a", "tag": "loss/scalar", "values": points}]}
    assert client.api.get(f"{PREFIX}/datavisual/image/single-image?train_id=./a&tag=input/image&step=-1").content == PNG


def test_nothing_is_dropped_beyond_mindinsights_limits(tmp_path, open_api):
    kinds = [t.ms_histogram("h", [1, 2]), t.image("i", PNG), *(t.ms_tensor(f"t{n}", [n]) for n in range(8))]
    many_tags = t.event(1, *(t.ms_scalar(f"s{n}", n) for n in range(310)))
    t.write(t.ms_path(tmp_path / "a"), t.ramp(0, 2500), many_tags, *(t.event(step, *kinds) for step in range(62)))
    for number in range(20):
        t.write(t.ms_path(tmp_path / f"run{number}"), t.ramp(0, 1))
    client = Client(open_api(tmp_path))
    plugins = client.get("datavisual/plugins", train_id="./a")["plugins"]
    assert (len(plugins["scalar"]), len(plugins["tensor"]), len(client.tensor("t0"))) == (311, 8, 62)
    assert len(client.get("datavisual/scalar/metadata", train_id="./a", tag="loss/scalar")["metadatas"]) == 2500
    assert len(client.get("datavisual/histograms", train_id="./a", tag="h/histogram")["histograms"]) == 62
    assert len(client.get("datavisual/image/metadata", train_id="./a", tag="i/image")["metadatas"]) == 62
    assert (
        len(client.get("datavisual/scalars", train_id=[f"./run{n}" for n in range(20)], tag="loss/scalar")["scalars"])
        == 20
    )


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-8] + b"\x01" + data[-7:], lambda data: data[:-3]], ids=["altered", "cut"]
)
def test_a_damaged_record_is_not_served_and_costs_the_runs_integrity(tmp_path, open_api, damage):
    t.write(t.ms_path(tmp_path / "a"), damage(t.ramp(1, 3)))
    client = Client(open_api(tmp_path))
    assert [
        each["value"]
        for each in client.get("datavisual/scalar/metadata", train_id="./a", tag="loss/scalar")["metadatas"]
    ] == [1]
    assert client.get("datavisual/train-jobs")["train_jobs"][0]["is_integrity"] is False


def test_no_picture_comes_from_outside_the_run(root, client):
    secret = t.write(root.parent / "base-private/x.txt", b"secret")
    for path in ("../../base-private/x.txt", str(secret)):
        assert client.refusal("explainer/image", train_id="./x", path=path, type="original") == (400, "50540008")
    unrecorded = t.ms_path(Path(), 0, "explain").name
    assert client.refusal("explainer/image", train_id="./x", path=unrecorded, type="original") == (400, "5054500D")


def test_tensor_data_with_two_tags_gives_both_slices(client):
    query = {
        "train_id": "./a",
        "tag": ["overflow/tensor", "all_nan/tensor"],
        "detail": "data",
        "step": 1,
        "dims": "[:,0]",
    }
    found = [tensor["values"][0]["value"] for tensor in client.get("datavisual/tensors", **query)["tensors"]]
    assert [(each["data"], each["data_type"]) for each in found] == [
        ([1.5, "INF"], "DT_FLOAT32"),
        (["NAN", "NAN"], "DT_FLOAT16"),
    ]


def test_one_nan_element_is_nan(client):
    assert client.tensor("overflow", detail="data", step=1, dims="[0,1]")[0]["value"]["data"] == "NAN"


@pytest.mark.parametrize(
    ("path", "query", "code"),
    [
        *(
            ("datavisual/tensors", {"tag": "conv/tensor", "detail": "data", "step": 1, "dims": dims}, "50540002")
            for dims in ("[0,0,::0,:]", "[0,0,1:2:3:4,:]", "[1,0,:,:]")
        ),
        ("datavisual/tensors", {"tag": "conv/tensor", "detail": "data", "step": 1}, "50540003"),
        ("datavisual/tensors", {"tag": "conv/tensor", "detail": "data", "step": 5, "dims": "[0,0,0,0]"}, "50545014"),
        ("datavisual/histograms", {"tag": "loss/scalar"}, "5054500F"),
        ("datavisual/scalar/metadata", {"tag": "conv/tensor"}, "5054500E"),
        ("datavisual/scalar/metadata", {"tag": ""}, "50540003"),
        ("datavisual/plugins", {"train_id": "./none"}, "50545005"),
        ("explainer/evaluation", {}, "50545005"),
    ],
)
def test_error_codes(client, path, query, code):
    assert client.refusal(path, **{"train_id": "./a"} | query) == (400, code)


def test_a_slice_past_the_cap_has_its_own_code(tmp_path, open_api):
    t.write(t.ms_path(tmp_path / "a"), t.event(1, t.ms_tensor("w", np.zeros(100_001))))
    query = {"train_id": "./a", "tag": "w/tensor", "detail": "data", "step": 1, "dims": "[:]"}
    assert Client(open_api(tmp_path)).refusal("datavisual/tensors", **query) == (400, "50545013")


def test_dataset_graph_needs_a_train_id(client):
    assert client.refusal("datasets/dataset_graph") == (400, "50540003")
    assert client.get("datasets/dataset_graph", train_id="./b")["dataset_graph"]["batch_size"] == 16
    assert (
        client.get("datasets/dataset_graph", train_id="./d")
        == client.get("datasets/dataset_graph", train_id="./none")
        == {}
    )


def test_the_outcome_of_a_label_with_an_underscore(client):
    (sample,) = client.post("explainer/hoc", {"train_id": "./x"})["samples"]
    (layer,) = sample["inferences"][0]["hoc_layers"]
    assert (parse_qs(urlsplit(layer["outcome"]).query)["path"], layer["boxes"]) == (
        ["2_sea_lion_0.jpg"],
        [[2, 1, 3, 4]],
    )
    assert (t.pixels_of(client.api.get(layer["outcome"]).content)[1:5, 2:5] == t.ORIGINAL[1:5, 2:5]).all()


def test_histogram_counts_add_up_to_the_true_total(client):
    first, second = client.get("datavisual/histograms", train_id="./a", tag="w/histogram")["histograms"]
    assert (first["buckets"], second["buckets"]) == (
        [[-7, 9, 2], [2, 9, 8], [11, 9, 0]],
        [[-7, 9, 1], [2, 9, 0], [11, 9, 1]],
    )
    assert client.tensor("overflow", detail="histogram")[0]["value"]["histogram_buckets"] == [
        [-2, 1.75, 1],
        [-0.25, 1.75, 1],
    ]
    assert client.tensor("all_nan", detail="histogram")[0]["value"]["histogram_buckets"] == [[-0.5, 1, 0]]


def test_undefined_statistics_stay_numbers_here_and_are_null_in_the_api(client):
    ours = client.api.get("/api/v1/runs/a/tensors/statistics?tag=all_nan").json()["items"][0]["statistics"]
    theirs = client.tensor("all_nan", detail="stats")[0]["value"]["statistics"]
    assert (ours["min"], ours["max"], ours["mean"]) == (None, None, None)
    assert (theirs["min"], theirs["max"], theirs["avg"], theirs["nan_count"], theirs["count"]) == (0, 0, 0, 4, 4)


def test_lineage_search(client):
    def found(**body):
        return "".join(each["summary_dir"][2:] for each in client.post("lineagemgr/lineages", body)["object"])

    assert (found(), found(limit=3, offset=1), found(offset=1)) == ("bcad", "d", "")
    assert found(sorted_name="metric/Accuracy") == "cdab"
    assert found(**{"optimizer": {"not_in": ["Adam"]}, "metric/Accuracy": {"gt": 0.5, "le": 0.75}}) == "d"
    assert found(summary_dir={"in": ["./a"]}) == found(**{"user_defined/owner": {"eq": "vision"}}) == "a"
    assert found(dataset_mark={"eq": "2"}) == "ca"
    answer = client.post("lineagemgr/lineages", {"lineage_type": {"eq": "dataset"}})
    assert set(answer["object"][0]) == {"summary_dir", "dataset_graph", "added_info"}
    assert answer["customized"]["user_defined/dropout"] == {
        "label": "user_defined/dropout",
        "required": False,
        "type": "mixed",
    }
    for bad in (
        {"optimizer": {"lt": "A"}},
        {"loss": {"eq": "1"}},
        {"metric_a": {"eq": 1}},
        {"sorted_name": "limit"},
        [],
    ):
        assert client.post("lineagemgr/lineages", bad)["error_code"] == "50542218", bad


def test_a_body_is_json_under_any_content_type_and_may_be_absent(client):
    url, form = f"{PREFIX}/lineagemgr/lineages", {"Content-Type": "application/x-www-form-urlencoded"}
    answers = [client.api.post(url, content='{"limit": 1}', headers=headers) for headers in ({}, form)] + [
        client.api.post(url)
    ]
    assert [len(answer.json()["object"]) for answer in answers] == [1, 1, 4]


def test_added_info_outlasts_the_server(root, client, open_api):
    url = f"{PREFIX}/lineagemgr/lineages?train_id=./a"
    bodies = [{"tag": 3, "remark": "old"}, {"remark": "new"}, {"tag": 11}, {"remark": "x" * 129}, {"colour": 1}]
    assert [client.api.put(url, json=body).json().get("error_code") for body in bodies] == [None] * 2 + ["50542081"] * 3
    found = Client(open_api(root)).post("lineagemgr/lineages", {"sorted_name": "tag", "sorted_type": "descending"})
    assert [each["added_info"] for each in found["object"][:2]] == [{"tag": 3, "remark": "new"}, {}]


@pytest.mark.parametrize("prefix", [PREFIX, "/v1/minddata"])
def test_the_older_lineage_routes(client, prefix):
    body = {"metric_Accuracy": {"ge": 0.8}, "sorted_name": "metric_Accuracy"}
    models, datasets = (
        client.api.post(f"{prefix}/{path}", json=body).json()
        for path in ("models/model_lineage", "datasets/dataset_lineage")
    )
    assert [(each["summary_dir"], each["optimizer"], each["metric"]) for each in models["object"]] == [
        ("./a", "SGD", {"Accuracy": 0.8}),
        ("./b", "Adam", {"Accuracy": 0.9}),
    ]
    assert datasets["object"] == [
        {key: each[key] for key in ("summary_dir", "dataset_graph")} for each in models["object"]
    ]
    assert client.api.post(f"{prefix}/models/model_lineage", json={"lineage_type": {"eq": "model"}}).status_code == 400


def test_explainer_jobs_and_saliency(client):
    (listed,) = client.get("explainer/explain-jobs")["explain_jobs"]
    assert (listed["train_id"], listed["saliency_map"], listed["hierarchical_occlusion"]) == ("./x", True, True)
    job = client.get("explainer/explain-job", train_id="./x")
    assert job["classes"][1] == {
        "id": 1,
        "label": "sea_lion",
        "sample_count": 2,
        "saliency_sample_count": 1,
        "hoc_sample_count": 1,
    }
    assert job["saliency"] == {"min_confidence": 0.5, "explainers": ["Grad", "CAM"], "metrics": ["Faith"]}
    found = client.post("explainer/saliency", {"train_id": "./x", "explainers": ["CAM"], "limit": 1, "offset": 1})
    missed = found["samples"][0]["inferences"][0]
    assert (found["count"], missed["prediction_type"], missed["hoc_layers"]) == (3, "FN", {})
    assert t.pixels_of(client.api.get(missed["saliency_maps"][0]["overlay"]).content).shape == (2, 2, 4)
    (scores,) = client.get("explainer/evaluation", train_id="./x")["explainer_scores"]
    assert scores["class_scores"][1] == {"label": "sea_lion", "evaluations": [{"metric": "Faith", "score": "NaN"}]}


ODD = [
    "",
    "-1",
    "0",
    "9" * 30,
    "9" * 5000,
    "nan",
    "\0",
    "../..",
    "./",
    "é/scalar",
    "[]",
    "[:]",
    "x" * 20_000,
    "9999999999_cat_0.jpg",
]
ODD_JSON = [
    "null",
    "true",
    "-1",
    "1e999",
    "9" * 30,
    '"\\ud800"',
    '["\\ud800"]',
    "[[]]",
    '{"eq": []}',
    '{"lt": null}',
    '{"in": [1e999, "\\ud800"]}',
    '{"eq": ' + "9" * 400 + "}",
]
SAMPLES = {
    "train_id": '"./x"',
    "labels": "[]",
    "sorted_name": '"confidence"',
    "limit": "1",
    "offset": "0",
    "prediction_types": "[]",
}
QUERIES = {
    "datavisual/train-jobs": {"offset": 0, "limit": 1, "train_id": ""},
    "datavisual/plugins": {"train_id": "./a", "manual_update": "true"},
    "datavisual/single-job": {"train_id": "./a", "plugin_name": "scalar"},
    "datavisual/scalar/metadata": {"train_id": "./a", "tag": "loss/scalar"},
    "datavisual/scalars": {"train_id": "./a", "tag": "loss/scalar"},
    "datavisual/histograms": {"train_id": "./a", "tag": "w/histogram"},
    "datavisual/image/metadata": {"train_id": "./a", "tag": "input/image"},
    "datavisual/image/single-image": {"train_id": "./a", "tag": "input/image", "step": 1},
    "datavisual/tensors": {"train_id": "./a", "tag": "overflow/tensor", "detail": "data", "step": 1, "dims": "[0,0]"},
    "datasets/dataset_graph": {"train_id": "./a"},
    "explainer/explain-jobs": {"offset": 0, "limit": 1},
    "explainer/explain-job": {"train_id": "./x"},
    "explainer/evaluation": {"train_id": "./x"},
    "explainer/image": {"train_id": "./x", "path": "2_sea_lion_0.jpg", "type": "outcome"},
}
BODIES = {
    "POST datavisual/train-job-caches": {"train_ids": '["./a"]'},
    "POST lineagemgr/lineages": {
        "loss": "{}",
        "metric/Accuracy": "{}",
        "sorted_name": '"loss"',
        "lineage_type": "{}",
        "offset": "0",
    },
    "PUT lineagemgr/lineages?train_id=./a": {"tag": "1", "remark": '""'},
    "POST explainer/saliency": SAMPLES | {"explainers": "[]"},
    "POST explainer/hoc": SAMPLES | {"drop_empty": "false"},
}


def test_no_query_value_gives_a_500(client):
    for path, query in QUERIES.items():
        assert client.api.get(f"{PREFIX}/{path}", params=query).status_code == 200, path
        for name, odd in itertools.product(query, ODD):
            answer = client.api.get(f"{PREFIX}/{path}", params=query | {name: odd})
            assert answer.status_code in (200, 400), (path, name, odd[:20])


def test_no_body_gives_a_500(client):
    def text(fields):
        return "{" + ",".join(f'"{name}": {given}' for name, given in fields.items()) + "}"

    for route, body in BODIES.items():
        method, path = route.split()
        assert client.api.request(method, f"{PREFIX}/{path}", content=text(body)).status_code == 200, route
        odd_bodies = [text(body | {name: odd}) for name, odd in itertools.product(body, ODD_JSON)]
        for content in [*odd_bodies, *ODD_JSON, '{"metric/\\ud800": {}}', "{", "[" * 100_000, b"\xff"]:
            answer = client.api.request(method, f"{PREFIX}/{path}", content=content)
            assert answer.status_code in (200, 400), (route, content[:200])
