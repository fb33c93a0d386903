import pytest

from samples import mindspore as ms
from samples.mindinsight import Profile


@pytest.fixture
def serve(tmp_path, open_api):
    def start(*parts, folder="profiler"):
        ms.profile(tmp_path / "run", *parts, folder=folder)
        return Profile(open_api(tmp_path))

    return start
