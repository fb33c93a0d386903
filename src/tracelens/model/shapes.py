"""The tensors of one call, from cells such as `2,3;3,4` and `float;float`."""

import re
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tracelens.model.peaks import Precision

Shape = tuple[int, ...]

_SIZES = re.compile(r"[0-9]{1,18}(,[0-9]{1,18})*").fullmatch
_BYTES_BY_NAME = {
    **dict.fromkeys(("double", "long", "longint", "complexfloat"), 8),
    **dict.fromkeys(("float", "int"), 4),
    **dict.fromkeys(("half", "short", "shortint"), 2),
    **dict.fromkeys(("bool", "byte", "char", "signedchar", "unsignedchar"), 1),
}
_PRECISIONS: dict[str, Precision] = {
    "double|float64": "fp64",
    "float|float32": "fp32",
    "half|float16|fp16": "fp16",
    "bfloat16|bf16": "bf16",
    r"float8\w*": "fp8",
    "int8|signedchar|char": "int8",
}


class Tensor(NamedTuple):
    shape: Shape
    type: str

    @property
    def elements(self) -> int:
        return prod(self.shape)


def tensors_of(shapes: str, types: str) -> list[Tensor]:
    """Scalars, absent inputs and lists of tensors are left out."""
    names = types.split(";")
    return [
        Tensor(tuple(map(int, shape.split(","))), names[position] if position < len(names) else "")
        for position, shape in enumerate(shapes.split(";"))
        if _SIZES(shape)
    ]


def largest(tensors: list[Tensor]) -> Tensor:
    return max(tensors, key=lambda tensor: tensor.elements)


def bytes_moved(tensors: list[Tensor], results: int) -> int | None:
    """Each input once, and `results` elements as wide as the largest input's. None if a type is unknown."""
    widths = [element_bytes(tensor.type) for tensor in tensors]
    if not widths or None in widths:
        return None
    read = sum(tensor.elements * (width or 0) for tensor, width in zip(tensors, widths, strict=True))
    moved = read + results * (element_bytes(largest(tensors).type) or 0)
    return moved if 0 < moved < 2**63 else None


@lru_cache(maxsize=256)
def element_bytes(type_name: str) -> int | None:
    name = _plain(type_name)
    bits = re.match(r"[a-z]+(128|64|32|16|8)", name)
    return int(bits[1]) // 8 if bits else _BYTES_BY_NAME.get(name)


@lru_cache(maxsize=256)
def precision_of(type_name: str) -> Precision | None:
    name = _plain(type_name)
    return next((precision for names, precision in _PRECISIONS.items() if re.fullmatch(names, name)), None)


def _plain(type_name: str) -> str:
    return re.sub(r"c10::|dt_|[\s_]", "", type_name.lower())
