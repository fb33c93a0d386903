"""The one facade, shared by notebooks, the API and the command line."""

from tracelens.model.answers.runs import RunInfo
from tracelens.workspace.facade import Workspace, data_folder
from tracelens.workspace.run import Progress, Run
from tracelens.workspace.run_list import RunsQuery

__all__ = ["Progress", "Run", "RunInfo", "RunsQuery", "Workspace", "data_folder"]
