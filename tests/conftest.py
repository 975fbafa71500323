from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from tests.servers import Server

# The quick part leaves out the tests that use any of these fixtures.
PROCESS_FIXTURES = {"browser", "cluster", "new_server"}
# The tests that use one of these run in the same worker, so that it is started only once.
SHARED_FIXTURES = ("cluster", "browser", "server_process")


def pytest_addoption(parser):
    about = "leave out the tests that are heavy, or need a browser, a cluster, SQL or a server"
    parser.addoption("--quick", action="store_true", help=about)


def pytest_configure(config):
    about = "starts a cluster without a fixture, so the quick part leaves it out"
    config.addinivalue_line("markers", f"processes: {about}")
    config.addinivalue_line(
        "markers", "heavy: takes several seconds, so the quick part leaves it out"
    )


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in the same hook
def pytest_collection_modifyitems(config, items):
    """Select the quick part if asked to, and divide the tests among xdist's workers."""
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)

    # A file stays in one worker, with its fixtures. The long files are handed out first, and the
    # short ones then fill the gaps, so that the workers end together.
    long_files = {item.path for item in items if needs_processes(item)}
    items.sort(key=lambda item: item.path not in long_files)
    groups = {}
    for fixture in SHARED_FIXTURES:
        for item in items:
            if fixture in item.fixturenames:
                groups.setdefault(item.path, fixture)
    for item in items:
        file_name = f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(groups.get(item.path, file_name)))


def is_quick(item):
    runs_sql = "database" in item.fixturenames
    return not (needs_processes(item) or runs_sql or item.get_closest_marker("heavy"))


def needs_processes(item):
    return bool(PROCESS_FIXTURES & set(item.fixturenames) or item.get_closest_marker("processes"))


@pytest.fixture(scope="session")
def new_app(tmp_path_factory):
    """Makes a service in this process, to be used in a `with` block. Keywords are settings."""
    from tests.in_process import InProcessServer  # the booster's tests need not import the service

    # All services share one event loop, since they share the pools of `app.threads`.
    with start_blocking_portal() as portal, pytest.MonkeyPatch.context() as patch:
        # A runner logs the end of a training after the answer, when pytest may not be capturing.
        patch.setattr("app.jobs.runner.log", lambda *_, **__: None)
        yield lambda **settings: InProcessServer(portal, tmp_path_factory.mktemp("app"), **settings)


@pytest.fixture
def start_app(new_app):
    """Starts a service in this process for one test. Keywords are settings."""
    with ExitStack() as started:
        yield lambda **settings: started.enter_context(new_app(**settings))


@pytest.fixture(scope="session")
def server(new_app):
    """One service in this process, for every test that does not need a service of its own."""
    with new_app() as shared:
        yield shared


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session")
def train(client):
    """Keywords are the request's JSON. Returns the ready model."""

    def post(**body):
        response = client.post("/models", json=body)
        assert response.status_code == 201, response.text
        return response.json()

    return post


@pytest.fixture(scope="session")
def new_server(tmp_path_factory):
    """Makes a `gbdt serve` process, to be used in a `with` block. Keywords are settings."""
    return lambda **settings: Server(tmp_path_factory.mktemp("server"), **settings)


@pytest.fixture
def start_server(new_server):
    """Starts `gbdt serve` for one test. Keywords are settings."""
    with ExitStack() as started:
        yield lambda **settings: started.enter_context(new_server(**settings))


@pytest.fixture(scope="session")
def server_process(new_server):
    """One `gbdt serve`, for the tests that need real processes but leave them running."""
    with new_server() as shared:
        yield shared


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A real scheduler. Each test asks for its workers with `resize`."""
    from tests.clusters import Cluster  # Dask takes a while to import

    shared = Cluster(tmp_path_factory.mktemp("cluster"))
    yield shared
    shared.close()
