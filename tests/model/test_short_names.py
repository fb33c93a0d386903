import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracelens.model.vocabulary.short_names import readable, short_names

COPY = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::copy_kernel(at::TensorIteratorBase&)::{lambda()#3}"
    "::operator()() const::{lambda(c10::Half)#1}, std::array<char*, 2ul> >(int, std::array<char*, 2ul>)"
)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        (COPY, "vectorized_elementwise_kernel<4, copy_kernel[Half]>"),
        ("void lib::(anonymous namespace)::norm<c10::Half, (int)8>(float const*)", "lib::norm<Half, 8>"),
        ("std::enable_if<((8)>(0))&&ok<T>::value, void>::type lib::norm<float, 8>(float*)", "lib::norm<float, 8>"),
        ("ncclKernel_AllReduce_Sum(ncclDevComm*, unsigned long)", "ncclKernel_AllReduce_Sum"),
        ("_ZN3lib11norm_kernelIDF16bLi256ELb1ENS_4TileEEEvPT_i", "lib::norm_kernel<bf16, 256, true, Tile>"),
        ("_Z6reducePfi", "reduce"),
        ("_Z", "_Z"),
        ("Memcpy DtoD (Device -> Device)", "Memcpy DtoD (Device -> Device)"),
        ("aten::mm", "aten::mm"),
    ],
)
def test_a_kernel_loses_its_clutter(name, wanted):
    assert readable(name) == wanted


def test_names_that_would_look_alike_show_where_they_differ():
    names = [f"Cijk_{'Alik_' * 30}{tile}_{wave}" for tile, wave in (("MT32", "W1"), ("MT32", "W2"), ("MT64", "W1"))]
    assert [text[-12:] for text in short_names(names, 40).values()] == [".. [MT32 W1]", ".. [MT32 W2]", ".. [MT64 W1]"]


def test_a_graphs_node_keeps_its_end():
    name = f"Default/{'network-Cell/' * 20}Conv2D-op7"
    assert short_names([name], 30)[name] == "...ell/network-Cell/Conv2D-op7"


PARTS = st.sampled_from(["_ZN", "void ", "k", "3lib", "I", "Li4E", "<", ">", "(", ")", "::", "f", "x" * 40, " #1", "&"])


@settings(derandomize=True, deadline=None)
@given(st.sets(st.lists(PARTS, max_size=8).map("".join), max_size=8))
def test_different_kernels_always_look_different(names):
    assert len(set(short_names(names, 40).values())) == len(names)
