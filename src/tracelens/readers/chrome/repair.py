"""The slow, lenient path: find where one JSON value ends, and rewrite it as valid JSON."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto

from tracelens.readers.chrome.damage import Damage, Damages

MAX_NESTING = 200

_TOKEN = re.compile(
    rb"""\s*+(?:
        (?P<string>"(?:[^"\\]++|\\.)*+")
      | (?P<mark>[{}\[\]:,])
      | (?P<word>[\w.+\#()-]++)
    )""",
    re.DOTALL | re.VERBOSE,
)
_UNFINISHED = re.compile(rb'\s*+(?:"|\Z)')
_VALID_WORD = re.compile(rb"true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_NOT_FINITE = re.compile(rb"[+-]?(?:nan(?:\(\w*\))?|inf(?:inity)?)", re.IGNORECASE)
_STRING_PART = re.compile(
    rb"""(?P<valid>\\["\\/bfnrt] | \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
                   | \\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})
       | [\\\x00-\x1f]""",
    re.VERBOSE,
)
_CLOSER = {b"{": b"}", b"[": b"]"}


class IncompleteError(Exception):
    """The text ends inside the value."""


class InvalidError(Exception):
    """The value is beyond repair."""


@dataclass
class Repaired:
    json: bytes
    end: int
    damages: Damages = field(default_factory=Counter)


def valid_utf8(text: bytes, damages: Damages) -> bytes:
    if text.isascii():
        return text
    decoded = text.decode("utf-8", "replace")
    replaced = decoded.count("\ufffd") - text.count("\ufffd".encode())
    if not replaced:
        return text
    damages[Damage.INVALID_UTF8] += replaced
    return decoded.encode()


def repair_value(text: bytes, position: int) -> Repaired:
    """Follow the grammar strictly, so that a stray quote fails at once instead of swallowing the events after it."""
    value = _Value()
    while not value.complete:
        token = _TOKEN.match(text, position)
        if token is None:
            raise IncompleteError if _UNFINISHED.match(text, position) else InvalidError
        position = token.end()
        if token["mark"]:
            value.add_mark(token["mark"])
        elif token["string"]:
            value.add_string(token["string"])
        elif position == len(text):
            raise IncompleteError
        else:
            value.add_word(token["word"])
    return Repaired(valid_utf8(b"".join(value.parts), value.damages), position, value.damages)


class _Expect(Enum):
    KEY = auto()
    COLON = auto()
    VALUE = auto()
    COMMA = auto()


class _Value:
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.damages: Damages = Counter()
        self._closers: list[bytes] = []
        self._expect = _Expect.VALUE

    @property
    def complete(self) -> bool:
        return self._expect is _Expect.COMMA and not self._closers

    def add_string(self, string: bytes) -> None:
        mended = _STRING_PART.sub(lambda part: part["valid"] or b"\\u%04x" % part[0][0], string)
        if mended != string:
            self.damages[Damage.INVALID_STRING] += 1
        if self._expect is _Expect.KEY:
            self._add(mended, _Expect.KEY, _Expect.COLON)
        else:
            self._add(mended, _Expect.VALUE, _Expect.COMMA)

    def add_word(self, word: bytes) -> None:
        if _VALID_WORD.fullmatch(word):
            self._add(word, _Expect.VALUE, _Expect.COMMA)
        elif _NOT_FINITE.fullmatch(word):
            self._add_null()
        else:
            raise InvalidError

    def add_mark(self, mark: bytes) -> None:
        if mark == b":":
            self._add(mark, _Expect.COLON, _Expect.VALUE)
        elif mark in _CLOSER:
            self._add(mark, _Expect.VALUE, _Expect.KEY if mark == b"{" else _Expect.VALUE)
            self._closers.append(_CLOSER[mark])
            if len(self._closers) > MAX_NESTING:
                raise InvalidError
        elif not self._closers:
            raise InvalidError
        else:
            self._end_member(mark)

    def _end_member(self, mark: bytes) -> None:
        if self.parts[-1] == b":":
            self._add_null()
        if mark == b",":
            self._add(mark, _Expect.COMMA, _Expect.KEY if self._closers[-1] == b"}" else _Expect.VALUE)
            return
        if mark != self._closers.pop() or self._expect is _Expect.COLON:
            raise InvalidError
        if self.parts[-1] == b",":
            self.parts.pop()
        self.parts.append(mark)
        self._expect = _Expect.COMMA

    def _add_null(self) -> None:
        self._add(b"null", _Expect.VALUE, _Expect.COMMA)
        self.damages[Damage.INVALID_VALUE] += 1

    def _add(self, part: bytes, needs: _Expect, then: _Expect) -> None:
        if self._expect is not needs:
            raise InvalidError
        self.parts.append(part)
        self._expect = then
