"""Where in a file its writer declared a restart: after how many rows of each table, over all passes."""

import json
from collections import Counter
from collections.abc import Sequence

from tracelens.loaders.training.record_files import Rows
from tracelens.model.columns import Ints
from tracelens.model.rows import columns_of
from tracelens.model.schemas.training import LOGGED_TABLES, RestartRow

_MEMORY = "rows of earlier passes"


class RestartLog:
    """Scalars are decoded a block at a time, and so are counted at its end. Other values are added to `rows`."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._counted: Counter[str] = Counter(json.loads(rows.file.memory.get(_MEMORY, "{}")))
        self._restarts: list[RestartRow] = []
        self._in_block: list[tuple[int, RestartRow]] = []

    def note(self, record: int, step: int) -> None:
        """`record` is the restart's place in the current block."""
        for table, count in self._rows_so_far().items():
            self._restarts.append(RestartRow(step=step, table=table, rows_before=count))
            if table == "scalars":
                self._in_block.append((record, self._restarts[-1]))

    def end_block(self, records_of_scalars: Sequence[Ints]) -> None:
        for record, restart in self._in_block:
            restart.rows_before += sum(int((records < record).sum()) for records in records_of_scalars)
        self._in_block.clear()
        self._counted["scalars"] += sum(map(len, records_of_scalars))

    def end_pass(self) -> None:
        self._rows.file.memory[_MEMORY] = json.dumps(self._rows_so_far())
        if self._restarts:
            self._rows.file.draft.tables["restarts"] = columns_of(self._restarts)

    def _rows_so_far(self) -> dict[str, int]:
        added = self._rows.tables
        return {name: self._counted[name] + len(added.get(name, {}).get("tag", ())) for name in LOGGED_TABLES}
