"""A training's way through the serving process: into the queue, and from there to a trainer."""

import asyncio
import fcntl
import math
import threading
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from app.errors import RETRY_SOON, Problem, as_problem
from app.jobs.lineage import with_earlier_model, with_parents_options
from app.jobs.trainer import (
    Failed,
    Rounds,
    StartTrainer,
    Trained,
    Trainer,
    TrainerDiedError,
    check_engine,
)
from app.requests.job_folder import save_job, save_options
from app.requests.training import RetrainRequest, TrainRequest
from app.settings import MB, Settings
from app.store import Store
from app.store.errors import NotFoundError, is_disk_full
from app.store.queue import Lease
from app.store.records import ACTIVE, Record, Submission, new_id
from app.telemetry.logs import log, log_exception, request_id
from app.telemetry.metrics import Metrics
from gbdt_core.any_model import AnyModel

_TICK_SECONDS = 0.25  # how often a lease is renewed, and so how soon a cancel is seen
_EVENT_POLL_SECONDS = 0.2
_KEPT_GROWTH = 512 * MB  # allocators keep what a big job used; only an exit surely returns it


class Trainings:
    """Accepts training requests for one serving process, and owns the runners that train them.

    `shared_folder` is where the serving processes of one replica agree which of them train.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        metrics: Metrics,
        shared_folder: Path | None,
        start_trainer: StartTrainer,
    ) -> None:
        self._store = store
        self._settings = settings
        locks = [shared_folder and shared_folder / f"trainer-{i}" for i in range(settings.trainers)]
        self._runners = [Runner(store, settings, metrics, lock, start_trainer) for lock in locks]
        self._deadline = math.inf

    async def train(
        self,
        request: Request,
        idempotency_key: str | None,
        parent: tuple[str, AnyModel] | None = None,
    ) -> tuple[Record, bool]:
        """Queue a request's training. Return its record, and whether the request waited for it.

        `parent` is the id and the model of one that the request retrains.
        """
        model_id = new_id()
        record, options = await self._accept(request, model_id, idempotency_key, parent)
        for runner in self._runners:
            runner.wake()
        if not options.wait:
            return record, False
        record = await self._wait_for(record)
        if record.error is not None:
            problem = Problem.from_document(record.error)
            if record.id == model_id and problem.status != 503:
                # The caller now learns why it was refused, so there is nothing left to keep.
                await run_in_threadpool(self._store.delete_model, model_id)
            raise problem
        record.require_ready()
        return record, True

    async def _accept(
        self, request: Request, model_id: str, key: str | None, parent: tuple[str, AnyModel] | None
    ) -> tuple[Record, TrainRequest]:
        """Put the request on disk and in the queue, or leave no trace of it."""
        if key is None:  # a retry needs no room
            await run_in_threadpool(self._store.queue.check_room)
        try:
            with self._store.files.new_work_folder(model_id) as folder:
                options: TrainRequest
                limits = self._settings.limits
                if parent:
                    given = await save_job(
                        request, RetrainRequest, folder, limits, parent[1].schema
                    )
                    options = with_parents_options(given, *parent, folder)
                else:
                    options = await save_job(request, TrainRequest, folder, limits)
                check_engine(options, self._settings)
                options = await run_in_threadpool(
                    with_earlier_model,
                    options,
                    self._store,
                    folder,
                    limits,
                    parent[1] if parent else None,
                )
                save_options(options, folder)
                return await run_in_threadpool(self._submit, model_id, options, key), options
        finally:
            await run_in_threadpool(self._store.records.remove_leftovers, model_id)

    def _submit(self, model_id: str, options: TrainRequest, key: str | None) -> Record:
        files_digest = self._store.files.sync_work_folder(model_id)
        submission = Submission.of(model_id, options.name, options.tags, key, files_digest)
        known = {
            "mode": options.params.mode,
            "task": options.task,
            "target": options.target,
            "params": options.params.model_dump(mode="json", exclude_unset=True),
        }
        return self._store.queue.submit(submission, known)

    async def _wait_for(self, record: Record) -> Record:
        """Return the record once its training has ended, on whichever replica that happens."""
        started = time.monotonic()
        while record.status in ACTIVE:
            is_too_late = time.monotonic() > self._deadline
            if is_too_late or (self.is_draining and record.status == "queued"):
                location = f"/models/{record.id}"
                raise Problem(
                    503,
                    "shutting_down",
                    f"The service is stopping. The training is kept: follow it at {location}.",
                    headers={"Location": location, **RETRY_SOON},
                )
            await asyncio.sleep(min(0.25, 0.01 + (time.monotonic() - started) / 20))
            try:
                record = await run_in_threadpool(self._store.records.get, record.id)
            except NotFoundError:
                detail = f"Model {record.id} was deleted while it was in training. Post it again."
                raise Problem(409, "model_not_ready", detail) from None
        return record

    async def follow(self, record: Record) -> AsyncIterator[dict[str, Any] | Record]:
        """Yield a training's status and progress for each round, and at last its final record."""
        store, position, status = self._store, 0, None
        while True:
            rounds, position = await run_in_threadpool(
                store.queue.rounds_after, record.id, position
            )
            if not rounds and record.status in ACTIVE and record.status != status:
                yield {"status": record.status}
            for entry in rounds:
                yield {"status": "training", **entry}
            if record.status not in ACTIVE:
                yield record
                return
            if self.is_draining:
                return  # the client asks again, and another replica answers
            status = record.status
            await asyncio.sleep(_EVENT_POLL_SECONDS)
            try:
                record = await run_in_threadpool(store.records.get, record.id)
            except NotFoundError:  # deleted meanwhile
                record = replace(record, status="cancelled", progress=None)

    @property
    def is_starting(self) -> bool:
        """Whether some trainer is still loading its kernels."""
        return any(runner.is_starting for runner in self._runners)

    @property
    def is_draining(self) -> bool:
        """Whether the service has been told to stop."""
        return self._deadline < math.inf

    def start(self) -> None:
        """Start the runners, each of which starts its trainer process."""
        for runner in self._runners:
            runner.start()

    def drain(self, seconds: float) -> None:
        """Take no more jobs, and give the running ones this long to end."""
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        for runner in self._runners:
            runner.drain(self._deadline)

    def stop(self) -> None:
        """Wait for the runners to end: at once, unless `drain` has given them time."""
        if not self.is_draining:
            self.drain(0)
        for runner in self._runners:
            runner.wake()
            runner.join()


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
        self.is_starting = True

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
            self.is_starting = False
            time.sleep(_TICK_SECONDS)
        return None

    def _step(self) -> None:
        if self._trainer is None or not self._trainer.is_alive():
            self._kill_trainer()
            self._trainer = self._start_trainer(self._settings)
        if not self._trainer.wait_until_warm(_TICK_SECONDS):
            return
        self.is_starting = False
        self._wakeup.clear()
        if lease := self._store.queue.claim():
            self._run_job(self._trainer, lease)
        else:
            self._wakeup.wait(_TICK_SECONDS)

    def _run_job(self, trainer: Trainer, lease: Lease) -> None:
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
                rounds, renewed_at = [], time.monotonic()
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
