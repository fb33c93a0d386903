"""tracelens what-if"""

from typing import Annotated

import typer

from tracelens.analysers.replay.scales import parse_scale
from tracelens.analysers.replay.what_if import WhatIf, WhatIfQuery
from tracelens.cli import options, settings
from tracelens.cli.documents import Document, Section, print_answer
from tracelens.cli.loading import loaded_runs
from tracelens.model.queries import validated
from tracelens.model.settings import DEFAULT_CACHE_MB
from tracelens.model.units import duration, share

_STEPS_SHOWN = 20


def what_if(
    path: options.RunPath,
    scale: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN[@RANKS]=FACTOR",
            help="Matching kernels, operators or annotations take FACTOR times as long.",
        ),
    ] = None,
    communication: Annotated[
        float | None, typer.Option(metavar="FACTOR", help="Transfers between ranks take FACTOR times as long.")
    ] = None,
    balance: Annotated[
        bool,
        typer.Option("--balance", help="Even out the work: each kernel takes its mean time over all ranks and steps."),
    ] = False,
    like_peers: Annotated[
        int | None, typer.Option(metavar="RANK", help="This rank is as fast as the other ranks that do the same work.")
    ] = None,
    step: Annotated[int | None, typer.Option(help="Replay only this step.")] = None,
    output: options.OutputFormat = options.Format.TEXT,
    collective: settings.Collective = None,
    export_raw: settings.ExportRaw = False,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    cache_mb: options.CacheMb = DEFAULT_CACHE_MB,
) -> None:
    """For example: tracelens what-if runs/job --scale '*gemm*@0-3=0.5' --communication 0"""
    given = {"scale": scale or [], "communication": communication, "balance": balance, "like_peers": like_peers}
    # Checked before the load, which may take long.
    query = validated(WhatIfQuery, given | {"step": step})
    for text in query.scale:
        parse_scale(text)
    chosen = settings.settings_from(collective, None, None, None, export_raw)
    with loaded_runs([path], data_dir, workers, cache_mb, chosen) as (run,):
        answer: WhatIf = run.analyse("what-if", **query.model_dump())
    print_answer(answer, output, lambda: _document(answer))


def _document(answer: WhatIf) -> Document:
    changes = [[change.description, duration(change.before_ns), duration(change.after_ns)] for change in answer.changes]
    whole = "a step" if answer.has_steps else "the recording"
    sections = [
        Section("Prediction", _prediction(answer)),
        Section(f"Changes (their time in {whole}, over all ranks)", (), ["Change", "Before", "After"], changes, (0,)),
        _steps(answer),
        Section("What the replay assumed", answer.assumptions),
    ]
    return Document("TraceLens what-if", [section for section in sections if section.rows or section.paragraphs])


def _prediction(answer: WhatIf) -> list[str]:
    subject = "A step" if answer.has_steps else "The recording"
    before, after = answer.replayed_step_ns, answer.predicted_step_ns
    check = f"Recorded: {duration(answer.recorded_step_ns)}. Replayed with nothing changed: {duration(before)}."
    if not answer.changes:
        return [check, "Name a change with --scale, --communication, --balance or --like-peers."]
    if after == before:
        verdict = f"{subject} would still take {duration(before)}."
    else:
        difference = f"{duration(abs(answer.gain_ns))} ({share(abs(answer.gain_ns), before)})"
        verdict = f"{subject} would take {duration(after)} in place of {duration(before)}: {difference} "
        verdict += "less." if after < before else "more."
    if answer.gain_ns == 0 and any(change.after_ns < change.before_ns for change in answer.changes):
        verdict += " What was made faster is not on the critical path; `tracelens analyse critical-path` shows what is."
    return [verdict, check]


def _steps(answer: WhatIf) -> Section:
    if not answer.changes or len(answer.steps) < 2:
        return Section("Steps")
    rows = [
        [str(step.step), duration(step.recorded_ns), duration(step.replayed_ns), duration(step.predicted_ns)]
        for step in answer.steps[:_STEPS_SHOWN]
    ]
    title = "Steps" if len(rows) == len(answer.steps) else f"Steps (the first {len(rows)} of {len(answer.steps):,})"
    return Section(title, (), ["Step", "Recorded", "Replayed", "Predicted"], rows)
