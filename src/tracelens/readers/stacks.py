"""Call stacks as PyTorch records them: lists of `{filename, line, name}`, innermost first."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from tracelens.model.errors import UnreadableError
from tracelens.model.tables import Columns
from tracelens.model.vocabulary.stacks import (
    enters_model_or_optimiser,
    is_framework_file,
    is_npu_file,
    is_python_file,
    operator_in_function,
)

# A list of frames, left as it was read: one list serves many entries, and is looked at once.
RawFrames = Any

MAX_NAME_CHARACTERS = 500


class _RawFrame(msgspec.Struct, frozen=True):
    filename: str = ""
    line: Annotated[int, msgspec.Meta(ge=-1, lt=2**63 - 1)] | None = None
    name: str = ""


@dataclass(frozen=True)
class _Frame:
    text: str
    is_python: bool
    is_users: bool
    enters_model: bool
    operator: str | None


def stored_text(text: str) -> str:
    """A name that Arrow accepts. A pickle can hold half a character, and one huge text for thousands of rows."""
    return text[-MAX_NAME_CHARACTERS:].encode(errors="replace").decode()


class Stacks:
    """Numbers the distinct stacks of one file."""

    def __init__(self) -> None:
        self.owners: list[str | None] = []
        self.operators: list[str | None] = []
        self.mentions_npu = False
        self._outer_calls: list[int] = []
        self._kept_frames: list[list[int]] = []
        self._frames: list[_Frame] = []
        self._frame_numbers: dict[_RawFrame, int] = {}
        self._stack_numbers: dict[tuple[object, ...], int] = {}
        self._outer_call_numbers: dict[tuple[int, ...], int] = {}
        # A pickle shares its frames, so that nearly every one is known by its identity. They are held to keep it.
        self._held: list[object] = []
        self._frame_by_identity: dict[int, int] = {}
        self._stack_by_identities: dict[tuple[int, ...], int] = {}

    def number_of(self, frames: RawFrames) -> int | None:
        if not frames:
            return None
        if not isinstance(frames, list):
            raise UnreadableError("The file is damaged: a stack is not a list of frames.")
        identities = tuple(map(id, frames))
        if identities not in self._stack_by_identities:
            self._stack_by_identities[identities] = self._stack_number(list(map(self._frame_number, frames)))
        return self._stack_by_identities[identities]

    def tables(self) -> dict[str, Columns]:
        return {
            "stacks": {
                "owner": self.owners,
                "operator": self.operators,
                "outer_call": self._outer_calls,
                "frames": self._kept_frames,
            },
            "frames": {"text": [frame.text for frame in self._frames]},
        }

    def _frame_number(self, raw: object) -> int:
        if id(raw) not in self._frame_by_identity:
            try:
                frame = msgspec.convert(raw, _RawFrame)
            except (msgspec.ValidationError, UnicodeError) as error:
                raise UnreadableError(f"The file is damaged in a frame of a stack: {error}.") from error
            if frame not in self._frame_numbers:
                self._frame_numbers[frame] = len(self._frames)
                self._frames.append(self._described(frame))
            self._held.append(raw)
            self._frame_by_identity[id(raw)] = self._frame_numbers[frame]
        return self._frame_by_identity[id(raw)]

    def _described(self, raw: _RawFrame) -> _Frame:
        file = stored_text(raw.filename)
        function = stored_text(raw.name[:MAX_NAME_CHARACTERS])
        self.mentions_npu |= is_npu_file(file)
        if not is_python_file(file):
            return _Frame(function, False, False, False, operator_in_function(function))
        text = f"{file}:{raw.line or 0} in {function}"
        return _Frame(text, True, not is_framework_file(file), enters_model_or_optimiser(file), None)

    def _stack_number(self, numbers: list[int]) -> int:
        frames = [self._frames[number] for number in numbers]
        python = [number for number, frame in zip(numbers, frames, strict=True) if frame.is_python]
        # The outermost, since the innermost is nearly always aten::empty.
        operator = next((frame.operator for frame in reversed(frames) if frame.operator), None)
        # C++ frames are mostly the interpreter's, but the backward thread has no others.
        kept = python or numbers
        key = (operator, *kept)
        if key not in self._stack_numbers:
            self._stack_numbers[key] = len(self.owners)
            self.owners.append(next((frame.text for frame in frames if frame.is_users), None))
            self.operators.append(operator)
            self._outer_calls.append(self._outer_call(python))
            self._kept_frames.append(kept)
        return self._stack_numbers[key]

    def _outer_call(self, python: list[int]) -> int:
        entries = [depth for depth, number in enumerate(python) if self._frames[number].enters_model]
        outer = tuple(python[entries[-1] + 1 :] if entries else python)
        return self._outer_call_numbers.setdefault(outer, len(self._outer_call_numbers))
