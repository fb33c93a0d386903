"""Training summaries. Rows are in the order of their file, and only ever added: analysers settle which ones count."""

from typing import Annotated

import pyarrow as pa

from tracelens.model.rows import JsonText, Row, UniqueText
from tracelens.model.schemas.types import FLOAT, INT, TEXT, TableColumns

MINDSPORE_SUMMARY = "mindspore-summary"
MINDSPORE_LINEAGE = "mindspore-lineage"
MINDSPORE_EXPLAIN = "mindspore-explain"
TENSORBOARD = "tensorboard"
MINT = "mint"

_INTS = pa.large_list(INT)
_FLOATS = pa.large_list(FLOAT)
_LOGGED = {"tag": TEXT, "step": INT, "wall_time_s": FLOAT}
# Of a sample's true labels, and of its predicted ones.
INFERENCE_FIGURES = ("confidence", "deviation", "low", "high")
# The tables whose rows have a tag and a step.
LOGGED_TABLES = ("scalars", "histograms", "images", "summary_tensors", "texts")


class RestartRow(Row, kw_only=True):
    """The writer declared that what was logged earlier, from `step` on, is void. There is a row for each table."""

    table_name = "restarts"

    step: int
    table: str
    rows_before: int  # that this file had given the table by then


class LineageRow(Row, kw_only=True):
    table_name = "lineage"

    part: str  # train, evaluation, dataset, metric, user, hparams, or metric_tag: a scalar that is a metric
    name: str
    json: JsonText


class LandscapeRow(Row, kw_only=True):
    """The loss on a plane through the space of weights. A later row with the same tag replaces an earlier one."""

    table_name = "loss_landscapes"

    tag: str
    x: Annotated[list[float], _FLOATS]
    y: Annotated[list[float], _FLOATS]
    loss: Annotated[list[float], _FLOATS]  # a row for each y, joined
    # The checkpoints of the training. The landscape around the final one has none.
    path_steps: Annotated[list[int], _INTS]
    path_x: Annotated[list[float], _FLOATS]
    path_y: Annotated[list[float], _FLOATS]
    path_loss: Annotated[list[float], _FLOATS]
    end: Annotated[list[float], _FLOATS] | None  # x, y and loss of the last checkpoint
    decomposition: str
    unit: str  # epoch or step
    steps_per_epoch: int


class ExplainNameRow(Row, kw_only=True):
    table_name = "explain_names"

    kind: str  # label, explainer or metric. A label's number is its place among the distinct ones
    name: str


class ExplainMapRow(Row, kw_only=True):
    table_name = "explain_maps"

    sample: int
    label: int
    explainer: str
    image: UniqueText


class ExplainLayerRow(Row, kw_only=True):
    table_name = "explain_layers"

    sample: int
    label: int
    layer: int
    mask: str
    confidence: float
    boxes: Annotated[list[int], _INTS]  # repeats x, y, width and height


class ExplainScoreRow(Row, kw_only=True):
    table_name = "explain_scores"

    explainer: str
    metric: str
    score: float | None
    label_scores: Annotated[list[float], _FLOATS]


COLUMNS: TableColumns = {
    "scalars": {**_LOGGED, "value": FLOAT},
    # Buckets ascend, and empty ones are left out. `min`, `max` and `sum` are of the finite values.
    "histograms": {
        **_LOGGED,
        "min": FLOAT,
        "max": FLOAT,
        "sum": FLOAT,
        "nan_count": INT,
        "positive_infinity_count": INT,
        "negative_infinity_count": INT,
        "lefts": _FLOATS,
        "rights": _FLOATS,
        "counts": _FLOATS,
    },
    # One value may hold `count` images; the locator of each is `locator`, a colon and its index.
    "images": {**_LOGGED, "width": INT, "height": INT, "count": INT, "locator": pa.string()},
    # `dtype` is that of the logged tensor, which the file may hold in another.
    "summary_tensors": {**_LOGGED, "dtype": TEXT, "shape": _INTS, "locator": pa.string()},
    "texts": {**_LOGGED, "text": pa.large_string()},
    "restarts": RestartRow.columns(),
    # A row for each record about a sample, with what that record says. `image` is a locator.
    "explain_samples": {
        "sample": INT,
        "image": pa.string(),
        "true_labels": _INTS,
        "predicted_labels": _INTS,
        **{f"{side}_{figure}": _FLOATS for side in ("true", "predicted") for figure in INFERENCE_FIGURES},
    },
    # A row for each line of a mint file. An empty cell is NaN.
    "chart_rows": {"values": _FLOATS},
    **{
        row.table_name: row.columns()
        for row in (LineageRow, LandscapeRow, ExplainNameRow, ExplainMapRow, ExplainLayerRow, ExplainScoreRow)
    },
}
