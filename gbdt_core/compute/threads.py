"""Run serial kernels side by side on plain threads.

Numba's own threading layers abort on concurrent calls or hang after a fork, so they are not used.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Self

import joblib


@cache
def available_threads() -> int:
    """Return how many CPUs this process may use, by its affinity and its container's quota."""
    return int(joblib.cpu_count())


def run_in_chunks(
    work: Callable[[int, int], object], n_items: int, n_threads: int, min_chunk: int = 1
) -> None:
    """Cover `range(n_items)` with calls of `work(start, stop)`, on up to `n_threads` threads.

    The range is cut only into chunks of at least `min_chunk` items. The calling thread takes the
    first, and the rest go to one executor that the whole process shares. Chunks may run one after
    another, so they must not wait for each other. None outlives this call, even if one raises.
    """
    n_chunks = min(n_threads, n_items // min_chunk)
    if n_chunks <= 1:
        work(0, n_items)
        return
    first, *rest = pairwise(n_items * k // n_chunks for k in range(n_chunks + 1))
    futures = [_executor(os.getpid()).submit(work, *chunk) for chunk in rest]
    try:
        work(*first)
        # Take back the chunks that have not started, so as not to queue behind other callers.
        for chunk, future in zip(rest, futures, strict=True):
            if future.cancel():
                work(*chunk)
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()


@cache
def _executor(pid: int) -> ThreadPoolExecutor:
    """Return the executor of process `pid`. A forked child needs its own, as it has no threads."""
    return ThreadPoolExecutor(available_threads())


class ThreadPool:
    """The calling thread and `size - 1` others, which start when first needed.

    Training needs such a pool of its own, because its threads wait for each other at a barrier.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size - 1) if size > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def run(self, work: Callable[[int], object], n_threads: int) -> None:
        """Call `work(thread)` on `n_threads` threads at the same time, up to the pool's size."""
        others = [self._pool.submit(work, t) for t in range(1, n_threads)] if self._pool else []
        work(0)
        for other in others:
            other.result()

    def run_in_chunks(
        self, work: Callable[[int, int], object], n_items: int, min_chunk: int = 1
    ) -> None:
        """Cover `range(n_items)` as the function `run_in_chunks` does, on this pool's threads."""
        n = min(self.size, n_items // min_chunk)
        if n <= 1:
            work(0, n_items)
        else:
            self.run(lambda t: work(n_items * t // n, n_items * (t + 1) // n), n)
