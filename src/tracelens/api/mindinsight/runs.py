"""MindInsight's names for runs: `./<folder>`, and `./` for the base folder."""

from pathlib import PurePosixPath

from tracelens.api.mindinsight.errors import Code, MindInsightError
from tracelens.model.errors import NotFoundError
from tracelens.workspace import ROOT_NAME, Run, Workspace


def train_id_of(run_name: str) -> str:
    return "./" if run_name == ROOT_NAME else f"./{run_name}"


def relative_name(given: str, refused: Code = Code.PARAMETER_VALUE) -> str:
    """A path in its plain form: `./a/` is `a`, and `./` is `.`. One that leaves the base folder is refused."""
    path = PurePosixPath(given)
    if not given or path.is_absolute() or ".." in path.parts:
        raise MindInsightError(refused, "A run or folder is named by its path below the base folder, such as ./name.")
    return path.as_posix()


def run_named(workspace: Workspace, train_id: str, refused: Code = Code.PARAMETER_VALUE) -> Run:
    """The run of a `train_id` or `dir`. It only looks the name up, so it may be called on the event loop."""
    name = relative_name(train_id, refused)
    try:
        return workspace.run(name)
    except (NotFoundError, UnicodeError):
        raise MindInsightError(Code.NO_RUN, f"There is no run {train_id}.") from None
