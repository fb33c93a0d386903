import pytest

from samples import training as t


@pytest.fixture
def api(tmp_path, open_api):
    return open_api(t.write_lineages(tmp_path))


def names(api, *where, **query):
    return "".join(row["run"] for row in api.get("/api/v1/lineage", params={"where": where, **query}).json()["items"])


def test_one_runs_lineage(api):
    found = api.get("/api/v1/runs/a/lineage").json()
    wanted = {"learning_rate": 0.05, "model_path": "/ckpt/a.ckpt", "test_dataset_count": 192, "device_num": None}
    assert wanted.items() <= found.items()
    assert (found["metric"], found["user_defined"]) == ({"Accuracy": 0.8}, {"owner": "vision", "dropout": 0.25})
    source = {"op_type": "Mnist", "usage": None, "children": []}
    assert found["dataset_graph"] == {"op_type": "Batch", "batch_size": 32, "children": [source]}
    assert api.get("/api/v1/runs/c/lineage").json()["loss"] == "NaN"


def test_hparams_join_the_table(api):
    found = api.get("/api/v1/runs/d/lineage").json()
    assert (found["learning_rate"], found["batch_size"], found["metric"]) == (0.01, 64, {"Accuracy": 0.75})
    assert found["user_defined"] == {"lr": 0.01, "optimizer": "Lion", "batch_size": 64, "shuffle": 0}


def test_a_new_training_resets_and_an_evaluation_adds(tmp_path, open_run):
    t.write(t.ms_path(tmp_path, 0, "lineage"), t.trained(owner="x"))
    t.write(t.ms_path(tmp_path, 1, "lineage"), t.evaluated(Old=1))
    t.write(t.ms_path(tmp_path, 2, "lineage"), t.trained("Adam"))
    t.write(t.ms_path(tmp_path, 3, "lineage"), t.evaluated(New=[1, float("inf")], **{"\ud800": 1}))
    found = open_run(tmp_path).analyse("lineage").model_dump(mode="json")
    assert (found["optimizer"], found["user_defined"], found["metric"]) == (
        "Adam",
        {},
        {"New": [1, "Infinity"], "?": 1},
    )


def test_conditions_sorting_and_pages(api):
    matches = {
        "learning_rate eq 0.05": "a",
        "learning_rate lt .05": "bd",
        "learning_rate le 0.05": "abd",
        "metric/Accuracy gt 0.8": "b",
        "metric/Accuracy ge 0.8": "ab",
        "metric/Accuracy eq null": "c",
        "loss eq NaN": "c",
        "loss lt 100": "ab",
        "optimizer eq SGD": "ac",
        'optimizer in ["Adam", "Lion"]': "bd",
        'user_defined/owner not_in ["vision"]': "bcd",
        "user_defined/dropout lt 1": "a",
        "user_defined/shuffle eq false": "d",
    }
    assert {where: names(api, where) for where in matches} == matches
    assert names(api, "optimizer eq SGD", "learning_rate gt 0.1") == "c"
    assert [names(api, sort="metric/Accuracy", order=order) for order in ("asc", "desc")] == ["dabc", "badc"]
    assert names(api, sort="batch_size", limit=2, offset=1) == "ac"
    for bad in ("where=colour eq 1", "where=loss<1", "where=loss in 1", "where=loss lt low", "sort=metric"):
        assert api.get(f"/api/v1/lineage?{bad}").status_code == 422, bad


def test_runs_that_share_a_pipeline(api):
    found = api.get("/api/v1/lineage/datasets").json()["items"]
    assert [(each["runs"], each["dataset_graph"]["batch_size"]) for each in found] == [(["a", "c"], 32), (["b"], 16)]


def test_tags_and_remarks_persist_and_a_bad_run_costs_only_itself(tmp_path, open_workspace, open_api):
    open_workspace(t.write_lineages(tmp_path)).run("b").annotate(tag=3, remark="best")
    t.write(t.ms_path(tmp_path / "e", 0, "lineage"), b"this is no lineage file")
    found = open_api(tmp_path).get("/api/v1/lineage?where=tag eq 3").json()
    assert [(row["run"], row["remark"]) for row in found["items"]] == [("b", "best")]
    assert (found["metrics"], [each["run"] for each in found["skipped"]]) == (["Accuracy"], ["e"])
