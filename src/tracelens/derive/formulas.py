"""Floating-point operations of one call, from its shapes. A multiply and an add count as two."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

Shape = tuple[int, ...]

_ATTENTION_BACKWARD = 2.5
_BYTES_BY_NAME = {
    **dict.fromkeys(("double", "long", "longint", "complexfloat"), 8),
    **dict.fromkeys(("float", "int"), 4),
    **dict.fromkeys(("half", "short", "shortint"), 2),
    **dict.fromkeys(("bool", "byte", "char", "signedchar", "unsignedchar"), 1),
}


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
def element_bytes(type_name: str) -> int | None:
    name = re.sub(r"c10::|dt_|[\s_]", "", type_name.lower())
    bits = re.match(r"[a-z]+(128|64|32|16|8)", name)
    return int(bits[1]) // 8 if bits else _BYTES_BY_NAME.get(name)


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
    moved = _bytes_moved(call, results)
    return Arithmetic(flops, moved if moved is not None and 0 < moved < 2**63 else None)


def _shape(text: str) -> Shape:
    shape = tuple(int(size) for size in text.strip("[]() ").split(","))
    if min(shape) < 0:
        raise ValueError("a dynamic size")
    return shape


def _bytes_moved(call: Call, results: int) -> int | None:
    total, widths = 0, []
    for shape, type_name in zip(call.input_shapes.split(";"), call.input_types.split(";"), strict=False):
        if re.fullmatch(r"\d+(,\d+)*", shape):
            if (width := element_bytes(type_name)) is None:
                return None
            total += width * prod(_shape(shape))
            widths.append((prod(_shape(shape)), width))
    return total + results * max(widths)[1] if widths else None


def _torch_product(first: int) -> Formula:
    def formula(call: Call) -> tuple[int, int]:
        left, right = call.input(first), call.input(first + 1)
        columns = right[-1] if len(right) > 1 else 1
        return 2 * prod(left) * columns, prod(left[:-1]) * columns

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


def _torch_attention(first: int, factor: float) -> Formula:
    def formula(call: Call) -> tuple[int, int]:
        query, key, value = (call.input(first + position) for position in range(3))
        return int(factor * 2) * prod(query[:-1]) * key[-2] * (query[-1] + value[-1]), prod(query)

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


_TORCH_ATTENTION = [
    f"aten::_scaled_dot_product_{kernel}"
    for kernel in ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
]
_FORMULAS: dict[str, tuple[str, Formula]] = {
    **{f"aten::{name}": ("matmul", _torch_product(0)) for name in ("mm", "bmm", "mv", "dot", "_scaled_mm", "_int_mm")},
    **{
        f"aten::{name}": ("matmul", _torch_product(1))
        for name in ("addmm", "addmm_", "_addmm_activation", "baddbmm", "baddbmm_", "addbmm", "addmv", "addmv_")
    },
    "aten::convolution": ("convolution", _torch_convolution),
    "aten::convolution_backward": ("convolution", _torch_convolution_backward),
    **dict.fromkeys(_TORCH_ATTENTION, ("attention", _torch_attention(0, 1))),
    **{f"{name}_backward": ("attention", _torch_attention(1, _ATTENTION_BACKWARD)) for name in _TORCH_ATTENTION},
    **{
        f"{name}{version}": ("matmul", _ascend_product)
        for name in ("MatMul", "BatchMatMul")
        for version in ("", "V2", "V3")
    },
    "Conv2D": ("convolution", _ascend_convolution),
    "Conv2DBackpropInput": ("convolution", _ascend_convolution_input_gradient),
    "Conv2DBackpropFilter": ("convolution", _ascend_convolution_filter_gradient),
    "FlashAttentionScore": ("attention", _ascend_attention_forward),
    "FlashAttentionScoreGrad": ("attention", _ascend_attention_backward),
}
