"""What a server says about its runs, and about itself."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

RunStatus = Literal["queued", "loading", "ready", "failed"]


class UploadInfo(BaseModel):
    content_sha256: str = Field(description="Of the files' names and contents, not of the archive.")
    unpacked_bytes: int


class RunInfo(BaseModel):
    id: str
    name: str
    status: RunStatus
    formats: list[str]
    size_bytes: int
    modified_at: datetime | None = Field(description="When it was uploaded, or when its newest file was written.")
    progress: float | None = Field(description="While it is loading: the part that is done, from 0 to 1.")
    rank_count: int | None = Field(description="Null until the run is loaded and this is known cheaply.")
    notice_count: int | None = Field(description="Null when `rank_count` is.")
    upload: UploadInfo | None = Field(description="Null for a watched run.")
    labels: dict[str, str]
    baselines: list[str] = Field(description="The baselines that point at it.")
    tag: int | None
    remark: str | None


class Baseline(BaseModel):
    name: str
    run_id: str | None = Field(description="Null if its run is gone, or lies below another server's root.")
    run_name: str | None
    moved_at: datetime


class ServiceInfo(BaseModel):
    version: str
    may_write: bool = Field(description="False for the token that may only read.")
    max_upload_bytes: int
    max_unpacked_bytes: int
    max_upload_entries: int
