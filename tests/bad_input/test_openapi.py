"""Schemathesis over every operation, with names and ids that exist, so that requests get past 404."""

import itertools
import os
import re
from collections import defaultdict
from pathlib import Path

import httpx
import jsonschema_rs
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.errors import InvalidSchema
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from commands import eventually
from samples import ascend_stand_in, dumps, gate, mindspore, traces
from tracelens.tasks.demo.runs import write_demo_runs

# For a longer search, over any folder of runs.
RUNS, EXAMPLES = os.environ.get("FUZZ_RUNS"), int(os.environ.get("FUZZ_EXAMPLES", "8"))
# A regular expression for the operations to try.
ONLY = os.environ.get("FUZZ_ONLY", "")
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
RUN_PARAMETERS = {"run_id", "run", "other_run", "baseline", "candidate", "left", "right", "train_id"}
# The list that tells a run's real values, and the parameters that each of its fields fills.
LISTS = {
    "dumps": {"id": ["id", "other_id"]},
    "charts/files": {"file": ["file"]},
    "explanations/samples": {"id": ["sample"]},
    "model-graph/search": {"name": ["name"]},
    "timeline/counters": {"name": ["name"], "lane": ["lane"]},
    "timeline/search": {"id": ["id"]},
    "steps": {"step": ["step"], "rank": ["rank", "device_id"]},
}
OTHER_VALUES = {
    "name": ["main"],
    "sql": ["SELECT * FROM spans LIMIT 3"],
    "plugin_name": ["scalar", "image"],
    "device_type": ["ascend"],
    "type": ["get_next", "device_queue", "tail"],
    **{name: [0, 1] for name in ("op_id", "graph_id", "node_id")},
}
# Members without which these routes refuse every body.
BODIES = {
    "/saliency": "train_id",
    "/hoc": "train_id",
    "/ops/search": "op_type",
    "/baselines/{name}": "run",
    "/query": "sql",
}
ARCHIVE, NUMBERS = gate.tar(gate.steady()), itertools.count()
HIDDEN_CRASH = re.compile(rb'"code":"(rule_failed|loader_failed|worker_crashed)"')


def real_values(client, run):
    values = defaultdict(list, {name: [run["id"]] for name in RUN_PARAMETERS})
    values.update(
        train_id=[f"./{run['name']}"], dir=[f"./{run['name']}"], profile=["profiler"], op_type=["aicore_type"]
    )
    tags = client.get(f"/api/v1/runs/{run['id']}/summaries").json().get("items", [])
    by_kind = {item["kind"]: item["tag"] for item in tags}
    values.update(tag=list(by_kind.values()), suffixed_tag=[f"{tag}/{kind}" for kind, tag in by_kind.items()])
    for route, fields in LISTS.items():
        items = client.get(f"/api/v1/runs/{run['id']}/{route}", params={"limit": 30}).json().get("items", [])
        for field, names in fields.items():
            for name in names:
                values[name] += [item[field] for item in items if item.get(field) is not None]
    own = {name: list(dict.fromkeys(found))[:5] for name, found in values.items() if found}
    return {"step": [-1], "device_id": [0], "label": ["job=a"]} | OTHER_VALUES | own


def plain_requests(operation, values):
    """Requests with only the parameters that the operation cannot do without."""
    if "mindinsight" in operation.path:
        values = values | {"tag": values.get("suffixed_tag", [])}
    choices = {}
    for parameter in operation.definition.raw.get("parameters", []):
        name = parameter["name"]
        # MindInsight's own error codes need some to be optional in the schema.
        is_required = parameter.get("required") or parameter.get("description", "").startswith("Required")
        if is_required or name in ("train_id", "graph_id", "node_id"):
            choices[parameter["in"], name] = parameter["schema"].get("enum") or values.get(name) or ["none"]
    for chosen in itertools.islice(itertools.product(*choices.values()), 5):
        parts = {"path": {}, "query": {}}
        for (place, name), value in zip(choices, chosen, strict=True):
            parts[place][name] = value
        yield parts | {"body": {name: values[name][0] for end, name in BODIES.items() if operation.path.endswith(end)}}


def upload(client):
    name = f"upload-{next(NUMBERS)}"
    return gate.post(client, name, ARCHIVE).raise_for_status().json()["id"]


def baseline(client):
    return client.put("/api/v1/baselines/spare", json={"run": "counters"}).raise_for_status().json()["name"]


def conversion(client):
    url = client.post("/api/v1/runs/ascend-dump/dumps/conversions").raise_for_status().headers["location"]
    job = eventually(lambda: (job := client.get(url).json())["status"] in ("succeeded", "failed") and job)
    return job["id"]


def new_upload(client):
    return {"query": {"name": f"upload-{next(NUMBERS)}"}, "content": ARCHIVE}


def explainer_picture(client):
    body = {"train_id": "./synthetic-explanations"}
    link = client.post("/v1/mindinsight/explainer/saliency", json=body).json()["samples"][0]["image"]
    return {"query": dict(httpx.URL(link).params)}


def of_run(run_id, *queries):
    return [lambda client, query=query: {"path": {"run_id": run_id}, "query": query} for query in queries]


