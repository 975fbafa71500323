import itertools
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from tests.servers import Server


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
def server_process(tmp_path_factory):
    """One `gbdt serve`, for the tests that need real processes but leave them running."""
    shared = Server(tmp_path_factory.mktemp("server"))
    try:
        yield shared.start()
    finally:
        shared.close()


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


@pytest.fixture
def start_server(tmp_path):
    """Starts `gbdt serve` for one test. Keywords are settings."""
    started, numbers = [], itertools.count()

    def start(**settings):
        started.append(Server(tmp_path / f"server-{next(numbers)}", **settings))
        return started[-1].start()

    yield start
    for each in started:
        each.close()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A real scheduler. Each test asks for its workers with `resize`."""
    from tests.clusters import Cluster  # Dask takes a while to import

    shared = Cluster(tmp_path_factory.mktemp("cluster"))
    yield shared
    shared.close()
