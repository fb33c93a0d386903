"""Budgets from a TOML file and the command line."""

import tomllib
from pathlib import Path

from tracelens.cli.small_files import read_small_text
from tracelens.model.budgets import Budgets, share_of
from tracelens.model.errors import ParameterError
from tracelens.model.queries import validated


def read_budgets(path: Path | None, max_slowdown: str | None) -> dict[str, object]:
    """The flag wins over the file."""
    budgets = _from_file(path) if path else {}
    if max_slowdown is not None:
        try:
            share_of(max_slowdown)
        except ValueError as error:
            raise ParameterError(f"--max-slowdown: {error}.") from None
        budgets["max_slowdown"] = max_slowdown
    return budgets


def _from_file(path: Path) -> dict[str, object]:
    try:
        values = tomllib.loads(read_small_text(path))
    except (ValueError, RecursionError) as error:
        raise ParameterError(f"{path} is not TOML: {error}.") from None
    table = values.pop("budgets") if isinstance(values.get("budgets"), dict) else {}
    if twice := values.keys() & table.keys():
        raise ParameterError(f"{path} sets {min(twice)} twice.")
    values |= table
    known = ", ".join(Budgets.model_fields)
    if unknown := values.keys() - Budgets.model_fields.keys():
        raise ParameterError(f"{path}: there is no budget {min(unknown)}. There are: {known}.")
    if not values:
        raise ParameterError(f"{path} sets no budget. There are: {known}.")
    try:
        return validated(Budgets, values).model_dump(exclude_unset=True)
    except ParameterError as error:
        raise ParameterError(f"{path}: {error}") from None
