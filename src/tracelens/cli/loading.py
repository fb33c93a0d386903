"""Opening a run for a command that answers once and ends."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from tracelens.cli.terminal import progress_bar
from tracelens.model.settings import Settings

if TYPE_CHECKING:
    from tracelens.workspace import Run


@contextmanager
def loaded_runs(
    paths: list[Path],
    data_dir: Path | None,
    workers: int | None,
    cache_mb: int,
    settings: Settings | None = None,
    scheduler: str | None = None,
    needed_next: str | None = None,
) -> Iterator[list["Run"]]:
    """The module `needed_next` is imported while the workers load."""
    with _quick_imports():
        import numpy.ma  # noqa: F401  (pyarrow would import it in each worker)

        from tracelens.pool.executors import executor_for
        from tracelens.workspace import Workspace

    with ExitStack() as stack:
        # Forked after the imports and before any thread, the workers are ready at once.
        executor, workers = executor_for(scheduler, workers, fork_now=True)
        runs = []
        try:
            for path in paths:
                workspace = Workspace(
                    path, data_dir=data_dir, workers=workers, executor=executor, cache_mb=cache_mb, settings=settings
                )
                runs.append(stack.enter_context(workspace).run())
            for run in runs:
                run.start_loading()
            if needed_next:
                # The threads that hand out jobs would wait 5 ms for this one at every turn.
                sys.setswitchinterval(0.0002)
                with _quick_imports():
                    import_module(f"tracelens.{needed_next}")
            for run in runs:
                with progress_bar("Loading") as advance:
                    run.load(advance)
            yield runs
        finally:
            # First, so that closing a workspace never waits for a job.
            executor.shutdown()


@contextmanager
def _quick_imports() -> Iterator[None]:
    # Pydantic would search every installed package for plug-ins that observe validation.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Arrow's own allocator takes memory in large pieces, which costs a short process time and 30 MB.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.disable()
    try:
        yield
    finally:
        # What imports make is never garbage, and a forked worker would copy every page that a collection touches.
        gc.freeze()
        gc.enable()
