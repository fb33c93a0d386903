"""The operators and kernels of each step, in a job whose shapes change from step to step."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, JsonValue, ValidationError

from tracelens.analysers.mindinsight.folders import Folder
from tracelens.analysers.mindinsight.units import Listing
from tracelens.model.errors import UnreadableError

# For each table: its key in the file, and the titles of a row's values.
DYNAMIC_TABLES = {
    "gpu_op_type_info": ("operator", ["step", "op_side", "op_type", "op_name", "duration", "op_shape"]),
    "gpu_cuda_type_info": (
        "kernel",
        ["step", "op_type", "op_name", "op_full_name", "duration", "block_dim", "grid_dim"],
    ),
}
_NAMES_SHOWN = 3


def _mean_of(figures: object) -> object:
    """Of [total, count, mean]."""
    return figures[2] if isinstance(figures, list) and len(figures) > 2 else None


class _Steps(BaseModel):
    calls: dict[str, list[dict[str, Any]]]
    means: dict[str, dict[str, Annotated[float, BeforeValidator(_mean_of)]]]


@dataclass(frozen=True)
class DynamicStep:
    calls: Listing
    names: list[str]
    # For the chosen names, the mean time in every step; 0 in a step without it.
    means: dict[str, list[float]]


def as_written(folder: Folder, rank: int) -> dict[str, JsonValue]:
    return folder.document(rank, "dynamic_shapes") or {}


def dynamic_step(folder: Folder, rank: int, table: str, step: str, chosen: list[str] | None) -> DynamicStep:
    """Empty without the file or the step. By default, the step's first three names are chosen."""
    key, titles = DYNAMIC_TABLES[table]
    written = as_written(folder, rank)
    try:
        steps = _Steps.model_validate({"calls": written.get(key, {}), "means": written.get(f"{key}_type", {})})
    except ValidationError:
        raise UnreadableError(f"The dynamic shapes of device {rank} are not in the form of a GPU's.") from None
    blank = dict.fromkeys(titles)
    rows = [blank | dict(zip(titles, call.values(), strict=False)) for call in steps.calls.get(step, [])]
    names = list(steps.means.get(step, {}))
    chosen = names[:_NAMES_SHOWN] if chosen is None else chosen
    means = {name: [of_step.get(name, 0) for of_step in steps.means.values()] for name in chosen}
    return DynamicStep(Listing(titles, rows), names, means if rows else {})
