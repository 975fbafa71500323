"""Training and prediction beside the peers, at equal settings.

python -m benchmarks.speed [training] [prediction] [memory] [robust_losses] [stages]
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks import real, stages
from benchmarks.memory import Work, in_new_process
from benchmarks.peers import OURS, at_equal_settings, catboost_model, ours
from benchmarks.report import FIGURES, publish, race, run_parts, table
from benchmarks.synthetic import Array, Task, dense, mostly_zeros, sparse
from gbdt_core.model import predict
from gbdt_core.training import warm_up

PAGE = "speed.md"
PEERS = ("numba", "lightgbm", "xgboost-cpu")
TEST_ROWS = 50_000
SHAPES = (("10k × 20", 10_000, 20, 31), ("100k × 50", 100_000, 50, 31), ("1M × 28", 10**6, 28, 63))


@dataclass(frozen=True)
class Result:
    work: str
    seconds: dict[str, list[float]]

    def speed_up(self, peer: str) -> float:
        return median(self.seconds[peer]) / median(self.seconds[OURS])

    @property
    def least_speed_up(self) -> float:
        return min(self.speed_up(name) for name in self.seconds if name != OURS)

    def cell(self, name: str, unit: float = 1) -> str:
        times = self.seconds[name]
        spread = (max(times) - min(times)) / 2 / median(times)
        rounded = float(f"{median(times) / unit:.3g}")
        return f"{rounded:,g} ±{spread:.0%}"


def _split(x: Array, y: Array) -> real.Split:
    return real.Split(x[:-TEST_ROWS], y[:-TEST_ROWS], x[-TEST_ROWS:], y[-TEST_ROWS:])


def _workloads() -> Iterator[tuple[str, real.Split, Task, int]]:
    losses: dict[Task, str] = {"regression": "squared loss", "binary": "log loss"}
    for name, n_rows, n_columns, leaves in SHAPES:
        for task, loss in losses.items():
            yield (
                f"{name}, {loss}",
                _split(*dense(n_rows + TEST_ROWS, n_columns, task)),
                task,
                leaves,
            )
    yield "flights (categories)", real.with_categories(real.load("flights")), "binary", 31
    yield (
        "50k × 30, 7 classes",
        _split(*dense(50_000 + TEST_ROWS, 30, "multiclass")),
        "multiclass",
        31,
    )
    yield (
        "20k × 1,000, 95% zeros",
        _split(*mostly_zeros(20_000 + TEST_ROWS, 1_000)),
        "regression",
        31,
    )


def training() -> None:
    results, rows = [], []
    for work, split, task, leaves in _workloads():
        models = at_equal_settings(task, leaves)
        fits = {name: partial(model.fit, split.x, split.y) for name, model in models.items()}
        result = Result(work, race(fits, repeats={10_000: 15, 10**6: 3}.get(len(split.y), 5)))
        loss = [real.held_out_loss(models[name], split, task) for name in (OURS, "LightGBM")]
        ratios = f"**{result.least_speed_up:.1f}×**", f"{loss[0] / loss[1]:.3f}"
        results.append(result)
        rows.append([work, str(leaves), *map(result.cell, models), *ratios])
        print(rows[-1], file=sys.stderr)
    header = ["Table", "Leaves", *models, "Against the faster", "Test loss ÷ LightGBM's"]
    publish(PAGE, "training", table(header, rows), *PEERS)
    _chart(results)


def _chart(results: list[Result]) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [r.work for r in results], [r.least_speed_up for r in results], color="#3b6fb6"
    )
    axes.bar_label(bars, fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Training speed against the faster of LightGBM and XGBoost")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(FIGURES / "training.png", dpi=110)


def prediction() -> None:
    x, y = dense(200_000, 28, "regression")
    models = at_equal_settings("regression", 63)
    models["CatBoost"] = catboost_model("regression", iterations=100, depth=6, learning_rate=0.1)
    for model in models.values():
        model.fit(x, y)
    by_column = np.asfortranarray(x)
    layouts = {"row-major": x, "column-major": by_column, "pandas": pd.DataFrame(by_column)}
    batches = [
        Result(
            f"200k rows, {layout}, ms",
            race({name: partial(model.predict, rows) for name, model in models.items()}, 7),
        )
        for layout, rows in layouts.items()
    ]

    def one_by_one(call: Any) -> None:
        for row in range(1_000):
            call(x[row : row + 1])

    calls = {name: model.predict for name, model in models.items()}
    calls["LightGBM"] = models["LightGBM"].booster_.predict
    calls["XGBoost"] = models["XGBoost"].get_booster().inplace_predict
    single = Result("One row, µs", race({n: partial(one_by_one, c) for n, c in calls.items()}, 7))
    rows = [
        [
            result.work,
            result.cell(OURS, 1e-3),
            *(f"{result.cell(n, 1e-3)} (**{result.speed_up(n):.1f}×**)" for n in list(models)[1:]),
        ]
        for result in (*batches, single)
    ]
    publish(PAGE, "prediction", table(["Work", *models], rows), *PEERS, "catboost")


def _warmed_fit(library: str, is_sparse: bool) -> Work:
    model = at_equal_settings("regression", 31 if is_sparse else 63)[library]
    model.fit(*(sparse(5_000, 1_000) if is_sparse else dense(1_000, 28, "regression")))
    x, y = sparse(200_000, 20_000) if is_sparse else dense(10**6, 28, "regression")
    return partial(model.fit, x, y)


def memory() -> None:
    names = [OURS, "LightGBM"]
    rows = []
    for label, is_sparse in (("Dense, 1M × 28", False), ("Sparse, 200k × 20k", True)):
        costs = [in_new_process(_warmed_fit, name, is_sparse) for name in names]
        rows.append([label, *(f"{size:,.0f} MB, {seconds:.1f} s" for seconds, size in costs)])
    publish(PAGE, "memory", table(["Table", *names], rows), "numba", "lightgbm")


def robust_losses() -> None:
    x, y = dense(2_000, 15, "regression")
    losses: dict[str, dict[str, Any]] = {
        "`squared_error`": {},
        "`huber`": {"loss": "huber"},
        "`absolute_error`": {"loss": "absolute_error"},
        "Two quantiles": {"loss": "quantile", "quantiles": [0.1, 0.9]},
    }
    fits = {name: partial(ours("regression", **p).fit, x[:, :8], y) for name, p in losses.items()}
    seconds = [median(times) for times in race(fits, 3).values()]
    rows = [[n, f"{s:.2f}", f"{s / seconds[0]:.1f}"] for n, s in zip(losses, seconds, strict=True)]
    publish(PAGE, "losses", table(["Loss", "Seconds", "÷ squared error's"], rows))


if __name__ == "__main__":
    warm_up()
    predict.warm_up()
    run_parts(training, prediction, memory, robust_losses, stages.stages)
