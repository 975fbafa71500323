"""Tell the caller how far a training has come, and keep its time limit."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """What a training reports after a round."""

    fraction: float  # an estimate, which never falls
    stage: str
    round: int  # counted from 0 within the stage
    train_loss: float
    validation_loss: float | None


class Monitor:
    """Reports to `listener`, which may end the training by raising. `time_limit` is in seconds."""

    def __init__(
        self, listener: Callable[[Progress], None] | None, time_limit: float | None
    ) -> None:
        self._listener, self._time_limit = listener, time_limit or math.inf
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._stage, self._first, self._last, self._fraction = "training", 0.0, 1.0, 0.0
        self._latest: Progress | None = None
        self._deadline = 1.0
        self.cut_short = False

    def begin(self, stage: str, until: float, deadline: float | None = None) -> None:
        """Start a stage that ends at the share `until` of the work.

        It may run to the same share of the time limit, or else to the share `deadline`.
        """
        self._stage, self._first, self._last = stage, self._fraction, until
        self._deadline = deadline or until

    def report(self, done: float, index: int, train: float, validation: float | None) -> None:
        """Report the losses of round `index`. `done` is the share of this stage that is over."""
        with self._lock:
            fraction = self._first + (self._last - self._first) * done
            self._fraction = max(self._fraction, fraction, min(self._time_used(), self._last))
            self._latest = Progress(self._fraction, self._stage, index, train, validation)
            if self._listener:
                self._listener(self._latest)

    def repeat_report(self) -> None:
        """Repeat the latest report, which gives the listener its chance to cancel."""
        with self._lock:
            if self._listener and self._latest:
                self._listener(self._latest)

    def out_of_time(self) -> bool:
        """Say whether this stage has used up its share of the time limit."""
        is_late = self._time_used() >= self._deadline
        self.cut_short |= is_late
        return is_late

    def _time_used(self) -> float:
        return (time.monotonic() - self._started) / self._time_limit
