"""Named baselines: a name that pipelines compare against, and that can be moved to a newer run."""

from tracelens.model.answers.runs import Baseline
from tracelens.model.errors import NotFoundError
from tracelens.model.queries import validated
from tracelens.model.user_data import Named
from tracelens.workspace.parts import Parts
from tracelens.workspace.run import Run
from tracelens.workspace.run_list import instant


class Baselines:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._catalog = parts.catalog

    def all(self) -> list[Baseline]:
        records = self._catalog.baselines()
        run_list = self._parts.run_list
        runs = {run_list.key_of(found): found for found in run_list.current()} if records else {}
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
            return Run(self._parts, self._parts.run_list.named(baseline.run_id))
        try:
            return Run(self._parts, self._parts.run_list.named(name))
        except NotFoundError:
            raise NotFoundError(f"There is no baseline or run named {name}.") from None

    def _named(self, name: str) -> Baseline | None:
        return next((baseline for baseline in self.all() if baseline.name == name), None)
