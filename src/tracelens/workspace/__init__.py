"""The one facade, shared by notebooks, the API and the command line."""

from tracelens.model.answers.runs import RunInfo
from tracelens.pool.found import ROOT_NAME
from tracelens.store.reader import RunData
from tracelens.workspace.facade import Workspace, data_folder
from tracelens.workspace.run import Progress, Run
from tracelens.workspace.run_list import RunsQuery

__all__ = ["ROOT_NAME", "Progress", "Run", "RunData", "RunInfo", "RunsQuery", "Workspace", "data_folder"]
