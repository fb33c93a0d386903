"""Floating-point operations of one call, from its shapes. A multiply and an add count as two."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tracelens.model.shapes import Shape, bytes_moved, tensors_of
from tracelens.model.vocabulary.attention import CAUSAL_FLAG_AT, has_length_before_heads, is_attention_backward

_ATTENTION_BACKWARD = 2.5


@dataclass(frozen=True)
class Call:
    """The cells of one call, each with `;` between its tensors."""

    input_shapes: str
    output_shapes: str = ""
    input_formats: str = ""
    input_types: str = ""
    input_values: str = ""

    def input(self, position: int) -> Shape:
        return _shape(self.input_shapes.split(";")[position])

    def output(self, position: int = 0) -> Shape:
        return _shape(self.output_shapes.split(";")[position])

    def format(self, position: int) -> str:
        return [*self.input_formats.split(";"), "", "", ""][position].upper()

    def value(self, position: int) -> str:
        return self.input_values.split(";")[position]


class Arithmetic(NamedTuple):
    flops: int
    # The least that must be read and written; None if a type is unknown.
    bytes: int | None


# Each gives the operations, and the elements of the result.
Formula = Callable[[Call], tuple[int, int]]


@lru_cache(maxsize=256)
def is_countable(operator: str) -> bool:
    return operator in _FORMULAS


def family_of(operator: str) -> str | None:
    return _FORMULAS[operator][0] if is_countable(operator) else None


def arithmetic_of(operator: str, call: Call) -> Arithmetic | None:
    """None if there is no formula, or the call lacks what it needs."""
    try:
        _, formula = _FORMULAS[operator]
        flops, results = formula(call)
    except (LookupError, ValueError, ZeroDivisionError):
        return None
    if not 0 <= flops < 2**63:
        return None
    return Arithmetic(flops, bytes_moved(tensors_of(call.input_shapes, call.input_types), results))


def _shape(text: str) -> Shape:
    shape = tuple(int(size) for size in text.strip("[]() ").split(","))
    if min(shape) < 0:
        raise ValueError("a dynamic size")
    return shape


def _torch_product(first: int) -> Formula:
    def formula(call: Call) -> tuple[int, int]:
        left, right = call.input(first), call.input(first + 1)
        columns = right[-1] if len(right) > 1 else 1
        return 2 * prod(left) * columns, prod(left[:-1]) * columns

    return formula


def _torch_grouped_product(call: Call) -> tuple[int, int]:
    """A matrix is cut into groups along one axis, and each group meets one partner. So no axis counts twice."""
    left, right = call.input(0), call.input(1)
    if len(left) > len(right):
        left = left[1:]
    # Two matrices are cut along the axis that they share, and each group has a result of its own.
    groups = _group_count(call) if len(call.input(0)) == len(right) == 2 else 1
    return 2 * prod(left) * right[-1], groups * prod(left[:-1]) * right[-1]


def _group_count(call: Call) -> int:
    """The length of the offsets, which are the only integers among the inputs."""
    types = call.input_types.split(";")
    return call.input(types.index("int"))[0] if "int" in types else 1


def _scaled(product: Formula) -> Formula:
    def formula(call: Call) -> tuple[int, int]:
        flops, results = product(call)
        # Two 4-bit numbers are packed into each element of the shared axis.
        is_packed = call.input_types.partition(";")[0].endswith("_x2")
        return (2 * flops if is_packed else flops), results

    return formula


def _torch_convolution(call: Call) -> tuple[int, int]:
    data, weight = call.input(0), call.input(1)
    if call.value(6) == "True":
        # Transposed: each input element meets the whole filter of its group.
        return 2 * prod(data) * prod(weight[1:]), prod(data)
    axes = len(weight) - 2
    stride, padding, dilation = ((_shape(call.value(position)) * axes)[:axes] for position in (3, 4, 5))
    sizes = zip(data[2:], weight[2:], stride, padding, dilation, strict=True)
    results = data[0] * weight[0] * prod((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in sizes)
    return 2 * results * prod(weight[1:]), results


def _torch_convolution_backward(call: Call) -> tuple[int, int]:
    gradient, data, weight = (call.input(position) for position in range(3))
    wanted = [word.strip("[] ") == "True" for word in call.value(10).split(",")]
    one_pass = 2 * prod(data if call.value(7) == "True" else gradient) * prod(weight[1:])
    return one_pass * (wanted[0] + wanted[1]), prod(data) * wanted[0] + prod(weight) * wanted[1]


def _torch_attention(operator: str) -> Formula:
    # The backward pass takes the gradient first.
    first, factor = (1, _ATTENTION_BACKWARD) if is_attention_backward(operator) else (0, 1)

    def formula(call: Call) -> tuple[int, int]:
        query, key, value = (call.input(first + position) for position in range(3))
        masked = 0.5
        if has_length_before_heads(operator):
            # Sequences that are packed into three axes have no recorded lengths, and fail here.
            _, key_length, _, _ = key
            # FlashAttention aligns a short query with the end of the keys, so that little is masked.
            masked *= min(query[1] / key_length, 1)
        else:
            key_length = key[-2]
        is_causal = call.input_values.split(";")[CAUSAL_FLAG_AT[operator] :][:1] == ["True"]
        dense = int(factor * 2) * prod(query[:-1]) * key_length * (query[-1] + value[-1])
        results = prod(query) + prod(key) + prod(value) if first else prod(query[:-1]) * value[-1]
        return dense - round(dense * masked) if is_causal else dense, results

    return formula


def _untiled(shape: Shape) -> Shape:
    """FRACTAL_NZ holds [M, N] as [N1, M1, M0, N0]."""
    *batch, n1, m1, m0, n0 = shape
    return *batch, m1 * m0, n1 * n0


def _ascend_product(call: Call) -> tuple[int, int]:
    left, result = call.input(0), call.output()
    if "NZ" in call.format(0):
        # The output's format is not kept; it is tiled if it has the tiled input's axes.
        left, result = _untiled(left), _untiled(result) if len(result) >= len(left) else result
    # Transposes are not recorded, so K is what remains of the left input.
    return 2 * prod(result) * (prod(left[-2:]) // result[-2]), prod(result)


def _ascend_grouped_product(call: Call) -> tuple[int, int]:
    """Each element of a left input meets one row of one group's weight. There is a left input for each output."""
    results = [_shape(text) for text in call.output_shapes.rstrip(";").split(";")]
    flops = sum(2 * prod(call.input(position)) * result[-1] for position, result in enumerate(results))
    return flops, sum(map(prod, results))


