"""Each stage of the booster alone, on one thread."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median

import numba
import numpy as np

from benchmarks.report import publish, race, table
from benchmarks.synthetic import Array, dense
from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalState
from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Encoded, Target, Targets
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives import Objective
from gbdt_core.objectives.regression import SquaredError
from gbdt_core.params import BoostingParams
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import Run
from gbdt_core.tree.features import searched_features
from gbdt_core.tree.grid import Grid, draw_grid
from gbdt_core.tree.histogram import build_histogram, sum_one_feature
from gbdt_core.tree.nodes import NODE, start_node
from gbdt_core.tree.params import GradientSums, TreeParams, as_pairs, quantise
from gbdt_core.tree.partition import partition
from gbdt_core.tree.split import find_split

_SEARCHES = 100  # in one call, since one takes less time than a call from Python

# For each stage: a call, how many units of work it does, and their name.
Stages = dict[str, tuple[Callable[[], object], int, str]]


@numba.njit  # type: ignore[untyped-decorator]
def _search(histogram: Ints, features: Records, tree_params: Records, nodes: Records) -> None:
    for _ in range(_SEARCHES):
        nodes[0]["gain"] = 0
        find_split(histogram, features, 0, len(features), 0, tree_params[0], nodes[0])


def _tree_stages(
    data: BinnedMatrix, y: Array, loss: Objective, settings: BoostingParams, pool: ThreadPool
) -> Stages:
    """Return the stages that split the root, under the search that `settings` names."""
    n_rows = len(y)
    features = searched_features(data.rows.features, settings)
    n_cells = n_rows * len(features)
    tree_params = TreeParams(settings, loss, n_rows, len(features))
    tree_params.start_tree(GradientSums(np.abs(y).sum(), n_rows, (y**2).sum()))
    params = tree_params.array[0]
    pairs = as_pairs(loss.gradients_at(Targets(y), np.zeros((1, n_rows)))[0][0])
    quantise(pairs, params)
    layout = data.rows.layout(features, 0, pool)
    histogram = np.empty((features["n_bins"].sum(), 2), np.int64)
    grid = Grid.empty(int(np.count_nonzero(features["n_fine_bins"])), n_rows)
    rows = np.arange(n_rows, dtype=np.uint32)
    buffer = np.empty(n_rows, np.uint32)
    nodes = np.zeros(1, NODE)
    root = nodes[0]
    gradient, hessian = pairs.sum(axis=0)
    start_node(root, gradient, hessian, -np.inf, np.inf)

    draw = partial(draw_grid, features, data.rows.columns, 0, buffer, params, grid)
    build = partial(build_histogram, layout, grid, pairs, rows, histogram)
    search = partial(_search, histogram, layout.features, tree_params.array, nodes)
    for step in (draw, build, search):
        step()
    column = data.rows.columns.dense[root["feature"]]
    n_searched = _SEARCHES * len(features)
    if settings.split_search == "exact":
        return {
            "Exact: histogram": (build, n_cells, "cell"),
            "Exact: split": (search, n_searched, "feature"),
            "Partition": (partial(partition, root, column, rows, buffer), n_rows, "row"),
        }
    fine_bins = np.empty((features[root["feature"]]["n_fine_bins"], 2), np.int64)
    sum_chosen = partial(sum_one_feature, column, pairs, rows, fine_bins)
    return {
        "Screened: pack the grid": (draw, n_cells, "cell"),
        "Screened: histogram": (build, n_cells, "cell"),
        "Screened: split": (search, n_searched, "feature"),
        "Screened: all bins of the chosen feature": (sum_chosen, n_rows, "row"),
    }


def stages(n_rows: int = 200_000, n_columns: int = 28) -> None:
    x, y = dense(n_rows, n_columns, "regression")
    pool = ThreadPool(1)
    loss = SquaredError(Target("y", "regression"))
    settings = BoostingParams(100, max_leaves=63)
    features = Features(map(Identity, range(n_columns)))
    data = BinnedMatrix.of(TrainingMatrix(features, x, Targets(y)), None, 255, pool)
    run = Run(LocalState(data, loss, settings, pool), settings)
    predictor = Predictor(run.finish(Progress()))

    work: Stages = {
        "Bin": (lambda: data.bins.apply(x, pool), x.size, "cell"),
        **_tree_stages(data, y, loss, replace(settings, split_search="screened"), pool),
        **_tree_stages(data, y, loss, replace(settings, split_search="exact"), pool),
        "Predict": (lambda: predictor.score(Encoded(x)), n_rows * 100, "row and tree"),
    }
    lines = []
    for name, (call, count, unit) in work.items():
        call()
        seconds = race({name: lambda: [call() for _ in range(10)]}, repeats=3)[name]  # noqa: B023
        lines.append([name, f"{median(seconds) / 10 / count * 1e9:.2f} ns per {unit}"])
    publish("speed.md", "stages", table(["Stage", "Time"], lines))
