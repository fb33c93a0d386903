"""tracelens check"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from tracelens.analysers.watchpoints.hits import WatchpointOutcome, Watchpoints, WatchpointsQuery, hits_of
from tracelens.cli import options
from tracelens.cli.documents import Document, Section, print_answer
from tracelens.cli.loading import loaded_runs
from tracelens.model.errors import NotRecordedError
from tracelens.model.file_names import display_name
from tracelens.model.queries import validated
from tracelens.model.settings import DEFAULT_CACHE_MB
from tracelens.model.units import UNKNOWN, counted

_WATCH = "CONDITION[,NAME=VALUE...], such as tensor_too_large,max_gt=100. May be repeated."


def check(
    dump: Annotated[Path, typer.Argument(help="A dump's folder.", readable=False)],
    watch: Annotated[list[str] | None, typer.Option(help=_WATCH, show_default="the recommended set")] = None,
    output: options.OutputFormat = options.Format.TEXT,
    top: Annotated[int, typer.Option(min=0, help="How many hits to list; 0 for all.")] = 20,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    """Exits with 1 if a tensor meets a condition, and with 2 if none could be checked."""
    texts = validated(WatchpointsQuery, {"watch": watch or []}).watch
    with loaded_runs([dump], data_dir, workers, cache_mb) as (run,):
        result = run.ask(lambda data: hits_of(data, texts, slice(top or None)))
    print_answer(result, output, lambda: Document(f"Watchpoints: {display_name(str(dump))}", list(_sections(result))))
    if result.verdict == "nothing_checked":
        raise NotRecordedError("No tensor could be checked: the dump holds none that the watchpoints can judge.")
    if result.verdict == "hit":
        raise typer.Exit(1)


def _sections(result: Watchpoints) -> Iterator[Section]:
    verdicts = {
        "hit": f"{counted(result.total, 'hit')}.",
        "clear": "No hit.",
        "nothing_checked": "Nothing was checked.",
    }
    yield Section("Verdict", [verdicts[result.verdict], *result.caveats])
    if result.items:
        hits = [[hit.tensor.label if hit.tensor else UNKNOWN, hit.condition, hit.detail] for hit in result.items]
        more = [f"The first {len(hits)}; --top 0 shows all."] if len(hits) < result.total else []
        yield Section("Hits, in order of execution", more, ["Tensor", "Condition", "Why"], hits, (0, 1, 2))
    rows = [[each.watchpoint, str(each.hits), str(each.checked), _unchecked(each)] for each in result.watchpoints]
    yield Section("Watchpoints", [], ["Watchpoint", "Hits", "Checked", "Not checked"], rows, (0, 3))


def _unchecked(outcome: WatchpointOutcome) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in outcome.unchecked.items()) or UNKNOWN
