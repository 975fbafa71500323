"""The store: records in a SQL database, and model files in the data folder."""

import time

from app.settings import Settings
from app.store.aliases import Aliases
from app.store.database import Database
from app.store.files import Files
from app.store.queue import Queue
from app.store.records import Records
from app.store.served import Served


class Store:
    """The parts of the store, opened on the data folder and the database of the settings."""

    def __init__(self, settings: Settings) -> None:
        self.files = Files(settings.data_dir)
        self.database = Database(settings.database_url or self.files.sqlite_url)
        self.records = Records(self.database, self.files)
        self.aliases = Aliases(self.database)
        self.queue = Queue(self.database, self.files, settings)
        self.served = Served(self.database, settings)
        self._next_pruning = 0.0

    def clean_up(self, idle_seconds: float) -> None:
        """Remove what is past its retention, and the work folders abandoned that long ago."""
        for model_id in self.files.idle_work_folders(idle_seconds):
            self.records.remove_leftovers(model_id)
        self.queue.delete_old_events()
        if time.monotonic() >= self._next_pruning:  # it reads every kept prediction, so it is rarer
            self._next_pruning = time.monotonic() + 6 * idle_seconds
            self.served.delete_old()
