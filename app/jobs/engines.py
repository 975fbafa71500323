"""Train a job where it asks to be trained: in this process, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from app.readers.options import JobOptions
from app.readers.request import read_job
from app.settings import Settings
from gbdt_core.backends.base import Backend
from gbdt_core.backends.dask.scope import check_scope, path_under
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import Table
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model
from gbdt_core.training import Progress, train

Listener = Callable[[Progress], None]


def check_engine(options: JobOptions, settings: Settings) -> None:
    """Refuse what can be refused without the cluster."""
    if not _needs_cluster(options):
        return
    if options.engine == "local":
        message = "Only a cluster reads a source. Set engine to dask, or upload the table."
        raise GBDTError("conflicting_option", message)
    if not (settings.dask_scheduler and find_spec("distributed")):
        raise GBDTError(
            "no_cluster",
            "This service has no Dask cluster. Upload the table with engine=local, or have the "
            'operator install "gbdt-service[dask]" and set GBDT_DASK_SCHEDULER.',
        )
    for source in filter(None, (options.source, options.validation_source)):
        if not settings.source_root:
            raise GBDTError(
                "no_source_root",
                "This service reads no source. Upload the table, or have the operator set "
                "GBDT_SOURCE_ROOT.",
            )
        path_under(settings.source_root, source)
    check_scope(options, options.params)


def run_job(folder: Path, settings: Settings, progress: Listener) -> Model:
    """Read the job that waits in `folder`, and train its model."""
    table, options, validation = read_job(folder, settings.limits)
    with _backend(table, options, validation, settings) as backend:
        return train(backend, options, limits=settings.limits, progress=progress)


def _needs_cluster(options: JobOptions) -> bool:
    return bool(options.engine == "dask" or options.source or options.validation_source)


@contextmanager
def _backend(
    table: Table, options: JobOptions, validation: Table | None, settings: Settings
) -> Iterator[Backend]:
    if not _needs_cluster(options):
        yield LocalBackend(table, validation, settings.threads)
        return
    check_engine(options, settings)  # the replica that accepted the job may have other settings
    for name, upload in (("source", table), ("validation_source", validation)):
        if getattr(options, name) and upload is not None and upload.n_rows:
            message = f"{name} names a table, but one was uploaded too. Give one of them."
            raise GBDTError("conflicting_option", message)

    from gbdt_core.backends.dask.backend import DaskBackend
    from gbdt_core.backends.dask.cluster import connect
    from gbdt_core.backends.dask.parquet import parquet_pieces
    from gbdt_core.backends.dask.pieces import Piece, table_pieces

    with connect(str(settings.dask_scheduler), settings.dask_timeout_seconds) as cluster:

        def pieces(source: str | None, upload: Table | None) -> list[Piece] | None:
            if source:
                return parquet_pieces(cluster, str(settings.source_root), source)
            return None if upload is None else table_pieces(upload)

        rows = pieces(options.source, table) or []
        yield DaskBackend(cluster, rows, pieces(options.validation_source, validation))
