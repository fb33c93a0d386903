"""The loaders, in the order in which they are offered a run's files."""

from tracelens.loaders.ascend.loader import AscendFrameworkLoader, MsprofLoader
from tracelens.loaders.ascend.raw_loader import RawMsprofLoader
from tracelens.loaders.base import Loader, LoaderSetup
from tracelens.loaders.chrome.loader import ChromeTraceLoader
from tracelens.loaders.dumps.loader import DumpLoader, MsprobeLoader
from tracelens.loaders.flight_recorder.loader import FlightRecorderLoader
from tracelens.loaders.memory_snapshot.loader import MemorySnapshotLoader
from tracelens.loaders.mindspore.info_loader import MindSporeInfoLoader
from tracelens.loaders.mindspore.loader import MindSporeProfileLoader
from tracelens.loaders.nsight.loader import NsightLoader
from tracelens.loaders.training.explain import ExplainLoader
from tracelens.loaders.training.graphs import GraphFileLoader
from tracelens.loaders.training.lineage import LineageLoader
from tracelens.loaders.training.mindspore import MindSporeSummaryLoader
from tracelens.loaders.training.mint import MintLoader
from tracelens.loaders.training.tensorboard import TensorBoardLoader
from tracelens.model.plugins import installed_plugins


def all_loaders(setup: LoaderSetup) -> list[Loader]:
    """Plug-ins come first. Chrome traces come last, because other formats' folders hold them too."""
    return [
        *installed_plugins("tracelens.loaders", lambda plugin: isinstance(plugin, Loader)),
        MindSporeProfileLoader(),
        AscendFrameworkLoader(),
        MsprofLoader(),
        RawMsprofLoader(setup),
        # The Ascend loaders read the profiler_info_N.json of their own folders.
        MindSporeInfoLoader(),
        NsightLoader(),
        # A summary file may have any suffix, so lineage and explainer files are picked first.
        LineageLoader(),
        ExplainLoader(),
        MindSporeSummaryLoader(),
        GraphFileLoader(),
        TensorBoardLoader(),
        MintLoader(),
        MsprobeLoader(),
        DumpLoader(),
        MemorySnapshotLoader(),
        FlightRecorderLoader(),
        ChromeTraceLoader(),
    ]
