import json

from commands import cli
from samples.loops import unmarked
from samples.traces import kernel, launch, operator, step, write_trace

MS = 10**6
SMALL, LARGE = ([8, 8], [8, 8]), ([64, 8], [8, 8])


def write_job(path, vendor, large_ms, world_size=1, steps=6):
    """A small and a large product in each step, and one kernel that was launched before the recording."""
    events = [kernel(f"{vendor}_earlier", 0, 5)]
    for number in range(steps):
        now = 10 + number * (large_ms + 3) * 1000
        events.append(step(number, now, (large_ms + 3) * 1000))
        for place, (shapes, start, length) in enumerate([(SMALL, 0, 2000), (LARGE, 2000, large_ms * 1000)]):
            correlation = 2 * number + place + 1
            events += [
                operator("aten::mm", now + 10 * place + 1, 5, *shapes),
                launch(now + 10 * place + 2, correlation),
            ]
            events.append(kernel(f"{vendor}_gemm_{place}", now + 50 + start, length, correlation=correlation))
    return write_trace(path, events, rank=0, distributedInfo={"world_size": world_size})


def test_kernels_of_another_vendor_are_compared_by_operator_and_shape(tmp_path, open_run):
    before, after = write_job(tmp_path / "a.json", "Cijk", 10), write_job(tmp_path / "b.json", "sm90", 16, steps=9)
    result = open_run(after).compare(open_run(before))
    (row,) = result.by_operator
    assert (row.name, row.baseline_ns, row.candidate_ns, row.candidate_kernels) == ("aten::mm", 12 * MS, 18 * MS, 2)
    assert [(shape.input_shapes, shape.delta_ns_per_step) for shape in row.shapes] == [
        ("64,8;8,8", 6 * MS),
        ("8,8;8,8", 0),
    ]
    assert [(cause.name, cause.delta_ns_per_step) for cause in result.causes] == [("aten::mm", 6 * MS)]


def test_differences_say_what_they_time(tmp_path, open_run):
    marked = open_run(write_job(tmp_path / "marked.json", "sm90", 10))
    repeating, short = (open_run(write_trace(tmp_path / f"{n}.json", unmarked(n))) for n in (5, 2))
    found = repeating.differences(marked)
    assert (found.per, found.by_operator[0].candidate_ns, found.notices[0].code) == ("step", 10 * MS, "steps_inferred")
    found = short.differences(marked)
    assert (found.per, found.by_operator[0].baseline_ns) == ("recording", 72 * MS)


def test_without_a_verdict_the_differences_are_still_shown(tmp_path, open_api):
    before = write_job(tmp_path / "small" / "a.json", "sm90", 10, world_size=2)
    after = write_job(tmp_path / "large" / "a.json", "sm90", 16, world_size=8)
    done = cli("compare", before, after, "--format", "json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["verdict"], found["by_operator"][0]["delta_ns_per_step"]) == (2, None, 6 * MS)
    assert found["summary"] == "The baseline is a job of 2 ranks, and the candidate one of 8."
    text = cli("compare", before, after)
    assert (text.returncode, "No verdict" in text.stdout, "[64,8] [8,8]" in text.stdout) == (2, True, True)
    api, query = open_api(tmp_path), {"baseline": "small", "candidate": "large"}
    assert api.get("/api/v1/comparisons", params=query).status_code == 422
    assert api.get("/api/v1/differences", params=query).json()["by_operator"] == found["by_operator"]
