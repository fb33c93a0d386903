import math

import numpy as np
import pytest

from samples import graphs as g
from tracelens.analysers.training.importance import ranked


def test_parameters_are_ranked_with_their_uncertainty(tmp_path, open_api):
    api = open_api(g.write_sweep(tmp_path))
    found = api.get("/api/v1/lineage/importance").json()
    assert [target["field"] for target in found["items"]] == ["metric/Accuracy", "loss"]
    assert (found["runs"], found["not_numeric"]) == (6, ["user_defined/owner"])
    rate, batch, epochs, warmup = found["items"][0]["parameters"]
    truth = np.corrcoef(range(6), [0.9, 0.81, 0.7, 0.62, 0.5, 0.4])[0, 1]
    assert (rate["field"], rate["correlation"], rate["rests_on_one_run"]) == (
        "learning_rate",
        pytest.approx(truth),
        False,
    )
    assert rate["interval"] == pytest.approx(np.tanh(np.arctanh(truth) + np.array([-1.96, 1.96]) / 3**0.5))
    assert batch["interval"][0] < 0 < batch["interval"][1]
    assert [(each["importance"], each["problem"]) for each in (epochs, warmup)] == [
        (None, "no_variation"),
        (None, "too_few_runs"),
    ]
    three = api.get("/api/v1/lineage/importance", params={"where": "learning_rate lt 0.4"}).json()
    assert (three["runs"], three["items"][0]["parameters"][0]["interval"]) == (3, [-1, 1])


def test_a_run_that_went_to_nan_is_left_out_and_counted(tmp_path, open_api):
    api = open_api(g.write_sweep(tmp_path, (0.9, 0.8, 0.7, math.nan)))
    loss = api.get("/api/v1/lineage/importance").json()["items"][1]
    assert (loss["non_finite_runs"], loss["parameters"][0]["runs"]) == (1, 3)


@pytest.mark.parametrize("diverged", [50, 1e300])
def test_one_diverged_run_is_no_trend(diverged):
    (found,) = ranked({"learning_rate": [1, 2, 3, 4, 5, 100]}, [1, 3, 2, 3, 1, diverged])
    assert (found.importance, found.rests_on_one_run) == (pytest.approx(1, abs=0.01), True)
