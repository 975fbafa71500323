"""A training request's way into the queue, and the wait for its end."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from app.errors import RETRY_SOON, Problem
from app.jobs.lineage import with_earlier_model, with_parents_options
from app.jobs.runner import Runner
from app.jobs.trainer import StartTrainer, check_engine
from app.requests.job_folder import save_job, save_options
from app.requests.training import RetrainRequest, TrainRequest
from app.settings import Settings
from app.store import Store
from app.store.errors import NotFoundError
from app.store.records import ACTIVE, Record, Submission, new_id
from app.telemetry.metrics import Metrics
from gbdt_core.any_model import AnyModel

_EVENT_POLL_SECONDS = 0.2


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
                    record = await run_in_threadpool(self._store.records.get, parent[0])
                    given = given.model_copy(update={"name": given.name or record.name})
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
