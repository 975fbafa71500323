"""A trainer process: what runs inside it, and the handle by which a runner controls it.

The process touches files only. Its runner, in the serving process, speaks to the database.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

import psutil

from app.errors import as_problem
from app.jobs.lineage import read_lineage
from app.kernels import warm_training
from app.requests.job_folder import read_job
from app.requests.training import JobOptions
from app.settings import Settings
from app.store.files import write_model_file
from app.store.queue import Lease
from app.telemetry.logs import log_exception, request_id
from gbdt_core.any_model import tree_model, with_tree_model
from gbdt_core.any_model.parent_columns import options_for_table
from gbdt_core.any_model.training import train
from gbdt_core.backends.base import Backend
from gbdt_core.backends.dask.scope import check_scope, path_under
from gbdt_core.backends.local import LocalBackend
from gbdt_core.backends.sparse import SparseBackend
from gbdt_core.capabilities import requested, unsupported_by
from gbdt_core.compute.threads import available_threads
from gbdt_core.data import Table
from gbdt_core.errors import GBDTError
from gbdt_core.training import ProgressUpdate
from gbdt_core.training.retraining import with_parent

_REPORT_SECONDS = 0.1
# On a busy core, the trainer gets half of what another process does. It gives way to every process
# of the machine, and not only to the server, so a lower priority would let the others starve it.
_NICENESS = 3


@dataclass(frozen=True)
class Trained:
    """The result of a job whose model is written: its description, and its file's checksum."""

    description: dict[str, Any]
    checksum: str


@dataclass(frozen=True)
class Failed:
    """The result of a job that failed, as a problem document."""

    error: dict[str, Any]


Rounds = list[dict[str, Any]]


def _main(pipe: Connection, settings: Settings) -> None:
    """Run a trainer process: load the kernels, say so, and then serve jobs."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the runner decides how long a drain may take
    end_with_parent(signal.SIGKILL)
    warm_training(is_thorough=False)
    gc.freeze()
    gc.set_threshold(700)  # Python's usual one, since a training's cycles may hold large arrays
    pipe.send(None)
    serve_jobs(pipe, settings)


def serve_jobs(pipe: Connection, settings: Settings) -> None:
    """Answer each lease that comes through `pipe` with batches of rounds, and then a result."""
    while True:
        lease: Lease = pipe.recv()
        request_id.set(lease.request_id)
        reporter = _ProgressReporter(pipe)
        outcome = _train(lease, settings, reporter)
        reporter.flush()
        pipe.send(outcome)


def end_with_parent(by: signal.Signals) -> None:
    """Send this process the signal `by` when its parent ends, even by `kill -9`."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), by)

    threading.Thread(target=watch, daemon=True).start()


def _train(lease: Lease, settings: Settings, reporter: "_ProgressReporter") -> Trained | Failed:
    """Read the job's tables, train the model, and write its file in the job's folder."""
    try:
        table, options, validation = read_job(lease.folder, settings.limits)
        extras, parent = read_lineage(lease.folder, settings.limits)
        if parent and parent.columns and not options.source:
            options = options_for_table(options, table, parent.columns)
        with _backend(table, options, validation, settings) as backend:
            model = train(
                backend, options, limits=settings.limits, listener=reporter, extras=extras
            )
        if parent:
            model = with_tree_model(model, with_parent(tree_model(model), parent.id))
        return Trained(model.describe(), write_model_file(model, lease.draft))
    except Exception as error:
        problem = as_problem(error)
        if problem.status == 500:
            log_exception("A training failed unexpectedly.", error, model_id=lease.model_id)
        return Failed(problem.document())


def check_engine(options: JobOptions, settings: Settings) -> None:
    """Refuse a job for a cluster, as far as that can be decided without the cluster."""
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


def _needs_cluster(options: JobOptions) -> bool:
    return bool(options.engine == "dask" or options.source or options.validation_source)


def _local_backend(
    table: Table, options: JobOptions, validation: Table | None, settings: Settings
) -> Backend:
    """Return the backend for this process. A wide LibSVM file stays sparse if the options allow."""
    is_wide = table.sparse is not None and table.sparse.is_wide
    all_are_sparse = is_wide and (validation is None or validation.sparse is not None)
    if not all_are_sparse or unsupported_by("sparse", requested(options, options.params)):
        return LocalBackend(table, validation, settings.threads)
    settings.limits.check_shape(0, len(table.names))
    return SparseBackend(table, validation, settings.threads or available_threads())


