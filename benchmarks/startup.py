"""How long the first start and later ones take, and a small fit beside LightGBM's.

python -m benchmarks.startup
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.report import publish, race
from benchmarks.servers import ours

ROOT = Path(__file__).parents[1]
TABLE = (ROOT / "examples" / "penguins.csv").read_bytes()
SMALL_FIT = """
import numpy
from {} as Regressor
x = numpy.random.default_rng(0).normal(size=(1000, 10))
Regressor(n_estimators=100).fit(x, x.sum(axis=1)).predict(x)
"""


def start(folder: Path) -> tuple[float, float]:
    """Return the seconds until the service is ready, and until a new model has predicted."""
    began = time.perf_counter()
    with ours(folder) as service:
        ready = time.perf_counter() - began
        model = service.client.post("/models?target=species", content=TABLE).raise_for_status()
        service.client.post(
            f"{model.headers['location']}/predict", content=TABLE
        ).raise_for_status()
        return ready, time.perf_counter() - began


def starts() -> str:
    with tempfile.TemporaryDirectory() as folder, chdir(ROOT):
        os.environ["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
        first, *later = (start(Path(folder)) for _ in range(4))
        del os.environ["NUMBA_CACHE_DIR"]
    first_ready, first_predicted = first
    later_ready, later_predicted = map(median, zip(*later, strict=True))
    return (
        f"At the first start, the service is ready after {first_ready:.1f} s, "
        f"and has predicted after {first_predicted:.1f} s. "
        f"At later starts, that takes {later_ready:.1f} s and {later_predicted:.1f} s."
    )


def small_fits() -> str:
    run = partial(subprocess.run, check=True, capture_output=True)
    names = "gbdt_core import GBDTRegressor", "lightgbm import LGBMRegressor"
    calls = {name: partial(run, [sys.executable, "-c", SMALL_FIT.format(name)]) for name in names}
    own, peer = map(median, race(calls, 5).values())
    return (
        f"With the kernels cached, a new Python process imports the estimator, fits 1,000 rows and "
        f"predicts them in {own:.1f} s. With LightGBM that takes {peer:.1f} s."
    )


def main() -> None:
    publish("service.md", "start", f"{starts()}\n\n{small_fits()}", "numba", "lightgbm")


if __name__ == "__main__":
    main()
