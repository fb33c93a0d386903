"""Reading the event array in chunks.

A chunk that starts between two events and decodes as an array also ends between two. So a cut is only guessed, and
the decoder proves it. A chunk that fails is read event by event; the next one is back on the fast path.
"""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from tracelens.model.arguments import DECODE_ERRORS
from tracelens.model.errors import UnreadableError
from tracelens.readers.chrome.damage import Damage, Damages
from tracelens.readers.chrome.events import Event, decode_event, decode_events, decode_odd_event
from tracelens.readers.chrome.repair import IncompleteError, InvalidError, Repaired, repair_value, valid_utf8
from tracelens.readers.chrome.window import Window

CHUNK_BYTES = 2**20
# With a read for each chunk, the system takes the memory back and clears it again every time.
_CHUNKS_PER_READ = 6
MAX_VALUE_BYTES = 64 * 2**20
HEADER_KEYS = frozenset({"distributedInfo", "deviceProperties", "baseTimeNanoseconds", "host_name"})

_EVENT_START = rb'(?=\{\s*"(?:ph|name|cat|pid|tid|ts|dur|args|id|bp)"\s*:)'
LIKELY_CUT = re.compile(rb"\}\s*,\s*" + _EVENT_START)
_ANY_CUT = re.compile(rb"\}\s*,\s*(?=\{)")
_RESUME = re.compile(rb"[,}\n]\s{0,256}+" + _EVENT_START)
_SPACE = re.compile(rb"[\s\0]*+")
_SEPARATORS = re.compile(rb"[\s,]*+")
_COLON = re.compile(rb"[\s:]*+")


