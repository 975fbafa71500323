"""Run serial kernels side by side on plain threads.

Numba's own threading layers abort on concurrent calls or hang after a fork, so they are not used.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from time import perf_counter, thread_time
from typing import Self

import joblib

# A thread that waits longer than both of these for its core shows that the cores are busy.
_HARMLESS_WAIT = 0.001  # seconds
_HARMLESS_SHARE = 0.25  # of the time that the work took
_PAUSE_PER_LOST_SECOND = 20  # so that trying all threads again wastes a twentieth of the time
_LONGEST_PAUSE = 5.0  # seconds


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
    _share_out(work, n_items, min(n_threads, n_items // min_chunk), _executor(os.getpid()))


def _share_out(
    work: Callable[[int, int], object], n_items: int, n_chunks: int, executor: ThreadPoolExecutor
) -> None:
    if n_chunks <= 1:
        work(0, n_items)
        return
    first, *rest = pairwise(n_items * k // n_chunks for k in range(n_chunks + 1))
    futures = [executor.submit(work, *chunk) for chunk in rest]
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
    That is quick only while each has a core. So if a thread has had to wait for its core, the pool
    offers a single thread for a while.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size - 1) if size > 1 else None
        self._alone_until = 0.0  # by `perf_counter`

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()

    @property
    def n_useful(self) -> int:
        """How many threads are worth running now: all, or one while the cores are busy."""
        return self.size if self.size == 1 or perf_counter() >= self._alone_until else 1

    def run(self, work: Callable[[int], object], n_threads: int) -> None:
        """Call `work(thread)` on `n_threads` threads at the same time, up to the pool's size."""
        if self._pool is None or n_threads == 1:
            work(0)
            return
        started = perf_counter()

        def seconds_lost(thread: int) -> float:
            """Do one thread's work, and return how long it was without a core."""
            cpu_before = thread_time()
            work(thread)
            return perf_counter() - started - (thread_time() - cpu_before)

        others = [self._pool.submit(seconds_lost, thread) for thread in range(1, n_threads)]
        lost = max(seconds_lost(0), *(other.result() for other in others))
        ended = perf_counter()
        if lost > max(_HARMLESS_WAIT, _HARMLESS_SHARE * (ended - started)):
            self._alone_until = ended + min(_PAUSE_PER_LOST_SECOND * lost, _LONGEST_PAUSE)

    def run_in_chunks(
        self, work: Callable[[int, int], object], n_items: int, min_chunk: int = 1
    ) -> None:
        """Cover `range(n_items)` as the function `run_in_chunks` does, on this pool's threads."""
        if self._pool is None:
            work(0, n_items)
        else:
            _share_out(work, n_items, min(self.size, n_items // min_chunk), self._pool)
