"""A trainer process, as seen from outside."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from app.jobs import trainer
from app.jobs.trainer import Failed, Rounds, Trained
from app.settings import Settings
from app.store.queue import Lease


class TrainerDiedError(Exception):
    """The message says how."""


class TrainerProcess:
    def __init__(self, settings: Settings) -> None:
        # Spawned, since a fork would copy the server's threads' locks in whatever state they are.
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=trainer.main, args=(far_end, settings))
        self._process.start()
        far_end.close()
        self._handle = psutil.Process(self._process.pid)
        self._yields = settings.training_priority == "low"
        self._warm_bytes: int | None = None

    @property
    def pid(self) -> int:
        return int(self._handle.pid)

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def wait_until_warm(self, seconds: float) -> bool:
        if self._warm_bytes is None and self._pipe.poll(seconds):
            self.receive(0)
            self._warm_bytes = self.memory_bytes()
            self._step_back()
        return self._warm_bytes is not None

    def send(self, lease: Lease) -> None:
        with suppress(BrokenPipeError):  # the next `receive` says how it died
            self._pipe.send(lease)

    def receive(self, seconds: float) -> Rounds | Trained | Failed:
        """The next message, or no rounds if there is none in that time."""
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else []
        except (EOFError, OSError):
            self._process.join(5)
            code = self._process.exitcode or 0
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
            raise TrainerDiedError(how) from None

    def memory_bytes(self) -> int:
        try:
            return int(self._handle.memory_info().rss)
        except psutil.NoSuchProcess:
            return 0

    def grown_bytes(self) -> int:
        return self.memory_bytes() - (self._warm_bytes or 0)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _step_back(self) -> None:
        """Let serving have the CPU first, and let the kernel kill this one if memory runs out."""
        with suppress(OSError, psutil.NoSuchProcess):  # a sandbox may forbid either
            if sys.platform != "linux":
                self._handle.nice(19 if self._yields else None)
                return
            if self._yields:
                for thread in self._handle.threads():  # those started later inherit it
                    os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))
            Path(f"/proc/{self.pid}/oom_score_adj").write_text("1000")
