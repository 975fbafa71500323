import pytest

from gbdt_core.cluster.crew import connect


@pytest.fixture
def crew(cluster):
    with connect(cluster.resize(1, 1).address, patience=30) as connected:
        yield connected
