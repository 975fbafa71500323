"""Peak memory of one training, measured in a process of its own."""

import multiprocessing
import threading
import time

import psutil

from benchmarks.peers import at_equal_settings
from benchmarks.synthetic import dense


def peak_megabytes(library: str) -> float:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_train_and_watch, (library,))


def _train_and_watch(library: str) -> float:
    """Resident memory above that of the input and the loaded library, sampled every 2 ms."""
    model = at_equal_settings("regression", 63)[library]
    model.fit(*dense(1_000, 28, "regression"))
    x, y = dense(10**6, 28, "regression")
    process, fit = psutil.Process(), threading.Thread(target=model.fit, args=(x, y))
    peak = before = int(process.memory_info().rss)
    fit.start()
    while fit.is_alive():
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.002)
    return (peak - before) / 1e6
