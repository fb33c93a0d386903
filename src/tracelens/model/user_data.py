"""What users say about runs: tags, remarks, labels and names."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from tracelens.model.queries import Query, checked_by

# In the data folder.
UPLOADS_FOLDER = "uploads"
MAX_TAG = 10
MAX_REMARK_LENGTH = 1000
MAX_LABELS = 64
MAX_LABEL_LENGTH = 256
_LABEL_KEY = r"[A-Za-z0-9_./-]{1,64}"

Tag = Annotated[int, Field(ge=0, le=MAX_TAG, strict=True)]
Remark = Annotated[str, Field(max_length=MAX_REMARK_LENGTH)]


class Annotation(BaseModel):
    """A user's marks on a run."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    tag: Tag | None = None
    remark: Remark | None = None


def _plain_name(name: str) -> str:
    if name != name.strip() or not name.isprintable():
        raise ValueError("use printable characters, and no space at either end")
    if name == "-" or {"", ".", ".."} & set(name.split("/")):
        raise ValueError("a name cannot be '-', and no part between its slashes can be empty, '.' or '..'")
    return name


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_plain_name)]
LabelKey = Annotated[str, Field(pattern=f"^{_LABEL_KEY}$")]
LabelValue = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]


def parse_labels(texts: Iterable[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals or not re.fullmatch(_LABEL_KEY, key):
            raise ValueError("write KEY=VALUE, with a key of up to 64 letters, digits, _, -, / and dots")
        if len(value) > MAX_LABEL_LENGTH:
            raise ValueError(f"the value of {key} is longer than {MAX_LABEL_LENGTH} characters")
        if labels.setdefault(key, value) != value:
            raise ValueError(f"{key} is given two values")
    return labels


LabelTexts = Annotated[list[str], Field(max_length=MAX_LABELS), checked_by(parse_labels)]


class RunChange(Annotation):
    """What is left out stays as it is; null clears."""

    labels: dict[LabelKey, LabelValue | None] = Field(default={}, max_length=MAX_LABELS)


class Named(Query):
    name: Name


class UploadQuery(Named):
    label: LabelTexts = Field(default=[], description="KEY=VALUE, such as branch=main. May be repeated.")
    replace: bool = Field(default=False, description="Replace an upload of this name that has other content.")
    file_name: str | None = Field(
        default=None,
        max_length=255,
        pattern=r"^[^/\\]+$",
        description="If the body is no archive, it is kept as one file of this name, such as trace.json.gz.",
    )
