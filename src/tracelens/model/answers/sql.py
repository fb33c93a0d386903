"""What a query is asked with, and what it answers."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue

from tracelens.model.queries import Query

MAX_SQL_LENGTH = 100_000
MAX_QUERY_ROWS = 10**9
MAX_QUERY_SECONDS = 86_400

Sql = Annotated[str, Field(max_length=MAX_SQL_LENGTH, description="One SELECT statement, in DuckDB's dialect.")]


class SqlQuery(Query):
    sql: Sql
    limit: int | None = Field(
        default=None, ge=1, le=MAX_QUERY_ROWS, description="Rows. Default and most: the server's limit."
    )
    time_limit_s: float | None = Field(
        default=None, gt=0, le=MAX_QUERY_SECONDS, description="Default and most: the server's limit."
    )


class SqlRequest(SqlQuery):
    format: Literal["json", "csv"] = "json"


class SqlAnswer(BaseModel):
    columns: list[str]
    types: list[str] = Field(description="DuckDB's type of each column.")
    rows: list[list[JsonValue]] = Field(description="Integers beyond 2**53, NaN and infinities are strings.")
    truncated: bool = Field(description="The query has more rows than these.")
