"""No value of any parameter gives a 500."""

import json
import random

from samples import mindspore as ms

ODD = [
    "",
    "x",
    "-1",
    "0",
    "1",
    "2",
    "99",
    "1.5",
    "9" * 30,
    "-" + "9" * 30,
    "9" * 5000,
    "(",
    "\0",
    "٣",
    "..",
    "/",
    "nan",
]
ODD_JSON = [*ODD, None, True, -1, 0, 1, 3, 10**30, 1.5, float("inf"), float("nan"), "\ud800", [], {}, [[]], {"a": {}}]
COLUMNS = ["op_id", "children_id", "op_info", "op_type", "band_width", "wait_cost", "stage", "MFLOPs(10^6 cube)"]
FILTERS = ["step_id", "stage_id", "src_rank", "link_type", "start_step", "end_step", "is_display_detail", *COLUMNS]
FILTERS += ["step_filter", "dispaly_op_type"]
GOOD = {"train_id": "run", "dir": "run", "profile": "profiler", "device_id": "0", "op_id": "1", "graph_id": "1"}
GOOD |= {"device_type": "ascend"}
GOOD_BODY = {"op_type": "aicpu_type", "dir": "run"}
TYPES = {"graph": "1", "target-time-info": "tail", "queue_info": "get_next", "minddata_op": "device_queue"}


def odd_body(chance):
    def odd():
        return chance.choice(ODD_JSON)

    condition = chance.choice([odd(), {chance.choice(["in", "not_in", "partial_match_str_in"]): [odd()]}])
    table = {"op_type": chance.choice(["aicore_detail", "gpu_op_type_info"]), "dir": "run", "device_type": "gpu"}
    parts = [
        {"filter_condition": {chance.choice(FILTERS): condition}},
        {"sort_condition": {"name": chance.choice([odd(), *COLUMNS])}},
        {"group_condition": {chance.choice(["limit", "offset"]): odd()}},
        {chance.choice(["filter_condition", "sort_condition", "group_condition", "device_id", "op_type"]): odd()},
    ]
    return chance.choice([odd(), *(table | part for part in parts)])


def test_no_value_gives_a_server_error(tmp_path, open_api):
    ms.profile(
        tmp_path / "run", ms.ascend(), ms.strategy(0), ms.only(ms.ascend(1), "hccl"), ms.only(ms.ascend(2), "minddata")
    )
    client = open_api(tmp_path)
    chance = random.Random(0)
    paths = {path: item for path, item in client.get("/openapi.json").json()["paths"].items() if "/profile/" in path}
    assert len(paths) == 34
    for path, item in paths.items():
        ((method, operation),) = item.items()
        query = GOOD | {"type": TYPES.get(path.rpartition("/")[2], "")}
        assert client.request(method, path, params=query, json=GOOD_BODY).status_code == 200, path
        names = [parameter["name"] for parameter in operation.get("parameters", [])]
        requests = [(query | {name: value}, {}) for name in names for value in chance.sample(ODD, 5)]
        requests += [(query, odd_body(chance)) for _ in range(50 if method == "post" else 0)]
        for parameters, body in requests:
            headers = {"content-type": "application/json"}
            response = client.request(method, path, params=parameters, content=json.dumps(body), headers=headers)
            assert response.status_code in (200, 400), (path, parameters, body)
            assert response.status_code == 200 or set(response.json()) == {"error_code", "error_msg"}
