"""The store: records in a SQL database, and model files in the data folder."""

import time
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from app.settings import Settings
from app.store.aliases import Aliases
from app.store.database import Database
from app.store.files import Files
from app.store.predictions import Predictions
from app.store.queue import Queue
from app.store.records import Records
from app.store.served import Served

# How many predictions of a deleted model are erased before the answer, and in each clean-up.
_ERASED_AT_ONCE = 25_000
_ERASED_IN_CLEAN_UP = 500_000


class Store:
    """The parts of the store, opened on the data folder and the database of the settings."""

    def __init__(self, settings: Settings) -> None:
        self.files = Files(settings.data_dir)
        self.database = Database(settings.database_url or self.files.sqlite_url)
        self.records = Records(self.database, self.files)
        self.aliases = Aliases(self.database)
        self.queue = Queue(self.database, self.files, settings)
        self.served = Served(self.database, settings)
        self.predictions = Predictions(self.database, settings)
        self._next_pruning = 0.0

    def delete_model(self, reference: str, *, force: bool = False) -> None:
        """Delete a model and erase what it has left in the database, or begin to if that is much.

        Without `force`, a model that a rollback needs is refused.
        """
        model_id = self.records.delete(reference, force=force)
        with suppress(SQLAlchemyError):  # the clean-up tries again
            self._erase(model_id, _ERASED_AT_ONCE)

    def clean_up(self, idle_seconds: float) -> None:
        """Remove what is past its retention, and the work folders abandoned that long ago."""
        for model_id in self.files.idle_work_folders(idle_seconds):
            self.records.remove_leftovers(model_id)
        self.queue.delete_old_events()
        for model_id in self.records.not_erased():
            self._erase(model_id, _ERASED_IN_CLEAN_UP)
        if time.monotonic() >= self._next_pruning:  # it reads every kept prediction, so it is rarer
            self._next_pruning = time.monotonic() + 6 * idle_seconds
            self.served.delete_old()
            self.predictions.delete_old()

    def _erase(self, model_id: str, most: int) -> None:
        """Erase up to `most` predictions of a deleted model, and its rows in SQLite's log."""
        is_finished = self.predictions.delete_of(model_id, most)
        if is_finished:
            self.database.rewrite_if_small()
        if self.database.empty_log() and is_finished:
            self.records.mark_erased(model_id)
