"""Our fit on two threads beside our fit on one, while other processes take every core."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median

from benchmarks.report import publish, race, table
from benchmarks.synthetic import dense
from gbdt_core import GBDTRegressor
from gbdt_core.compute.threads import available_threads

SHAPES = {"30k × 24": (30_000, 24), "200k × 28": (200_000, 28)}
RUNS = 5

# The loop ends by itself if the benchmark is killed, since the process then has another parent.
_SPIN = """
import os
parent = os.getppid()
print(flush=True)
while os.getppid() == parent:
    sum(range(100_000))
"""


@contextmanager
def _every_core_taken() -> Iterator[None]:
    """Keep one process spinning for each core."""
    with ExitStack() as stack:
        for _ in range(available_threads()):
            process = subprocess.Popen([sys.executable, "-c", _SPIN], stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout is not None
            process.stdout.readline()  # waits until it has started
        yield


def busy_cores() -> None:
    rows = []
    for name, (n_rows, n_columns) in SHAPES.items():
        x, y = dense(n_rows, n_columns, "regression")
        fits = {
            "one": partial(GBDTRegressor(n_estimators=100, n_jobs=1).fit, x, y),
            "two": partial(GBDTRegressor(n_estimators=100, n_jobs=2).fit, x, y),
        }
        with _every_core_taken():
            seconds = race(fits, RUNS)
        one, two = seconds["one"], seconds["two"]
        times = [f"{each:.2f}" for each in (median(one), max(one), median(two), max(two))]
        rows.append([name, *times, f"**{max(two) / median(one):.2f}**"])
    header = ["Table", "One thread", "Its worst", "Two threads", "Their worst"]
    header.append("Worst on two ÷ median on one")
    publish("speed.md", "busy", table(header, rows))
