import itertools

import pytest

from tests.servers import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real service for every test that does not need a service of its own."""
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
    """Keywords are settings."""
    started, numbers = [], itertools.count()

    def start(until="/ready", **settings):
        started.append(Server(tmp_path / f"server-{next(numbers)}", **settings))
        return started[-1].start(until=until)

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
