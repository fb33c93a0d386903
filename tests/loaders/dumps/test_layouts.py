import dataclasses
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.dumps import PADDING, Slot, blocked, numbered, write_dump
from tracelens.tasks.convert import one_file

FEW, MANY = st.integers(1, 3), st.integers(1, 40)
ORDERS = {4: ["NCHW", "NHWC", "HWCN"], 5: ["NCDHW", "NDHWC"]}
SHAPES = {
    "NC1HWC0": st.tuples(FEW, MANY, FEW, FEW),
    "NC1HWC0_C04": st.tuples(FEW, st.integers(1, 4), FEW, FEW),
    "NDC1HWC0": st.tuples(FEW, MANY, FEW, FEW, FEW),
    "C1HWNCoC0": st.tuples(FEW, MANY, FEW, FEW),
    "FRACTAL_Z": st.tuples(MANY, MANY, FEW, FEW),
    "FRACTAL_Z_3D": st.tuples(MANY, MANY, FEW, FEW, FEW),
}


@pytest.fixture(scope="module")
def converted(convert):
    def run(slot, target, slab_bytes=2**20, failures=0, **options):
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(one_file, "SLAB_BYTES", slab_bytes):
            outcome = convert(write_dump(Path(folder), "Op-op1", [slot]), Path(folder), layout=target, **options)
            assert len(outcome.failures) == failures, outcome
            (written,) = Path(folder).glob("*.npy")
            return np.load(written)

    return run


def reordered(tensor, source, target):
    return np.einsum(f"{source}->{target}", tensor)


@pytest.mark.parametrize("layout", SHAPES)
@settings(max_examples=30)
@given(data=st.data(), block=st.sampled_from([8, 16, 32]), slab_bytes=st.sampled_from([1, 2**20]))
def test_blocked_layouts_round_trip(converted, layout, data, block, slab_bytes):
    host = numbered(*data.draw(SHAPES[layout]))
    orders = ORDERS[host.ndim]
    recorded, target = data.draw(st.sampled_from(orders)), data.draw(st.sampled_from([*orders, "ND"]))
    slot = blocked(host, layout, 4 if layout.endswith("C04") else block)
    slot = dataclasses.replace(slot, original=reordered(host, orders[0], recorded).shape, order=recorded)
    expected = reordered(host, orders[0], recorded if target == "ND" else target)
    np.testing.assert_array_equal(converted(slot, target, slab_bytes), expected, strict=True)


@given(st.integers(2, 20), st.integers(1, 9), st.integers(1, 20), FEW, FEW, st.sampled_from([16, 32]))
def test_grouped_weights_round_trip(converted, groups, filters, channels, height, width, block):
    host = numbered(groups * filters, channels, height, width)
    np.testing.assert_array_equal(converted(blocked(host, "FRACTAL_Z", block, groups), "NCHW"), host)


@given(st.lists(FEW, max_size=2), st.lists(MANY, min_size=1, max_size=2), st.sampled_from([16, 32]), st.booleans())
def test_fractal_nz_round_trips(converted, batch, matrix, block, in_slabs):
    host = numbered(*batch, *matrix)
    np.testing.assert_array_equal(converted(blocked(host, "FRACTAL_NZ", block), "ND", 1 if in_slabs else 2**20), host)


@given(st.data(), st.lists(st.integers(1, 4), min_size=4, max_size=5), st.sampled_from([1, 2**20]))
def test_host_orders_round_trip(converted, data, shape, slab_bytes):
    source, target = (data.draw(st.sampled_from(ORDERS[len(shape)])) for _ in range(2))
    host = numbered(*shape)
    np.testing.assert_array_equal(converted(Slot(host, source), target, slab_bytes), reordered(host, source, target))


def test_host_weights_become_fractal_z(converted):
    host = numbered(20, 19, 3, 2)
    expected = blocked(host, "FRACTAL_Z").array
    ours = converted(Slot(reordered(host, "NCHW", "HWCN"), "HWCN"), "FRACTAL_Z")
    np.testing.assert_array_equal(ours, np.where(expected == PADDING, 0, expected))


def test_the_order_of_the_recorded_shape_is_found_without_a_hint(converted):
    host = numbered(2, 19, 3, 5)
    slot = dataclasses.replace(blocked(host, "NC1HWC0"), original=(2, 3, 5, 19))
    np.testing.assert_array_equal(converted(slot, "NCHW"), host)


@pytest.mark.parametrize(
    ("short", "full"), [((20,), (1, 20, 1, 1)), ((20, 3), (1, 20, 3, 1)), ((3, 20), (3, 20, 1, 1))]
)
def test_a_short_shape_comes_back_short(converted, short, full):
    slot = dataclasses.replace(blocked(numbered(*full), "NC1HWC0"), original=short)
    np.testing.assert_array_equal(converted(slot, "NCHW"), numbered(*short))


@pytest.mark.parametrize("original", [(), (-1, 3, 2, 2)])
def test_without_a_shape_the_padded_channels_stay(converted, original):
    slot = dataclasses.replace(blocked(numbered(1, 3, 2, 2), "NC1HWC0"), original=original)
    assert converted(slot, "NCHW").shape == (1, 16, 2, 2)
    np.testing.assert_array_equal(converted(slot, "NCHW", shape=(1, 3, 2, 2)), numbered(1, 3, 2, 2))


@pytest.mark.parametrize("layout", ["ND", "NCHW", "FRACTAL_NZ"])
def test_a_label_that_says_nothing_passes_through(converted, layout):
    np.testing.assert_array_equal(converted(Slot(numbered(4, 10), layout), "NHWC"), numbered(4, 10))


@pytest.mark.parametrize(
    ("slot", "target"),
    [
        (dataclasses.replace(blocked(numbered(3, 5), "FRACTAL_NZ"), original=()), "ND"),
        (dataclasses.replace(blocked(numbered(3, 5), "FRACTAL_NZ"), original=(3, 50)), "ND"),
        (dataclasses.replace(blocked(numbered(2, 3, 4, 5), "NC1HWC0"), original=(2, 3, 4, 6)), "NCHW"),
        (dataclasses.replace(blocked(numbered(4, 3, 2, 2, 2), "FRACTAL_Z_3D"), groups=2), "NCDHW"),
        (blocked(numbered(2, 3, 4, 5, 2), "NDC1HWC0"), "NCHW"),
        (Slot(numbered(1, 1, 16, 16), "FRACTAL_ZN_LSTM"), "ND"),
    ],
)
def test_what_cannot_be_undone_is_kept_as_it_was(converted, slot, target):
    np.testing.assert_array_equal(converted(slot, target, failures=1), slot.array)
