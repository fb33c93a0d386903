import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tracelens import Kind
from tracelens.model.columns import UNKNOWN, Groups, exact_sum
from tracelens.model.intervals import split_device_time
from tracelens.model.nesting import nest, nest_in_blocks, order_spans
from tracelens.model.units import ranks_in_words

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15)), min_size=1, max_size=25)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(0, 15)), min_size=1, max_size=20))
def test_the_split_equals_counting_ticks(work):
    kinds, starts, durations = np.array(work).T
    compute, communication, copies = (
        {tick for kind, start, length in work if kind == wanted for tick in range(start, start + length)}
        & set(range(5, 45))
        for wanted in (Kind.COMPUTE, Kind.COMMUNICATION, Kind.COPY)
    )
    split = split_device_time(kinds, starts, starts + durations, np.array([5]), np.array([45]))
    assert {name: int(values[0]) for name, values in split.items()} == {
        "window_ns": 40,
        "compute_ns": len(compute),
        "communication_ns": len(communication),
        "overlap_ns": len(compute & communication),
        "exposed_communication_ns": len(communication - compute),
        "exposed_memory_ns": len(copies - compute - communication),
        "idle_ns": 40 - len(compute | communication | copies),
    }


@given(SPANS)
def test_spans_of_one_depth_never_overlap_and_parents_contain_their_children(spans):
    starts, durations = np.array(spans).T
    order = order_spans(np.zeros(len(spans), np.int64), starts, durations)
    starts, durations = starts[order], durations[order]
    ends = starts + np.maximum(durations, 1)
    nesting = nest(starts, durations)
    for depth in set(nesting.depth.tolist()):
        row = nesting.depth == depth
        assert (starts[row][1:] >= ends[row][:-1]).all()
    for child, parent in enumerate(nesting.parent.tolist()):
        containing = [other for other in range(child) if ends[other] >= ends[child]]
        assert parent == (containing[-1] if containing else -1)


def test_sums_lose_no_nanosecond():
    values = np.array([2**62 - 1] * 5)
    assert exact_sum(values) == 5 * (2**62 - 1)
    assert Groups.by(np.array([7, 7])).sum(np.array([2**60, 1])).tolist() == [2**60 + 1]


def test_ranks_are_written_as_ranges():
    assert ranks_in_words([3]) == "rank 3"
    assert ranks_in_words([9, 0, 1, 2, 5, 6]) == "ranks 0-2, 5, 6, 9"
    assert ranks_in_words(list(range(0, 40, 2))).endswith("14 and 12 more")


@given(SPANS, st.integers(1, 6))
def test_nesting_in_blocks_equals_nesting_at_once(spans, size):
    starts, durations = np.array(sorted(spans, key=lambda span: (span[0], -span[1]))).T
    parts = list(
        nest_in_blocks((starts[at : at + size], durations[at : at + size]) for at in range(0, len(spans), size))
    )
    at_once = nest(starts, durations)
    assert np.concatenate([part.depth for part in parts]).tolist() == at_once.depth.tolist()
    assert np.concatenate([part.parent for part in parts]).tolist() == at_once.parent.tolist()


@given(st.lists(st.tuples(*[st.sampled_from([-1, 0, 7, 2**31 - 2, UNKNOWN])] * 4), max_size=30))
def test_groups_are_numbered_by_their_first_rows_however_wide_the_keys(rows):
    number_of = {row: number for number, row in enumerate(dict.fromkeys(rows))}
    groups = Groups.by(*np.array(rows, np.int64).reshape(-1, 4).T)
    assert groups.of_row.tolist() == [number_of[row] for row in rows]
