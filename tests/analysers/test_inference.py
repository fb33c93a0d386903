import pytest

from samples.servers import served, vllm_mark
from samples.traces import span, step, write_trace
from tracelens.model.errors import NotComparableError
from tracelens.model.vocabulary.inference import served_batch

MS = 10**6


@pytest.fixture
def traced(tmp_path_factory, open_run):
    return lambda events: open_run(write_trace(tmp_path_factory.mktemp("run") / "a.json", events))


def prefill(tokens, length_ms):
    return vllm_mark(tokens, 0), length_ms


def decode(tokens, length_ms):
    return vllm_mark(0, tokens), length_ms


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        ("execute_context_1(888_788544)_generation_0(0)", ("prefill", 888)),
        ("execute_context_2(6144)_generation_3(3)", ("mixed", 6147)),
        ("execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk32785sqsq32sqsk32785)", ("decode", 32)),
        ("execute_context_0(0)_generation_0(0)", (None, 0)),
        ("step[EXTEND bs=2 toks=1024]", ("prefill", 1024)),
        ("step[DECODE bs=32 graph=True]", ("decode", 32)),
        ("step[MIXED bs=5]", ("mixed", None)),
        ("step[TARGET_VERIFY bs=4]", (None, None)),
        ("execute_model", None),
        ("step[3]", None),
    ],
)
def test_a_mark_gives_phase_and_tokens(name, batch):
    assert served_batch(name) == batch


def test_each_phase_has_its_own_time_and_rate(traced):
    steps = [decode(8, 8), prefill(1000, 100), *[decode(8, 8)] * 4, (vllm_mark(0, 0), 1), prefill(3000, 300)]
    result = traced(served(steps, pause_ms=2)).report()
    assert (result.step_time.phase, result.step_time.median_ns) == ("decode", 10 * MS)
    phases = [(item.phase, item.steps, item.tokens_per_s) for item in result.step_time.by_phase]
    # A decode step waits for the scheduler; a prefill step may have waited for its request.
    assert phases == [("decode", 4, 800), ("prefill", 2, 10_000)]
    assert [item.is_stub for item in result.ranks[0].steps].count(True) == 1


def test_a_mark_inside_another_is_the_same_step(traced):
    events = served([decode(8, 10), decode(9, 10)])
    inner = [span("step[DECODE bs=8]", start, 9000, "user_annotation") for start in (0.5, 10_000.5)]

    def steps(more):
        return [(item.step, item.tokens) for item in traced(events + more).analyse("steps").items]

    assert steps(inner) == [(1, 8), (2, 9)]
    assert steps([step(41, 0, 10_000), step(42, 10_000, 10_000)]) == [(41, 8), (42, 9)]
    assert steps([step(7, 0, 20_000)]) == [(1, 8), (2, 9)]


def test_another_mix_of_steps_is_no_regression(traced):
    before = traced(served([prefill(500, 50), *[decode(8, 10)] * 12, *[decode(64, 20)] * 2]))
    after = traced(served([*[prefill(505, 50)] * 9, prefill(4000, 400), decode(8, 10), *[decode(64, 20)] * 6]))
    result = after.compare(before)
    assert (result.verdict, [(item.phase, item.change) for item in result.by_phase]) == (
        "pass",
        [("decode", 0), ("prefill", 0)],
    )
    assert "steps_unlike" in [notice.code for notice in result.notices]


def test_any_phase_can_fail_the_gate(traced):
    before, after = (traced(served([*[decode(8, 10)] * 20, *[prefill(500, ms)] * 6])) for ms in (50, 65))
    result = after.compare(before)
    assert result.summary.startswith("A prefill step takes 30.0% longer")
    assert (result.verdict, result.causes[0].name, result.by_operator[0].delta_ns_per_step) == (
        "regression",
        "gemm",
        15 * MS,
    )


def test_without_like_steps_there_is_no_verdict(traced):
    with pytest.raises(NotComparableError, match="prefill steps of 500 tokens, and the candidate prefill steps of 900"):
        traced(served([prefill(900, 90)])).compare(traced(served([prefill(500, 50)])))