# Operations that need something made first, or that use it up. Each function gives one request that succeeds.
PREPARED = {
    "upload_run": [new_upload, lambda client: {"query": {"name": upload(client)}, "content": ARCHIVE}],
    "delete_run": [lambda client: {"path": {"run_id": upload(client)}}],
    "rename_run": [lambda client: {"path": {"run_id": upload(client)}, "body": {"name": f"renamed-{next(NUMBERS)}"}}],
    "delete_baseline": [lambda client: {"path": {"name": baseline(client)}}],
    "mindinsight_dynamic_shapes": [lambda client: {"body": {"dir": "./strategy", "device_type": "ascend"}}],
    # Made-up text never parses as one of these, so the other parameters would not be tried with them.
    "get_what_if": of_run("synthetic-gpu-slow-rank", {}, {"scale": "*gemm*@0-2=0.5"}, {"like_peers": 2}),
    "get_watchpoints": of_run("synthetic-dump-overflow", {}, {"watch": "tensor_too_large,max_gt=8"}),
    "mindinsight_explainer_image": [explainer_picture],
    **{
        name: [lambda client: {"path": {"job_id": conversion(client)}}]
        for name in ("get_job", "download_dump_conversion", "delete_dump_conversion")
    },
}


def validate(case, response):
    assert not HIDDEN_CRASH.search(response.content), "an exception was logged"
    try:
        case.validate_response(response, checks=CHECKS)
    except InvalidSchema:
        # Schemathesis rewrites the schema of a tuple in the form of an older draft, which it then refuses.
        described = case.operation.definition.raw["responses"][str(response.status_code)]["content"]["application/json"]
        schema = described["schema"] | {"components": case.operation.schema.raw_schema["components"]}
        assert not [str(error) for error in jsonschema_rs.Draft202012Validator(schema).iter_errors(response.json())]


class Trial:
    """The requests for one operation. Every answer is held to the schema."""

    def __init__(self, client, operation):
        self.client, self.operation, self.described = client, operation, operation.definition.raw
        self.statuses, self.failure = set(), None

    def unseen_successes(self):
        return {int(status) for status in self.described["responses"] if status.startswith("2")} - self.statuses

    def send(self, case, request):
        response = self.client.send(request)
        self.statuses.add(response.status_code)
        try:
            validate(case, response)
        except (AssertionError, FailureGroup) as failure:
            causes = [str(cause)[:500] for cause in getattr(failure, "exceptions", [failure])]
            self.failure = f"{request.method} {request.url} {request.read()[:200]} {causes}"
        return response

    def is_answered(self, real):
        body = real["body"] if "requestBody" in self.described else None
        url = self.operation.path.format(**real["path"])
        request = self.client.build_request(
            self.operation.method, url, params=real["query"], json=body, content=real.get("content")
        )
        return self.send(self.operation.Case(path_parameters=real["path"]), request).is_success

    def answerable(self, runs):
        """Requests that this operation answers; failing that, any."""
        makers = [] if RUNS else PREPARED.get(self.described["operationId"], [])
        requests = [{"path": {}, "query": {}, "body": {}} | make(self.client) for make in makers]
        requests = requests or [request for values in runs for request in plain_requests(self.operation, values)]
        return list(itertools.islice(filter(self.is_answered, requests), EXAMPLES // 2)) or requests

    def vary(self, requests):
        cases = st.one_of([self.operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        @given(cases, st.randoms(use_true_random=False))
        def check(case, random):
            real = random.choice(requests)
            # With every parameter made up, nearly every request would be refused.
            kept = {name: value for name, value in (case.query or {}).items() if random.random() < 0.6}
            case.query, case.path_parameters = kept | real["query"], (case.path_parameters or {}) | real["path"]
            sent = case.as_transport_kwargs(base_url="http://127.0.0.1")
            content = real["content"] if "content" in real and random.random() < 0.6 else sent.get("data")
            body = {"content": content} if isinstance(content, bytes | str) else {"json": sent.get("json")}
            if isinstance(body.get("json"), dict):
                body["json"] |= real["body"]
            try:
                request = self.client.build_request(sent["method"], sent["url"], params=sent["params"], **body)
            except (httpx.InvalidURL, ValueError, TypeError):
                return
            self.send(case, request)

        check()


def write_runs(root):
    """The demo runs, and what they lack."""
    write_demo_runs(root)
    traces.write_trace(root / "counters" / "trace.json", traces.ONE_STEP)
    ascend_stand_in.raw_folder(root / "raw")
    mindspore.profile(root / "strategy", mindspore.strategy(0), mindspore.strategy(1))
    dumps.write_dump(root / "ascend-dump", "Add.a", [dumps.blocked(dumps.numbered(2, 3), "FRACTAL_NZ")])
    return root


def test_every_operation_succeeds_and_no_answer_is_a_server_error_or_outside_its_schema(
    tmp_path, open_api, monkeypatch
):
    monkeypatch.setenv("PATH", f"{ascend_stand_in.install(tmp_path / 'cann')}{os.pathsep}{os.defpath}")
    monkeypatch.delenv("ASCEND_TOOLKIT_HOME", raising=False)
    client = open_api(Path(RUNS) if RUNS else write_runs(tmp_path / "runs"), reload_interval_s=0, workers=1)
    runs = [real_values(client, run) for run in client.get("/api/v1/runs", params={"limit": 1000}).json()["items"]]
    client.put("/api/v1/baselines/main", json={"run": runs[0]["run_id"][0]})
    document = client.get("/openapi.json").json()
    trials = [Trial(client, result.ok()) for result in schemathesis.openapi.from_dict(document).get_all_operations()]
    assert len(trials) == sum(map(len, document["paths"].values()))
    trials = [trial for trial in trials if re.search(ONLY, trial.operation.label)]
    for trial in trials:
        trial.vary(trial.answerable(runs))

    assert not (failures := [trial.failure for trial in trials if trial.failure]), "\n".join(failures)
    unseen = {trial.operation.label: trial.unseen_successes() for trial in trials if trial.unseen_successes()}
    assert RUNS or not unseen, f"Give these a run, real values or an entry in PREPARED: {unseen}"