def _filter_depth(shape: Shape, layout: str) -> int:
    """Input channels times the filter's area."""
    if "FRACTAL_Z" in layout:
        return shape[0] * shape[-1]
    return prod(shape[:-1]) if layout == "HWCN" else prod(shape[1:])


def _ascend_convolution(call: Call) -> tuple[int, int]:
    return 2 * prod(call.output()) * _filter_depth(call.input(1), call.format(1)), prod(call.output())


def _ascend_convolution_input_gradient(call: Call) -> tuple[int, int]:
    return 2 * prod(call.input(2)) * _filter_depth(call.input(1), call.format(1)), prod(call.output())


def _ascend_convolution_filter_gradient(call: Call) -> tuple[int, int]:
    layout = "FRACTAL_Z" if call.format(0) == "NC1HWC0" else ""
    return 2 * prod(call.input(2)) * _filter_depth(call.output(), layout), prod(call.output())


def _ascend_attention(call: Call, statistics: Shape) -> int:
    """`statistics` is [B, N, Sq, 8]. The key's length follows from the axis on which the query has Sq."""
    query, key = call.input(0), call.input(1)
    _, _, query_length, _ = statistics
    axes = [axis for axis, size in enumerate(query[: max(len(query) - 1, 1)]) if size == query_length]
    return 4 * prod(query) * key[axes[-1]]


def _ascend_attention_forward(call: Call) -> tuple[int, int]:
    return _ascend_attention(call, call.output()), prod(call.input(0))


def _ascend_attention_backward(call: Call) -> tuple[int, int]:
    shapes = (_shape(text) for text in call.input_shapes.split(";")[4:] if text)
    statistics = [shape for shape in shapes if len(shape) == 4 and shape[-1] == 8]
    return int(_ascend_attention(call, statistics[0]) * _ATTENTION_BACKWARD), 3 * prod(call.input(0))


_FORMULAS: dict[str, tuple[str, Formula]] = {
    **{f"aten::{name}": ("matmul", _torch_product(0)) for name in ("mm", "bmm", "mv", "dot", "_int_mm")},
    "aten::_grouped_mm": ("matmul", _torch_grouped_product),
    **{f"aten::_scaled_mm{version}": ("matmul", _scaled(_torch_product(0))) for version in ("", "_v2")},
    **{f"aten::_scaled_grouped_mm{version}": ("matmul", _scaled(_torch_grouped_product)) for version in ("", "_v2")},
    **{
        f"aten::{name}": ("matmul", _torch_product(1))
        for name in ("addmm", "addmm_", "_addmm_activation", "baddbmm", "baddbmm_", "addbmm", "addmv", "addmv_")
    },
    "aten::convolution": ("convolution", _torch_convolution),
    "aten::convolution_backward": ("convolution", _torch_convolution_backward),
    **{name: ("attention", _torch_attention(name)) for name in CAUSAL_FLAG_AT},
    **{
        f"{name}{version}": ("matmul", _ascend_product)
        for name in ("MatMul", "BatchMatMul", "QuantBatchMatmul", "WeightQuantBatchMatmul")
        for version in ("", "V2", "V3")
    },
    **dict.fromkeys(("GroupedMatmul", "GroupedMatMul"), ("matmul", _ascend_grouped_product)),
    "Conv2D": ("convolution", _ascend_convolution),
    "Conv2DBackpropInput": ("convolution", _ascend_convolution_input_gradient),
    "Conv2DBackpropFilter": ("convolution", _ascend_convolution_filter_gradient),
    "FlashAttentionScore": ("attention", _ascend_attention_forward),
    "FlashAttentionScoreGrad": ("attention", _ascend_attention_backward),
}