@contextmanager
def _backend(
    table: Table, options: JobOptions, validation: Table | None, settings: Settings
) -> Iterator[Backend]:
    """Open the backend that a job asks for: this process, or a Dask cluster."""
    if not _needs_cluster(options):
        yield _local_backend(table, options, validation, settings)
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


class _ProgressReporter:
    """Adds an estimate of the time left to each round, and sends rounds in batches."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._rounds: Rounds = []
        self._sent_at = 0.0
        self._first: tuple[float, float] | None = None

    def __call__(self, progress: ProgressUpdate) -> None:
        now = time.monotonic()
        # Reading and binning come before the first round, and say nothing about the pace.
        if self._first is None:
            self._first = now, progress.fraction
        started, head_start = self._first
        done = progress.fraction - head_start
        left = 1 - progress.fraction
        seconds_left = round((now - started) * left / done, 1) if done > 0 else None
        self._rounds.append(vars(progress) | {"seconds_left": seconds_left})
        if now - self._sent_at >= _REPORT_SECONDS:
            self._sent_at = now
            self.flush()

    def flush(self) -> None:
        self._pipe.send(self._rounds)
        self._rounds = []


class TrainerDiedError(Exception):
    """The trainer process has ended. The message says how."""


class Trainer(Protocol):
    """What a runner needs of whatever runs `serve_jobs`. The service uses `TrainerProcess`."""

    @property
    def pid(self) -> int:
        """The id of the process that trains."""

    def is_alive(self) -> bool:
        """Return whether the trainer is still running."""

    def wait_until_warm(self, seconds: float) -> bool:
        """Wait up to `seconds` for the trainer to be ready for jobs, and return whether it is."""

    def send(self, lease: Lease) -> None:
        """Give the trainer a job."""

    def receive(self, seconds: float) -> Rounds | Trained | Failed:
        """Return the next message, or an empty list of rounds if none comes within `seconds`."""

    def memory_bytes(self) -> int:
        """Return the memory that the trainer holds."""

    def grown_bytes(self) -> int:
        """Return how much that memory has grown since the trainer became ready."""

    def kill(self) -> None:
        """Stop the trainer, even in the middle of a job, and wait for it to end."""


StartTrainer = Callable[[Settings], Trainer]


class TrainerProcess:
    """Starts a trainer process, and exchanges messages with it."""

    def __init__(self, settings: Settings) -> None:
        # Spawned, since a fork would copy the server's threads' locks in whatever state they are.
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_main, args=(far_end, settings))
        self._process.start()
        far_end.close()
        self._handle = psutil.Process(self._process.pid)
        self._is_low_priority = settings.training_priority == "low"
        self._warm_bytes: int | None = None

    @property
    def pid(self) -> int:
        """The id of the process."""
        return int(self._handle.pid)

    def is_alive(self) -> bool:
        """Return whether the process is still running."""
        return self._process.is_alive()

    def wait_until_warm(self, seconds: float) -> bool:
        """Wait up to `seconds` for the kernels to be loaded, and return whether they are."""
        if self._warm_bytes is None and self._pipe.poll(seconds):
            self.receive(0)
            self._warm_bytes = self.memory_bytes()
            self._lower_priority()
        return self._warm_bytes is not None

    def send(self, lease: Lease) -> None:
        """Give the process a job."""
        with suppress(BrokenPipeError):  # the next `receive` says how it died
            self._pipe.send(lease)

    def receive(self, seconds: float) -> Rounds | Trained | Failed:
        """Return the next message, or an empty list of rounds if none comes within `seconds`."""
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else []
        except (EOFError, OSError):
            self._process.join(5)
            code = self._process.exitcode or 0
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
            raise TrainerDiedError(how) from None

    def memory_bytes(self) -> int:
        """Return the resident memory of the process, or 0 if it has ended."""
        try:
            return int(self._handle.memory_info().rss)
        except psutil.NoSuchProcess:
            return 0

    def grown_bytes(self) -> int:
        """Return how much its resident memory has grown since the kernels were loaded."""
        return self.memory_bytes() - (self._warm_bytes or 0)

    def kill(self) -> None:
        """Kill the process, and wait for it to end."""
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _lower_priority(self) -> None:
        """Let serving have the CPU first, and let the kernel kill this one if memory runs out."""
        with suppress(OSError, psutil.NoSuchProcess):  # a sandbox may forbid either
            if sys.platform != "linux":
                self._handle.nice(_NICENESS if self._is_low_priority else None)
                return
            if self._is_low_priority:
                for thread in self._handle.threads():  # those started later inherit it
                    os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))
                    os.setpriority(os.PRIO_PROCESS, thread.id, _NICENESS)
            Path(f"/proc/{self.pid}/oom_score_adj").write_text("1000")
