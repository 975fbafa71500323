"""The store: records in a SQL database, and model files in the data folder."""

from app.settings import Settings
from app.store.aliases import Aliases
from app.store.database import Database
from app.store.files import Files
from app.store.queue import Queue
from app.store.records import Records


class Store:
    """The parts of the store, opened on the data folder and the database of the settings."""

    def __init__(self, settings: Settings) -> None:
        self.files = Files(settings.data_dir)
        self.database = Database(settings.database_url or self.files.sqlite_url)
        self.records = Records(self.database, self.files)
        self.aliases = Aliases(self.database)
        self.queue = Queue(self.database, self.files, settings)

    def clean_up(self, idle_seconds: float) -> None:
        """Remove old events, and the work folders that killed processes left that long ago."""
        for model_id in self.files.idle_work_folders(idle_seconds):
            self.records.remove_leftovers(model_id)
        self.queue.delete_old_events()
