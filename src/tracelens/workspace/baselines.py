"""Named baselines: a name that pipelines compare against, and that can be moved to a newer run."""

from typing import TYPE_CHECKING

from tracelens.model.answers.runs import Baseline
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import validated
from tracelens.model.user_data import Named
from tracelens.workspace.run import Run
from tracelens.workspace.run_list import instant

if TYPE_CHECKING:
    from tracelens.workspace.facade import Workspace


class Baselines:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
        self._catalog = workspace.catalog

    def all(self) -> list[Baseline]:
        records = self._catalog.baselines()
        key_of = self._workspace.run_list.key_of
        runs = {key_of(found): found for found in self._workspace.found_runs()} if records else {}
        return [
            Baseline(
                name=record.name,
                run_id=runs[record.run].id if record.run in runs else None,
                run_name=runs[record.run].name if record.run in runs else None,
                moved_at=instant(record.moved_ns),
            )
            for record in records
        ]

    def get(self, name: str) -> Baseline:
        if baseline := self._named(name):
            return baseline
        raise NotFoundError(f"There is no baseline {name}.")

    def move(self, name: str, run: Run) -> Baseline:
        """Point a baseline at a run. It is made if it is new."""
        record = self._catalog.move_baseline(validated(Named, {"name": name}).name, run.key)
        return Baseline(name=name, run_id=run.id, run_name=run.name, moved_at=instant(record.moved_ns))

    def delete(self, name: str) -> None:
        self._catalog.delete_baseline(name)

    def resolve(self, name: str) -> Run:
        """The run of the baseline with this name, or else the run with this name or id."""
        if baseline := self._named(name):
            if baseline.run_id is None:
                raise NotFoundError(f"The run that the baseline {name} points at is gone. Move the baseline.")
            return self._workspace.run(baseline.run_id)
        try:
            return self._workspace.run(name)
        except NotFoundError:
            raise NotFoundError(f"There is no baseline or run named {name}.") from None

    def _named(self, name: str) -> Baseline | None:
        return next((baseline for baseline in self.all() if baseline.name == name), None)
