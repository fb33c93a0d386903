import collections

import pytest

from samples import traces
from samples.snapshots import at, block, entry, segment, write_snapshot
from tracelens.cli.comparison_document import comparison_document, comparison_junit
from tracelens.model.errors import NotComparableError
from tracelens.tasks.demo.memory_snapshot import MIB, MODULE_CALL, RUNS, Allocator, frame


@pytest.fixture
def findings(tmp_path, open_run):
    def findings(snapshot):
        return {each.code: each for each in open_run(write_snapshot(tmp_path / "a.pkl", snapshot)).report().findings}

    return findings


def test_the_demos_failure_names_the_holders_and_the_leak(tmp_path, open_run):
    RUNS[0].write(tmp_path)
    failure, leak = open_run(tmp_path).report().findings
    assert (failure.code, failure.severity, failure.evidence["requested_bytes"]) == (
        "out_of_memory",
        "error",
        384 * MIB,
    )
    assert "The largest holders: metrics.py:18 in remember (5.25 GiB)" in failure.message
    assert (leak.code, leak.evidence["frame"]) == ("memory_growth", "/job/metrics.py:18 in remember")
    assert (leak.evidence["per_step_bytes"], leak.evidence["piled_up_bytes"]) == (384 * MIB, 14 * 384 * MIB)


def refused(size, segments, *later):
    return {"segments": segments, "device_traces": [[entry("oom", 0, size, at(8), device_free=5), *later]]}


TOUCHING = [[block(10, at(1)), block(40)], [block(30), block(20, at(2))]]


@pytest.mark.parametrize(("size", "is_fragmented"), [(70, True), (71, False)])
def test_fragmentation_is_exactly_when_enough_was_free(findings, size, is_fragmented):
    found = findings(refused(size, [segment(0, *TOUCHING[0]), segment(50, *TOUCHING[1])]))
    assert found["out_of_memory"].evidence["largest_free_block_bytes"] == 40
    assert ("fragmentation" in found) == is_fragmented
    if is_fragmented:
        assert "in pieces of at most 40 B" in found["fragmentation"].message
        assert "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True" in found["fragmentation"].advice


def test_the_state_at_the_failure_is_not_that_at_the_dump(findings):
    segments = [segment(0, block(50), is_expandable=True)]
    later = [entry("free_completed", 0, 10), entry("free_completed", 80, 5), entry("segment_unmap", 50, 50)]
    found = findings(refused(80, segments, *later))
    evidence = found["out_of_memory"].evidence
    assert [evidence[f"{key}_bytes"] for key in ("allocated", "reserved", "largest_free_block")] == [15, 100, 70]
    assert "already has expandable_segments" in found["fragmentation"].advice


def test_a_failure_that_the_program_survived_is_a_warning(findings):
    later = [entry(action, 0, 10) for _ in range(20) for action in ("alloc", "free_completed")]
    failure = findings(refused(999, [segment(0, block(50))], *later))["out_of_memory"]
    assert (failure.severity, failure.message.endswith("went on.")) == ("warning", True)


def test_a_refusal_in_a_trace_is_no_allocation(tmp_path, open_run):
    events = [
        traces.span("train.py(5): step", 0, 50, "python_function"),
        traces.span("torch/nn/functional.py(9): linear", 1, 8, "python_function"),
        traces.span("model.py(12): head", 20, 9, "python_function"),
        traces.memory(5, 512, 512, reserved=4096),
        traces.memory(25, 2048, 512, address=7, reserved=4096) | {"name": "[OutOfMemory]"},
    ]
    run = open_run(traces.write_trace(tmp_path / "trace.json", events))
    failure, fragments = (finding.message for finding in run.report().findings)
    assert failure == (
        "CUDA:0 of rank 0 ran out of memory: 2.00 KiB was asked for at model.py:12 in head. 512 B was in use, "
        "4.00 KiB reserved. The largest holders: train.py:5 in step (512 B)."
    )
    assert fragments.endswith("that was refused, but in pieces.")
    assert run.analyse("memory/allocations").total == 1


