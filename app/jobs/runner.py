"""Feed one trainer process from the queue, and see each job to its end."""

import fcntl
import math
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from app.errors import Problem, as_problem
from app.jobs.process import TrainerDiedError, TrainerProcess
from app.jobs.trainer import Failed, Rounds, Trained
from app.logs import log, log_fault, request_id
from app.metrics import Metrics
from app.settings import MB, Settings
from app.store import Store
from app.store.errors import is_disk_full
from app.store.queue import Lease

_TICK_SECONDS = 0.25  # how often a lease is renewed, and so how soon a cancel is seen
_KEPT_GROWTH = 512 * MB  # allocators keep what a big job used; only an exit surely returns it


class Runner(threading.Thread):
    """A thread of the server, so that the lease lives on however little CPU the trainer gets.

    Serving processes that share a `seat` file take turns: one trains until it dies.
    """

    def __init__(
        self, store: Store, settings: Settings, metrics: Metrics, seat: Path | None
    ) -> None:
        super().__init__(daemon=True)
        self._store = store
        self._settings = settings
        self._metrics = metrics
        self._seat = seat
        self._trainer: TrainerProcess | None = None
        self._nudge = threading.Event()
        self._stop_by = math.inf
        self.is_starting = True

    def nudge(self) -> None:
        """Look at the queue now. Jobs that other processes accept are found by polling."""
        self._nudge.set()

    def drain(self, deadline: float) -> None:
        """Take no more jobs, and give the present one back unless it ends by then."""
        self._stop_by = min(self._stop_by, deadline)

    def run(self) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(self._dismiss_trainer)
            if self._seat:
                self._wait_for_seat(cleanup.enter_context(self._seat.open("wb")).fileno())
            while self._stop_by == math.inf:
                try:
                    self._step()
                except Exception as error:  # a job's lease now runs out, and it is tried again
                    log_fault("The training queue could not be served.", error)
                    time.sleep(1)

    def _wait_for_seat(self, descriptor: int) -> None:
        while self._stop_by == math.inf:
            with suppress(BlockingIOError):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.is_starting = False
            time.sleep(_TICK_SECONDS)
        return None

    def _step(self) -> None:
        if self._trainer is None or not self._trainer.is_alive():
            self._dismiss_trainer()
            self._trainer = TrainerProcess(self._settings)
        if not self._trainer.wait_until_warm(_TICK_SECONDS):
            return
        self.is_starting = False
        self._nudge.clear()
        if lease := self._store.queue.claim():
            self._run_job(self._trainer, lease)
        else:
            self._nudge.wait(_TICK_SECONDS)

    def _run_job(self, trainer: TrainerProcess, lease: Lease) -> None:
        token, started = request_id.set(lease.request_id), time.monotonic()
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
            self._dismiss_trainer()

    def _attempt(self, trainer: TrainerProcess, lease: Lease) -> str:
        """Returns `ready`, `failed`, `cancelled` or `interrupted`."""
        queue = self._store.queue
        if lease.attempt > self._settings.max_attempts:
            return self._record(lease, self._given_up("the service was stopped or killed"))
        result = None
        try:
            result = self._follow(trainer, lease)
        except TrainerDiedError as death:
            if lease.attempt >= self._settings.max_attempts:
                return self._record(lease, self._given_up(f"its process {death}"))
            queue.requeue(lease, counts_as_attempt=True)
            return "interrupted"
        finally:
            if result is None:
                self._dismiss_trainer()
        if result is not None:
            return self._record(lease, result)
        return "interrupted" if queue.requeue(lease, counts_as_attempt=False) else "cancelled"

    def _follow(self, trainer: TrainerProcess, lease: Lease) -> Trained | Failed | None:
        """Relay progress until there is a result. None if we lost the job, or must stop."""
        trainer.send(lease)
        rounds: Rounds = []
        renewed_at = time.monotonic()
        while time.monotonic() < self._stop_by:
            message = trainer.receive(_TICK_SECONDS / 4)
            ended = not isinstance(message, list)
            if isinstance(message, list):
                rounds += message
            if ended or time.monotonic() - renewed_at >= _TICK_SECONDS:
                with suppress(SQLAlchemyError):  # the database may be back before we are done
                    if not self._store.queue.renew(lease, rounds) and not ended:
                        return None
                rounds, renewed_at = [], time.monotonic()
            if not isinstance(message, list):
                return message
            if failure := self._check_memory(trainer):
                self._dismiss_trainer()
                return failure
        return None

    def _record(self, lease: Lease, result: Trained | Failed) -> str:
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

    def _check_memory(self, trainer: TrainerProcess) -> Failed | None:
        limit = self._settings.training_memory_mb
        if limit is None or trainer.memory_bytes() <= limit * MB:
            return None
        detail = (
            f"The training needed more than {limit} MB of memory (GBDT_TRAINING_MEMORY_MB). "
            "Send a smaller table, or raise the limit."
        )
        return Failed(Problem(413, "out_of_memory", detail).document())

    def _given_up(self, cause: str) -> Failed:
        detail = (
            f"The training was tried {self._settings.max_attempts} times, and the last time "
            f"{cause}. That is most often a lack of memory: send a smaller table, or give the "
            "service more."
        )
        return Failed(Problem(503, "training_crashed", detail).document())

    def _dismiss_trainer(self) -> None:
        if self._trainer is not None:
            self._trainer.kill()
            self._trainer = None
