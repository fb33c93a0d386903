import numpy as np
import pytest

from samples import training as t

URL = "/api/v1/runs/x/explanations"


@pytest.fixture
def api(tmp_path, open_api):
    t.write_explanations(tmp_path / "x")
    t.write(t.ms_path(tmp_path / "x", -5, "explain"), t.explain(t.nested(7, t.nested(1, "older"))))
    return open_api(tmp_path)


def test_the_job_and_its_scores(api):
    job = api.get(URL).json()
    counts = [
        (each["label"], each["sample_count"], each["saliency_sample_count"], each["occlusion_sample_count"])
        for each in job["classes"]
    ]
    assert (counts, job["explainers"]) == ([("cat", 2, 2, 0), ("sea_lion", 2, 1, 1)], ["Grad", "CAM"])
    assert [(each["run"], each["sample_count"]) for each in api.get("/api/v1/explanations").json()["items"]] == [
        ("x", 3)
    ]
    score = {"explainer": "CAM", "metric": "Faith", "score": 0.5, "by_label": {"cat": 0.25, "sea_lion": "NaN"}}
    assert api.get(f"{URL}/scores").json()["items"] == [score]


def test_samples_by_label_and_prediction_type(api):
    wanted = {
        "": [0, 1, 2],
        "label=sea_lion": [1, 2],
        "prediction_type=FN": [1],
        "prediction_type=TP": [0, 2],
        "with_occlusion=true": [2],
        "sort=confidence&order=asc": [1, 2, 0],
        "sort=confidence&label=sea_lion&order=asc": [2, 1],
        "sort=confidence&limit=1&offset=1": [1],
    }
    assert {
        query: [each["id"] for each in api.get(f"{URL}/samples?{query}").json()["items"]] for query in wanted
    } == wanted
    for query, explainers in (("explainer=CAM", ["CAM"]), ("", ["Grad", "CAM"])):
        missed, taken = api.get(f"{URL}/samples?{query}").json()["items"][1]["inferences"]
        assert [each["explainer"] for each in missed["saliency_maps"]] == explainers
        assert (missed["prediction_type"], taken["prediction_type"], taken["confidence"]) == ("FN", "FP", 0.75)
    assert api.get(f"{URL}/samples?sort=uncertainty").status_code == 422


def test_the_three_pictures(api):
    def pixels(query):
        return t.pixels_of(api.get(f"{URL}/image?sample=2&{query}").raise_for_status().content)

    assert (pixels("") == t.ORIGINAL).all()
    assert pixels("type=overlay&label=sea_lion")[0].tolist() == [[55, 25, 86, 0], [255, 255, 0, 255]]
    outcome = pixels("type=outcome&label=sea_lion")
    is_kept = np.zeros((8, 8), bool)
    is_kept[1:5, 2:5] = True
    assert (outcome[is_kept] == t.ORIGINAL[is_kept]).all()
    assert (np.ptp(outcome[~is_kept], axis=1) == 0).all()
    missing = ("sample=9", "sample=2&type=overlay&label=cat", "sample=2&type=outcome&label=sea_lion&layer=1")
    assert [api.get(f"{URL}/image?{query}").status_code for query in (*missing, "sample=2&type=overlay")] == [
        404,
        404,
        404,
        422,
    ]


@pytest.mark.parametrize(
    "path",
    [
        "../x-private/secret.png",
        "{root}/x-private/secret.png",
        "_explain_1/link.png",
        "..\\x-private\\secret.png",
        "a\0b",
    ],
)
def test_a_recorded_path_never_leaves_the_run(tmp_path, open_api, path):
    secret = t.write(tmp_path / "x-private/secret.png", b"secret")
    t.write_explanations(tmp_path / "x", path.format(root=tmp_path))
    (tmp_path / "x/_explain_1/link.png").symlink_to(secret)
    answer = open_api(tmp_path).get(f"{URL}/image?sample=0")
    assert (answer.status_code, answer.json()["detail"]) == (
        422,
        "The picture's path leads out of the run's folder, and was not followed.",
    )


def test_a_missing_or_damaged_picture_is_a_clear_error(tmp_path, api):
    (tmp_path / "x/_explain_1/0.png").unlink()
    t.write(tmp_path / "x/_explain_1/heat0.png", t.picture(t.ORIGINAL)[:50])
    assert (
        api.get(f"{URL}/image?sample=0").json()["detail"] == "The picture _explain_1/0.png is not in the run's folder."
    )
    assert "damaged" in api.get(f"{URL}/image?sample=0&type=overlay&label=cat").json()["detail"]
