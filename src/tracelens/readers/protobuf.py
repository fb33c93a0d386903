"""Protobuf messages, declared by their field numbers and built when first needed, so that any runtime will do."""

from functools import cache, cached_property
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from tracelens.model.errors import UnreadableError

MAX_FIELDS = 100_000
MAX_FIELD_BYTES = 2**20

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_PLACE = {"Place": "1 start uint64, 2 size uint64"}


class MessageError(UnreadableError):
    """The bytes are not the message that was expected. Its text completes a sentence."""


class Schema:
    """Each message is a list of fields, and each field is `number name type`, with * after the type if it repeats.

    Declare only the fields that are read. Declare text as bytes, since a writer may not have kept to UTF-8.
    """

    def __init__(self, **messages: str) -> None:
        self._messages = messages | _PLACE
        self.message_class = cache(self._message_class)

    def parse(self, name: str, payload: bytes) -> Any:
        try:
            return self.message_class(name).FromString(payload)
        except DecodeError as error:
            raise MessageError("it is not a message of this format") from error

    def parse_in_place(self, name: str, stream: BinaryIO, end: int) -> Any:
        """Parse from here to `end`, leaving payloads in the file: a field of type Place says where its bytes lie."""
        message = self.message_class(name)()
        try:
            _merge(message, stream, end)
        except DecodeError as error:
            raise MessageError("it is not a message of this format") from error
        return message

    def _message_class(self, name: str) -> Any:
        from google.protobuf import message_factory

        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))

    @cached_property
    def _pool(self) -> Any:
        from google.protobuf import descriptor_pb2, descriptor_pool

        kinds = descriptor_pb2.FieldDescriptorProto
        file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto2")
        for name, fields in self._messages.items():
            message = file.message_type.add(name=name)
            for number, field_name, declared in map(str.split, fields.split(",")):
                kind, is_repeated = declared.rstrip("*"), declared.endswith("*")
                field = message.field.add(name=field_name, number=int(number))
                field.label = kinds.LABEL_REPEATED if is_repeated else kinds.LABEL_OPTIONAL
                if kind in self._messages:
                    field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
                else:
                    field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
                    field.options.packed = is_repeated and kind != "bytes"
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(file.SerializeToString())
        return pool


def text(field: bytes) -> str:
    """Protobuf's text is UTF-8. A bad byte is spelled out, so that two names that differ stay apart."""
    return field.decode("utf-8", "backslashreplace")


def _merge(message: Any, stream: BinaryIO, end: int) -> None:
    """The library would copy every payload, and cannot say where one lies. So it is given the other fields only."""
    for _ in range(MAX_FIELDS):
        if (start := stream.tell()) == end:
            return
        number, size = _field_head(stream)
        if (stop := stream.tell() + size) > end:
            raise MessageError("a field is cut short")
        if field := message.DESCRIPTOR.fields_by_number.get(number):
            value = getattr(message, field.name)
            if field.message_type and field.message_type.name in _PLACE:
                value.start, value.size = stop - size, size
            elif hasattr(value, "add"):
                _merge(value.add(), stream, stop)
            elif size > MAX_FIELD_BYTES:
                raise MessageError(f"its {field.name} is longer than the limit of {MAX_FIELD_BYTES >> 20} MiB")
            else:
                stream.seek(start)
                message.MergeFromString(stream.read(stop - start))
        stream.seek(stop)
    raise MessageError(f"a message has more than {MAX_FIELDS:,} fields")


def _field_head(stream: BinaryIO) -> tuple[int, int]:
    """A field's number, and how many of its bytes are still to come."""
    number, kind = divmod(_varint(stream), 8)
    if not 0 < number < 2**29 or kind not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_BYTES):
        raise MessageError("a field has no valid tag")
    if kind in _FIXED_BYTES:
        return number, _FIXED_BYTES[kind]
    value = _varint(stream)
    return number, 0 if kind == _VARINT else value


def _varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise MessageError("a number is cut short")
