"""How a run's model was trained: one row of the table that spans runs."""

import contextlib
import hashlib
import json
from typing import Annotated, Any

from pydantic import BaseModel, Field, PlainSerializer, ValidationError

from tracelens.analysers.base import analyser
from tracelens.analysers.training.series import all_series, oldest_first
from tracelens.model.errors import NotRecordedError
from tracelens.model.queries import Query
from tracelens.model.schemas.training import MINDSPORE_LINEAGE, TENSORBOARD, LineageRow
from tracelens.model.tensors import Number, json_number
from tracelens.store.reader import RunData

LINEAGE_FORMATS = frozenset({MINDSPORE_LINEAGE, TENSORBOARD})
# The hparams that also fill a column of their own, if their type fits.
_HPARAM_COLUMNS = {
    "lr": "learning_rate",
    "epochs": "epoch",
    **{name: name for name in ("learning_rate", "batch_size", "epoch", "optimizer", "network", "loss_function")},
}


def _json_safe(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_safe(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_json_safe, value))
    return json_number(value) if isinstance(value, float) else value


Values = Annotated[dict[str, Any], PlainSerializer(_json_safe, return_type=dict[str, Any], when_used="json")]


class LineageColumns(BaseModel):
    network: str | None = None
    optimizer: str | None = None
    loss_function: str | None = None
    learning_rate: Number | None = None
    loss: Number | None = Field(default=None, description="The loss of the last step.")
    epoch: int | None = Field(default=None, description="The number of epochs.")
    batch_size: int | None = None
    device_num: int | None = None
    parallel_mode: str | None = None
    model_path: str | None = Field(default=None, description="As the training job recorded it.")
    model_size: int | None = Field(default=None, description="Bytes.")
    train_dataset_path: str | None = None
    train_dataset_count: int | None = None
    test_dataset_path: str | None = None
    test_dataset_count: int | None = None
    dataset_id: str | None = Field(default=None, description="The same for runs with the same data pipeline.")


class Lineage(LineageColumns):
    metric: Values = {}
    user_defined: Values = Field(default={}, description="Also TensorBoard's hparams.")
    dataset_graph: Values | None = Field(
        default=None, description="The last operation: its parameters, `children`, `operations` and `sampler`."
    )


def lineage_of(run: RunData) -> Lineage | None:
    """Files are merged oldest first. One that describes a training starts afresh; an evaluation adds to it."""
    parts: dict[str, dict[str, Any]] = {}
    for recording in oldest_first([each for each in run.recordings if each.has("lineage")]):
        rows = recording.rows_as(LineageRow)
        if any(row.part in ("train", "dataset") for row in rows):
            parts = {part: values for part, values in parts.items() if part in ("hparams", "metric_tag")}
        for row in rows:
            parts.setdefault(row.part, {})[row.name] = json.loads(row.json)
    if not parts.keys() - {"metric_tag"}:
        return None
    hparams = parts.get("hparams", {})
    columns = _columns_of(hparams) | parts.get("train", {}) | parts.get("evaluation", {}) | parts.get("dataset", {})
    if graph := columns.get("dataset_graph"):
        columns["dataset_id"] = hashlib.sha256(json.dumps(graph, sort_keys=True).encode()).hexdigest()[:12]
    metrics = _last_scalars(run, parts.get("metric_tag", {})) if hparams else {}
    return Lineage(**columns, metric=metrics | parts.get("metric", {}), user_defined=hparams | parts.get("user", {}))


@analyser("lineage", needs=("lineage",))
def lineage(run: RunData, query: Query) -> Lineage:
    """The run's hyperparameters, metrics, user-defined values, datasets and data pipeline."""
    if found := lineage_of(run):
        return found
    raise NotRecordedError(
        "This run has no lineage. MindSpore's SummaryCollector and TensorBoard's add_hparams record it; "
        "PyTorch puts the latter in a subfolder, which is a run of its own."
    )


def _columns_of(hparams: dict[str, Any]) -> dict[str, Any]:
    columns = {}
    for name in hparams.keys() & _HPARAM_COLUMNS.keys():
        with contextlib.suppress(ValidationError):
            column = _HPARAM_COLUMNS[name]
            if column not in hparams or column == name:
                columns[column] = getattr(LineageColumns.model_validate({column: hparams[name]}), column)
    return columns


def _last_scalars(run: RunData, declared: dict[str, Any]) -> dict[str, float]:
    """The last value of each declared metric. If the experiment declares none, of every scalar."""
    found = all_series(run, "scalar", declared.__contains__ if declared else None)
    return {tag: series.at(None)[1]["value"] for tag, series in found.items()}
