"""What runs inside a trainer process. It touches files only: the runner speaks to the database."""

import multiprocessing
import os
import signal
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from app.errors import as_problem
from app.jobs.engines import run_job
from app.kernels import warm_training
from app.logs import log_fault, request_id
from app.settings import Settings
from app.store.files import write_model_file
from app.store.queue import Lease
from gbdt_core.training import Progress

_REPORT_SECONDS = 0.1


@dataclass(frozen=True)
class Trained:
    description: dict[str, Any]
    checksum: str


@dataclass(frozen=True)
class Failed:
    error: dict[str, Any]


Rounds = list[dict[str, Any]]


def main(pipe: Connection, settings: Settings) -> None:
    """Say that we are warm, then answer each lease with batches of rounds and one outcome."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the runner decides how long a drain may take
    end_with_parent(signal.SIGKILL)
    warm_training()
    pipe.send(None)
    while True:
        lease: Lease = pipe.recv()
        request_id.set(lease.request_id)
        reporter = _Reporter(pipe)
        outcome = _attempt(lease, settings, reporter)
        reporter.flush()
        pipe.send(outcome)


def end_with_parent(by: signal.Signals) -> None:
    """Leave no orphan behind a `kill -9` of the process that spawned this one."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), by)

    threading.Thread(target=watch, daemon=True).start()


def _attempt(lease: Lease, settings: Settings, reporter: "_Reporter") -> Trained | Failed:
    try:
        model = run_job(lease.folder, settings, reporter)
        return Trained(model.describe(), write_model_file(model, lease.draft))
    except Exception as error:
        problem = as_problem(error)
        if problem.status == 500:
            log_fault("A training failed unexpectedly.", error, model_id=lease.model_id)
        return Failed(problem.document())


class _Reporter:
    """Adds an estimate of the time left to each round, and sends rounds in batches."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._rounds: Rounds = []
        self._sent_at = 0.0
        self._first: tuple[float, float] | None = None

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        # Reading and binning come before the first round, and say nothing about the pace.
        self._first = started, head_start = self._first or (now, progress.fraction)
        done, left = progress.fraction - head_start, 1 - progress.fraction
        self._rounds.append(
            {
                "fraction": progress.fraction,
                "seconds_left": round((now - started) * left / done, 1) if done > 0 else None,
                "stage": progress.stage,
                "round": progress.round,
                "train_loss": progress.train_loss,
                "validation_loss": progress.validation_loss,
            }
        )
        if now - self._sent_at >= _REPORT_SECONDS:
            self._sent_at = now
            self.flush()

    def flush(self) -> None:
        self._pipe.send(self._rounds)
        self._rounds = []
