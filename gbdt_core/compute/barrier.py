"""A barrier at which the threads that run one kernel wait for each other.

The threads spin, since a tree has hundreds of barriers and waking a thread takes microseconds.
"""

import numpy as np

from gbdt_core.compute.arrays import Ints
from gbdt_core.compute.intrinsics import atomic_increment, atomic_read, yield_cpu
from gbdt_core.compute.jit import kernel

# A barrier is an array of counters, padded so that they share no cache line with other data.
_ARRIVALS = 8
_IS_ABANDONED = 9
_N_THREADS = 10
_SIZE = 19
_SPINS = 2_000  # before a waiting thread starts to give its CPU away


def new_barrier(n_threads: int) -> Ints:
    """Return a barrier for so many threads."""
    barrier = np.zeros(_SIZE, np.int64)
    barrier[_N_THREADS] = n_threads
    return barrier


def abandon(barrier: Ints) -> None:
    """Tell the threads that one of them will never arrive."""
    barrier[_IS_ABANDONED] = 1


@kernel
def wait_for_all(barrier: Ints) -> None:
    """Return once every thread has reached the barrier. Raise if it has been abandoned."""
    n_threads = barrier[_N_THREADS]
    if n_threads == 1:
        return
    n_passed = atomic_increment(barrier, _ARRIVALS) // n_threads
    goal = (n_passed + 1) * n_threads
    spins = 0
    while atomic_read(barrier, _ARRIVALS) < goal:
        spins += 1
        if spins > _SPINS:
            if atomic_read(barrier, _IS_ABANDONED):
                raise InterruptedError
            yield_cpu()
