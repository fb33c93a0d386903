"""Opening runs for a command that answers once and ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tracelens.cli.terminal import progress_bar, say
from tracelens.model.settings import Settings
from tracelens.pool.executors import executor_for, fit_to_load
from tracelens.workspace import Run, Workspace


@contextmanager
def loaded_runs(
    paths: list[Path],
    data_dir: Path | None,
    workers: int | None,
    cache_mb: int,
    settings: Settings | None = None,
    scheduler: str | None = None,
) -> Iterator[list[Run]]:
    with ExitStack() as stack:
        executor, workers = executor_for(scheduler, workers)
        runs = []
        try:
            for path in paths:
                workspace = Workspace(
                    path, data_dir=data_dir, workers=workers, executor=executor, cache_mb=cache_mb, settings=settings
                )
                runs.append(stack.enter_context(workspace).run())
            fit_to_load(executor, [source for run in runs for source in run.found.sources])
            for run in runs:
                run.start_loading()
            for run in runs:
                with progress_bar("Loading") as advance:
                    run.load(advance)
            yield runs
        finally:
            # First, so that closing a workspace never waits for a job.
            executor.shutdown()


def say_damage(run: Run) -> None:
    """For a command whose output has no place for notices."""
    for notice in run.ask(lambda data: data.notices):
        if notice.severity != "info":
            say(f"{notice.severity}: {notice.file or run.name}: {notice.message}")
