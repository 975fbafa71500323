import pytest

from gbdt_core.backends.dask.cluster import connect


@pytest.fixture
def connected(cluster):
    with connect(cluster.resize(1, 1).address, timeout=30) as workers:
        yield workers


@pytest.fixture(autouse=True)
def _nobody_restarts_workers(monkeypatch):
    monkeypatch.setattr("gbdt_core.backends.dask.cluster.RESTART_SECONDS", 0)
