import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tracelens.analysers.tensors import chunks
from tracelens.analysers.tensors.difference import tensor_difference
from tracelens.analysers.tensors.histogram import BinsQuery, tensor_histogram
from tracelens.analysers.tensors.metrics import difference_metrics
from tracelens.analysers.tensors.slicing import tensor_slice
from tracelens.analysers.tensors.statistics import tensor_statistics
from tracelens.model.errors import ParameterError, UnreadableError

pytestmark = pytest.mark.filterwarnings("error")
MIXED = np.array([np.nan, np.inf, -np.inf, -np.inf, 0, -0.0, -2, 3, 4], np.float32)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 4)


def test_statistics_keep_non_finite_values_apart():
    assert tensor_statistics(MIXED).model_dump() == {
        **{"count": 9, "min": -2, "max": 4, "mean": pytest.approx(1), "nan_count": 1},
        **{"positive_infinity_count": 1, "negative_infinity_count": 2},
        **{"zero_count": 2, "negative_count": 1, "positive_count": 2},
    }


def test_without_a_finite_value_the_extremes_are_unknown():
    histogram = tensor_histogram(np.array([np.nan]))
    assert (histogram.statistics.min, histogram.statistics.mean, histogram.counts) == (None, None, [])


def test_a_histogram_counts_what_lies_outside_its_range():
    histogram = tensor_histogram(MIXED, BinsQuery(min=-1, max=3, bins=2))
    assert (histogram.edges, histogram.counts, histogram.below, histogram.above) == ([-1, 1, 3], [2, 1], 1, 1)
    assert tensor_histogram(np.full(3, 2)).edges == [1.5, 2, 2.5]
    with pytest.raises(ParameterError, match="greater than min"):
        tensor_histogram(MIXED, BinsQuery(min=5))


def test_a_slice_spells_out_what_json_lacks():
    assert tensor_slice(MIXED, "[:3]").data == ["NaN", "Infinity", "-Infinity"]
    assert tensor_slice(MIXED, "[0]").data == "NaN"
    assert tensor_slice(np.array([1 + 2j]), "[0]").data == "1+2j"
    with pytest.raises(UnreadableError, match="not numbers"):
        tensor_slice(np.array(["a"]))


def test_tolerance_is_relative_to_the_whole_tensor():
    left = np.array([[1, 5, 6, np.inf], [10, 0, 0, np.nan]])
    assert tensor_difference(left, np.zeros((2, 4)), "[0,:]", 0.5).data == [0, 0, 6, "Infinity"]


@pytest.mark.parametrize(
    ("dtype", "left", "right", "expected"),
    [
        ("uint8", 1, 255, -254),
        ("bool", False, True, -1),
        ("uint64", 2**64 - 2, 2**64 - 1, -1),
        ("int64", -(2**63), 2**63 - 1, 1 - 2**64),
        ("float16", 60000, -60000, 120000),
    ],
)
def test_a_difference_never_wraps(dtype, left, right, expected):
    difference = tensor_difference(np.array([left], dtype), np.array([right], dtype))
    assert (difference.data, difference.metrics.max_absolute_error) == ([expected], float(abs(expected)))


def test_shapes_must_match_but_dtypes_need_not():
    with pytest.raises(ParameterError, match="shapes must match"):
        tensor_difference(np.zeros(2), np.zeros(3))
    assert tensor_difference(np.array([1, 2]), np.array([0.5, 2], np.float16)).data == [0.5, 0]


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_metrics_agree_with_their_formulas(scale):
    random = np.random.default_rng(0)
    right = random.normal(size=(7, 9))
    left = right + random.normal(size=(7, 9)) * 0.003
    ours = difference_metrics(left * scale, np.asfortranarray(right * scale), rtol=0.002)
    relative = np.abs((left - right) / right)
    assert ours.cosine == pytest.approx((left * right).sum() / np.linalg.norm(left) / np.linalg.norm(right), 1e-12)
    assert ours.euclidean_distance / scale == pytest.approx(np.linalg.norm(left - right))
    assert ours.max_absolute_error / scale == pytest.approx(np.abs(left - right).max())
    assert ours.max_relative_error == pytest.approx(relative.max())
    assert ours.one_thousandth_ratio == (relative < 0.001).mean()
    assert ours.five_thousandths_ratio == (relative < 0.005).mean()
    assert ours.differing_count == (relative > 0.002).sum()


def test_non_finite_values_must_be_the_same_on_both_sides():
    same, shifted = difference_metrics(MIXED, MIXED), difference_metrics(MIXED, np.roll(MIXED, 1))
    assert (same.differing_count, same.cosine) == (0, 1)
    assert (shifted.non_finite_mismatches, shifted.cosine, shifted.max_absolute_error) == (4, None, None)


DTYPES = st.sampled_from(["?", "u1", "i8", "u8", "f2", ">f4", "f8", "c8"])


@given(st.data(), DTYPES, arrays.array_shapes(min_dims=0, max_dims=3, min_side=0))
def test_any_tensor_gives_valid_json_and_loses_no_element(data, dtype, shape):
    left, right = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    histogram = tensor_histogram(left)
    assert sum(histogram.counts) == np.isfinite(left).sum()
    if 0 not in shape:
        for answer in (histogram, tensor_slice(left), tensor_difference(left, right, tolerance=0.5)):
            json.dumps(answer.model_dump(mode="json"), allow_nan=False)
