import itertools

from samples import training as t

ODD = ["", "-1", str(2**53 - 1), "9" * 30, "nan", "-1.7e308", "\0", "é" * 3000]
STEPS = {"start_step": 0, "end_step": 9}
QUERIES = {
    "runs/a/summaries": {"kind": "scalar", "search": "", "offset": 0},
    "runs/a/scalars": {"tag": "w", "max_points": 1, **STEPS},
    "runs/a/histograms": {"tag": "w", "min": -1, "max": 1.7e308, "bins": 2, "max_steps": 1, **STEPS},
    "runs/a/images/content": {"tag": "w", "step": 1, "index": 0},
    "runs/a/tensors/statistics": {"tag": "w", "offset": 0, **STEPS},
    "runs/a/tensors/diff": {"tag": "w", "other_tag": "w", "other_step": 1, "dims": "[:]", "tolerance": 0},
    "runs/a/charts": {"file": "a.log", "sample": 1, "max_curves": 1},
    "runs/a/explanations/samples": {"label": "cat", "explainer": "CAM", "offset": 0},
    "runs/a/explanations/image": {"sample": 2, "type": "outcome", "label": "sea_lion", "layer": 0},
    "scalars.csv": {"run": "a", "tag": "w", "max_points": 0, **STEPS},
    "tensors/diff": {"run": "a", "other_run": "a", "tag": "w"},
    "lineage": {"where": "loss lt 1", "sort": "loss", "offset": 0},
}


def test_any_value_gets_an_answer_or_a_problem(tmp_path, open_api):
    folder = t.write_explanations(t.write_lineages(tmp_path) / "a")
    values = t.ms_scalar("w", 1), t.ms_histogram("w", [1, 2]), t.image("w", b"x"), t.ms_tensor("w", [1])
    t.write(t.ms_path(folder), t.event(1, *values), t.event(2, *values))
    t.write(folder / "a.log", b"1\n2\n")
    api = open_api(tmp_path)
    for path, query in QUERIES.items():
        assert api.get(f"/api/v1/{path}", params=query).status_code == 200, path
        for name, odd in itertools.product(query, ODD):
            answer = api.get(f"/api/v1/{path}", params=query | {name: odd})
            assert answer.status_code in (200, 404, 422), (path, name, odd[:20])
