"""Measure the time and the peak memory of some work, in this process or in another."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np
import psutil

Work = Callable[[], Any]


class Cost(NamedTuple):
    seconds: float
    megabytes: list[float]  # by which each watched group of processes grew, at its peak
    answer: Any


def watch(work: Work, *groups: Sequence[psutil.Process]) -> Cost:
    """Do the work, and sample the resident memory of each group of processes meanwhile."""

    def resident() -> list[int]:
        return [sum(process.memory_info().rss for process in group) for group in groups]

    peak = before = np.array(resident())
    with ThreadPoolExecutor(1) as pool:
        started = time.perf_counter()
        future = pool.submit(work)
        while wait([future], 0.01).not_done:
            peak = np.maximum(peak, resident())
        return Cost(time.perf_counter() - started, list((peak - before) / 1e6), future.result())


def in_new_process(prepare: Callable[..., Work], *arguments: object) -> tuple[float, float]:
    """Return the seconds and megabytes of the work that `prepare` returns, in a fresh process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_prepare_and_watch, (prepare, *arguments))


def _prepare_and_watch(prepare: Callable[..., Work], *arguments: object) -> tuple[float, float]:
    cost = watch(prepare(*arguments), [psutil.Process()])
    return cost.seconds, cost.megabytes[0]
