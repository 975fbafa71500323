"""The errors that the store raises. `app.errors` gives each its HTTP status."""

import errno

from sqlalchemy.exc import DBAPIError

from gbdt_core.errors import GBDTError


class NotFoundError(GBDTError):
    """There is no model or alias of that name."""


class ConflictError(GBDTError):
    """The state of a model, an alias or a file does not allow the operation."""


class InvalidNameError(GBDTError):
    """An alias or an idempotency key cannot be used."""


class QueueFullError(GBDTError):
    """The training queue has no room for another job."""


class DiskFullError(GBDTError):
    """The disk has no room to complete the operation."""


def is_disk_full(error: Exception) -> bool:
    """Return whether an error of the file system or of the database means a full disk."""
    if isinstance(error, DBAPIError):
        sqlite = getattr(error.orig, "sqlite_errorname", None)
        postgres = getattr(error.orig, "sqlstate", None)
        return sqlite == "SQLITE_FULL" or postgres == "53100"
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
