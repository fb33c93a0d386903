"""tracelens analyse"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel

from tracelens.analysers.base import Analyser
from tracelens.analysers.registry import all_analysers
from tracelens.cli import options, settings
from tracelens.cli.loading import loaded_runs, say_damage
from tracelens.cli.terminal import write_utf8
from tracelens.model.errors import ParameterError
from tracelens.model.queries import validated
from tracelens.model.settings import DEFAULT_CACHE_MB


def analyse(
    name: Annotated[
        str | None, typer.Argument(help="The analysis, such as kernels. Leave it out to list them all.")
    ] = None,
    path: Annotated[Path | None, typer.Argument(help="A run's folder, or one profile file.", readable=False)] = None,
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="The analysis's parameters, such as rank=2.")
    ] = None,
    collective: settings.Collective = None,
    threshold: settings.Threshold = None,
    peak_tflops: settings.PeakTflops = None,
    peak_memory_gb_per_s: settings.PeakMemory = None,
    export_raw: settings.ExportRaw = False,
    scheduler: settings.Scheduler = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    analysers = all_analysers()
    if name is None:
        write_utf8(_listing(analysers))
        return
    if name not in analysers:
        hint = _near_match(name, analysers)
        raise ParameterError(f"There is no analysis {name}.{hint} `tracelens analyse` lists them.")
    if path is None:
        raise ParameterError(f"Give the run: tracelens analyse {name} PATH. {_parameters_in_words(analysers[name])}")
    # Checked before the load, which may take long.
    query = _query(analysers[name], pairs or [])
    chosen = settings.settings_from(collective, threshold, peak_tflops, peak_memory_gb_per_s, export_raw)
    with loaded_runs([path], data_dir, workers, cache_mb, chosen, scheduler) as (run,):
        answer = run.ask(lambda data: analysers[name](data, query))
        say_damage(run)
    write_utf8(answer.model_dump_json(by_alias=True))


def _listing(analysers: Mapping[str, Analyser]) -> str:
    width = max(map(len, analysers))
    lines = []
    for name, analyser in sorted(analysers.items()):
        first_paragraph = analyser.description.partition("\n\n")[0]
        lines.append(f"{name:{width}}  {' '.join(first_paragraph.split())}")
    return "\n".join(lines)


def _query(analyser: Analyser, pairs: Iterable[str]) -> BaseModel:
    """As in an address, a list takes every value of its key, and any other parameter takes the last."""
    takes_list = _parameters(analyser)
    given: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise ParameterError(f"{pair}: write a parameter as KEY=VALUE. {_parameters_in_words(analyser)}")
        if key not in takes_list:
            hint = _near_match(key, takes_list)
            raise ParameterError(f"{key}: there is no such parameter.{hint} {_parameters_in_words(analyser)}")
        given.setdefault(key, []).append(value)
    return validated(analyser.query, {key: values if takes_list[key] else values[-1] for key, values in given.items()})


def _parameters(analyser: Analyser) -> dict[str, bool]:
    """Whether each parameter is a list, by its name."""
    properties = analyser.query.model_json_schema().get("properties", {})
    return {
        key: any(choice.get("type") == "array" for choice in schema.get("anyOf", [schema]))
        for key, schema in properties.items()
    }


def _parameters_in_words(analyser: Analyser) -> str:
    return f"{analyser.name} takes {', '.join(_parameters(analyser)) or 'no parameters'}."


def _near_match(slip: str, names: Iterable[str]) -> str:
    matches = get_close_matches(slip.lower(), list(names), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""
