"""The data folder: finished models under `models/`, and whatever is under way under `work/`."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

import joblib
from sqlalchemy import URL

from app.store.errors import ConflictError
from gbdt_core.any_model import AnyModel
from gbdt_core.any_model.stored import from_stored, to_stored
from gbdt_core.errors import GBDTError

_LOCK = ".lock"
_DATABASE = "gbdt.sqlite3"
# All that the service keeps in its data folder. `kernels` is the Docker image's cache.
_ENTRIES = ("models", "work", "kernels", _DATABASE, f"{_DATABASE}-wal", f"{_DATABASE}-shm")


class Files:
    """The files under `data_dir`. Its folders are created if they are missing."""

    def __init__(self, data_dir: Path) -> None:
        root = data_dir.resolve()
        self._models, self._work = root / "models", root / "work"
        self.sqlite_url = URL.create("sqlite", database=str(root / _DATABASE))
        for folder in (self._models, self._work):
            folder.mkdir(parents=True, exist_ok=True)
        self._root = root

    def make_private(self) -> None:
        """Take from other users what they may do with our files, as earlier releases let them.

        The data folder itself is left as it is if it holds anything that is not ours.
        """
        entries = list(self._root.iterdir())
        ours = [path for path in entries if path.name in _ENTRIES]
        paths = [*ours, *self._models.iterdir()]
        if len(ours) == len(entries):
            paths.append(self._root)
        for path in paths:
            # A volume may belong to another user, and another replica may delete a model.
            with suppress(PermissionError, FileNotFoundError):
                path.chmod(0o700 if path.is_dir() else 0o600)

    def model_path(self, model_id: str) -> Path:
        """Return the path of a finished model's file."""
        return self._models / f"{model_id}.joblib"

    def work_folder(self, model_id: str) -> Path:
        """Return the folder for a model's uploaded tables and its unfinished file."""
        return self._work / model_id

    def read_model(self, model_id: str, checksum: str) -> AnyModel:
        """Load a model whose file has this SHA-256 checksum.

        A missing file raises FileNotFoundError, since only the caller can tell damage from a delete
        that has just happened.
        """
        with self.model_path(model_id).open("rb") as file:
            # joblib runs what a file tells it to, so it only sees the very bytes that we wrote.
            if _checksum(file) != checksum:
                raise damaged_file_error(model_id, "does not match its checksum")
            file.seek(0)
            stored = joblib.load(file)
        try:
            return from_stored(stored)
        except GBDTError as error:
            raise ConflictError(error.code, f"Model {model_id}: {error}") from error

    def publish(self, draft: Path, model_id: str) -> None:
        """Rename a fully written file to the model's own path, durably."""
        draft.replace(self.model_path(model_id))
        _sync(self._models)

    @contextmanager
    def new_work_folder(self, model_id: str) -> Iterator[Path]:
        """Create a work folder, and lock it during the block so that it does not seem abandoned."""
        folder = self.work_folder(model_id)
        folder.mkdir(mode=0o700)
        with (folder / _LOCK).open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder

    def sync_work_folder(self, model_id: str) -> str:
        """Flush a work folder's files to disk, and return a digest of their contents."""
        folder = self.work_folder(model_id)
        digest = hashlib.sha256()
        for path in sorted(folder.iterdir()):
            with path.open("rb") as file:
                digest.update(_checksum(file).encode())
                os.fsync(file.fileno())
        _sync(folder)
        _sync(self._work)
        return digest.hexdigest()

    def remove_work_folder(self, model_id: str) -> None:
        """Delete a work folder, if it exists."""
        shutil.rmtree(self.work_folder(model_id), ignore_errors=True)

    def idle_work_folders(self, seconds: float) -> list[str]:
        """Return the model ids of the unlocked work folders that are unchanged for `seconds`."""
        idle = []
        for folder in self._work.iterdir():
            with suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
                if folder.stat().st_mtime < time.time() - seconds:
                    with (folder / _LOCK).open("ab") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    idle.append(folder.name)
        return idle


def write_model_file(model: AnyModel, path: Path) -> str:
    """Write a model durably, for `Files.publish` to move into place, and return its checksum."""
    with path.open("w+b") as file:
        joblib.dump(to_stored(model), file)
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        return _checksum(file)


def damaged_file_error(model_id: str, fault: str) -> ConflictError:
    """Return the error for a model file that cannot be used. `fault` is such as "is missing"."""
    return ConflictError(
        "model_damaged",
        f"The file of model {model_id} {fault}. Restore models/{model_id}.joblib from a backup, "
        "or delete the model and train it again.",
    )


def _checksum(file: BufferedIOBase) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
