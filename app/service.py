"""The parts of one serving process, and how they start and stop."""

import asyncio
import gc
import math
import signal
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import FrameType

from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool

from app.cache import ModelCache
from app.errors import RETRY_SOON, Problem
from app.jobs.runner import Runner
from app.journal import Journal
from app.kernels import warm_serving
from app.logs import log, log_fault
from app.metrics import Metrics
from app.settings import Settings
from app.store import Store
from app.store.records import ACTIVE, Record
from gbdt_core.compute.threads import available_threads


class Service:
    def __init__(self, settings: Settings, shared_folder: Path | None) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.threads = settings.threads or available_threads()
        self.store = Store(settings)
        self.metrics = Metrics()
        self.journal = Journal(self.metrics, logs=settings.access_log)
        self.cache = ModelCache(self.store, settings, self.metrics)
        seats = [shared_folder and shared_folder / f"seat-{i}" for i in range(settings.trainers)]
        self._runners = [Runner(self.store, settings, self.metrics, seat) for seat in seats]
        self._stop_by = math.inf
        self.is_warm = False

    @property
    def is_draining(self) -> bool:
        return self._stop_by < math.inf

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.store.database.migrate()
        self._drain_on(signal.SIGTERM, self.settings.drain_seconds)
        self._drain_on(signal.SIGINT, 0)
        for runner in self._runners:
            runner.start()
        chores = (self._warm_up(), self._sweep(), self.cache.follow_store())
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield
        finally:
            if not self.is_draining:
                self._drain(0)
            for runner in self._runners:
                runner.nudge()
                await asyncio.to_thread(runner.join)
            for task in tasks:
                task.cancel()
            self.journal.flush()
            self.store.database.close()

    def nudge_trainers(self) -> None:
        for runner in self._runners:
            runner.nudge()

    async def wait_for(self, record: Record) -> Record:
        """The record once its training has ended, on whichever replica that happens."""
        started = time.monotonic()
        while record.status in ACTIVE:
            if time.monotonic() > self._stop_by or (self.is_draining and record.status == "queued"):
                location = f"/models/{record.id}"
                raise Problem(
                    503,
                    "shutting_down",
                    f"The service is stopping. The training is kept: follow it at {location}.",
                    headers={"Location": location, **RETRY_SOON},
                )
            await asyncio.sleep(min(0.25, 0.01 + (time.monotonic() - started) / 20))
            record = await run_in_threadpool(self.store.records.get, record.id)
        return record

    def _drain(self, seconds: float) -> None:
        self._stop_by = min(self._stop_by, time.monotonic() + seconds)
        for runner in self._runners:
            runner.drain(self._stop_by)

    def _drain_on(self, number: signal.Signals, seconds: float) -> None:
        """The server tells us to stop only after the last request, and some wait on us."""
        servers = signal.getsignal(number)

        def handle(received: int, frame: FrameType | None) -> None:
            self._drain(seconds)
            if callable(servers):
                servers(received, frame)

        if callable(servers) and threading.current_thread() is threading.main_thread():
            signal.signal(number, handle)

    async def _warm_up(self) -> None:
        try:
            await asyncio.to_thread(warm_serving)
            # A large JSON body is many lists and no cycles: keep the collector from walking them
            # over and over, and the libraries' objects with them.
            gc.freeze()
            gc.set_threshold(50_000)
        except Exception as error:
            log_fault("The kernels could not be compiled.", error)
            return
        finally:
            self.cache.kernels_warm.set()
        while any(runner.is_starting for runner in self._runners):
            await asyncio.sleep(0.05)
        self.is_warm = True
        log("Ready.", threads=self.threads)

    async def _sweep(self) -> None:
        while True:
            with suppress(OSError, SQLAlchemyError):  # there is always a next time
                await asyncio.to_thread(self._remove_leftovers)
            await asyncio.sleep(self.settings.lease_seconds)

    def _remove_leftovers(self) -> None:
        """What a killed process could not tidy."""
        for model_id in self.store.files.idle_work_folders(self.settings.lease_seconds):
            self.store.records.remove_leftovers(model_id)
        self.store.queue.delete_old_events()
