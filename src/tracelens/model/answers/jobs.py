"""What a server says about work that goes on after the request."""

from typing import Literal

from pydantic import BaseModel, Field


class Job(BaseModel):
    id: str
    kind: str
    run_id: str
    status: Literal["queued", "running", "succeeded", "failed"] = "queued"
    done: int = 0
    total: int = Field(default=0, description="0 until it is known.")
    message: str | None = Field(default=None, description="What came of it, or why it failed.")
    result: str | None = Field(default=None, description="The path from which to download what the job made, if any.")

    def advance(self, done: int, total: int) -> None:
        self.done, self.total = done, total
