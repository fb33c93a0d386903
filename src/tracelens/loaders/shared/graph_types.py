"""The type of a node's output in a MindSpore graph, which strategy files hold as JSON and summaries as protobuf."""

import msgspec


class _Message(msgspec.Struct, rename="camel"):
    """With the field names of protobuf's JSON."""


class _Size(_Message):
    size: int = 0


class _Shape(_Message):
    dim: list[_Size] = []


class _Tensor(_Message):
    elem_type: str = ""
    shape: _Shape | None = None

    @property
    def sizes(self) -> list[int]:
        return [dimension.size for dimension in self.shape.dim] if self.shape else []


class _Sequence(_Message):
    elem_types: "list[OutputType]" = []


class OutputType(_Message):
    data_type: str = ""
    tensor_type: _Tensor | None = None
    sequence_type: _Sequence | None = None

    @property
    def parts(self) -> "list[OutputType]":
        """Of a tuple."""
        return self.sequence_type.elem_types if self.sequence_type else []

    @property
    def name(self) -> str:
        if self.data_type == "DT_TENSOR" and self.tensor_type:
            return f"DT_TENSOR[{self.tensor_type.elem_type}]"
        if self.data_type == "DT_TUPLE" and self.sequence_type:
            return f"DT_TUPLE{[part.name for part in self.parts]}"
        return self.data_type
