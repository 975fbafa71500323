"""Tell the caller how far a training has come, and keep its time limit."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from gbdt_core.metrics.validation import as_reported


@dataclass(frozen=True)
class ProgressUpdate:
    """What a training reports after a round."""

    fraction: float  # an estimate, which never falls
    stage: str
    round: int  # counted from 0 within the stage
    train_loss: float
    validation_loss: float | None


Listener = Callable[[ProgressUpdate], object]


class Progress:
    """Reports to `listener`, and keeps a `time_limit` in seconds.

    The listener may abandon the training by raising, or end it with the trees so far by returning
    True.
    """

    def __init__(self, listener: Listener | None = None, time_limit: float | None = None) -> None:
        self._listener, self._time_limit = listener, time_limit or math.inf
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._stage, self._first, self._last, self._fraction = "training", 0.0, 1.0, 0.0
        self._latest: ProgressUpdate | None = None
        self._deadline = 1.0
        self.cut_short = self.was_stopped = False
        self.greater_is_better = False, False  # of the training and of the held-out figures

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
            train = as_reported(train, self.greater_is_better[0])
            validation = (
                None if validation is None else as_reported(validation, self.greater_is_better[1])
            )
            self._latest = ProgressUpdate(self._fraction, self._stage, index, train, validation)
            if self._listener:
                self.was_stopped |= self._listener(self._latest) is True

    def repeat_report(self) -> None:
        """Repeat the latest report, which gives the listener its chance to cancel."""
        with self._lock:
            if self._listener and self._latest:
                self.was_stopped |= self._listener(self._latest) is True

    def out_of_time(self) -> bool:
        """Say whether this stage has used up its share of the time limit."""
        is_late = self.was_stopped or self._time_used() >= self._deadline
        self.cut_short |= is_late
        return is_late

    def _time_used(self) -> float:
        return (time.monotonic() - self._started) / self._time_limit
