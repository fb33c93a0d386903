"""Which tags a run has, and its logged text."""

from pydantic import BaseModel, Field

from tracelens.analysers.base import analyser
from tracelens.analysers.training.series import (
    TABLES,
    LoggedAt,
    Series,
    StepRangeQuery,
    SummaryKind,
    Tag,
    all_series,
    series_of,
)
from tracelens.model.queries import Page, PageQuery, SearchText
from tracelens.model.tensors import Number
from tracelens.store.reader import RunData


class SummaryTag(BaseModel):
    kind: SummaryKind
    tag: str
    count: int = Field(description="How many steps have a value.")
    superseded: int = Field(description="Values that a restart or a later value of the same step replaced.")
    first_step: int
    last_step: int
    last_value: Number | None = Field(description="Null unless the tag is a scalar.")


class SummariesQuery(PageQuery):
    kind: SummaryKind | None = None
    search: SearchText = Field(default="", description="A part of the tag, in any case.")


class StepsQuery(PageQuery, StepRangeQuery):
    tag: Tag


class Text(LoggedAt):
    text: str


@analyser("summaries")
def summaries(run: RunData, query: SummariesQuery) -> Page[SummaryTag]:
    """The tags of the run's scalars, histograms, images, tensors and texts. A run without any has an empty list."""
    search = query.search.casefold()
    found = [
        (kind, series)
        for kind in ([query.kind] if query.kind else TABLES)
        for series in all_series(run, kind, lambda tag: search in tag.casefold()).values()
    ]
    return Page[SummaryTag](items=[_summary_tag(*each) for each in query.page_of(found)], total=len(found))


@analyser("texts", needs=("texts",))
def texts(run: RunData, query: StepsQuery) -> Page[Text]:
    """The text that was logged under a tag, by step."""
    series = series_of(run, "text", query.tag).within(query)
    items = [Text(**row) for _, row in series.only(query.rows).rows()]
    return Page[Text](items=items, total=len(series))


def _summary_tag(kind: SummaryKind, series: Series) -> SummaryTag:
    return SummaryTag(
        kind=kind,
        tag=series.tag,
        count=len(series),
        superseded=series.superseded,
        first_step=int(series.steps[0]),
        last_step=int(series.steps[-1]),
        last_value=series.at(None)[1]["value"] if kind == "scalar" else None,
    )
