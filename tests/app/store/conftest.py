import pytest

from app.settings import Settings
from app.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_store(request, tmp_path):
    """A store whose database has no tables yet."""
    is_sqlite = request.param == "sqlite"
    url = None if is_sqlite else request.getfixturevalue("postgres").new_database()
    made = Store(Settings(data_dir=tmp_path, database_url=url, max_queue=5, max_kept_predictions=3))
    yield made
    made.database.close()


@pytest.fixture
def store(empty_store):
    empty_store.database.migrate()
    return empty_store
