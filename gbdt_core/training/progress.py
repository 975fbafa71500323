"""Tell the caller how far a training has come, and keep its time limit."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gbdt_core.metrics.validation import as_reported


@dataclass(frozen=True)
class ProgressUpdate:
    """What a training reports after a round."""

    fraction: float  # an estimate of the share of all work that is done, which never falls
    stage: str
    round: int  # counted from 0 within the stage
    train_loss: float
    validation_loss: float | None


Listener = Callable[[ProgressUpdate], object]


class GreaterIsBetter(NamedTuple):
    """Whether a greater value is better, in the metric of the training and the held-out rows."""

    train: bool = False
    validation: bool = False


class Progress:
    """Reports to `listener`, and keeps a `time_limit` in seconds.

    The listener may abandon the training by raising an error. If it returns True, the training
    ends with the trees that it has so far.
    """

    def __init__(self, listener: Listener | None = None, time_limit: float | None = None) -> None:
        self._listener = listener
        self._time_limit = time_limit or math.inf
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._latest: ProgressUpdate | None = None
        self._fraction = 0.0
        self.cut_short = False  # by the time limit or by the listener
        self.was_stopped = False  # by the listener
        self.greater_is_better = GreaterIsBetter()
        self._part_start, self._part_end = 0.0, 1.0
        self.begin("training", until=1.0)

    @property
    def hit_time_limit(self) -> bool:
        """Whether the time limit, and not the listener, has ended some stage early."""
        return self.cut_short and not self.was_stopped

    def begin_part(self, until: float) -> None:
        """Start a part of the work that ends at the share `until`. Its stages divide it up."""
        self._part_start = self._fraction
        self._part_end = until

    def begin(self, stage: str, until: float, deadline: float | None = None) -> None:
        """Start a stage that ends at the share `until` of the work.

        It may run to the same share of the time limit, or else to the share `deadline`.
        """
        self._stage = stage
        self._stage_start = self._fraction
        part_size = self._part_end - self._part_start
        self._stage_end = self._part_end - (1 - until) * part_size
        self._deadline = self._part_end - (1 - (deadline or until)) * part_size

    def report(self, done: float, index: int, train: float, validation: float | None) -> None:
        """Report the losses of round `index`. `done` is the share of this stage that is over."""
        with self._lock:
            by_work = self._stage_start + (self._stage_end - self._stage_start) * done
            by_time = min(self._share_of_time_used(), self._stage_end)
            self._fraction = max(self._fraction, by_work, by_time)
            train = as_reported(train, self.greater_is_better.train)
            if validation is not None:
                validation = as_reported(validation, self.greater_is_better.validation)
            self._latest = ProgressUpdate(self._fraction, self._stage, index, train, validation)
            self._tell_listener()

    def repeat_report(self) -> None:
        """Repeat the latest report, which gives the listener its chance to cancel."""
        with self._lock:
            self._tell_listener()

    def out_of_time(self) -> bool:
        """Say whether this stage must end: its time is used up, or the listener has stopped it."""
        must_end = self.was_stopped or self._share_of_time_used() >= self._deadline
        if must_end:
            self.cut_short = True
        return must_end

    def _tell_listener(self) -> None:
        if self._listener and self._latest and self._listener(self._latest) is True:
            self.was_stopped = True

    def _share_of_time_used(self) -> float:
        return (time.monotonic() - self._started) / self._time_limit
