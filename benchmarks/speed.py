"""Training and prediction beside the peers, at equal settings.

python -m benchmarks.speed [training] [real_tables] [busy_cores] [prediction] [memory]
                           [robust_losses] [stages]
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks import busy, real, stages
from benchmarks.memory import Work, in_new_process
from benchmarks.peers import (
    OURS,
    at_equal_settings,
    catboost_model,
    hessboost_at_equal_settings,
    ours,
)
from benchmarks.report import FIGURES, publish, race, race_for, run_parts, table
from benchmarks.synthetic import Array, Task, dense, mostly_zeros, sparse
from gbdt_core.model import predict
from gbdt_core.training import warm_up

PAGE = "speed.md"
PEERS = ("numba", "lightgbm", "xgboost-cpu")
TEST_ROWS = 50_000
SHAPES = (("10k × 20", 10_000, 20, 31), ("100k × 50", 100_000, 50, 31), ("1M × 28", 10**6, 28, 63))
REAL_TABLES = (
    *("puma", "abalone", "diamonds", "hotel_rates", "ames", "InstEval"),
    *("flights", "credit_data", "wa_churn", "Caravan", "satellite", "hpc_data"),
)
SECONDS_PER_SYNTHETIC_TABLE = 5  # after which no further turn starts
SECONDS_PER_REAL_TABLE = 2.5


@dataclass(frozen=True)
class Result:
    work: str
    seconds: dict[str, list[float]]

    def speed_up(self, peer: str) -> float:
        return median(self.seconds[peer]) / median(self.seconds[OURS])

    def cell(self, name: str, unit: float = 1) -> str:
        times = self.seconds[name]
        spread = (max(times) - min(times)) / 2 / median(times)
        rounded = float(f"{median(times) / unit:.3g}")
        return f"{rounded:,g} ±{spread:.0%}" if len(times) > 1 else f"{rounded:,g}"


class Workload(NamedTuple):
    name: str
    split: real.Split
    task: Task
    leaves: int = 31


class Ratios(NamedTuple):
    """How our fit compares with the peers' at equal settings."""

    to_faster: float  # our speed over that of the faster of LightGBM and XGBoost
    to_hessboost: float
    loss: float  # our test loss over LightGBM's

    def cells(self) -> list[str]:
        return [f"**{self.to_faster:.2f}×**", f"**{self.to_hessboost:.2f}×**", f"{self.loss:.3f}"]


def _split(x: Array, y: Array) -> real.Split:
    return real.Split(x[:-TEST_ROWS], y[:-TEST_ROWS], x[-TEST_ROWS:], y[-TEST_ROWS:])


def _synthetic_workloads() -> Iterator[Workload]:
    losses: dict[Task, str] = {"regression": "squared loss", "binary": "log loss"}
    for name, n_rows, n_columns, leaves in SHAPES:
        for task, loss in losses.items():
            split = _split(*dense(n_rows + TEST_ROWS, n_columns, task))
            yield Workload(f"{name}, {loss}", split, task, leaves)
    split = _split(*dense(50_000 + TEST_ROWS, 30, "multiclass"))
    yield Workload("50k × 30, 7 classes", split, "multiclass")
    split = _split(*mostly_zeros(10_000 + TEST_ROWS, 500))
    yield Workload("10k × 500, 95% zeros", split, "regression")


def _real_workloads() -> Iterator[Workload]:
    for name in REAL_TABLES:
        split = real.with_categories(real.load(name))
        n_rows, n_columns = split.x.shape
        yield Workload(f"{name}, {n_rows:,} × {n_columns}", split, real.TABLES[name].task)


def _race_fits(workload: Workload, least_seconds: float) -> tuple[Result, Ratios]:
    """Fit every library to one table, in turns."""
    name, split, task, leaves = workload
    models = at_equal_settings(task, leaves)
    models["hessboost"] = hessboost_at_equal_settings(task, leaves)
    fits = {library: partial(model.fit, split.x, split.y) for library, model in models.items()}
    result = Result(name, race_for(fits, least_seconds))
    our_loss = real.held_out_loss(models[OURS], split, task)
    lightgbm_loss = real.held_out_loss(models["LightGBM"], split, task)
    to_faster = min(result.speed_up("LightGBM"), result.speed_up("XGBoost"))
    return result, Ratios(to_faster, result.speed_up("hessboost"), our_loss / lightgbm_loss)


def _compare_fits(
    section: str, workloads: Iterable[Workload], least_seconds: float
) -> dict[str, Ratios]:
    """Publish the times of the fits as a section, and return each table's ratios."""
    libraries = [OURS, "LightGBM", "XGBoost", "hessboost"]
    ratios = {}
    rows = []
    for workload in workloads:
        result, ratios[workload.name] = _race_fits(workload, least_seconds)
        n_runs = len(result.seconds[OURS])
        row = [workload.name, str(workload.leaves), str(n_runs)]
        row += map(result.cell, libraries)
        row += ratios[workload.name].cells()
        print(row, file=sys.stderr)
        rows.append(row)
    columns = zip(*ratios.values(), strict=True)
    means = Ratios(*map(geometric_mean, columns))
    blanks = [""] * (2 + len(libraries))
    rows.append(["**Geometric mean**", *blanks, *means.cells()])
    header = ["Table", "Leaves", "Runs", *libraries]
    header += ["Against LightGBM or XGBoost", "Against hessboost", "Test loss ÷ LightGBM's"]
    publish(PAGE, section, table(header, rows), *PEERS, "hessboost")
    return ratios


def training() -> None:
    _chart(_compare_fits("training", _synthetic_workloads(), SECONDS_PER_SYNTHETIC_TABLE))


def real_tables() -> None:
    _compare_fits("real", _real_workloads(), SECONDS_PER_REAL_TABLE)


def _chart(ratios: dict[str, Ratios]) -> None:
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(ratios))
    to_faster, to_hessboost, _ = zip(*ratios.values(), strict=True)
    label = "Against the faster of LightGBM and XGBoost"
    upper = axes.barh(places - 0.2, to_faster, 0.4, color="#3b6fb6", label=label)
    lower = axes.barh(places + 0.2, to_hessboost, 0.4, color="#e0a030", label="Against hessboost")
    for bars in (upper, lower):
        axes.bar_label(bars, fmt="%.1f×", padding=3)
    axes.set_yticks(places, list(ratios))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("How many times as fast we train")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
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
    run_parts(
        training, real_tables, busy.busy_cores, prediction, memory, robust_losses, stages.stages
    )