class EventReader:
    """Reads from an event boundary up to the first boundary at or after `limit`."""

    def __init__(self, window: Window, limit: int | None = None) -> None:
        self.header: dict[str, bytes] = {}
        self.damages: Damages = Counter()
        self.finished = False
        self.object_opened = False
        self.object_closed = False
        self._window = window
        self._limit = limit
        self._cursor = 0
        self._recovering = False

    @property
    def position(self) -> int:
        return self._window.offset + self._cursor

    def read_head(self) -> None:
        """Move to the first event, or raise UnreadableError."""
        self._window.fill(CHUNK_BYTES)
        first = self._skip(_SPACE)
        if not first:
            raise UnreadableError("The gzip stream is damaged." if self._window.gzip_damaged else "The file is empty.")
        if first == b"{":
            self._cursor += 1
            self.object_opened = True
            try:
                found = self._read_members(until="traceEvents")
            except (IncompleteError, InvalidError):
                raise UnreadableError("The JSON is damaged or ends before a traceEvents array begins.") from None
            if not found or self._skip(_SPACE) != b"[":
                raise UnreadableError("The JSON has no traceEvents array.")
        elif first != b"[":
            raise UnreadableError("The file is not JSON, so it is not a Chrome trace.")
        self._cursor += 1
        if self._skip(_SEPARATORS) not in (b"{", b"]", b"") and not self.object_opened:
            raise UnreadableError("The file is not a JSON array of trace events.")

    def batches(self) -> Iterator[list[Event]]:
        window = self._window
        while not self.finished and (self._limit is None or self.position < self._limit):
            if len(window.text) - self._cursor < CHUNK_BYTES:
                window.drop(self._cursor)
                self._cursor = 0
                window.fill(_CHUNKS_PER_READ * CHUNK_BYTES)
            cut = self._guess_cut()
            events = self._decode_up_to(cut) if cut else None
            if events is None:
                events = list(self._read_carefully(window.offset + (cut or self._reach())))
            if events:
                yield events
        if self.finished and window.gzip_damaged:
            self.damages[Damage.DAMAGED_GZIP] = 1
        if self.finished and window.recoder.bad_bytes:
            self.damages[Damage.INVALID_UTF8] = window.recoder.bad_bytes

    def _reach(self) -> int:
        """Where in the window the next chunk ends at the latest."""
        held = min(max(len(self._window.text), self._cursor + 1), self._cursor + CHUNK_BYTES)
        return held if self._limit is None else min(held, self._limit - self._window.offset)

    def _guess_cut(self) -> int:
        text, reach = self._window.text, self._reach()
        if self._window.offset + reach == self._limit:
            return reach
        for pattern, tail in ((LIKELY_CUT, 2048), (LIKELY_CUT, CHUNK_BYTES), (_ANY_CUT, CHUNK_BYTES)):
            if cuts := [match.end() for match in pattern.finditer(text, max(reach - tail, self._cursor), reach)]:
                return cuts[-1]
        return 0

    def _decode_up_to(self, cut: int) -> list[Event] | None:
        text, damages = self._window.text, Counter[Damage]()
        end = max(text.rfind(b"}", self._cursor, cut) + 1, self._cursor)
        chunk = b"".join((b"[", memoryview(text)[self._cursor : end], b"]"))
        try:
            events = decode_events(valid_utf8(chunk, damages))
        except DECODE_ERRORS:
            return None
        if text[end:cut].strip() != b"," or self._recovering:
            return None
        self.damages += damages
        self._cursor = cut
        return events

    def _read_carefully(self, until: int) -> Iterator[Event]:
        while not self.finished:
            first = self._skip(_SEPARATORS)
            if not first:
                self._finish(Damage.TRUNCATED)
            elif self.position >= until:
                return
            elif first == b"]":
                self._read_tail()
            elif first != b"{":
                self._skip_damage()
            elif event := self._read_event():
                self._recovering = self._recovering and not event.ph
                yield event

    def _read_event(self) -> Event | None:
        text = self._window.text
        if cut := _ANY_CUT.search(text, self._cursor, self._cursor + 16384):
            piece = text[self._cursor : cut.start() + 1]
            try:
                piece.decode()
                event = decode_event(piece)
            except DECODE_ERRORS:
                pass
            else:
                self._cursor = cut.end()
                return event
        try:
            value = self._repair_value()
            event = decode_odd_event(value.json)
        except IncompleteError:
            self._finish(Damage.TRUNCATED)
        except (InvalidError, *DECODE_ERRORS):
            self._skip_damage()
        else:
            self._accept(value)
            return event
        return None

    def _skip_damage(self) -> None:
        window = self._window
        if not self._recovering:
            self.damages[Damage.INVALID_EVENT] += 1
        self._recovering = True
        while not (resume := _RESUME.search(window.text, self._cursor)):
            if window.at_end:
                self._read_tail_after_damage()
                return
            window.drop(max(len(window.text) - 4096, self._cursor))
            self._cursor = 0
            window.fill(CHUNK_BYTES + 4096)
        self._cursor = resume.end()
        # Two damaged events in a row count as two, but the pieces of one do not.
        self._recovering = not window.text.startswith(b'"ph"', self._cursor + 1)

    def _read_tail_after_damage(self) -> None:
        """The last event was damaged: the array ends at the first `]` after which the file closes properly."""
        text = self._window.text
        for _ in range(100):
            bracket = text.find(b"]", self._cursor)
            if bracket < 0:
                break
            self._cursor = bracket
            if self._closes_properly():
                self._finish(None)
                return
            self._cursor = bracket + 1
        self._finish(Damage.TRUNCATED)

    def _read_tail(self) -> None:
        bracket = self.position
        if self._closes_properly():
            self._finish(None)
        elif self._recovering and bracket >= self._window.offset:
            # The bracket closed a list inside the damaged event, not the array.
            self._cursor = bracket - self._window.offset
            self._skip_damage()
        else:
            self._finish(Damage.TRAILING_TEXT)

    def _closes_properly(self) -> bool:
        self._cursor += 1
        self.object_closed = False
        if not self._skip(_SPACE):
            return True
        try:
            self._read_members(until=None)
        except (IncompleteError, InvalidError):
            return False
        self.object_closed = True
        return not self._skip(_SPACE)

    def _read_members(self, until: str | None) -> bool:
        """Read top-level keys up to the value of `until` (True) or past the closing brace (False)."""
        while (first := self._skip(_SEPARATORS)) != b"}":
            if first != b'"':
                raise InvalidError
            key = msgspec.json.decode(self._accept(self._repair_value()))
            first = self._skip(_COLON)
            if key == until:
                return True
            if first in (b",", b"}"):
                self.damages[Damage.INVALID_VALUE] += 1
                continue
            value = self._accept(self._repair_value())
            if key in HEADER_KEYS:
                self.header[key] = value
        self._cursor += 1
        return False

    def _repair_value(self) -> Repaired:
        window = self._window
        while True:
            try:
                return repair_value(window.text, self._cursor)
            except IncompleteError:
                held = len(window.text) - self._cursor
                if window.at_end:
                    raise
                if held >= MAX_VALUE_BYTES:
                    raise InvalidError from None
                window.fill(self._cursor + min(max(4 * held, CHUNK_BYTES), MAX_VALUE_BYTES))

    def _accept(self, value: Repaired) -> bytes:
        self._cursor = value.end
        self.damages.update(value.damages)
        return value.json

    def _skip(self, filler: re.Pattern[bytes]) -> bytes:
        """Move past filler and return the next byte, which is empty at the end of the file."""
        window = self._window
        while True:
            if skipped := filler.match(window.text, self._cursor):
                self._cursor = skipped.end()
            if self._cursor < len(window.text) or window.at_end:
                return window.text[self._cursor : self._cursor + 1]
            if self._cursor > 4 * CHUNK_BYTES:
                window.drop(self._cursor)
                self._cursor = 0
            window.fill(self._cursor + CHUNK_BYTES)

    def _finish(self, damage: Damage | None) -> None:
        self.finished = True
        if damage:
            self.damages[damage] = 1