def test_without_stacks_owners_are_operators(tmp_path, open_run):
    owners = open_run(traces.write_trace(tmp_path / "trace.json", traces.ONE_STEP)).analyse("memory/owners")
    assert [(each.frame, each.operator, each.bytes) for each in owners.items] == [(None, "aten::linear", 512)]
    assert (owners.has_stacks, owners.untracked_bytes) == (False, 1000)


def training(steps, keep=0, layers=6, ends_in_forward=False):
    """Each step keeps its output, up to `keep` of them."""
    allocator, kept = Allocator(capacity=2**40), collections.deque()
    for step in range(steps):
        allocator.free(allocator.allocate(MIB, at(10)))
        activations = []
        for _ in range(layers):
            activations.append(allocator.allocate(8 * MIB, [frame("m.py", 1, "layer"), MODULE_CALL, *at(11)[2:]]))
            allocator.free(allocator.allocate(MIB, [frame("m.py", 2, "layer"), MODULE_CALL, *at(11)[2:]]))
        if ends_in_forward and step == steps - 1:
            break
        kept.append(allocator.allocate(2 * MIB, at(12)[2:]))
        allocator.free(*activations)
        if len(kept) > keep:
            allocator.free(kept.popleft())
    return allocator, kept


@pytest.mark.parametrize(
    "options",
    [{"steps": 8}, {"steps": 8, "keep": 5}, {"steps": 1, "layers": 30, "ends_in_forward": True}],
    ids=["steady", "bounded-cache", "activations"],
)
def test_what_is_no_leak(findings, options):
    assert findings(training(**options)[0].snapshot()) == {}


def test_a_leak_that_was_freed_before_the_dump(findings):
    allocator, kept = training(steps=8, keep=99)
    allocator.free(*kept)
    assert findings(allocator.snapshot())["memory_growth"].evidence["frame"] == "/job/train.py:12 in train"


@pytest.fixture
def compare(tmp_path, open_run):
    def compare(before, after, **options):
        runs = [
            open_run(write_snapshot(tmp_path / side / "rank0.pkl", each).parent)
            for side, each in [("a", before), ("b", after)]
        ]
        return runs[1].compare(runs[0], **options)

    return compare


def holding(sizes, file="/job/train.py"):
    return {"segments": [segment(0, *(block(size * MIB, at(line, file=file)) for line, size in sizes.items()))]}


def test_owners_that_grew_are_found_although_their_lines_moved(compare):
    result = compare(holding({10: 5, 11: 7, 12: 9}), holding({11: 5, 12: 7, 13: 20, 30: 2}, "/ci/train.py"))
    assert [(each.owner, each.baseline_bytes // MIB, each.candidate_bytes // MIB) for each in result.owners] == [
        ("train.py:13 in train", 9, 20),
        ("train.py:30 in train", 0, 2),
    ]
    assert (result.verdict, result.step_time.basis, result.notices[0].code) == ("pass", "not_timed", "no_budget")
    assert "Peak memory went from 21.00 MiB to 34.00 MiB. The owner that grew most is train.py:13" in result.summary
    assert ["0", "train.py:13 in train", "9.00 MiB", "20.00 MiB", "+11.00 MiB"] in [
        row for section in comparison_document(result).sections for row in section.rows
    ]
    assert "step time" not in comparison_junit(result)


@pytest.mark.parametrize(("limit", "verdict"), [("6MiB", "pass"), ("5.9MiB", "regression")])
def test_the_peak_memory_budget_holds_snapshots(compare, limit, verdict):
    assert compare(holding({1: 5}), holding({1: 6}), max_peak_memory=limit).verdict == verdict


def test_a_candidate_that_died_does_not_pass(compare):
    assert compare(holding({1: 5}), refused(999, [segment(0, block(50, at(1)))])).verdict == "regression"


def test_a_candidate_that_lacks_a_rank_does_not_pass(tmp_path, compare):
    write_snapshot(tmp_path / "a/rank1.pkl", holding({1: 5}))
    with pytest.raises(NotComparableError, match="no memory records of rank 1"):
        compare(holding({1: 5}), holding({1: 5}))
