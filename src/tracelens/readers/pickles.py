"""Pickles of plain data: dictionaries, lists, text and numbers. Nothing that a file names is imported or called.

Refusing globals is not enough. Ten bytes can make Python's unpickler fill 64 GiB, and a nested tuple that is used as a
key can keep it busy for years, or crash it. So the instructions are checked first, and the result afterwards.
"""

import gc
import io
import pickle
import re
from collections import Counter
from functools import cache
from typing import Any, NoReturn, TypeVar

import msgspec

from tracelens.model.errors import UnreadableError
from tracelens.readers.files import RunFile

Shape = TypeVar("Shape")

PICKLE_SUFFIXES = (".pickle", ".pkl")

MAX_PICKLE_BYTES = 2 * 2**30
MAX_DEPTH = 32
# Each limit on a count is this many, and a share of the file's size on top.
FREE_COUNT = 1_000_000
MIN_BYTES_PER_CONTAINER = 4
MAX_VALUES_PER_BYTE = 8

_CUT_SHORT = "The pickle is cut short. The job may have been killed while it wrote the file."
_NAMES_CODE = "The pickle names a Python class or function. Only plain data is read, since loading it could run code."
_UNFOLDS = "The pickle would unfold into far more memory than a real file of its size does."

_CONTAINERS = frozenset(pickle.EMPTY_DICT + pickle.EMPTY_LIST)
_TUPLES = frozenset(pickle.EMPTY_TUPLE + pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3)
_GLOBALS = frozenset(pickle.GLOBAL + pickle.STACK_GLOBAL + pickle.INST + pickle.EXT1 + pickle.EXT2 + pickle.EXT4)
# For each instruction that is followed by a length and that many bytes, the bytes of the length.
_LENGTH_BYTES = {pickle.BINUNICODE[0]: 4, pickle.SHORT_BINBYTES[0]: 1, pickle.BINBYTES[0]: 4}


def _followed_by(count: int, *opcodes: bytes) -> bytes:
    return b"[%s].{%d}" % (re.escape(b"".join(opcodes)), count)


def _with_length(opcode: bytes, length_bytes: int, longest: int) -> bytes:
    choices = (re.escape(size.to_bytes(length_bytes, "little")) + b".{%d}" % size for size in range(longest + 1))
    return re.escape(opcode) + b"(?:%s)" % b"|".join(choices)


@cache
def _harmless() -> re.Pattern[bytes]:
    """A run of instructions that need no closer look. A pattern passes them ten times faster than a loop does."""
    instructions = [
        _followed_by(1, pickle.BINGET, pickle.BININT1, pickle.BINPUT, pickle.PROTO),
        _followed_by(4, pickle.LONG_BINGET, pickle.BININT),
        _followed_by(0, pickle.MEMOIZE, pickle.MARK, pickle.APPEND, pickle.APPENDS, pickle.SETITEM),
        _followed_by(0, pickle.SETITEMS, pickle.NONE, pickle.NEWTRUE, pickle.NEWFALSE),
        _followed_by(2, pickle.BININT2),
        _followed_by(8, pickle.BINFLOAT),
        _with_length(pickle.LONG1, 1, longest=9),
        _with_length(pickle.SHORT_BINUNICODE, 1, longest=255),
        _with_length(pickle.BINUNICODE, 4, longest=255),
        # The unpickler makes room for every memo below the one that is named. These are below 2**20.
        re.escape(pickle.LONG_BINPUT) + rb"..[\x00-\x0f]\x00",
    ]
    return re.compile(b"(?:%s){0,1000}" % b"|".join(instructions), re.DOTALL)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise UnreadableError(_NAMES_CODE)

    def persistent_load(self, items: tuple[object, ...]) -> list[object]:
        """`_checked` sends every tuple here. A list cannot be a key, so nothing nested is ever hashed."""
        return list(items)


def is_pickled_with(head: bytes, *keys: str) -> bool:
    """Whether a file's first bytes are those of a pickle that holds all these texts."""
    return head.startswith(pickle.PROTO) and all(_holds_text(head, key.encode()) for key in keys)


