import pytest

from commands import eventually, serving
from samples.browser import Visitor, chromium


# Not for the session: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def server(browser, root, tmp_path_factory):
    """Watches `root`. A module that needs another server overrides this."""
    flags = ("--data-dir", tmp_path_factory.mktemp("data"), "--reload-interval", 0.2, "--workers", 1)
    with serving(root, *flags) as client:
        yield client


@pytest.fixture
def listed(server):
    return lambda name: eventually(lambda: server.get(f"api/v1/runs/{name}").is_success)


@pytest.fixture(scope="module")
def tab(browser, server):
    return Visitor(browser, server.base_url)


@pytest.fixture
def visitor(tab):
    yield tab
    assert tab.take_faults() == []
