import pytest

from samples.tables import columns, derived
from tracelens import Kind, RecordingDraft
from tracelens.derive.pipeline import STEPS
from tracelens.model.tables import SCHEMAS


def timeline():
    """All that a new format has to give."""
    spans = columns(
        "lane name category start_ns duration_ns",
        (1, "ncclDevKernel_AllReduce_Sum", "kernel", 150, 30),
        (1, "my_exchange", "kernel", 120, 20),
        (0, "ProfilerStep#7", "user_annotation", 0, 100),
        (0, "aten::mm", "cpu_op", 10, 20),
        (0, "launch", "cuda_runtime", 15, 5),
        (0, "launch", "cuda_runtime", 40, 5),
    )
    return {
        "lanes": columns("process thread pid tid", ("host", "main", "1", "1"), ("GPU 0", "stream 7", "0", "7")),
        "spans": spans,
        "span_correlations": {"span": [0, 1, 4, 5], "correlation": [2, 1, 1, 2]},
    }


def test_a_bare_timeline_gets_kinds_launches_steps_and_collectives():
    tables = derived(RecordingDraft(tables=timeline()))
    assert tables["kernels"].select(["type", "kind", "step"]).to_pylist() == [
        {"type": "ncclDevKernel_AllReduce_Sum", "kind": Kind.COMMUNICATION, "step": 7},
        {"type": "aten::mm", "kind": Kind.COMPUTE, "step": 7},
    ]
    assert tables["collectives"]["sequence"].to_pylist() == ["AllReduce 1/1"]
    (step,) = tables["steps"].to_pylist()
    assert (step["marked_ns"], step["compute_ns"], step["communication_ns"]) == (100, 20, 30)
    assert "span_correlations" not in tables


def test_the_users_patterns_hold_for_any_format():
    tables = derived(RecordingDraft(tables=timeline()), collective_patterns=("^my_",))
    assert tables["device_time"]["communication_ns"].to_pylist() == [50]


def test_what_a_loader_gives_itself_is_kept():
    own = {"kernel_totals": columns("name kind count total_ns", ("all", Kind.COMPUTE, 9, 99))}
    assert derived(RecordingDraft(tables=timeline() | own))["kernel_totals"]["total_ns"].to_pylist() == [99]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.run.__name__)
def test_a_step_declares_tables_that_exist(step):
    assert {*step.needs, *step.gives, *step.amends} <= SCHEMAS.keys()
