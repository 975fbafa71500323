"""Pass a fit's progress on to its callbacks, and to a progress bar."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from tqdm import tqdm

from gbdt_core.training.progress import Listener, ProgressUpdate

_BAR_FORMAT = "{desc:<12} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@contextmanager
def progress_listener(shows_bar: bool, callbacks: Sequence[Listener]) -> Iterator[Listener | None]:
    """Yield the listener for one fit, or None if it has neither a bar nor callbacks."""
    if not shows_bar:
        yield _FitListener(callbacks, None) if callbacks else None
        return
    with tqdm(total=100, bar_format=_BAR_FORMAT) as bar:
        yield _FitListener(callbacks, bar)
        bar.update(100 - bar.n)


class _FitListener:
    """Moves the bar and calls the callbacks, once for each round."""

    def __init__(self, callbacks: Sequence[Listener], bar: Any) -> None:
        self._callbacks = callbacks
        self._bar = bar
        self._latest: ProgressUpdate | None = None

    def __call__(self, update: ProgressUpdate) -> bool:
        """Return whether a callback has asked to end the fit."""
        if update is self._latest:  # training repeats an update while a long step runs
            return False
        self._latest = update
        if self._bar is not None:
            self._bar.set_description_str(update.stage, refresh=False)
            self._bar.update(int(100 * update.fraction) - self._bar.n)
        answers = [callback(update) for callback in self._callbacks]
        return any(answer is True or answer is np.True_ for answer in answers)
