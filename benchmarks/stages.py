"""Each stage of the booster alone, on one thread."""

from collections.abc import Callable
from functools import partial
from statistics import median

import numba
import numpy as np

from benchmarks.report import publish, race, table
from benchmarks.synthetic import dense
from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalState
from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Encoded, Target, Targets
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives.regression import SquaredError
from gbdt_core.params import BoostingParams
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import Run
from gbdt_core.tree.grid import Grid
from gbdt_core.tree.histogram import build_histogram
from gbdt_core.tree.nodes import NODE, start_node
from gbdt_core.tree.params import GradientSums, TreeParams, as_pairs, quantise
from gbdt_core.tree.partition import partition
from gbdt_core.tree.split import find_split

_SEARCHES = 100  # in one call, since one takes less time than a call from Python


@numba.njit  # type: ignore[untyped-decorator]
def _search(histogram: Ints, features: Records, tree_params: Records, nodes: Records) -> None:
    for _ in range(_SEARCHES):
        nodes[0]["gain"] = 0
        find_split(histogram, features, 0, len(features), 0, tree_params[0], nodes[0])


def stages(n_rows: int = 200_000, n_columns: int = 28) -> None:
    x, y = dense(n_rows, n_columns, "regression")
    pool = ThreadPool(1)
    loss = SquaredError(Target("y", "regression"))
    settings = BoostingParams(100, max_leaves=63)
    features = Features(map(Identity, range(n_columns)))
    data = BinnedMatrix.of(TrainingMatrix(features, x, Targets(y)), None, 255, pool)
    run = Run(LocalState(data, loss, settings, pool), settings)
    predictor = Predictor(run.finish(Progress()))

    tree_params = TreeParams(settings, loss, n_rows, n_columns)
    tree_params.start_tree(GradientSums(np.abs(y).sum(), n_rows, (y**2).sum()))
    pairs = as_pairs(loss.gradients_at(Targets(y), np.zeros((1, n_rows)))[0][0])
    quantise(pairs, tree_params.array[0])
    layout = data.rows.layout(data.rows.features, 0, pool)
    n_bins = int(data.rows.features["n_bins"].sum())
    histogram = np.empty((n_bins, 2), np.int64)
    grid = Grid.empty(0, 0)
    rows = np.arange(n_rows, dtype=np.uint32)
    out = np.empty(n_rows, np.uint32)
    nodes = np.zeros(1, NODE)
    root = nodes[0]
    gradient, hessian = pairs.sum(axis=0)
    start_node(root, gradient, hessian, -np.inf, np.inf)
    search = partial(_search, histogram, layout.features, tree_params.array, nodes)

    work: dict[str, tuple[Callable[[], object], int, str]] = {
        "Bin": (lambda: data.bins.apply(x, pool), x.size, "cell"),
        "Histogram": (
            lambda: build_histogram(layout, grid, pairs, rows, histogram),
            x.size,
            "cell",
        ),
        "Split": (search, _SEARCHES * n_bins, "bin"),
        "Partition": (
            lambda: partition(root, data.rows.columns.dense[root["feature"]], rows, out),
            n_rows,
            "row",
        ),
        "Predict": (lambda: predictor.score(Encoded(x)), n_rows * 100, "row and tree"),
    }
    lines = []
    for name, (call, count, unit) in work.items():
        call()
        seconds = race({name: lambda: [call() for _ in range(10)]}, repeats=3)[name]  # noqa: B023
        lines.append([name, f"{median(seconds) / 10 / count * 1e9:.2f} ns per {unit}"])
    publish("speed.md", "stages", table(["Stage", "Time"], lines))
