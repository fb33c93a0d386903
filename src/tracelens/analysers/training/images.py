"""Logged images."""

from dataclasses import dataclass

from pydantic import Field

from tracelens.analysers.base import analyser
from tracelens.analysers.training.series import LoggedAt, Step, Tag, series_of
from tracelens.analysers.training.tags import StepsQuery
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import Index, Page, Query
from tracelens.store.reader import Recording, RunData

UNKNOWN_MEDIA_TYPE = "application/octet-stream"
# Formats that cannot hold a script, by their first bytes.
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"BM": "image/bmp",
}
MEDIA_TYPES = (*_SIGNATURES.values(), "image/webp", UNKNOWN_MEDIA_TYPE)


class LoggedImage(LoggedAt):
    width: int | None
    height: int | None
    count: int = Field(description="Images at this step. Only TensorFlow 2 logs several under one tag.")


class ImageQuery(Query):
    tag: Tag
    step: Step | None = Field(default=None, description="Default: the last.")
    index: Index = Field(default=0, description="Which of the step's images.")


@dataclass(frozen=True)
class Picture:
    content: bytes

    @classmethod
    def fetched(cls, recording: Recording, locator: str) -> "Picture":
        return cls(bytes(recording.fetch(locator)))

    @property
    def media_type(self) -> str:
        if self.content[:4] == b"RIFF" and self.content[8:12] == b"WEBP":
            return "image/webp"
        return next((kind for start, kind in _SIGNATURES.items() if self.content.startswith(start)), UNKNOWN_MEDIA_TYPE)


@analyser("images", needs=("images",))
def images(run: RunData, query: StepsQuery) -> Page[LoggedImage]:
    """The steps at which a tag has an image. `images/content` gives the bytes."""
    series = series_of(run, "image", query.tag).within(query)
    items = [LoggedImage(**row) for _, row in series.only(query.rows).rows()]
    return Page[LoggedImage](items=items, total=len(series))


def logged_image(run: RunData, query: ImageQuery) -> Picture:
    recording, row = series_of(run, "image", query.tag).at(query.step)
    if query.index >= row["count"]:
        raise NotFoundError(f"There is no image with the index {query.index}; step {row['step']} has {row['count']}.")
    return Picture.fetched(recording, f"{row['locator']}:{query.index}")
