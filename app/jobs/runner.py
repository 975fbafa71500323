"""Take jobs from the queue, hand them to a trainer process, and record how they end."""

import fcntl
import math
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from app.errors import Problem, as_problem
from app.jobs.trainer import Failed, Rounds, StartTrainer, Trained, Trainer, TrainerDiedError
from app.settings import MB, Settings
from app.store import Store
from app.store.errors import is_disk_full
from app.store.queue import Lease
from app.telemetry.logs import log, log_exception, request_id
from app.telemetry.metrics import Metrics

_TICK_SECONDS = 0.25  # how often a lease is renewed, and so how soon a cancel is seen
_KEPT_GROWTH = 512 * MB  # allocators keep what a big job used; only an exit surely returns it


class Runner(threading.Thread):
    """Feeds one trainer process from the queue, and records how each job ends.

    It is a thread of the serving process, so that the lease is renewed however little CPU the
    trainer gets. Of runners that share a `lock_file`, one trains until its process ends.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        metrics: Metrics,
        lock_file: Path | None,
        start_trainer: StartTrainer,
    ) -> None:
        super().__init__(daemon=True)
        self._store = store
        self._settings = settings
        self._metrics = metrics
        self._lock_file = lock_file
        self._start_trainer = start_trainer
        self._trainer: Trainer | None = None
        self._wakeup = threading.Event()
        self._deadline = math.inf

    def wake(self) -> None:
        """Look at the queue now. Jobs that other processes accept are found by polling."""
        self._wakeup.set()

    def drain(self, deadline: float) -> None:
        """Take no more jobs, and queue the present one again unless it ends by `deadline`."""
        self._deadline = min(self._deadline, deadline)

    def run(self) -> None:
        """Serve the queue until `drain` is called."""
        with ExitStack() as cleanup:
            cleanup.callback(self._kill_trainer)
            if self._lock_file:
                self._wait_for_lock(cleanup.enter_context(self._lock_file.open("wb")).fileno())
            while self._deadline == math.inf:
                try:
                    self._step()
                except Exception as error:  # a job's lease now runs out, and it is tried again
                    log_exception("The training queue could not be served.", error)
                    time.sleep(1)

    def _wait_for_lock(self, descriptor: int) -> None:
        while self._deadline == math.inf:
            with suppress(BlockingIOError):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(_TICK_SECONDS)
        return None

    def _step(self) -> None:
        if self._trainer is None or not self._trainer.is_alive():
            self._kill_trainer()
            self._trainer = self._start_trainer(self._settings)
        if not self._trainer.wait_until_warm(_TICK_SECONDS):
            return
        self._wakeup.clear()
        if lease := self._store.queue.claim():
            self._run_job(self._trainer, lease)
        else:
            self._wakeup.wait(_TICK_SECONDS)

    def _run_job(self, trainer: Trainer, lease: Lease) -> None:
        token = request_id.set(lease.request_id)
        started = time.monotonic()
        log("Training started.", model_id=lease.model_id, attempt=lease.attempt, pid=trainer.pid)
        try:
            outcome = self._attempt(trainer, lease)
            self._store.records.remove_leftovers(lease.model_id)
            seconds = round(time.monotonic() - started, 3)
            self._metrics.training_seconds.labels(outcome).observe(seconds)
            log("Training ended.", model_id=lease.model_id, outcome=outcome, seconds=seconds)
        finally:
            request_id.reset(token)
        if self._trainer and trainer.grown_bytes() > _KEPT_GROWTH:
            self._kill_trainer()

    def _attempt(self, trainer: Trainer, lease: Lease) -> str:
        """Make one attempt at a job. Return `ready`, `failed`, `cancelled` or `interrupted`."""
        queue = self._store.queue
        if lease.attempt > self._settings.max_attempts:
            return self._record(lease, self._crash_failure("the service was stopped or killed"))
        result = None
        try:
            result = self._relay_progress(trainer, lease)
        except TrainerDiedError as death:
            if lease.attempt >= self._settings.max_attempts:
                return self._record(lease, self._crash_failure(f"its process {death}"))
            queue.requeue(lease, counts_as_attempt=True)
            return "interrupted"
        finally:
            if result is None:
                self._kill_trainer()
        if result is not None:
            return self._record(lease, result)
        return "interrupted" if queue.requeue(lease, counts_as_attempt=False) else "cancelled"

    def _relay_progress(self, trainer: Trainer, lease: Lease) -> Trained | Failed | None:
        """Record progress until there is a result. Return None if the job is lost or must stop."""
        trainer.send(lease)
        rounds: Rounds = []
        renewed_at = time.monotonic()
        while time.monotonic() < self._deadline:
            message = trainer.receive(_TICK_SECONDS / 4)
            ended = not isinstance(message, list)
            if isinstance(message, list):
                rounds += message
            if ended or time.monotonic() - renewed_at >= _TICK_SECONDS:
                with suppress(SQLAlchemyError):  # the database may be back before we are done
                    if not self._store.queue.renew(lease, rounds) and not ended:
                        return None
                rounds = []
                renewed_at = time.monotonic()
            if not isinstance(message, list):
                return message
            if failure := self._check_memory(trainer):
                self._kill_trainer()
                return failure
        return None

    def _record(self, lease: Lease, result: Trained | Failed) -> str:
        """Store a job's result, which publishes the file of a trained model. Return the outcome."""
        queue = self._store.queue
        if isinstance(result, Trained):
            try:
                held = queue.finish(lease, result.description, result.checksum)
                return "ready" if held else "cancelled"
            except (OSError, SQLAlchemyError) as error:
                if not is_disk_full(error):
                    raise
                result = Failed(as_problem(error).document())
        lease.draft.unlink(missing_ok=True)  # on a full disk, this makes room for the record
        return "failed" if queue.fail(lease, result.error) else "cancelled"

    def _check_memory(self, trainer: Trainer) -> Failed | None:
        limit = self._settings.training_memory_mb
        if limit is None or trainer.memory_bytes() <= limit * MB:
            return None
        detail = (
            f"The training needed more than {limit} MB of memory (GBDT_TRAINING_MEMORY_MB). "
            "Send a smaller table, or raise the limit."
        )
        return Failed(Problem(413, "out_of_memory", detail).document())

    def _crash_failure(self, cause: str) -> Failed:
        detail = (
            f"The training was tried {self._settings.max_attempts} times, and the last time "
            f"{cause}. That is most often a lack of memory: send a smaller table, or give the "
            "service more."
        )
        return Failed(Problem(503, "training_crashed", detail).document())

    def _kill_trainer(self) -> None:
        if self._trainer is not None:
            self._trainer.kill()
            self._trainer = None
