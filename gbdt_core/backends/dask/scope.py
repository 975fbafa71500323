"""What a cluster trains, and what it reads. These checks need no cluster."""

import posixpath

from gbdt_core.capabilities import check_backend, requested
from gbdt_core.data import TableOptions
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.params import Params

MAX_ROWS = 2**30 - 1  # one 64-bit sum holds a node's count of rows and its hessians


def check_scope(options: TableOptions, params: Params) -> None:
    """Refuse, by name, all that a training asks for and a cluster cannot do."""
    check_backend("cluster", requested(options, params))


def path_under(root: str, source: str) -> str:
    """Return `source` relative to `root`. It may be given that way, or start with `root`."""
    prefix = root.rstrip("/") + "/"
    path = (source + "/").removeprefix(prefix)
    # fsspec takes "::" for a chain of file systems, and Windows a backslash for a slash.
    is_foreign = path.startswith("/") or any(mark in path for mark in ("://", "::", "\\", "\0"))
    if is_foreign or ".." in path.split("/"):
        raise outside_root(source)
    return posixpath.normpath(path)


def outside_root(source: str) -> GBDTError:
    """Return the refusal of a source that leads out of the root."""
    return GBDTError(
        "source_outside_root",
        f"The source {shown(source)} is outside the root that the operator allows. "
        'Give a path within it, such as "sales/2025" or "sales/*.parquet".',
    )