def read_pickle(file: RunFile, shape: type[Shape]) -> Shape:
    """The file's content as `shape`; tuples come as lists. Raises UnreadableError."""
    size = file.path.stat().st_size
    if size > MAX_PICKLE_BYTES:
        raise UnreadableError(f"The file is larger than the limit of {MAX_PICKLE_BYTES >> 30} GiB for pickles.")
    content = _unpickled(_checked(file.path.read_bytes()))
    _check_unfolded(content, FREE_COUNT + MAX_VALUES_PER_BYTE * size)
    try:
        return msgspec.convert(content, shape, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UnreadableError(f"The pickle does not have the expected form: {error}.") from error


def _holds_text(head: bytes, text: bytes) -> bool:
    return any(len(text).to_bytes(length_bytes, "little") + text in head for length_bytes in (1, 4))


def _checked(data: bytes) -> io.BytesIO:
    """The same pickle, with its tuples turned into lists, if it has only instructions that build plain data."""
    if not data.startswith(pickle.PROTO):
        raise UnreadableError("The file is no pickle of protocol 2 or later." if data else "The file is empty.")
    output, view = io.BytesIO(), memoryview(data)
    position = copied = containers = 0
    while True:
        start = position
        harmless = _harmless().match(data, start)
        position = harmless.end() if harmless else start
        if position >= len(data):
            raise UnreadableError(_CUT_SHORT)
        opcode = data[position]
        if opcode in _CONTAINERS or opcode in _TUPLES:
            position += 1
            containers += 1
            if containers > FREE_COUNT + position // MIN_BYTES_PER_CONTAINER:
                raise UnreadableError(_UNFOLDS)
            if opcode in _TUPLES:
                output.writelines([view[copied:position], pickle.BINPERSID])
                copied = position
        elif opcode == pickle.FRAME[0]:
            # Frames are optional, and their lengths would no longer be right.
            output.write(view[copied:position])
            position = copied = position + 9
        elif opcode == pickle.STOP[0]:
            output.write(view[copied : position + 1])
            output.seek(0)
            return output
        elif position == start:
            position = _end_of_rare_instruction(data, position)


def _end_of_rare_instruction(data: bytes, position: int) -> int:
    opcode, argument = data[position], position + 1
    if opcode in _LENGTH_BYTES:
        text = argument + _LENGTH_BYTES[opcode]
        return text + int.from_bytes(data[argument:text], "little")
    if opcode == pickle.LONG_BINPUT[0]:
        if int.from_bytes(data[argument : argument + 4], "little") > position:
            raise UnreadableError(_UNFOLDS)
        return argument + 4
    if opcode in _GLOBALS:
        raise UnreadableError(_NAMES_CODE)
    # An instruction that would be harmless if its argument were whole.
    padded = _harmless().match(data[position : position + 300] + bytes(300))
    if padded and padded.end():
        raise UnreadableError(_CUT_SHORT)
    raise UnreadableError(f"The pickle is damaged at byte {position}, or holds more than plain data there.")


def _unpickled(stream: io.BytesIO) -> object:
    try:
        with io.BufferedReader(stream, buffer_size=2**20) as buffered:
            return _PlainUnpickler(buffered).load()
    except (pickle.UnpicklingError, AttributeError, EOFError, LookupError, TypeError, ValueError) as error:
        raise UnreadableError(f"The pickle is damaged: {error}.") from error


def _check_unfolded(content: object, max_values: int) -> None:
    """A pickle stores a shared list once, but whoever reads the content meets it at every place that holds it."""
    level: dict[int, Any] = {0: [content]}
    times_met = Counter(level.keys())
    values = 0
    for _ in range(MAX_DEPTH + 1):
        below: dict[int, Any] = {}
        times_below: Counter[int] = Counter()
        for key, container in level.items():
            times = times_met[key]
            values += times * len(container)
            children = container.values() if isinstance(container, dict) else container
            # The garbage collector tracks all that can hold a container, and tells so far faster than isinstance.
            for child in filter(gc.is_tracked, children):
                below[id(child)] = child
                times_below[id(child)] = times_below.get(id(child), 0) + times
        if values > max_values:
            raise UnreadableError(_UNFOLDS)
        if not below:
            return
        level, times_met = below, times_below
    raise UnreadableError(f"The pickle nests deeper than the limit of {MAX_DEPTH} levels.")
