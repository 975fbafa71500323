"""Pass a fit's progress on to its callbacks, and to a progress bar."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
from tqdm import tqdm

from gbdt_core.training.progress import Listener, ProgressUpdate

_LAYOUT = "{desc:<12} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@contextmanager
def listening(shows_bar: bool, callbacks: Sequence[Listener]) -> Iterator[Listener | None]:
    """Yield the listener of a fit, or None if nobody listens. Each round is passed on once."""
    if not (shows_bar or callbacks):
        yield None
        return
    latest = None
    with tqdm(total=100, bar_format=_LAYOUT) if shows_bar else nullcontext() as bar:

        def listen(progress: ProgressUpdate) -> bool:
            nonlocal latest
            if progress is latest:
                return False
            latest = progress
            if bar is not None:
                bar.set_description_str(progress.stage, refresh=False)
                bar.update(int(100 * progress.fraction) - bar.n)
            answers = [callback(progress) for callback in callbacks]
            return any(answer is True or answer is np.True_ for answer in answers)

        yield listen
        if bar is not None:
            bar.update(100 - bar.n)
