"""Run serial kernels side by side on plain threads.

Numba's own threading layers abort on concurrent calls or hang after a fork, so they are not used.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Self

import joblib


@cache
def available_threads() -> int:
    """The CPUs this process may use, by its affinity and its container's quota."""
    return int(joblib.cpu_count())


class ThreadPool:
    """The calling thread and `size - 1` others, which start when first needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size - 1) if size > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def run(self, work: Callable[[int], object], members: int) -> None:
        """Call `work(member)` for each of the first `members`, all at the same time."""
        others = [self._pool.submit(work, m) for m in range(1, members)] if self._pool else []
        work(0)
        for other in others:
            other.result()

    def run_in_chunks(
        self, work: Callable[[int, int], object], n_items: int, min_chunk: int = 1
    ) -> None:
        """Cover `range(n_items)` with calls of `work(start, stop)`, each `min_chunk` items long."""
        members = min(self.size, n_items // min_chunk)
        if members <= 1:
            work(0, n_items)
        else:
            self.run(lambda m: work(n_items * m // members, n_items * (m + 1) // members), members)
