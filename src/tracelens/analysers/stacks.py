"""Reading a recorded call stack."""

import re

from pydantic import BaseModel, Field

from tracelens.store.reader import Recording

_FRAME = re.compile(r"(.*?):(-?[0-9]+) in (.*)", re.DOTALL)


class Stack(BaseModel):
    owner: str | None = Field(description="The innermost Python frame outside PyTorch, as `file.py:LINE in function`.")
    frames: list[str] = Field(description="Innermost first. C++ frames are listed only where there are no Python ones.")


def stack_of(recording: Recording, number: int | None) -> Stack | None:
    if number is None:
        return None
    stacks = recording.table("stacks")
    frames = recording.table("frames")["text"].take(stacks["frames"][number].values)
    return Stack(owner=stacks["owner"][number].as_py(), frames=frames.to_pylist())


def split_frame(frame: str) -> tuple[str, int, str]:
    """A Python frame's file without its folders, its line and its function."""
    match = _FRAME.fullmatch(frame)
    if match is None:
        return frame, 0, ""
    return match[1].replace("\\", "/").rpartition("/")[2], int(match[2]), match[3]


def short_frame(frame: str) -> str:
    file, line, function = split_frame(frame)
    return f"{file}:{line} in {function}"
